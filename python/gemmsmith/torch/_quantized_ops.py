"""The operators behind QuantizedLinear."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmsmith import _gemmsmith
from gemmsmith._frameworks.torch import DTYPES
from gemmsmith._weights import quantize
from gemmsmith.torch import _epilogue
from gemmsmith.torch._fused import plain_linear
from gemmsmith.torch._numerics import current_keywords
from gemmsmith.torch._stored import groups_in


class Layout(NamedTuple):
    """Of the weights as the k x n matrix B, over which the tables lie too."""

    k: int
    n: int
    k_stride: int
    n_stride: int
    packing: int
    k_group: int
    n_group: int


def view_packed(packed: Tensor, type: str, layout: Sequence[int]) -> object:
    return _gemmsmith.reinterpret("the weights", packed, type, layout[:2], layout[2:4], layout[4])


def view_rows(values: Tensor, type: str, k: int) -> object:
    """The saved values, with a row for each output, as B."""
    n, row_bytes = values.shape
    return _gemmsmith.reinterpret("values", values, type, (k, n), (1, row_bytes * (2 if type == "u4" else 1)), 0)


def unpack(packed: Tensor, type: str, layout: Sequence[int]) -> Tensor:
    k, n = layout[:2]
    values = packed.new_zeros(n, groups_in(k, 2) if type == "u4" else k)
    _gemmsmith.repack(view_packed(packed, type, layout), view_rows(values, type, k))
    return values.view(DTYPES.get(type, torch.uint8))


def _dequantize(
    packed: Tensor, scale: Tensor, zero_point: Tensor | None, type: str, layout: Sequence[int], dtype: torch.dtype
) -> Tensor:
    k, n, *_, k_group, n_group = layout

    def spread(table: Tensor) -> Tensor:
        rows, columns = torch.arange(n, device=table.device), torch.arange(k, device=table.device)
        return table.t()[rows // n_group][:, columns // k_group]

    values = unpack(packed, type, layout)
    if type == "u4":
        values = torch.stack((values & 15, values >> 4), dim=-1).flatten(1)[:, :k]
    weight = values.to(torch.promote_types(dtype, torch.float32))
    if zero_point is not None:
        weight -= spread(zero_point)
    return weight.mul_(spread(scale)).to(dtype).contiguous()


def _allocate_dequantized(*arguments: Any) -> Tensor:
    packed, *_, layout, dtype = arguments
    weight: Tensor = packed.new_empty(layout[1], layout[0], dtype=dtype)
    return weight


def _quantize_input(x: Tensor, type: str, group: int, scale: Tensor | None, keywords: dict[str, Any]) -> Tensor:
    if scale is not None:
        largest = torch.finfo(DTYPES[type]).max
        keywords["a_scale"] = scale
        return (x.float() / scale).clamp_(-largest, largest).to(DTYPES[type])
    quantized: Any = quantize(torch.atleast_2d(x).flatten(0, -2), type, group=(1, group))
    keywords["a_scale"] = quantized.scale.view(*x.shape[:-1], quantized.scale.shape[1])
    keywords["a_group"] = (1, group)
    values: Tensor = quantized.values.view(x.shape)
    return values


def _allocate(*arguments: Any) -> tuple[Tensor, Tensor]:
    x, _, gate, residual, _, keeps_pre_activation, packed, _, _, _, layout, _, _ = arguments
    return _epilogue.new_results(x, gate, residual, keeps_pre_activation, packed, layout[0], layout[1])


def _compute(*arguments: Any) -> tuple[Tensor, Tensor]:
    x, bias, gate, residual, activation, _, packed, scale, zero_point, type, layout, quantizes, input_scale = arguments
    results = _allocate(*arguments)
    keywords = current_keywords(x)
    # The layer waits for the device whenever it writes its weights, which is what makes them constant.
    keywords.update(b_scale=scale, b_group=layout[5:], b_is_constant=True)
    if zero_point is not None:
        keywords["b_zero_point"] = zero_point
    if quantizes:
        x = _quantize_input(x, type, layout[5], input_scale, keywords)
    return _epilogue.multiply(x, view_packed(packed, type, layout), results, bias, gate, residual, activation, keywords)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    _epilogue.save_for_backward(ctx, inputs, output[1], *inputs[6:9])
    ctx.description = inputs[9:11]


def _backward(context: Any, *of_results: Tensor | None) -> tuple[Tensor | None, ...]:
    """The weights are constants, and the gradient passes straight through the input's quantisation."""
    saved = context.saved_tensors
    of_product, others = _epilogue.gradients(context, saved, *of_results)
    of_x = None
    if of_product is not None and context.needs_input_grad[0]:
        weight = torch.ops.gemmsmith.dequantize(*saved[2:], *context.description, of_product.dtype)
        of_x = plain_linear(of_product, weight.t())
    return of_x, *others, *[None] * 7


_WEIGHTS = "Tensor packed, Tensor scale, Tensor? zero_point, str type, int[] layout"
for _name, _schema, _kernel, _fake in (
    ("dequantize", f"({_WEIGHTS}, ScalarType dtype) -> Tensor", _dequantize, _allocate_dequantized),
    (
        "quantized_linear",
        _epilogue.SCHEMA.format(f"{_WEIGHTS}, bool quantizes_input, Tensor? input_scale"),
        _compute,
        _allocate,
    ),
):
    torch.library.define(f"gemmsmith::{_name}", _schema, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(f"gemmsmith::{_name}", ("cpu", "cuda"), _kernel)
    torch.library.register_fake(f"gemmsmith::{_name}", _fake)
torch.library.register_autograd("gemmsmith::quantized_linear", _backward, setup_context=_save)
