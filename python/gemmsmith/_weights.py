"""Quantising and packing."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, overload

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import Result, Viewer, framework_of
from gemmsmith._operands import Array, Packed, Quantized
from gemmsmith._types import FLOATS, FOUR_BITS, FP8, INTEGERS, LONG_NAMES, NARROW_INTEGERS, type_of

_MOST_DIMENSIONS = 6


def _values_in(array: Any, type: str, shape: tuple[int, ...]) -> Any:
    """Each row of 4-bit values starts a byte."""
    if type not in FOUR_BITS:
        return array
    strides = [2 * math.prod(array.shape[index:]) for index in range(1, len(shape))]
    return Packed(array, LONG_NAMES[type], shape, (*strides, 1))


def _fill_quantized(viewer: Viewer, outputs: Sequence[Any], x: Any, type: str, group: tuple[int, int]) -> None:
    values = viewer.view("the values", _values_in(outputs[0], type, tuple(x.shape)))
    scale, *zero_point = (viewer.view("a table", table) for table in outputs[1:])
    _gemmsmith.quantize(viewer.view("x", x), values, scale, zero_point[0] if zero_point else None, group)


def quantize(
    x: Array,
    dtype: Any,
    *,
    group: tuple[int | None, int | None] = (None, None),
    scale_dtype: Any = "float32",
) -> Quantized[Array]:
    """Stores a float matrix, or a batch of them, in FP8, FP4, or integers of 4 or 8 bits.

    Each `group` of rows and columns gets a scale, and for unsigned types a zero point. None stands for the whole
    extent, so (None, 1) is a scale for each column of b, and (128, 1) one for each 128 steps of k in each.
    """
    framework, like = framework_of("x", x)
    shape, type = tuple(like.shape), type_of("dtype", dtype)
    if isinstance(x, Packed) or type_of("x", like.dtype) not in FLOATS or not 2 <= len(shape) <= _MOST_DIMENSIONS:
        raise ValueError(f"x is {like.dtype} of the shape {shape}, but must be floats in 2 to 6 dimensions")
    if type not in FP8 | FOUR_BITS | NARROW_INTEGERS:
        raise ValueError(f"dtype is {dtype}, but must be FP8, FP4, or an integer of 4 or 8 bits")
    if (scale_type := type_of("scale_dtype", scale_dtype)) not in FLOATS | FP8 | {"e8m0"}:
        raise ValueError(f"scale_dtype is {scale_dtype}, but must be a float of 8 bits or more")
    if not isinstance(group, Sequence) or len(group) != 2 or any(size is not None and size < 1 for size in group):
        raise ValueError(f"group is {group}, but must be a pair of which each is positive or None")

    *batch, rows, columns = shape
    sizes = (group[0] or max(rows, 1), group[1] or max(columns, 1))
    table = (*batch, -(-rows // sizes[0]), -(-columns // sizes[1]))
    results = [
        Result((*batch, rows, -(-columns // 2)), "u8") if type in FOUR_BITS else Result(shape, type),
        Result(table, scale_type),
        *([Result(table, "u8")] if type in ("u4", "u8") else []),
    ]
    values, scale, *zero_point = framework.produce(like, results, _fill_quantized, (x, type, sizes))
    return Quantized(_values_in(values, type, shape), scale, zero_point[0] if zero_point else None, sizes)


def _fill_packed(viewer: Viewer, outputs: Sequence[Any], b: Any, layout: tuple[Any, ...]) -> None:
    _gemmsmith.repack(viewer.view("b", b), viewer.view("the result", Packed(outputs[0], *layout)))


@overload
def pack(b: Quantized[Array], a_dtype: Any = None) -> Quantized[Array]: ...  # type: ignore[overload-overlap]
@overload
def pack(b: Packed[Array], a_dtype: Any = None) -> Packed[Array]: ...
@overload
def pack(b: Array, a_dtype: Any = None) -> Packed[Array]: ...
def pack(b: Any, a_dtype: Any = None) -> Any:
    """Copies a k x n matrix into the layout in which its device multiplies it fastest by an `a` of this dtype.

    By default that is b's own dtype, or bfloat16 if b holds integers or FP4. The result serves any `a`.
    """
    if isinstance(b, Quantized):
        return dataclasses.replace(b, values=pack(b.values, a_dtype))
    framework, like = framework_of("b", b)
    if len(b.shape) != 2:
        raise ValueError(f"b has the shape {tuple(b.shape)}, but must be a matrix")
    type = type_of("b", b.dtype)
    a_type = type_of("a_dtype", a_dtype) if a_dtype is not None else "bf16" if type in INTEGERS | FOUR_BITS else type
    strides, packing, size = _gemmsmith.best_layout(framework.device_of(like), a_type, type, *b.shape)
    layout = (LONG_NAMES[type], tuple(b.shape), tuple(strides), packing)
    (data,) = framework.produce(like, [Result((size,), "u8")], _fill_packed, (b, layout))
    return Packed(data, *layout)
