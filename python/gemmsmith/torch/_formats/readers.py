"""From a checkpoint's quantization_config to the function that reads each of its layers.

Where a scheme quantises activations to 8 bits, the layer may do so too, but with scales that it finds in each call.
"""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from gemmsmith.torch._formats import compressed_tensors, foreign
from gemmsmith.torch._formats.foreign import Parts
from gemmsmith.torch._formats.stored import IF_FASTER, NEVER, Stored, saved_keys

#: Our own, in the configuration of a Hugging Face model.
QUANT_METHOD = "gemmsmith"
#: Takes a layer's name in the checkpoint, its tensors, and its outputs and inputs.
Reader = Callable[[str, Parts, int, int], Stored]
Configuration = Mapping[str, Any]

_MODELOPT_ALGORITHMS = ("NVFP4", "W4A16_NVFP4", "FP8", "FP8_PER_CHANNEL_PER_TOKEN", "MIXED_PRECISION")


def _read_own(configuration: Configuration, layer: str, parts: Parts, n: int, k: int) -> Stored:
    parts.drop("weight")
    header = parts.take("format")
    state = {key: parts.take(key) for key in saved_keys(header) if key not in ("format", "bias")}
    if "bias" in saved_keys(header):  # The caller loads it.
        state["bias"] = torch.empty(0)
    return Stored.from_state(state | {"format": header})._replace(bias=None)


def _gptq_format(configuration: Configuration) -> str:
    return (
        "marlin"
        if configuration.get("is_marlin_format")
        else configuration.get("checkpoint_format") or configuration.get("format") or "gptq"
    )


def _read_gptq(configuration: Configuration, layer: str, parts: Parts, n: int, k: int) -> Stored:
    for pattern, changes in (configuration.get("dynamic") or {}).items():
        if not pattern.startswith("-:") and re.match(pattern.removeprefix("+:"), layer):
            configuration = {**configuration, **changes}
            break
    qweight, qzeros, scales = (parts.take(name) for name in ("qweight", "qzeros", "scales"))
    g_idx = parts.take("g_idx") if "g_idx" in parts or configuration.get("desc_act") else None
    scheme = (configuration.get("bits", 4), configuration.get("group_size", 128), _gptq_format(configuration))
    return foreign.read_gptq(qweight, qzeros, scales, g_idx, *scheme, k)


def _read_awq(configuration: Configuration, layer: str, parts: Parts, n: int, k: int) -> Stored:
    qweight, qzeros, scales = (parts.take(name) for name in ("qweight", "qzeros", "scales"))
    return foreign.read_awq(qweight, qzeros, scales, configuration.get("group_size", 128))


def _read_fp8(configuration: Configuration, layer: str, parts: Parts, n: int, k: int) -> Stored:
    parts.drop("input_scale", "activation_scale")
    block = configuration.get("weight_block_size")
    scale = parts.take(
        "weight_scale_inv" if "weight_scale" not in parts and (block or "weight_scale_inv" in parts) else "weight_scale"
    )
    stored = foreign.read_fp8(parts.take("weight"), scale, *([tuple(block)] if block else []))
    return stored._replace(quantizes_input=NEVER if configuration.get("activation_scheme") == "none" else IF_FASTER)


def _read_modelopt(configuration: Configuration, layer: str, parts: Parts, n: int, k: int) -> Stored:
    if "weight" in parts and parts["weight"].dtype is not torch.uint8:
        return _read_fp8({}, layer, parts, n, k)
    parts.drop("input_scale")
    return foreign.read_nvfp4(parts.take("weight"), parts.take("weight_scale"), parts.take("weight_scale_2"), k)


def _read_mxfp4(configuration: Configuration, layer: str, parts: Parts, n: int, k: int) -> Stored:
    blocks = parts.take("blocks")
    return foreign.read_mxfp4(blocks.flatten(1) if blocks.dim() == 3 else blocks, parts.take("scales"), k)


_READERS = {
    QUANT_METHOD: _read_own,
    "gptq": _read_gptq,
    "awq": _read_awq,
    "fp8": _read_fp8,
    "compressed-tensors": compressed_tensors.read_layer,
    "modelopt": _read_modelopt,
    "mxfp4": _read_mxfp4,
}


def _require(method: str, setting: str, value: object, supported: Sequence[object]) -> None:
    if value not in supported:
        choices = ", ".join(map(repr, supported))
        raise ValueError(f"the checkpoint is {method} with the {setting} {value!r}, but gemmsmith supports {choices}")


def reader_for(configuration: Configuration) -> Reader:
    """A scheme that we do not support is a ValueError, before anything is read."""
    method = configuration.get("quant_method")
    _require("quantised", "quant_method", method, list(_READERS))
    if method == "gptq":
        _require("GPTQ", "bits", configuration.get("bits", 4), (4, 8))
        _require("GPTQ", "checkpoint_format", _gptq_format(configuration), ("gptq", "gptq_v2"))
    elif method == "awq":
        _require("AWQ", "bits", configuration.get("bits", 4), (4,))
        _require(
            "AWQ",
            "version",
            str(configuration.get("version") or configuration.get("format", "gemm")).lower(),
            ("gemm",),
        )
        _require("AWQ", "zero_point", configuration.get("zero_point", True), (True,))
    elif method == "modelopt":
        for scheme in (configuration, *(configuration.get("quantized_layers") or {}).values()):
            _require("ModelOpt's", "quant_algo", scheme.get("quant_algo"), _MODELOPT_ALGORITHMS)
    elif method == "compressed-tensors":
        compressed_tensors.check_configuration(configuration)
    return functools.partial(_READERS[str(method)], configuration)
