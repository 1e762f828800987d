"""Replaces a model's linear layers."""

import sys
from collections.abc import Collection
from typing import Any

from torch import nn

from gemmsmith.torch._conversion import selection
from gemmsmith.torch._conversion.fusion import fuse
from gemmsmith.torch._conversion.report import REASON
from gemmsmith.torch._formats.rounding import Weights, check_scheme
from gemmsmith.torch._layers.fused import FusedLinear
from gemmsmith.torch._layers.quantized import Quantized, QuantizedLinear
from gemmsmith.torch._operators.activations import activation_of

#: In the configuration of a Hugging Face model.
QUANT_METHOD = "gemmsmith"


def awaiting_layer(module: Any) -> Quantized:
    """A quantised layer without weights, to stand in the place of a float one."""
    if selection.is_conv1d(module):
        from gemmsmith.torch._transformers.quantizer import QuantizedConv1D

        return QuantizedConv1D(module.nx, module.nf, device="meta")
    activation = module.activation if isinstance(module, FusedLinear) else None
    return QuantizedLinear(module.in_features, module.out_features, activation=activation, device="meta")


def _quantized(module: Any, weights: Weights, group_size: int) -> nn.Module:
    layer = awaiting_layer(module)
    layer._quantize(module.weight.t() if selection.is_conv1d(module) else module.weight, weights, group_size)
    layer._parameters["bias"] = module.bias
    return layer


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
    model: nn.Module, weights: Weights | None, group_size: int, skipped: set[nn.Module], included: set[nn.Module]
) -> nn.Module:
    kept_float = selection.reasons_to_keep_float(model) if weights else {}
    layers: dict[nn.Module, nn.Module] = {}
    reasons: dict[nn.Module, str | None] = {}
    for module in model.modules():
        if isinstance(module, Quantized) or not selection.is_linear(module):
            continue
        reasons[module] = "it matches skip" if module in skipped else selection.reason_to_leave(module)
        if reasons[module] is not None:
            continue
        reasons[module] = None if module in included else kept_float.get(module)
        if weights is not None and reasons[module] is None:
            layers[module] = _quantized(module, weights, group_size)
        elif type(module) is nn.Linear:
            layers[module] = FusedLinear.from_linear(module)
        elif selection.is_conv1d(module):
            reasons[module] = reasons[module] or "a Conv1D is converted only with weights"

    # Nothing has changed so far, so a failure leaves the model as it was.
    model = replace_layers(model, layers)
    for module, reason in reasons.items():
        vars(layers.get(module, module))[REASON] = reason
    for module in model.modules():
        if module not in skipped and not any(child in skipped and activation_of(child) for child in module.children()):
            fuse(module)
    return model


def convert(
    model: nn.Module,
    weights: Weights | None = None,
    *,
    group_size: int = 128,
    skip: Collection[str] = (),
    include: Collection[str] = (),
) -> nn.Module:
    """Replaces each nn.Linear of the model, in place, by a FusedLinear, or with `weights` by a QuantizedLinear.

    Each layer computes what it did. An MLP or an nn.Sequential fuses the activations that follow its layers. The output
    head, tied weights and adapters stay float unless `include` names them, and what `skip` names is left as it is. Both
    take patterns such as "down_proj" or "layers.0.*". Returns the model, or its replacement if it is itself a layer.
    """
    if weights is not None:
        check_scheme(weights, group_size)
    skipped, included = selection.matching(model, "skip", skip), selection.matching(model, "include", include)
    model = convert_except(model, weights, group_size, skipped, included)
    if any(isinstance(module, Quantized) for module in model.modules()):
        note_in_configurations(model, skip)
    return model
