"""The launches of a linear layer: activation(x W^T + bias) * gate + residual.

A weight here is a float matrix and no format, or the bytes of a quantised one and their format.
"""

import math
from typing import Any

import torch
from torch import Tensor

from gemmsmith._frameworks.torch import DTYPES
from gemmsmith._frameworks.torch_replay import Recorder, replayed
from gemmsmith._types import FP8
from gemmsmith.torch._formats import packed
from gemmsmith.torch._formats.stored import IF_FASTER
from gemmsmith.torch._operators import factors
from gemmsmith.torch._operators.accumulation import Target, weight_gradient
from gemmsmith.torch._operators.activations import FUNCTIONS
from gemmsmith.torch._operators.factors import Factor, multiply, packed_factor
from gemmsmith.torch._operators.numerics import current_settings, keywords_for

#: A layer's weight, its format and its bias.
Operands = tuple[Tensor, str | None, Tensor | None]
#: Up to this many rows, reading the weights takes all the time, so a pass that quantises the input only adds to it.
_FEW_ROWS = 64


def extents(weight: Tensor, format: str | None) -> tuple[int, int]:
    """The product's n and k."""
    if format is None:
        n, k = weight.shape
        return n, k
    own = packed.parse(format)
    return (own.k, own.rows) if own.is_backward else (own.rows, own.k)


def result_of(
    x: Tensor, weight: Tensor, format: str | None, gate: Tensor | None, residual: Tensor | None
) -> tuple[tuple[int, ...], torch.dtype]:
    """Checks a layer's inputs, and returns its result's shape and dtype. It works on fake tensors too."""
    n, k = extents(weight, format)
    if x.dim() == 0 or x.shape[-1] != k or not x.is_floating_point():
        raise ValueError(f"x is {x.dtype} of the shape {tuple(x.shape)}, but the layer takes rows of {k} floats")
    if format is None and x.dtype is not weight.dtype:
        raise ValueError(f"x is {x.dtype}, but the layer's weight is {weight.dtype}")
    shape, dtype = (*x.shape[:-1], n), x.dtype
    for name, tensor in (("x", x), ("gate", gate), ("residual", residual)):
        if tensor is None:
            continue
        if tensor.device != weight.device:
            raise ValueError(f"{name} is on {tensor.device}, but the layer is on {weight.device}")
        if name != "x":
            if tensor.shape != shape:
                raise ValueError(f"{name} has the shape {tuple(tensor.shape)}, but must have the result's, {shape}")
            dtype = torch.promote_types(dtype, tensor.dtype)
    return shape, dtype


def is_dense(tensor: Tensor) -> bool:
    """Whether the library can read it."""
    return (tensor.is_cuda or tensor.is_cpu) and tensor.layout is torch.strided and not tensor.is_nested


def _gather_inputs(x: Tensor, data: Tensor, format: packed.Format) -> Tensor:
    return x.index_select(-1, packed.views_of(data, format)["input_order"])


def _scatter_inputs(gradient: Tensor, data: Tensor, format: packed.Format) -> Tensor:
    return torch.empty_like(gradient).index_copy_(-1, packed.views_of(data, format)["input_order"].long(), gradient)


def _quantize_by_input_scale(x: Tensor, data: Tensor, format: packed.Format) -> Tensor:
    largest = torch.finfo(DTYPES[format.type]).max
    scaled = x.float() / packed.views_of(data, format)["input_scale"]
    scaled.clamp_(-largest, largest).add_(x * 0)  # An infinity becomes a NaN, as it does in quantize().
    return scaled.to(DTYPES[format.type], memory_format=torch.contiguous_format)


def _wants_narrow_input(format: packed.Format, rows: int) -> bool:
    """`rows` counts those that meet each matrix."""
    if format.quantizes_input == IF_FASTER and format.type in FP8:
        return rows > _FEW_ROWS
    return format.takes_narrow_input and bool(format.quantizes_input)


def input_for(recorder: Recorder, x: Tensor, weight: Tensor, format: str | None, rows: int) -> Factor:
    """x, as the product by this weight takes it."""
    if format is None:
        return Factor(x)
    own = packed.parse(format)
    if own.has_input_order:
        x = recorder.call(_gather_inputs, x, weight, own)
    return narrowed(recorder, x, weight, own, rows)


def narrowed(recorder: Recorder, x: Tensor, data: Tensor, format: packed.Format, rows: int) -> Factor:
    """The same for an x whose columns are in the weight's order."""
    if format.has_input_scale:
        values = recorder.call(_quantize_by_input_scale, x, data, format)
        return Factor(values, packed.views_of(data, format)["input_scale"])
    if not _wants_narrow_input(format, rows):
        return Factor(x)
    matrix = factors.as_matrix(recorder, x)
    return factors.quantized(recorder, matrix, (1, format.k_group), DTYPES[format.type]).unflattened(x.shape[:-1])


def output_for(
    recorder: Recorder, shape: tuple[int, ...], dtype: torch.dtype, next_format: str | None, rows: int
) -> tuple[Tensor | Factor, dict[str, Any]]:
    """Where a product puts what another reads, and its keywords for that. A Factor needs no pass in between."""
    own = None if next_format is None else packed.parse(next_format)
    if own is None or own.quantizes_input != IF_FASTER or own.type != "e4m3" or not _wants_narrow_input(own, rows):
        return recorder.empty(shape, dtype), {}
    matrix = (math.prod(shape[:-1]), shape[-1])
    room = factors.room_for(recorder, matrix, factors.BY_ROW_BLOCKS)
    narrow = factors.view_narrow(room, matrix, factors.BY_ROW_BLOCKS).unflattened(shape[:-1])
    return narrow, {"chosen_scale": narrow.scale, "out_group": narrow.group}


def weight_keywords(format: str | None, x: Factor) -> dict[str, Any]:
    """What a product of x may assume of a weight, and do for it."""
    if format is None:
        return {}
    own = packed.parse(format)
    keywords: dict[str, Any] = {"b_is_constant": own.is_constant}
    if own.quantizes_input == IF_FASTER and x.scale is None:
        keywords["math"] = "fp8" if own.type in FP8 else "int8"
    return keywords


def _factor_of(weight: Tensor, format: str | None) -> Factor:
    return Factor(weight.t()) if format is None else packed_factor(weight, packed.parse(format))


def _launch(recorder: Recorder, x: Factor, operands: Operands, out: Tensor, keywords: dict[str, Any]) -> None:
    weight, format, bias = operands
    numerics = keywords_for(recorder, math.prod(out.shape[:-1]), *extents(weight, format))
    multiply(
        recorder, x, _factor_of(weight, format), out, numerics | weight_keywords(format, x) | keywords | {"bias": bias}
    )


def _linear(
    recorder: Recorder,
    x: Tensor,
    operands: Operands,
    activation: str | None = None,
    gate: Tensor | None = None,
    residual: Tensor | None = None,
    keeps_pre_activation: bool = False,
) -> tuple[Tensor, Tensor | None]:
    weight, format, _ = operands
    shape, dtype = result_of(x, weight, format, gate, residual)
    rows = math.prod(shape[:-1])
    out = recorder.empty(shape, dtype)
    if format is not None and (own := packed.parse(format)).is_backward:
        _launch(recorder, Factor(x), operands, out, {})
        return recorder.call(_scatter_inputs, out, weight, own) if own.has_input_order else out, None
    pre_activation = recorder.empty(shape, x.dtype) if keeps_pre_activation else None
    steps: list[tuple[Any, ...]] = [(FUNCTIONS[activation].post_op,)] if activation else []
    steps += [(name, y) for name, y in (("mul", gate), ("add", residual)) if y is not None]
    keywords = {"post_ops": steps, "pre_activation": pre_activation}
    _launch(recorder, input_for(recorder, x, weight, format, rows), operands, out, keywords)
    return out, pre_activation


def can_share_a_product(first: Operands, second: Operands) -> bool:
    """Whether two layers are laid out alike and take the same input, as the halves of a gated product must."""

    def layout(tensor: Tensor | None) -> object:
        return None if tensor is None else (tensor.dtype, tensor.shape, tensor.stride())

    if first[1] != second[1] or layout(first[0]) != layout(second[0]) or layout(first[2]) != layout(second[2]):
        return False
    return first[1] is None or not ((own := packed.parse(first[1])).has_input_order or own.has_input_scale)


@replayed(current_settings)
def linear(
    recorder: Recorder,
    x: Tensor,
    operands: Operands,
    activation: str | None,
    gate: Tensor | None,
    residual: Tensor | None,
    keeps_pre_activation: bool,
) -> tuple[Tensor, Tensor | None] | None:
    """The result and perhaps the pre-activation, or None for an x that is not dense."""
    if not is_dense(x):
        return None
    return _linear(recorder, x, operands, activation, gate, residual, keeps_pre_activation)


@replayed(current_settings)
def mlp(
    recorder: Recorder, x: Tensor, first: Operands, activation: str, up: Operands | None, last: Operands | None
) -> Tensor | None:
    """last(activation(first(x)) * up(x)), or None for an x that is not dense."""
    if not is_dense(x):
        return None
    hidden: Tensor | Factor
    if up is not None and not can_share_a_product(first, up):
        hidden = _linear(recorder, x, first, activation, _linear(recorder, x, up)[0])[0]
    else:
        shape, dtype = result_of(x, *first[:2], None, None)
        rows, post_op = math.prod(shape[:-1]), FUNCTIONS[activation].post_op
        hidden, keywords = output_for(recorder, shape, dtype, last and last[1], rows)
        if up is None:
            keywords["post_ops"] = [(post_op,)]
        else:
            keywords |= factors.gate_keywords((post_op, None, math.inf, 0), _factor_of(*first[:2]), first[2])
        out = hidden.values if isinstance(hidden, Factor) else hidden
        _launch(recorder, input_for(recorder, x, *first[:2], rows), up or first, out, keywords)
    if not isinstance(hidden, Factor):
        return hidden if last is None else _linear(recorder, hidden, last)[0]
    assert last is not None
    out = recorder.empty(result_of(hidden.values, *last[:2], None, None)[0], x.dtype)
    _launch(recorder, hidden, last, out, {})
    return out


@replayed(current_settings)
def gradients(
    recorder: Recorder, g: Tensor, x: Tensor | None, weight: Tensor | None, format: str | None, target: Target
) -> tuple[Tensor | None, Tensor | None] | None:
    """From that of the product: x's if `weight` is given, and the weight's if `x` is. None if g is not dense."""
    if not is_dense(g):
        return None
    of_x = of_weight = None
    if weight is not None:
        operands = (weight.t(), None, None) if format is None else (weight, packed.transposed(format), None)
        of_x = _linear(recorder, g, operands)[0]
    if x is not None:
        g, x = factors.as_matrix(recorder, g), factors.as_matrix(recorder, x)
        keywords = keywords_for(recorder, g.shape[1], x.shape[1], len(x))
        shape = (g.shape[1], x.shape[1])
        of_weight = weight_gradient(
            recorder, Factor(g.t()), Factor(x), shape, g.dtype if target is None else target, keywords
        )
    return of_x, of_weight


def columns_of(stack: Tensor) -> Tensor:
    """Its rows, as the columns of one matrix."""
    return stack[:, None] if stack.dim() == 1 else stack.flatten(0, -2).t()
