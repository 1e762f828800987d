"""A quantised weight as its device multiplies it: one vector of bytes, and a string that says what lies where.

A single tensor and a single constant keep a layer's call, and the inputs of a compiled graph, as few as nn.Linear's.
"""

import functools
import json
import sys
from typing import NamedTuple

import torch
from torch import Tensor

from gemmsmith import _gemmsmith
from gemmsmith._frameworks.torch import DTYPES
from gemmsmith._types import type_of
from gemmsmith.torch._formats.stored import Stored, groups_in

_PART_ALIGNMENT = 256


class Part(NamedTuple):
    start: int
    end: int
    dtype: torch.dtype
    shape: tuple[int, ...]


class Format(NamedTuple):
    """Of the weights as the k x n matrix B, over which the tables lie too."""

    type: str
    k: int
    n: int
    k_stride: int
    n_stride: int
    packing: int
    value_bytes: int
    k_group: int
    n_group: int
    scale_type: str
    has_input_order: bool
    has_input_scale: bool
    quantizes_input: bool
    #: Whoever writes the bytes waits for the device, so that kernels may read them before earlier ones have ended.
    is_constant: bool
    #: The product is by B's transpose, as the gradient of a layer's input is.
    is_backward: bool = False

    def text(self) -> str:
        return sys.intern(json.dumps(self))

    def parts(self) -> dict[str, Part]:
        """What follows the values, by the names of Stored."""
        table = (groups_in(self.k, self.k_group), groups_in(self.n, self.n_group))
        parts, end = {}, self.value_bytes
        for name, is_present, dtype, shape in (
            ("scale", True, DTYPES[self.scale_type], table),
            ("zero_point", self.type in ("u4", "u8"), torch.uint8, table),
            ("input_order", self.has_input_order, torch.int32, (self.k,)),
            ("input_scale", self.has_input_scale, torch.float32, ()),
        ):
            if is_present:
                start = groups_in(end, _PART_ALIGNMENT) * _PART_ALIGNMENT
                end = start + torch.Size(shape).numel() * dtype.itemsize
                parts[name] = Part(start, end, dtype, shape)
        return parts


@functools.cache
def parse(format: str) -> Format:
    return Format(*json.loads(format))


@functools.cache
def changed(format: str, **fields: bool) -> str:
    return parse(format)._replace(**fields).text()  # type: ignore[arg-type]


@functools.cache
def transposed(format: str) -> str:
    """For a gradient, which passes straight through the quantisation of the input."""
    return changed(format, is_backward=not parse(format).is_backward, quantizes_input=False)


def views_of(data: Tensor, format: Format) -> dict[str, Tensor]:
    return {
        name: data[start:end].view(dtype).view(shape) for name, (start, end, dtype, shape) in format.parts().items()
    }


def view_values(data: Tensor, format: Format) -> object:
    strides = (format.k_stride, format.n_stride)
    return _gemmsmith.reinterpret("the weights", data, format.type, (format.k, format.n), strides, format.packing)


def _view_rows(values: Tensor, type: str, k: int) -> object:
    """The saved values, with a row for each output, as B."""
    n, row_bytes = values.shape
    return _gemmsmith.reinterpret("values", values, type, (k, n), (1, row_bytes * (2 if type == "u4" else 1)), 0)


def format_for(stored: Stored, device: torch.device, *, is_constant: bool = True) -> str:
    (n, k), type = stored.shape, stored.type
    index = -1 if device.type == "cpu" else device.index
    (k_stride, n_stride), packing, size = _gemmsmith.best_layout(
        index, type if stored.quantizes_input else "bf16", type, k, n
    )
    layout = (type, k, n, k_stride, n_stride, packing, size, stored.group[1], stored.group[0])
    extras = (stored.input_order is not None, stored.input_scale is not None, bool(stored.quantizes_input))
    return Format(*layout, type_of("scale", stored.scale.dtype), *extras, is_constant).text()


@torch.no_grad()
def pack(stored: Stored, format: str, data: Tensor | None = None) -> Tensor:
    """Into `data`, or else into new bytes on the device of the values."""
    own = parse(format)
    if data is None:
        data = stored.values.new_zeros(max(part.end for part in own.parts().values()), dtype=torch.uint8)
    values = stored.values.to(data.device).contiguous()
    _gemmsmith.repack(_view_rows(values, own.type, own.k), view_values(data, own))
    for name, view in views_of(data, own).items():
        part = getattr(stored, name)
        view.copy_(part.t() if part.dim() == 2 else part)
    if own.is_constant and data.is_cuda:
        torch.cuda.current_stream(data.device).synchronize()
    return data


def unpack(data: Tensor, format: str) -> Stored:
    """The values are new, and the rest are views."""
    own = parse(format)
    values = data.new_zeros(own.n, groups_in(own.k, 2) if own.type == "u4" else own.k)
    if not data.is_meta:
        _gemmsmith.repack(view_values(data, own), _view_rows(values, own.type, own.k))
    return Stored(
        in_features=own.k,
        bits=4 if own.type == "u4" else 8,
        group=(own.n_group, own.k_group),
        values=values.view(DTYPES.get(own.type, torch.uint8)),
        quantizes_input=own.quantizes_input,
        **{name: view.t() if view.dim() == 2 else view for name, view in views_of(data, own).items()},
    )
