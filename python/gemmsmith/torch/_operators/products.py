"""The launches of a linear layer: activation(x W^T + bias) * gate + residual.

A weight here is a float matrix and no format, or the bytes of a quantised one and their format.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gemmsmith._frameworks.torch import DTYPES
from gemmsmith._frameworks.torch_replay import Recorder, replayed
from gemmsmith.torch._formats import packed
from gemmsmith.torch._formats.stored import groups_in
from gemmsmith.torch._operators.activations import FUNCTIONS
from gemmsmith.torch._operators.backward_product import multiply_by_transpose
from gemmsmith.torch._operators.numerics import current_settings, keywords_for

#: A layer's weight, its format and its bias.
Operands = tuple[Tensor, str | None, Tensor | None]
#: An input as a product takes it, and the keywords that go with it.
_Input = tuple[Tensor, dict[str, Any]]


def extents(weight: Tensor, format: str | None) -> tuple[int, int]:
    """The product's n and k."""
    if format is None:
        n, k = weight.shape
        return n, k
    own = packed.parse(format)
    return (own.k, own.n) if own.is_backward else (own.n, own.k)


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


def _quantize_by_input_scale(x: Tensor, data: Tensor, format: packed.Format) -> Tensor:
    largest = torch.finfo(DTYPES[format.type]).max
    scaled = x.float() / packed.views_of(data, format)["input_scale"]
    return scaled.clamp_(-largest, largest).to(DTYPES[format.type], memory_format=torch.contiguous_format)


def _quantize_input(recorder: Recorder, x: Tensor, type: str, group: int) -> _Input:
    """With a scale for each group of each row. One allocation holds the values and the scales."""
    x = x if x.is_contiguous() else recorder.call(Tensor.contiguous, x)
    *stack, k = x.shape
    rows, groups = math.prod(stack), groups_in(k, group)
    start = groups_in(rows * k, 16) * 16
    both = recorder.empty((start + 4 * rows * groups,), torch.uint8)
    values, scale = both[: rows * k].view(DTYPES[type]), both[start:].view(torch.float32)
    recorder.quantize(x.view(rows, k), values.view(rows, k), scale.view(rows, groups), (1, group))
    return values.view(x.shape), {"a_scale": scale.view(*stack, groups), "a_group": (1, group)}


def _input_for(
    recorder: Recorder, x: Tensor, data: Tensor, format: packed.Format, quantize: Callable[..., _Input]
) -> _Input:
    if format.has_input_order:
        x = recorder.call(_gather_inputs, x, data, format)
    if not format.quantizes_input:
        return x, {}
    if not format.has_input_scale:
        return quantize(recorder, x, format.type, format.k_group)
    scale = packed.views_of(data, format)["input_scale"]
    return recorder.call(_quantize_by_input_scale, x, data, format), {"a_scale": scale}


def _linear(
    recorder: Recorder,
    x: Tensor,
    operands: Operands,
    activation: str | None = None,
    gate: Tensor | None = None,
    residual: Tensor | None = None,
    keeps_pre_activation: bool = False,
    quantize: Callable[..., _Input] = _quantize_input,
) -> tuple[Tensor, Tensor | None]:
    weight, format, bias = operands
    shape, dtype = result_of(x, weight, format, gate, residual)
    own = None if format is None else packed.parse(format)
    keywords = keywords_for(recorder, math.prod(shape[:-1]), *extents(weight, format))
    if own is not None and own.is_backward:
        return multiply_by_transpose(recorder, x, weight, own, keywords), None

    out = recorder.empty(shape, dtype)
    pre_activation = recorder.empty(shape, x.dtype) if keeps_pre_activation else None
    steps: list[tuple[Any, ...]] = [(FUNCTIONS[activation].post_op,)] if activation else []
    keywords["post_ops"] = steps + [(name, y) for name, y in (("mul", gate), ("add", residual)) if y is not None]
    keywords |= {name: y for name, y in (("bias", bias), ("pre_activation", pre_activation)) if y is not None}
    if own is None:
        recorder.multiply(x, weight.t(), out, keywords)
        return out, pre_activation
    x, of_input = _input_for(recorder, x, weight, own, quantize)
    views = packed.views_of(weight, own)
    keywords |= {f"b_{name}": views[name] for name in ("scale", "zero_point") if name in views}
    keywords.update(of_input, b_group=(own.k_group, own.n_group), b_is_constant=own.is_constant)
    recorder.multiply(x, packed.view_values(weight, own), out, keywords)
    return out, pre_activation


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
    """last(activation(first(x)) * up(x)), or None for an x that is not dense. FP8 layers quantise x only once."""
    if not is_dense(x):
        return None
    quantize = functools.cache(_quantize_input)
    gate = None if up is None else _linear(recorder, x, up, quantize=quantize)[0]
    hidden = _linear(recorder, x, first, activation, gate, quantize=quantize)[0]
    return hidden if last is None else _linear(recorder, hidden, last)[0]


@replayed(current_settings)
def gradients(
    recorder: Recorder, g: Tensor, x: Tensor | None, weight: Tensor | None, format: str | None
) -> tuple[Tensor | None, Tensor | None] | None:
    """From that of the product: x's if `weight` is given, and the weight's if `x` is. None if g is not dense."""
    if not is_dense(g):
        return None
    of_x = of_weight = None
    if weight is not None:
        operands = (weight.t(), None, None) if format is None else (weight, packed.transposed(format), None)
        of_x = _linear(recorder, g, operands)[0]
    if x is not None:
        g, x = (y if y.dim() == 2 or y.is_contiguous() else recorder.call(Tensor.contiguous, y) for y in (g, x))
        of_weight = _linear(recorder, columns_of(g), (columns_of(x), None, None))[0]
    return of_x, of_weight


def columns_of(stack: Tensor) -> Tensor:
    """Its rows, as the columns of one matrix."""
    return stack[:, None] if stack.dim() == 1 else stack.flatten(0, -2).t()
