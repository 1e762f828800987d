"""The factors of a product with their tables: packed weights, and activations that are quantised on the way."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmsmith._frameworks.torch_replay import Recorder
from gemmsmith.torch._formats import packed

#: The rows and the columns that share a scale.
Group = tuple[int, int]
BY_ROW_BLOCKS = (1, 128)
BY_SQUARE_BLOCKS = (128, 128)
#: Of the transposed copies that a weight's gradient reads. With a scale for each line of both, that product takes two
#: instructions for each partial sum instead of one. Gradients are the factor that coarse scales harm.
OF_TRANSPOSED_GRADIENTS = BY_ROW_BLOCKS
OF_TRANSPOSED_INPUTS = BY_SQUARE_BLOCKS
_E4M3 = torch.float8_e4m3fn
#: The compiled module's name of an activation, its alpha, the limit and the offset.
Gate = tuple[str, float | None, float, float]


class Factor(NamedTuple):
    values: Any
    scale: Tensor | None = None
    group: Group = (1, 1)
    zero_point: Tensor | None = None
    tensor_scale: Tensor | None = None

    def tables(self, name: str) -> dict[str, Any]:
        return {f"{name}_{table}": getattr(self, table) for table in ("scale", "zero_point", "tensor_scale")}

    def transposed(self) -> "Factor":
        """Of one whose only table is its scale. So is the next."""
        return Factor(self.values.mT, None if self.scale is None else self.scale.mT, self.group[::-1])

    def unflattened(self, stack: Sequence[int]) -> "Factor":
        """With its rows as a stack of that shape."""
        assert self.scale is not None
        values, scale = (part.view(*stack, part.shape[-1]) for part in (self.values, self.scale))
        return Factor(values, scale, self.group)


def multiply(recorder: Recorder, a: Factor, b: Factor, out: Tensor, keywords: dict[str, Any]) -> None:
    """Keywords that are None are left out."""
    keywords = keywords | a.tables("a") | b.tables("b") | {"a_group": a.group, "b_group": b.group}
    recorder.multiply(a.values, b.values, out, {name: value for name, value in keywords.items() if value is not None})


def gate_keywords(gate: Gate, b: Factor, bias: Tensor | None) -> dict[str, Any]:
    return {"gate": gate, "gate.b": b.values, "gate.bias": bias} | b.tables("gate.b")


def gate_gradient_keywords(gate: Gate, gates: Tensor, values: Tensor, of_gates: Tensor) -> dict[str, Any]:
    return {
        "gate_gradient": gate,
        "gate_gradient.gates": gates,
        "gate_gradient.values": values,
        "gate_gradient.out": of_gates,
    }


def packed_factor(data: Tensor, format: packed.Format, half: int = 0) -> Factor:
    """A quantised weight as B, or as its transpose if the format says so. Of experts, one half of each."""
    views = packed.views_of(data, format)
    tables = {name: views[name] for name in ("scale", "zero_point") if name in views}
    tensor_scale, group = views.get("tensor_scale"), (format.k_group, format.n_group)
    if format.stack is not None:
        tables = {name: table[:, half] for name, table in tables.items()}
        tensor_scale = None if tensor_scale is None else tensor_scale[:, None, None]
    if format.is_backward:
        tables, group = {name: table.mT for name, table in tables.items()}, group[::-1]
    return Factor(
        packed.view_values(data, format, half), tables["scale"], group, tables.get("zero_point"), tensor_scale
    )


def as_matrix(recorder: Recorder, stack: Tensor) -> Tensor:
    """Its rows, as those of one matrix."""
    if not stack.is_contiguous() and (stack.dim() != 2 or 0 in stack.stride()):
        stack = recorder.call(Tensor.contiguous, stack)
    return stack.view(math.prod(stack.shape[:-1]), stack.shape[-1])


def _padded(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


def _narrow_shapes(shape: Sequence[int], group: Group) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Of the values and of the transposed scales. A GPU loads them fastest so, with rows of whole 16 bytes."""
    *batch, rows, columns = shape
    down, across = (_padded(extent, size) // size for extent, size in zip((rows, columns), group, strict=True))
    return (*batch, rows, _padded(columns, 16)), (*batch, across, _padded(down, 4))


def narrow_bytes(shape: Sequence[int], group: Group) -> int:
    """What a matrix of 8 bits and its scales take together. It works on symbolic shapes too."""
    values, scales = _narrow_shapes(shape, group)
    return math.prod(values) + 4 * math.prod(scales)


def view_narrow(room: Tensor, shape: Sequence[int], group: Group, dtype: torch.dtype = _E4M3) -> Factor:
    of_values, of_scales = _narrow_shapes(shape, group)
    values = room[: math.prod(of_values)].view(dtype).view(of_values)[..., : shape[-1]]
    scale = room[math.prod(of_values) :].view(torch.float32).view(of_scales)[..., : -(-shape[-2] // group[0])]
    return Factor(values, scale.mT, group)


def room_for(recorder: Recorder, shape: Sequence[int], group: Group) -> Tensor:
    return recorder.empty((narrow_bytes(shape, group),), torch.uint8)


def quantized(recorder: Recorder, x: Tensor, group: Group, dtype: torch.dtype = _E4M3) -> Factor:
    """Contiguous along its rows, whatever x is."""
    narrow: Any = view_narrow(room_for(recorder, x.shape, group), x.shape, group, dtype)
    recorder.quantize(x, narrow[:3])
    return narrow  # type: ignore[no-any-return]


def quantize_into_rooms(
    recorder: Recorder, x: Tensor, group: Group, transpose_group: Group | None
) -> tuple[Tensor, Tensor | None]:
    """The room that holds a matrix in FP8, and perhaps that of its transpose, from one read of it."""
    room = room_for(recorder, x.shape, group)
    copies: Any = [view_narrow(room, x.shape, group)[:3]]
    of_transpose = None
    if transpose_group is not None:
        of_transpose = room_for(recorder, x.mT.shape, transpose_group)
        copies.append(view_narrow(of_transpose, x.mT.shape, transpose_group).transposed()[:3])
    recorder.quantize(x, *copies)
    return room, of_transpose
