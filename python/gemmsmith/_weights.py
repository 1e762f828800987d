"""Quantising and packing."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, overload

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import Result, Viewer, framework_of
from gemmsmith._operands import Array, Packed, Quantized
from gemmsmith._types import FLOATS, FOUR_BITS, FP8, INTEGERS, LONG_NAMES, NARROW_INTEGERS, type_of

_MOST_DIMENSIONS = 6
#: The elements in a block, and the type of its scale.
_FP4_FORMATS = {"mxfp4": (32, "e8m0"), "nvfp4": (16, "e4m3")}
_LARGEST_FP4 = 6
_MATRIX_ALIGNMENT = 256
_Group = tuple[int | None, int | None]


def _values_in(array: Any, type: str, shape: tuple[int, ...]) -> Any:
    """Each row of 4-bit values starts a byte."""
    if type not in FOUR_BITS:
        return array
    strides = [2 * math.prod(array.shape[index:]) for index in range(1, len(shape))]
    return Packed(array, LONG_NAMES[type], shape, (*strides, 1))


def _transposed(matrix: Any, type: str) -> Packed[Any]:
    """Of a Packed or of a contiguous array, in a way that every framework allows."""
    if not isinstance(matrix, Packed):
        strides = tuple(math.prod(matrix.shape[index + 1 :]) for index in range(len(matrix.shape)))
        matrix = Packed(matrix, type, tuple(matrix.shape), strides)
    shape, strides = ((*one[:-2], one[-1], one[-2]) for one in (matrix.shape, matrix.strides))
    return Packed(matrix.data, type, shape, strides)


@dataclasses.dataclass(frozen=True)
class _Copy:
    """A quantised matrix that is yet to be made."""

    shape: tuple[int, ...]
    type: str
    scale_type: str
    group: tuple[int, int]

    def results(self) -> list[Result]:
        *batch, rows, columns = self.shape
        table = (*batch, -(-rows // self.group[0]), -(-columns // self.group[1]))
        values = (
            Result((*batch, rows, -(-columns // 2)), "u8") if self.type in FOUR_BITS else Result(self.shape, self.type)
        )
        return [values, Result(table, self.scale_type), *([Result(table, "u8")] if self.type in ("u4", "u8") else [])]

    def over(self, arrays: Iterator[Any]) -> Quantized[Any]:
        values, scale, *zero_point = itertools.islice(arrays, len(self.results()))
        return Quantized(_values_in(values, self.type, self.shape), scale, next(iter(zero_point), None), self.group)


def _fill_quantized(
    viewer: Viewer, outputs: Sequence[Any], x: Any, copies: Sequence[_Copy], power_of_two: bool
) -> None:
    """A second copy is of the transpose."""
    arrays = iter(outputs)
    described: list[Any] = []
    for copy in copies:
        made, group = copy.over(arrays), copy.group
        parts = [made.values, made.scale, made.zero_point]
        if described:
            types, group = (copy.type, copy.scale_type, "u8"), group[::-1]
            parts = [None if part is None else _transposed(part, type) for part, type in zip(parts, types, strict=True)]
        described.append((*(None if part is None else viewer.view("a result", part) for part in parts), group))
    _gemmsmith.quantizing(viewer.view("x", x), described, power_of_two).run()


def _quantize(
    x: Any, dtype: Any, group: _Group, scale_dtype: Any, power_of_two: bool, *, with_transpose: bool = False
) -> list[Quantized[Any]]:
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

    shapes = [shape, (*shape[:-2], shape[-1], shape[-2])] if with_transpose else [shape]
    copies = [
        _Copy(one, type, scale_type, (group[0] or max(one[-2], 1), group[1] or max(one[-1], 1))) for one in shapes
    ]
    results = [result for copy in copies for result in copy.results()]
    arrays = iter(framework.produce(like, results, _fill_quantized, (x, copies, bool(power_of_two))))
    return [copy.over(arrays) for copy in copies]


def _quantize_to_fp4(x: Any, format: str, group: _Group) -> Quantized[Any]:
    size, scale_type = _FP4_FORMATS[format]
    group = (size, 1) if tuple(group) == (None, None) else group
    if tuple(group) not in ((size, 1), (1, size)):
        raise ValueError(f"group is {group}, but that of {format} is ({size}, 1) for b, or (1, {size}) for a")
    tensor_scale = None
    if format == "nvfp4":  # It brings the largest of the blocks' scales to the end of their range.
        tensor_scale = quantize(x, scale_type).scale / _LARGEST_FP4
        x = x / tensor_scale
    return dataclasses.replace(quantize(x, "e2m1", group=group, scale_dtype=scale_type), tensor_scale=tensor_scale)


def quantize(
    x: Array, dtype: Any, *, group: _Group = (None, None), scale_dtype: Any = "float32", power_of_two: bool = False
) -> Quantized[Array]:
    """Stores a float matrix, or a batch of them, in FP8, FP4, or integers of 4 or 8 bits.

    Each `group` of rows and columns gets a scale, and for unsigned types a zero point. None stands for the whole
    extent, so (None, 1) is a scale for each column of b, and (128, 1) one for each 128 steps of k in each.
    `power_of_two` rounds the scales up. The dtypes "mxfp4" and "nvfp4" bring their own groups and type of scales.
    """
    if isinstance(dtype, str) and dtype in _FP4_FORMATS:
        if scale_dtype != "float32" or power_of_two:
            raise ValueError(f"{dtype} has its own kind of scales; leave scale_dtype and power_of_two out")
        return _quantize_to_fp4(x, dtype, group)
    return _quantize(x, dtype, group, scale_dtype, power_of_two)[0]


def quantize_with_transpose(
    x: Array, dtype: Any, *, group: _Group = (None, None), scale_dtype: Any = "float32", power_of_two: bool = False
) -> tuple[Quantized[Array], Quantized[Array]]:
    """What quantize() gives for x and for its transpose. With groups of (1, 128) or (128, 128) a GPU reads x once."""
    first, second = _quantize(x, dtype, group, scale_dtype, power_of_two, with_transpose=True)
    return first, second


def _fill_packed(viewer: Viewer, outputs: Sequence[Any], b: Any, layout: tuple[Any, ...]) -> None:
    _gemmsmith.repack(viewer.view("b", b), viewer.view("the result", Packed(outputs[0], *layout)))


@overload
def pack(b: Quantized[Array], a_dtype: Any = None) -> Quantized[Array]: ...  # type: ignore[overload-overlap]
@overload
def pack(b: Packed[Array], a_dtype: Any = None) -> Packed[Array]: ...
@overload
def pack(b: Array, a_dtype: Any = None) -> Packed[Array]: ...
def pack(b: Any, a_dtype: Any = None) -> Any:
    """Copies a k x n matrix, or a stack, into the layout that its device multiplies fastest by an `a` of this dtype.

    By default that is b's own dtype, or bfloat16 if b holds integers or FP4. The result serves any `a`.
    """
    if not isinstance(b, Quantized):
        return _pack(b, a_dtype, None, (1, 1))
    scale_type = type_of("the scale", b.scale.dtype) if hasattr(b.scale, "dtype") else None
    return dataclasses.replace(b, values=_pack(b.values, a_dtype, scale_type, b.group))


def _pack(b: Any, a_dtype: Any, scale_type: str | None, group: tuple[int, int]) -> Packed[Any]:
    framework, like = framework_of("b", b)
    if len(b.shape) not in (2, 3):
        raise ValueError(f"b has the shape {tuple(b.shape)}, but must be a matrix or a stack of them")
    (*batch, k, n), type = b.shape, type_of("b", b.dtype)
    a_type = type_of("a_dtype", a_dtype) if a_dtype is not None else "bf16" if type in INTEGERS | FOUR_BITS else type
    device = framework.device_of(like)
    strides, packing, size = _gemmsmith.best_layout(device, a_type, type, k, n, "strict", scale_type, group)
    if batch:
        size += -size % _MATRIX_ALIGNMENT
        strides = [size * 8 // _gemmsmith.bits_of(type), *strides]
    layout = (LONG_NAMES[type], tuple(b.shape), tuple(strides), packing)
    (data,) = framework.produce(like, [Result((math.prod(batch) * size,), "u8")], _fill_packed, (b, layout))
    return Packed(data, *layout)
