"""Functions of PyTorch's tensors that run in Python once for each signature, and are replayed in C++ after that.

Such a function may depend on its arguments' types, layouts and alignment, on their other values, and on its settings.
It does all its work through its Recorder, and may take views in between.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import torch
from torch import Tensor

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import CPU

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

# Inductor's allocators skip the dispatcher, and take half the time of torch.empty. That for CUDA takes no device.
_allocators: Any = torch._C._dynamo.guards


def allocate_workspace(device: int, size: int) -> Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cpu" if device == CPU else f"cuda:{device}")


def _empty_on(device: int, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=f"cuda:{device}")


class Recorder:
    def __init__(self, recording: _gemmsmith.Recording, device: int, settings: Any) -> None:
        self.device, self.settings = device, settings
        self._recording = recording
        if device == CPU:
            self._allocate = _allocators._empty_strided_cpu
        elif device == torch._C._cuda_getDevice():
            self._allocate = _allocators._empty_strided_cuda
        else:
            self._allocate = functools.partial(_empty_on, device)

    def call(self, function: Callable[..., Tensor], *arguments: object) -> Tensor:
        """The function makes a new contiguous tensor. Tensors among its arguments must not be views taken here."""
        return cast(Tensor, self._recording.call(function, arguments))

    def empty(self, shape: Sequence[int], dtype: torch.dtype, strides: Sequence[int] | None = None) -> Tensor:
        """By default it is contiguous."""
        if strides is None:
            steps = list(itertools.accumulate((max(size, 1) for size in reversed(shape)), operator.mul, initial=1))
            strides = steps[-2::-1]
        return self.call(self._allocate, tuple(shape), tuple(strides), dtype)

    def multiply(self, a: object, b: object, out: Tensor, keywords: dict[str, Any]) -> None:
        try:
            size = self._recording.multiply(a, b, out, keywords, allocate_workspace)
        except torch.OutOfMemoryError:  # PyTorch's own product would need no such workspace.
            self.discard()
            size = self._recording.multiply(a, b, out, keywords | {"max_workspace_bytes": 0}, allocate_workspace)
        if size:
            self._recording.provide_workspace(self._allocate, ((size,), (1,), torch.uint8))

    def quantize(self, x: Tensor, *copies: tuple[Tensor, Tensor, tuple[int, int]]) -> None:
        """Each copy is its values, its scale and its group."""
        described = [(values, scale, None, group) for values, scale, group in copies]
        self._recording.run(_gemmsmith.quantizing(x, described, False))

    def route(self, choices: Tensor, routes: Sequence[Tensor]) -> None:
        self._recording.run(_gemmsmith.routing(choices, routes))

    def combine(self, rows: Tensor, indices: Tensor, weights: Tensor | None, out: Tensor) -> None:
        self._recording.run(_gemmsmith.combining(rows, indices, weights, out))

    def discard(self) -> None:
        """For a function that has done something else too."""
        self._recording.discard()


def current_gpu(device: int, is_f32: bool) -> int:
    """The least that settings must hold, since Recorder's allocations depend on it."""
    return CPU if device == CPU else torch._C._cuda_getDevice()


def replayed(
    settings_of: Callable[[int, bool], object],
) -> Callable[[Callable[Concatenate[Recorder, _Parameters], _Result]], Callable[_Parameters, _Result]]:
    """`settings_of` is called each time, with the first tensor's device and whether that tensor is float32."""

    def decorate(function: Callable[Concatenate[Recorder, _Parameters], _Result]) -> Callable[_Parameters, _Result]:
        def record(recording: _gemmsmith.Recording, device: int, settings: object, /, *rest: Any, **named: Any) -> Any:
            if device != CPU and torch.cuda.is_current_stream_capturing():
                recording.discard()  # Nothing is tuned during a capture, so its plans must not last.
            return function(Recorder(recording, device, settings), *rest, **named)

        return _gemmsmith.Replayer(record, settings_of)

    return decorate
