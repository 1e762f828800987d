"""CuPy's arrays."""

from collections.abc import Sequence
from typing import Any

import cupy

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import Framework
from gemmsmith._frameworks.numpy import dtype_of, element_strides
from gemmsmith._types import type_of


class CuPy(Framework):
    array_type = cupy.ndarray

    def view_array(self, name: str, array: Any, is_written: bool) -> object:
        type = type_of(name, array.dtype)
        if (strides := element_strides(array, type)) is None:
            raise ValueError(f"{name} has strides that are no whole numbers of elements; copy it")
        device = array.device.id
        stream = cupy.cuda.get_current_stream(device).ptr
        return _gemmsmith.Array(array.data.ptr, type, array.shape, strides, device, stream, array)

    def device_of(self, array: Any) -> int:
        return int(array.device.id)

    def empty(self, like: Any, shape: Sequence[int], type: str) -> Any:
        with like.device:
            return cupy.empty(tuple(shape), dtype_of(type))

    def allocate(self, device: int, size: int) -> object:
        with cupy.cuda.Device(device):
            return self.view_array("the workspace", cupy.empty(size, cupy.uint8), True)


FRAMEWORK = CuPy()
