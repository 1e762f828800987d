"""Our quantiser for transformers' from_pretrained(). It loads what we have saved, and other programs' checkpoints.

transformers loads the float tensors. A quantised layer has no parameter meanwhile, but an empty buffer of its size,
which gets it a device. We then read the layers one at a time, so the float model never exists.
"""

import collections
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn
from transformers.core_model_loading import ConversionOps, WeightRenaming
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.quantizers.base import HfQuantizer
from transformers.utils import logging
from transformers.utils.quantization_config import QuantizationConfigMixin

from gemmsmith.torch._conversion import selection
from gemmsmith.torch._conversion.convert import awaiting_layer, convert_except, note_in_configurations, replace_layers
from gemmsmith.torch._formats.readers import QUANT_METHOD, reader_for
from gemmsmith.torch._formats.rounding import Scheme, rounded
from gemmsmith.torch._formats.stored import IF_FASTER, Stored
from gemmsmith.torch._layers import experts
from gemmsmith.torch._transformers import experts as _registers_experts  # noqa: F401
from gemmsmith.torch._transformers.checkpoint import Source, find_sources, read_source

_ROOM = "gemmsmith_room"
_TAKEN = "gemmsmith_reads_it"


@register_quantization_config(QUANT_METHOD)
class _Configuration(QuantizationConfigMixin):  # type: ignore[misc]
    """A saved model has only `skip`. The rest is for our from_pretrained()."""

    def __init__(
        self,
        skip: Collection[str] = (),
        *,
        source: dict[str, Any] | None = None,
        scheme: tuple[Any, ...] | None = None,
        include: Collection[str] = (),
        activations: str | None = None,
        checks_patterns: bool = False,
        **others: Any,
    ) -> None:
        self.quant_method, self.skip, self.include, self.checks_patterns = QUANT_METHOD, skip, include, checks_patterns
        #: The checkpoint's own quantization_config, or the fields of the Scheme by which its floats are quantised.
        self.source, self.scheme = source or {"quant_method": QUANT_METHOD}, scheme
        self.activations = activations


class _Taken(WeightRenaming):  # type: ignore[misc]
    """Hides from transformers the tensors that we read."""

    def __init__(self, keys: Collection[str]) -> None:
        super().__init__(_TAKEN, _TAKEN)
        self._keys = keys

    def rename_source_key(self, source_key: str) -> tuple[str, str | None]:
        return (_TAKEN, _TAKEN) if source_key in self._keys else (source_key, None)


class _Round(ConversionOps):  # type: ignore[misc]
    """Quantises a parameter as transformers hands it over, and leaves an empty one in its place."""

    def __init__(self, quantizer: "_Quantizer") -> None:
        self._quantizer = quantizer

    def convert(self, input_dict: dict[str, Any], **keywords: Any) -> dict[str, Tensor]:
        tensors = {name: one[0] if isinstance(one, list) else one for name, one in input_dict.items()}
        return {name: self._quantizer.round(name, tensor) for name, tensor in tensors.items()}


@register_quantizer(QUANT_METHOD)
class _Quantizer(HfQuantizer):  # type: ignore[misc]
    is_trainable = True

    def __init__(self, quantization_config: _Configuration, **keywords: Any) -> None:
        # transformers sees only floats, which it must cast to the model's dtype, one at a time.
        super().__init__(quantization_config, **keywords | {"pre_quantized": False})
        self._scheme = Scheme(*quantization_config.scheme) if quantization_config.scheme else None
        self._read = reader_for(quantization_config.source)
        self._sources: dict[str, Source] = {}
        self._rounded: dict[str, Stored] = {}

    def is_serializable(self) -> bool:
        return True

    def validate_environment(self, *arguments: Any, device_map: Any = None, **others: Any) -> None:
        places = set(map(str, device_map.values())) if isinstance(device_map, dict) else set()
        if "disk" in places or ("cpu" in places and len(places) > 1):
            raise ValueError("gemmsmith's quantised layers cannot be offloaded; give a device_map without disk or CPU")

    def _process_model_before_weight_loading(self, model: Any, **keywords: Any) -> None:
        self._model, self._paths = model, keywords.get("checkpoint_files") or ()
        self._shapes = {name: (tensor.shape, tensor.dtype) for name, tensor in model.state_dict().items()}
        own = self.quantization_config
        self._skipped = selection.matching(model, "skip", own.skip, must_match=own.checks_patterns)
        if self._scheme:
            included = selection.matching(model, "include", own.include)
            tied = {*model.all_tied_weights_keys, *model.all_tied_weights_keys.values()}
            reasons = selection.reasons(model, self._skipped, included, tied)
            selection.note_reasons(reasons)
            for name, module in model.named_modules():
                if reasons.get(module, "") is None:
                    for parameter in experts.stacks_of(module) if experts.is_experts(module) else ["weight"]:
                        self._sources[f"{name}.{parameter}"] = Source(module, parameter)

    def param_needs_quantization(self, model: Any, param_name: str, **keywords: Any) -> bool:
        return param_name in self._sources

    def param_element_size(self, model: Any, param_name: str, param: Tensor) -> float:
        if self._scheme and param_name in self._sources:
            return 1.05 if self._scheme.weights in ("int8", "fp8") else 0.6
        return param.element_size()

    def get_quantize_ops(self) -> _Round:
        return _Round(self)

    def round(self, name: str, weight: Tensor) -> Tensor:
        if not self._scheme or (source := self._sources.get(name)) is None or weight.shape != self._shapes[name][0]:
            return weight
        if experts.is_experts(source.module):
            self._rounded[name] = experts.round_stack(source.module, source.parameter, weight, self._scheme)
        else:
            self._rounded[name] = rounded(weight.t() if selection.is_conv1d(source.module) else weight, self._scheme)
        return weight.new_empty(()).expand(weight.shape)

    def update_weight_conversions(self, weight_conversions: list[Any], *model_in_later_versions: Any) -> list[Any]:
        if self._scheme:
            return weight_conversions
        model = self._model
        self._sources = find_sources(model, self._paths, weight_conversions)
        sizes: collections.Counter[nn.Module] = collections.Counter()
        for name, source in self._sources.items():
            vars(source.module)[source.parameter] = source.module._parameters.pop(source.parameter).detach()  # type: ignore[union-attr]
            sizes[source.module] += sum(saved.bytes for saved in source.saved)
            if (
                model.all_tied_weights_keys.pop(name, None) is not None
            ):  # The checkpoint has its own, so it is not tied.
                model.config.tie_word_embeddings = False
        for module, size in sizes.items():
            module.register_buffer(_ROOM, torch.empty(size, dtype=torch.uint8, device="meta"))
        model._keys_to_ignore_on_load_missing = {*(model._keys_to_ignore_on_load_missing or ()), _ROOM}
        model._keys_to_ignore_on_load_unexpected = {*(model._keys_to_ignore_on_load_unexpected or ()), _TAKEN}
        return [_Taken({saved.key for source in self._sources.values() for saved in source.saved}), *weight_conversions]

    def _process_model_after_weight_loading(self, model: Any, **keywords: Any) -> Any:
        for name, tensor in model.state_dict().items():  # transformers leaves this to a quantiser.
            if name in self._shapes and tensor.shape != (shape := self._shapes[name][0]):
                raise ValueError(f"{name} has the shape {tuple(tensor.shape)}, but the model's has {tuple(shape)}")
        devices = {module: module.get_buffer(_ROOM).device for module in model.modules() if _ROOM in module._buffers}
        layers: dict[nn.Module, nn.Module] = {}
        for name, source in logging.tqdm(self._sources.items(), desc="Packing quantised weights"):
            module, dtype = source.module, self._shapes[name][1]
            module._buffers.pop(_ROOM, None)
            stored = self._stored(name, source, devices.get(module))
            is_stack = experts.is_experts(module)
            vars(module).pop(source.parameter, None)
            if is_stack:
                experts.hold(module, {source.parameter: experts.parameter_for(module, stored, dtype)})
            else:
                layers[module] = _layer_for(module, stored, dtype)
        replace_layers(model, layers)
        convert_except(model, None, self._skipped, set())
        # From here on it is like any other converted model: it can be cast, compiled, trained and saved.
        self.remove_quantization_config(model)
        note_in_configurations(model, self.quantization_config.skip)
        return model

    def _stored(self, name: str, source: Source, device: Any) -> Stored:
        if self._scheme:
            if name not in self._rounded:
                raise ValueError(f"the checkpoint lacks {name}")
            return self._rounded.pop(name)
        stored = read_source(name, source, self._read, device).within_float16()
        if self.quantization_config.activations is None:
            return stored
        if stored.type not in ("u4", "u8", "s8"):
            raise ValueError(f"int8 activations need integer weights, but those of {name} are {stored.type}")
        return stored._replace(quantizes_input=IF_FASTER)


def _layer_for(module: Any, stored: Stored, dtype: torch.dtype) -> nn.Module:
    layer = awaiting_layer(module)
    layer._parameters["bias"] = module.bias
    layer._hold(stored, stored.values.device, dtype)
    if (hook := vars(module).get("_hf_hook")) is not None:
        from accelerate.hooks import add_hook_to_module, remove_hook_from_module

        remove_hook_from_module(module)
        add_hook_to_module(layer, hook)
    return layer
