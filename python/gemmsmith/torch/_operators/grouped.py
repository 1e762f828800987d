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


@replayed(current_settings)
def _grouped_linear(recorder: Recorder, x: Tensor, data: Tensor, format: str, offsets: Tensor) -> Tensor:
    own: Any = packed.parse(format)
    run, out = Products(recorder, False, offsets), recorder.empty((len(x), _width(format)), x.dtype)

    def halves(matrix: Tensor) -> Any:
        return own.stack._replace(experts=1).split(matrix.t())[0].mT

    if own.is_backward:
        for half, part in enumerate(halves(x)):
            run.multiply(Factor(part), packed_factor(data, own, half), out, {"beta": half})
    else:
        a = products.input_for(recorder, x, data, format, len(x) // own.stack.experts)
        for half, part in enumerate(halves(out)):
            run.multiply(a, packed_factor(data, own, half), part, products.weight_keywords(format, a))
    return out


_NAME = "gemmsmith::grouped_linear"
torch.library.define(
    _NAME, "(Tensor x, Tensor data, str format, Tensor offsets) -> Tensor", tags=[torch.Tag.pt2_compliant_tag]
)
torch.library.impl(_NAME, ("cpu", "cuda"), lambda *arguments: _grouped_linear(*arguments))
torch.library.register_fake(_NAME, lambda x, data, format, offsets: x.new_empty(x.shape[0], _width(format)))
grouped_linear = torch.ops.gemmsmith.grouped_linear.default
