"""The layers of compressed-tensors, which llm-compressor writes. No value changes."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gemmsmith.torch._formats import foreign
from gemmsmith.torch._formats.foreign import Parts
from gemmsmith.torch._formats.stored import IF_FASTER, NEVER, Stored, expect, groups_in, join_nibbles

_FORMATS = {
    *("pack-quantized", "int-quantized", "float-quantized", "naive-quantized", "nvfp4-pack-quantized"),
    *("mxfp4-pack-quantized", "mixed-precision", None),
}


def check_configuration(configuration: Mapping[str, Any]) -> None:
    if configuration.get("transform_config"):
        raise ValueError("compressed-tensors with a transform_config, which rotates activations, is not supported")
    if (sparsity := (configuration.get("sparsity_config") or {}).get("format", "dense")) != "dense":
        raise ValueError(f"compressed-tensors with the sparse format {sparsity!r} is not supported")
    for name, scheme in (configuration.get("config_groups") or {}).items():
        if (format := scheme.get("format") or configuration.get("format")) not in _FORMATS:
            raise ValueError(f"compressed-tensors' format {format!r} is not supported")
        weights = scheme.get("weights") or {}
        if weights.get("num_bits", 8) not in (4, 8):
            raise ValueError(f"{name} has weights of {weights['num_bits']} bits, but only 4 and 8 are supported")


def _scheme_for(configuration: Mapping[str, Any], layer: str) -> Mapping[str, Any]:
    """A target that is a name goes before a pattern, and that before a class."""
    groups = (configuration.get("config_groups") or {}).values()
    targets = [(target, scheme) for scheme in groups if scheme.get("weights") for target in scheme.get("targets", ())]
    matches = [scheme for target, scheme in targets if target == layer]
    matches += [scheme for target, scheme in targets if target.startswith("re:") and re.match(target[3:], layer)]
    matches += [scheme for target, scheme in targets if target == "Linear"]
    if not matches:
        raise ValueError("it is quantised, but no config_group of the quantization_config has it among its targets")
    return matches[0]  # type: ignore[no-any-return]


def _group(weights: Mapping[str, Any], n: int, k: int) -> tuple[int, int]:
    size = weights.get("group_size")
    strategy = weights.get("strategy") or ("tensor" if size is None else "channel" if size == -1 else "group")
    if strategy in ("group", "tensor_group"):
        return 1, foreign.group_along(k, size or 0)
    if strategy == "block":
        block = weights["block_structure"]
        rows, columns = map(int, block.split("x")) if isinstance(block, str) else block
        return rows, columns
    if strategy not in ("tensor", "channel"):
        raise ValueError(f"its weights have the strategy {strategy!r}, which is not supported")
    return (n if strategy == "tensor" else 1), k


def _unsigned(name: str, signed: Tensor, shape: tuple[int, ...], bits: int) -> Tensor:
    expect(name, signed, shape, torch.int8)
    half = 1 << (bits - 1)
    if signed.min() < -half or signed.max() > half - 1:
        raise ValueError(f"{name} has an entry outside {-half} to {half - 1}, which {bits} bits cannot hold")
    return signed.view(torch.uint8) + half


def _zero_points(parts: Parts, weights: Mapping[str, Any], table: tuple[int, int]) -> Tensor | None:
    if weights.get("symmetric", True):
        if "weight_zero_point" in parts and parts.take("weight_zero_point").float().any():
            raise ValueError("weight_zero_point is not zero, but the scheme is symmetric")
        return None
    zero_point, bits = parts.take("weight_zero_point"), weights["num_bits"]
    if zero_point.dtype is not torch.int32:
        return _unsigned(
            "weight_zero_point", zero_point.view(1, 1) if zero_point.numel() == 1 else zero_point, table, bits
        )
    expect("weight_zero_point", zero_point, (groups_in(table[0] * bits, 32), table[1]), torch.int32)
    return foreign.fields(zero_point.t(), bits)[:, : table[0]].t()


def _read_integers(parts: Parts, weights: Mapping[str, Any], n: int, k: int) -> Stored:
    bits, group = weights["num_bits"], _group(weights, n, k)
    table = (groups_in(n, group[0]), groups_in(k, group[1]))
    if "weight_shape" in parts and (shape := parts.take("weight_shape").tolist()) != [n, k]:
        raise ValueError(f"weight_shape is {shape}, but the model's layer has {[n, k]}")
    if "weight" in parts:
        codes = _unsigned("weight", parts.take("weight"), (n, k), bits)
    else:
        expect("weight_packed", words := parts.take("weight_packed"), (n, groups_in(k * bits, 32)), torch.int32)
        codes = foreign.fields(words, bits)[:, :k]
    scale, zero_point, order = _scale(parts, table), _zero_points(parts, weights, table), None
    if "weight_g_idx" in parts and ((g_idx := parts.take("weight_g_idx")) != -1).any():
        order = foreign.order_by_group(g_idx, k, group[1])
        codes = codes if order is None else codes[:, order]
    if bits == 8 and zero_point is None:
        return Stored(k, 8, group, (codes ^ 128).view(torch.int8), scale, input_order=order)
    zero_point = codes.new_full(table, 8) if zero_point is None else zero_point
    return Stored(k, bits, group, join_nibbles(codes) if bits == 4 else codes, scale, zero_point, input_order=order)


def _scale(parts: Parts, table: tuple[int, int]) -> Tensor:
    scale = parts.take("weight_scale")
    expect("weight_scale", scale := scale.view(1, 1) if scale.numel() == 1 else scale, table)
    return scale


def read_layer(configuration: Mapping[str, Any], layer: str, parts: Parts, n: int, k: int) -> Stored:
    scheme = _scheme_for(configuration, layer)
    weights, inputs = scheme["weights"], scheme.get("input_activations") or {}
    kind = weights.get("type", "int")
    parts.drop("input_scale", "input_zero_point", "input_global_scale", "output_scale", "output_zero_point")
    if kind == "int":
        stored = _read_integers(parts, weights, n, k)
    elif weights["num_bits"] == 8:
        group = _group(weights, n, k)
        table = (groups_in(n, group[0]), groups_in(k, group[1]))
        _zero_points(parts, {}, table)
        stored = foreign.read_fp8(parts.take("weight"), _scale(parts, table), group)
    elif weights.get("group_size") == 32:
        stored = foreign.read_mxfp4(parts.take("weight_packed"), parts.take("weight_scale"), k)
    else:
        tensor_scale = parts.take("weight_global_scale").float().reciprocal()
        stored = foreign.read_nvfp4(parts.take("weight_packed"), parts.take("weight_scale"), tensor_scale, k)
    quantizes_input = inputs.get("num_bits") == 8 and inputs.get("type", "int") == kind and stored.type != "e2m1"
    # Our int8 rows may have one scale and no zero point, which would be coarser than these.
    if kind == "int" and (not inputs.get("symmetric", True) or (inputs.get("group_size") or -1) > 0):
        quantizes_input = False
    return stored._replace(quantizes_input=IF_FASTER if quantizes_input else NEVER)
