"""A quantised weight as its device multiplies it: one vector of bytes, and a string that says what lies where.

A single tensor and a single constant keep a layer's call, and the inputs of a compiled graph, as few as nn.Linear's.
"""

import functools
import json
import math
import sys
from typing import NamedTuple

import torch
from torch import Tensor

from gemmsmith import _gemmsmith
from gemmsmith._frameworks.torch import DTYPES
from gemmsmith._types import FOUR_BITS, FP8, type_of
from gemmsmith.torch._formats.stored import ALWAYS, NEVER, Stack, Stored, groups_in

_PART_ALIGNMENT = 256
_TABLES = ("scale", "zero_point")


class Part(NamedTuple):
    start: int
    end: int
    dtype: torch.dtype
    shape: tuple[int, ...]


class Format(NamedTuple):
    """Of the weights as the k x n matrix B, over which the tables lie too.

    Experts have such a matrix for each of their halves, one after the other, and so have their tables.
    """

    type: str
    k: int
    n: int
    k_stride: int
    n_stride: int
    packing: int
    value_bytes: int  #: From one matrix to the next.
    k_group: int
    n_group: int
    scale_type: str
    has_input_order: bool
    has_input_scale: bool
    has_tensor_scale: bool
    quantizes_input: int
    #: The layout is that for an input of the same type, which a pass of ours makes.
    takes_narrow_input: bool
    #: Whoever writes the bytes waits for the device, so that kernels may read them before earlier ones have ended.
    is_constant: bool
    #: The product is by B's transpose, as the gradient of a layer's input is.
    is_backward: bool = False
    stack: Stack | None = None

    @property
    def batch(self) -> tuple[int, ...]:
        return (self.stack.experts, self.stack.parts) if self.stack else ()

    @property
    def rows(self) -> int:
        """Of Stored."""
        return math.prod(self.batch) * self.n

    @property
    def kind(self) -> str:
        if self.type == "e2m1":
            return "mxfp4" if self.scale_type == "e8m0" else "nvfp4"
        return "fp8" if self.type in FP8 else "int4" if self.type == "u4" else "int8"

    def text(self) -> str:
        return sys.intern(json.dumps(self))

    def parts(self) -> dict[str, Part]:
        """What follows the values, by the names of Stored."""
        table = (*self.batch, groups_in(self.k, self.k_group), groups_in(self.n, self.n_group))
        parts, end = {}, math.prod(self.batch) * self.value_bytes
        for name, is_present, dtype, shape in (
            ("scale", True, DTYPES[self.scale_type], table),
            ("zero_point", self.type in ("u4", "u8"), torch.uint8, table),
            ("input_order", self.has_input_order, torch.int32, (*self.batch, self.k)),
            ("input_scale", self.has_input_scale, torch.float32, ()),
            ("tensor_scale", self.has_tensor_scale, torch.float32, self.batch[:1]),
        ):
            if is_present:
                start = groups_in(end, _PART_ALIGNMENT) * _PART_ALIGNMENT
                end = start + torch.Size(shape).numel() * dtype.itemsize
                parts[name] = Part(start, end, dtype, shape)
        return parts


@functools.cache
def parse(format: str) -> Format:
    *fields, stack = json.loads(format)
    return Format(*fields, stack=stack and Stack(*stack))  # type: ignore[misc]


@functools.cache
def changed(format: str, **fields: int) -> str:
    return parse(format)._replace(**fields).text()  # type: ignore[arg-type]


@functools.cache
def transposed(format: str) -> str:
    """For a gradient, which passes straight through the quantisation of the input."""
    return changed(format, is_backward=not parse(format).is_backward, quantizes_input=NEVER)


def views_of(data: Tensor, format: Format) -> dict[str, Tensor]:
    return {
        name: data[start:end].view(dtype).view(shape) for name, (start, end, dtype, shape) in format.parts().items()
    }


def view_values(data: Tensor, format: Format, half: int | None = None) -> object:
    """As B, or as its transpose if the format says so. Experts give a batch: of one `half` of each, or of all."""
    shape, strides, packing = [format.k, format.n], [format.k_stride, format.n_stride], format.packing
    if format.is_backward:
        shape, strides, packing = shape[::-1], strides[::-1], _gemmsmith.transposed_packing(packing)
    if format.stack is not None:
        step = format.value_bytes * _per_byte(format.type)
        if half is None:
            shape, strides = [*format.batch, *shape], [format.stack.parts * step, step, *strides]
        else:
            data = data[half * format.value_bytes :]
            shape, strides = [format.stack.experts, *shape], [format.stack.parts * step, *strides]
    return _gemmsmith.reinterpret("the weights", data, format.type, shape, strides, packing)


def _per_byte(type: str) -> int:
    return 2 if type in FOUR_BITS else 1


def _view_rows(values: Tensor, format: Format) -> object:
    """The saved values, with a row for each output, as view_values() shows the packed ones."""
    rows = format.stack.split(values) if format.stack else values
    *batch, row = (stride * _per_byte(format.type) for stride in rows.stride()[:-1])
    return _gemmsmith.reinterpret(
        "values", values, format.type, (*format.batch, format.k, format.n), (*batch, 1, row), 0
    )


def format_for(stored: Stored, device: torch.device, *, is_constant: bool = True) -> str:
    (n, k), type, stack = stored.shape, stored.type, stored.stack
    n //= stack.experts * stack.parts if stack else 1
    scale_type, group = type_of("scale", stored.scale.dtype), stored.group[::-1]
    # A GPU's integer units need a scale for each whole row. The CPU's kernels quantise smaller blocks themselves.
    suits_integer_units = type == "s8" and group[0] >= k and device.type != "cpu"
    is_narrow = stored.quantizes_input == ALWAYS or (
        stored.quantizes_input != NEVER and (type in FP8 or suits_integer_units)
    )
    a_type, mode = (type, "strict") if is_narrow else ("bf16", "int8" if stored.quantizes_input else "strict")
    index = -1 if device.type == "cpu" else device.index
    strides, packing, size = _gemmsmith.best_layout(index, a_type, type, k, n, mode, scale_type, group)
    if stack is not None:
        size = groups_in(size, _PART_ALIGNMENT) * _PART_ALIGNMENT
    extras = (part is not None for part in (stored.input_order, stored.input_scale, stored.tensor_scale))
    fields = (type, k, n, *strides, packing, size, *group, scale_type, *extras, int(stored.quantizes_input))
    return Format(*fields, takes_narrow_input=is_narrow, is_constant=is_constant, stack=stack).text()  # type: ignore[arg-type,misc]


@torch.no_grad()
def pack(stored: Stored, format: str, data: Tensor | None = None) -> Tensor:
    """Into `data`, or else into new bytes on the device of the values."""
    own = parse(format)
    if data is None:
        data = stored.values.new_zeros(max(part.end for part in own.parts().values()), dtype=torch.uint8)
    values = stored.values.to(data.device).contiguous()
    _gemmsmith.repack(_view_rows(values, own), view_values(data, own))
    for name, view in views_of(data, own).items():
        part = getattr(stored, name)
        view.copy_(part if name not in _TABLES else (own.stack.split(part) if own.stack else part).mT)
    if own.is_constant and data.is_cuda:
        torch.cuda.current_stream(data.device).synchronize()
    return data


def unpack(data: Tensor, format: str) -> Stored:
    """The values are new, and the rest may be views."""
    own = parse(format)._replace(is_backward=False)
    values = data.new_zeros(own.rows, groups_in(own.k, _per_byte(own.type)))
    if not data.is_meta:
        _gemmsmith.repack(view_values(data, own), _view_rows(values, own))
    return Stored(
        in_features=own.k,
        bits=8 // _per_byte(own.type),
        group=(own.n_group, own.k_group),
        values=values.view(DTYPES.get(own.type, torch.uint8)),
        quantizes_input=own.quantizes_input,
        stack=own.stack,
        **{
            name: view if name not in _TABLES else own.stack.join(view.mT) if own.stack else view.t()
            for name, view in views_of(data, own).items()
        },
    )
