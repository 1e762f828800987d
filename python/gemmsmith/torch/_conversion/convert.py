"""Replaces a model's linear layers."""

import copy
import importlib
import sys
from collections.abc import Collection
from typing import Any, Literal

from torch import nn

from gemmsmith.torch._conversion import selection
from gemmsmith.torch._conversion.fusion import fuse
from gemmsmith.torch._formats.readers import QUANT_METHOD
from gemmsmith.torch._formats.rounding import Scheme, Weights
from gemmsmith.torch._layers import experts
from gemmsmith.torch._layers.fused import FusedLinear
from gemmsmith.torch._layers.quantized import Quantized, QuantizedLinear
from gemmsmith.torch._operators.activations import activation_of
from gemmsmith.torch._weight.tensor import kind_of


def awaiting_layer(module: Any) -> Quantized:
    """A quantised layer without weights, to stand in the place of a float one."""
    if selection.is_conv1d(module):
        from gemmsmith.torch._transformers.conv1d import QuantizedConv1D

        return QuantizedConv1D(module.nx, module.nf, device="meta")
    activation = module.activation if isinstance(module, FusedLinear) else None
    return QuantizedLinear(module.in_features, module.out_features, activation=activation, device="meta")


def _quantized(module: Any, scheme: Scheme) -> nn.Module:
    layer = awaiting_layer(module)
    layer._quantize(module.weight.t() if selection.is_conv1d(module) else module.weight, scheme)
    layer._parameters["bias"] = module.bias
    return layer


def _quantized_stacks(module: Any, scheme: Scheme) -> dict[str, nn.Parameter]:
    weights = {name: getattr(module, name) for name in experts.stacks_of(module)}
    return {
        name: experts.parameter_for(module, experts.round_stack(module, name, weight, scheme), weight.dtype)
        for name, weight in weights.items()
        if not weight.is_meta
    }


def _select_our_experts(model: nn.Module, skipped: Collection[nn.Module]) -> None:
    modules: list[Any] = list(filter(experts.is_experts, model.modules()))
    for module in modules:
        if module in skipped:  # The choice is in a configuration that it shares with the others.
            module.config = copy.copy(module.config)
    for module in modules:
        if module not in skipped:
            importlib.import_module("gemmsmith.torch._transformers.experts")
            module.config._experts_implementation_internal = experts.IMPLEMENTATION


def replace_layers(model: nn.Module, layers: dict[nn.Module, nn.Module]) -> nn.Module:
    for old, new in layers.items():
        new.training = old.training
        vars(new).update({name: value for name, value in vars(old).items() if name not in vars(new)})
    for parent in list(model.modules()):
        for name, child in parent._modules.items():
            if child in layers:
                parent._modules[name] = layers[child]
    return layers.get(model, model)


def note_in_configurations(model: nn.Module, skip: Collection[str]) -> None:
    """So that from_pretrained() asks our quantiser to load what save_pretrained() writes."""
    configurations = getattr(sys.modules.get("transformers.configuration_utils"), "PreTrainedConfig", ())
    for module in model.modules():
        config = vars(module).get("config")
        if isinstance(config, configurations):
            if getattr(config, "quantization_config", None) is None:
                config.quantization_config = {"quant_method": QUANT_METHOD, "skip": list(skip)}
            if hasattr(module, "save_pretrained"):
                # The layers are then saved under their own names, and not split or joined as older checkpoints were.
                vars(module)["_weight_conversions"] = []


def convert_except(
    model: nn.Module,
    scheme: Scheme | None,
    skipped: Collection[nn.Module],
    included: Collection[nn.Module],
    trains_in_fp8: bool = False,
) -> nn.Module:
    reasons = selection.reasons(model, skipped, included)
    layers: dict[nn.Module, nn.Module] = {}
    stacks: dict[nn.Module, dict[str, nn.Parameter]] = {}
    for module, reason in reasons.items():
        if selection.reason_to_leave(module, skipped) is not None:
            continue
        if scheme is None and not trains_in_fp8:
            reasons[module] = vars(module).get(selection.REASON) if reason else None
        if scheme is not None and reason is None:
            if experts.is_experts(module):
                stacks[module] = _quantized_stacks(module, scheme)
            else:
                layers[module] = _quantized(module, scheme)
        elif selection.is_conv1d(module):
            reasons[module] = reasons[module] or "a Conv1D is converted only with weights"
        elif type(module) is nn.Linear:
            layers[module] = FusedLinear.from_linear(module)
        if (
            trains_in_fp8
            and reasons[module] is None
            and module not in included
            and not selection.gains_from_fp8(module)
        ):
            reasons[module] = "it would not gain from FP8"

    # Nothing has changed so far, so a failure leaves the model as it was.
    selection.note_reasons(reasons)
    for module, reason in reasons.items():
        if trains_in_fp8 and reason is None:
            vars(module)["_trains_in_fp8"] = True
    for module, parameters in stacks.items():
        experts.hold(module, parameters, scheme)
    if stacks:
        experts.watch_loading(model)
    model = replace_layers(model, layers)
    _select_our_experts(model, skipped)
    for module in model.modules():
        if module not in skipped and not any(child in skipped and activation_of(child) for child in module.children()):
            fuse(module)
    return model


def convert(
    model: nn.Module,
    weights: Weights | None = None,
    *,
    group_size: int = 128,
    activations: Literal["int8"] | None = None,
    training: Literal["fp8"] | None = None,
    skip: Collection[str] = (),
    include: Collection[str] = (),
) -> nn.Module:
    """Replaces each nn.Linear of the model, in place, by a FusedLinear, or with `weights` by a QuantizedLinear.

    Each layer computes what it did. An MLP or an nn.Sequential fuses the activations that follow its layers, and the
    experts of a transformers model run on our grouped products. `activations="int8"` lets integer weights quantise
    their input too. `training="fp8"` keeps the parameters, and runs the products of large layers in FP8.

    The output head, tied weights and adapters stay float unless `include` names them, and what `skip` names is left as
    it is. Both take patterns such as "down_proj" or "layers.0.*". Returns the model, or its replacement if it is itself
    a layer.
    """
    scheme = None if weights is None else Scheme(weights, group_size, activations)
    if scheme is not None:
        scheme.check()
    elif activations is not None:
        raise ValueError("int8 activations need 'int4' or 'int8' weights, but weights is None")
    if training not in (None, "fp8"):
        raise ValueError(f"training is {training!r}; use None or 'fp8'")
    if training is not None and weights is not None:
        raise ValueError("training='fp8' keeps the float parameters, so it cannot come with weights")
    skipped, included = selection.matching(model, "skip", skip), selection.matching(model, "include", include)
    model = convert_except(model, scheme, skipped, included, training is not None)
    if any(isinstance(module, Quantized) for module in model.modules()) or any(map(kind_of, model.parameters())):
        note_in_configurations(model, skip)
    return model
