"""Lets Hugging Face's transformers load a model that was saved with quantised layers."""

from typing import Any

import safetensors
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.quantizers.base import HfQuantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from gemmsmith.torch._conversion import convert, selection
from gemmsmith.torch._conversion.fusion import PLAIN_LAYERS
from gemmsmith.torch._layers.quantized import Quantized, QuantizedLinear
from gemmsmith.torch._layers.quantized_saving import MARKER_SHAPE
from gemmsmith.torch._layers.quantized_state import WEIGHT_KEYS


@QuantizedLinear.register
class QuantizedConv1D(Quantized, Conv1D):  # type: ignore[misc]
    """A QuantizedLinear in the place of GPT-2's Conv1D. Its `weight` is k x n, as that one's is."""

    _rows_are_outputs = False
    __repr__ = nn.Module.__repr__

    def __init__(self, in_features: int, out_features: int, *, device: Any = None) -> None:
        super().__init__(in_features, out_features, device=device)
        self.nx, self.nf = in_features, out_features


QuantizedConv1D.__module__ = "gemmsmith.torch"
PLAIN_LAYERS.add(QuantizedConv1D)


@register_quantization_config(convert.QUANT_METHOD)
class _Configuration(QuantizationConfigMixin):  # type: ignore[misc]
    def __init__(self, skip: list[str] | None = None, **others: Any) -> None:
        self.quant_method, self.skip = convert.QUANT_METHOD, skip or []


@register_quantizer(convert.QUANT_METHOD)
class _Quantizer(HfQuantizer):  # type: ignore[misc]
    """The float layers receive the saved tensors as buffers, and are replaced once those have all arrived."""

    requires_calibration = True  # It loads what convert() has quantised, and nothing else.
    is_trainable = True

    def is_serializable(self) -> bool:
        return True

    def validate_environment(self, *arguments: Any, device_map: Any = None, **others: Any) -> None:
        places = set(map(str, device_map.values())) if isinstance(device_map, dict) else set()
        if "disk" in places or ("cpu" in places and len(places) > 1):
            raise ValueError("gemmsmith's quantised layers cannot be offloaded; give a device_map without disk or CPU")

    def _process_model_before_weight_loading(self, model: Any, **keywords: Any) -> None:
        # The checkpoint may be of a model with a head and this one without, or the reverse.
        layers: dict[str, Any] = {}
        base = f"{model.base_model_prefix}."
        for name, module in model.named_modules():
            if selection.is_linear(module):
                layers |= {name.removeprefix(base): module, base + name: module}
        layers |= {name: module for name, module in model.named_modules() if selection.is_linear(module)}
        for path in keywords.get("checkpoint_files") or ():
            with safetensors.safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118
                    name, _, part = key.rpartition(".")
                    if part in WEIGHT_KEYS and (layer := layers.get(name)) is not None:
                        saved = file.get_slice(key)
                        shape = saved.get_shape()
                        dtype = (saved[:1] if shape else file.get_tensor(key)).dtype
                        layer.register_buffer(part, torch.empty(shape, dtype=dtype, device="meta"))
                        layer.weight = nn.Parameter(layer.weight.new_empty(MARKER_SHAPE), requires_grad=False)

    def _process_model_after_weight_loading(self, model: Any, **keywords: Any) -> Any:
        layers: dict[nn.Module, nn.Module] = {}
        for name, module in model.named_modules():
            if selection.is_linear(module) and (module._buffers.keys() & WEIGHT_KEYS or module.weight.dim() != 2):
                layers[module] = self._loaded(name, module)
        convert.replace_layers(model, layers)
        skip = self.quantization_config.skip
        convert.convert_except(model, None, 1, selection.matching(model, "skip", skip, must_match=False), set())
        # From here on it is like any other converted model: it can be cast, compiled, trained and saved.
        self.remove_quantization_config(model)
        convert.note_in_configurations(model, skip)
        return model

    @staticmethod
    def _loaded(name: str, module: Any) -> nn.Module:
        layer = convert.awaiting_layer(module)
        layer._parameters["bias"] = module.bias
        state = {key: tensor for key, tensor in module._buffers.items() if key in WEIGHT_KEYS}
        state |= {key: tensor for key, tensor in module._parameters.items() if tensor is not None}
        try:
            layer.load_state_dict(state, assign=True)
        except RuntimeError as error:
            raise RuntimeError(f"the quantised layer {name} cannot be loaded: {error}") from None
        if (hook := vars(module).get("_hf_hook")) is not None:
            from accelerate.hooks import add_hook_to_module, remove_hook_from_module

            remove_hook_from_module(module)
            add_hook_to_module(layer, hook)
        return layer
