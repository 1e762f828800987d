"""The three products of a layer with float weights, in their own type or in FP8.

In FP8, activations and gradients have a scale for each 128 steps of k, and weights one for each 128 x 128. All factors
must then be contiguous along k, so what a weight's gradient reads is a transposed copy, made in the same pass. That of
the layer's input has a scale for each 128 x 128 too.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmsmith._frameworks.torch_replay import Recorder
from gemmsmith.torch._operators import factors
from gemmsmith.torch._operators.accumulation import Target, weight_gradient
from gemmsmith.torch._operators.factors import BY_ROW_BLOCKS, BY_SQUARE_BLOCKS, Factor, Group, multiply
from gemmsmith.torch._operators.numerics import keywords_for

#: Rows of 16 bytes, which the fast kernels need.
_ONES = 8


def suits_fp8(x: Tensor) -> bool:
    """Whoever computes in float64 wants its precision."""
    return x.dtype in (torch.bfloat16, torch.float16, torch.float32)


class Products(NamedTuple):
    recorder: Recorder
    is_fp8: bool
    #: Where each expert's rows end. A weight is then a stack.
    offsets: Tensor | None = None

    def rows(self, x: Tensor, group: Group = BY_ROW_BLOCKS) -> Factor:
        return factors.quantized(self.recorder, x, group) if self.is_fp8 else Factor(x)

    def rows_and_copy(self, x: Tensor, copy_group: Group | None) -> tuple[Factor, Tensor | None]:
        """Given a group, the second is what columns() needs: in FP8 the room of the transpose, and else the matrix."""
        if not self.is_fp8:
            return Factor(x), None if copy_group is None else x
        room, copy = factors.quantize_into_rooms(self.recorder, x, BY_ROW_BLOCKS, copy_group)
        return factors.view_narrow(room, x.shape, BY_ROW_BLOCKS), copy

    def columns(self, copy: Tensor, rows: int, width: int, group: Group) -> Factor:
        """The transpose of the matrix that the copy is of."""
        if self.is_fp8:
            return factors.view_narrow(copy, (width, rows), group)
        return Factor(factors.as_matrix(self.recorder, copy).t())

    def transpose_of(self, weight: Tensor, room: Tensor | None = None) -> Factor:
        """As B. In FP8, a room that is given already holds the weight."""
        if room is not None:
            return factors.view_narrow(room, weight.shape, BY_SQUARE_BLOCKS).transposed()
        return self.transpose_and_copy(weight, False)[0]

    def transpose_and_copy(self, weight: Tensor, is_copy_needed: bool) -> tuple[Factor, Tensor | None]:
        """In FP8 the second may be the room of the weight's transpose, for the gradient of the input."""
        if not self.is_fp8:
            return Factor(weight.mT), None
        copy_group = BY_SQUARE_BLOCKS if is_copy_needed else None
        room, copy = factors.quantize_into_rooms(self.recorder, weight, BY_SQUARE_BLOCKS, copy_group)
        return self.transpose_of(weight, room), copy

    def _keywords(self, m: int, n: int, k: int) -> dict[str, Any]:
        return keywords_for(self.recorder, m, n, k) | {"offsets": self.offsets}

    def multiply(self, a: Factor, b: Factor, out: Tensor, keywords: dict[str, Any]) -> None:
        multiply(self.recorder, a, b, out, self._keywords(len(out), out.shape[1], a.values.shape[1]) | keywords)

    def weight_gradient(self, a: Factor, b: Factor, weight: Tensor, target: Target, **keywords: Any) -> Tensor | None:
        """a times b's transpose."""
        keywords |= self._keywords(weight.shape[-2], weight.shape[-1], a.values.shape[1])
        target = weight.dtype if target is None else target
        return weight_gradient(self.recorder, a, b.transposed(), weight.shape, target, keywords)

    def bias_gradient(self, g: Tensor, bias: Tensor) -> Tensor:
        """The sums of g's rows, as a product by ones."""
        ones = self.recorder.call(_ones, len(g), g.dtype, g.device)
        sums = self.recorder.empty((*bias.shape[:-1], _ONES, bias.shape[-1]), bias.dtype)
        multiply(self.recorder, Factor(ones.t()), Factor(g), sums, self._keywords(1, g.shape[1], len(g)))
        return self.recorder.call(_first_rows, sums)


def _ones(rows: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.ones(rows, _ONES, dtype=dtype, device=device)


def _first_rows(stack: Tensor) -> Tensor:
    return stack[..., 0, :].clone(memory_format=torch.contiguous_format)
