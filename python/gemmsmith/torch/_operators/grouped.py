"""The product of sorted rows by a quantised stack of experts, which is what aten's _grouped_mm asks of one."""

from typing import Any

import torch
from torch import Tensor

from gemmsmith._frameworks.torch_replay import Recorder, replayed
from gemmsmith.torch._formats import packed
from gemmsmith.torch._operators import products
from gemmsmith.torch._operators.factors import Factor, packed_factor
from gemmsmith.torch._operators.numerics import current_settings
from gemmsmith.torch._operators.training import Products


def _width(format: str) -> int:
    own = packed.parse(format)
    return own.k if own.is_backward else own.batch[1] * own.n


def _orders_of_rows(rows: int, data: Tensor, format: packed.Format, offsets: Tensor, half: int) -> Tensor:
    """The input order of each row's expert."""
    experts = torch.bucketize(torch.arange(rows, device=data.device), offsets[:-1], right=True)
    return packed.views_of(data, format)["input_order"][:, half].index_select(0, experts)


def _gather_inputs(x: Tensor, *whose_orders: Any) -> Tensor:
    return x.gather(1, _orders_of_rows(len(x), *whose_orders))


def _scatter_inputs(gradient: Tensor, *whose_orders: Any) -> Tensor:
    return torch.empty_like(gradient).scatter_(1, _orders_of_rows(len(gradient), *whose_orders), gradient)


def _halves(matrix: Tensor, format: Any) -> Any:
    return format.stack._replace(experts=1).split(matrix.t())[0].mT


def _forward(run: Products, x: Tensor, data: Tensor, format: str) -> Tensor:
    recorder, own = run.recorder, packed.parse(format)
    out = recorder.empty((len(x), _width(format)), x.dtype)
    for half, part in enumerate(_halves(out, own)):
        if half == 0 or own.has_input_order:
            ordered = recorder.call(_gather_inputs, x, data, own, run.offsets, half) if own.has_input_order else x
            a = products.narrowed(recorder, ordered, data, own, len(x) // own.batch[0])
        run.multiply(a, packed_factor(data, own, half), part, products.weight_keywords(format, a))
    return out


def _backward(run: Products, g: Tensor, data: Tensor, format: str) -> Tensor:
    recorder, own = run.recorder, packed.parse(format)
    out = recorder.empty((len(g), own.k), g.dtype)
    for half, part in enumerate(_halves(g, own)):
        if half == 1 and own.has_input_order:  # The first half's share, in the order of the second.
            out = recorder.call(_gather_inputs, out, data, own, run.offsets, half)
        run.multiply(Factor(part), packed_factor(data, own, half), out, {"beta": half})
        if own.has_input_order:
            out = recorder.call(_scatter_inputs, out, data, own, run.offsets, half)
    return out


@replayed(current_settings)
def _grouped_linear(recorder: Recorder, x: Tensor, data: Tensor, format: str, offsets: Tensor) -> Tensor:
    function = _backward if packed.parse(format).is_backward else _forward
    return function(Products(recorder, False, offsets), x, data, format)


_NAME = "gemmsmith::grouped_linear"
torch.library.define(
    _NAME, "(Tensor x, Tensor data, str format, Tensor offsets) -> Tensor", tags=[torch.Tag.pt2_compliant_tag]
)
torch.library.impl(_NAME, ("cpu", "cuda"), lambda *arguments: _grouped_linear(*arguments))
torch.library.register_fake(_NAME, lambda x, data, format, offsets: x.new_empty(x.shape[0], _width(format)))
grouped_linear = torch.ops.gemmsmith.grouped_linear.default
