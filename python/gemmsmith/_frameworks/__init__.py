"""What the package needs of an array library. Each is imported when the first of its arrays arrives."""

import abc
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gemmsmith import _gemmsmith
from gemmsmith._operands import Packed
from gemmsmith._types import type_of

CPU = -1


class Result(NamedTuple):
    shape: Sequence[int]
    type: str


class Viewer(abc.ABC):
    """Shows arrays to the compiled module."""

    array_type: type[Any]
    #: Takes a device and a number of bytes, and returns workspace. If absent, the library allocates it.
    allocate: Callable[[int, int], object] | None = None

    @abc.abstractmethod
    def view_array(self, name: str, array: Any, is_written: bool) -> object: ...

    def view(self, name: str, operand: object, is_written: bool = False) -> object:
        if isinstance(operand, self.array_type):
            return self.view_array(name, operand, is_written)
        if isinstance(operand, Packed):
            data, element = self.view(name, operand.data, is_written), type_of(name, operand.dtype)
            return _gemmsmith.reinterpret(name, data, element, operand.shape, operand.strides, operand.packing)
        raise TypeError(f"{name} is a {_name_of(type(operand))}, but must be a {_name_of(self.array_type)} like a")


class Framework(Viewer):
    @abc.abstractmethod
    def device_of(self, array: Any) -> int: ...

    @abc.abstractmethod
    def empty(self, like: Any, shape: Sequence[int], type: str) -> Any:
        """A contiguous array on the device of `like`."""

    def nearest_type(self, type: str) -> str:
        """Of those that the framework's arrays can have now."""
        return type

    def note_write(self, array: Any) -> None:
        """Tells the framework that the caller's array has changed."""
        return None

    def try_plain_product(self, a: Any, b: Any) -> Any:
        """a @ b if the framework has a shortcut for it, else None."""
        return None

    def differentiable(self, compute: Callable[..., Any], a: Any, b: Any, keywords: dict[str, Any]) -> Any:
        """compute(a, b, keywords), with a gradient if the framework can take one from us."""
        return compute(a, b, keywords)

    def planning_viewer(self, like: Any) -> Viewer:
        """For calls that do not touch the data."""
        return self

    def produce(
        self,
        like: Any,
        results: Sequence[Result],
        fill: Callable[..., None],
        arguments: tuple[Any, ...],
        check: Callable[..., None] | None = None,
        workspace_bytes: int = 0,
    ) -> Sequence[Any]:
        """Makes new arrays, which `fill(viewer, arrays, *arguments)` writes.

        A framework that puts off that call makes `check` now, with the same arguments but no data, and sets aside the
        workspace that `fill` is known to need.
        """
        arrays = [self.empty(like, *result) for result in results]
        fill(self, arrays, *arguments)
        return arrays


_ARRAY_TYPES = {"numpy": "ndarray", "torch": "Tensor", "cupy": "ndarray", "jax": "Array"}
BY_TYPE: dict[type[Any], Framework] = {}


def _name_of(kind: type[Any]) -> str:
    return f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")


def framework_of(name: str, operand: object) -> tuple[Framework, Any]:
    """The framework, and the array that holds the operand."""
    array = operand.data if type(operand) is Packed else operand
    if (known := BY_TYPE.get(type(array))) is not None:
        return known, array
    for module, array_type in _ARRAY_TYPES.items():
        if isinstance(array, getattr(sys.modules.get(module), array_type, ())):
            BY_TYPE[type(array)] = importlib.import_module(f"{__name__}.{module}").FRAMEWORK
            return BY_TYPE[type(array)], array
    raise TypeError(f"{name} is a {_name_of(type(array))}, but must be an array of NumPy, PyTorch, CuPy or JAX")
