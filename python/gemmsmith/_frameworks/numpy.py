"""NumPy's arrays, with the types of ml_dtypes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import CPU, Framework
from gemmsmith._types import FOUR_BITS, LONG_NAMES, type_of

_COMMON_DTYPES = {np.dtype(np.float32), np.dtype(np.float64)}


@functools.cache
def dtype_of(type: str) -> Any:
    name = LONG_NAMES[type]
    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))


def element_strides(array: Any, type: str) -> list[int] | None:
    """None if a stride is no whole number of elements. ml_dtypes keeps a 4-bit number in the low half of a byte."""
    if type in FOUR_BITS:
        return [2 * stride for stride in array.strides]
    size = array.itemsize
    strides = [stride // size for stride in array.strides if stride % size == 0]
    return strides if len(strides) == array.ndim else None


class NumPy(Framework):
    array_type = np.ndarray

    def view_array(self, name: str, array: Any, is_written: bool) -> object:
        if array.__class__ is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array, whose mask gemmsmith cannot follow; give {name}.filled(0)")
        flags = array.flags
        if flags.behaved and array.dtype in _COMMON_DTYPES:  # DLPack is the quickest way, but takes only some arrays.
            return _gemmsmith.from_capsule(name, array.__dlpack__(), 0)
        type = type_of(name, array.dtype)
        strides = element_strides(array, type)
        if is_written and not flags.writeable:
            raise ValueError(f"{name} is read-only")
        if strides is None or not flags.aligned or not array.dtype.isnative:
            if is_written:
                raise ValueError(f"{name} must have aligned elements in this machine's byte order")
            return self.view_array(name, array.astype(array.dtype.newbyteorder("=")), False)
        return _gemmsmith.Array(array.ctypes.data, type, array.shape, strides, CPU, 0, array)

    def device_of(self, array: Any) -> int:
        return CPU

    def empty(self, like: Any, shape: Sequence[int], type: str) -> Any:
        return np.empty(shape, dtype_of(type))

    def allocate(self, device: int, size: int) -> object:
        return self.view_array("the workspace", np.empty(size, np.uint8), True)


FRAMEWORK = NumPy()
