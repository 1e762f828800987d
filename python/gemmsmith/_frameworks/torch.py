"""PyTorch's tensors, which the compiled module reads through DLPack's table of C functions."""

import os
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import Framework
from gemmsmith._frameworks.torch_replay import Recorder, allocate_workspace, current_gpu, replayed
from gemmsmith._types import FLOATS, FOUR_BITS, LONG_NAMES

# A build from source, such as 2.11.0a0, sorts before its release.
if tuple(int(part) for part in torch.__version__.split(".")[:2]) < (2, 11):
    raise ImportError(f"gemmsmith needs PyTorch 2.11 or newer, but this is {torch.__version__}")

_gemmsmith.share_openmp_threads(True)
# OpenMP's threads do not survive a fork, and the library's do.
os.register_at_fork(after_in_child=lambda: _gemmsmith.share_openmp_threads(False))

DTYPES: dict[str, torch.dtype] = {
    type: getattr(torch, name) for type, name in LONG_NAMES.items() if type not in FOUR_BITS
}
_FLOATS = {DTYPES[type] for type in FLOATS}


@replayed(current_gpu)
def _plain_product(recorder: Recorder, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor | None:
    if a.dtype is not b.dtype or a.dtype not in _FLOATS or a.is_nested or b.is_nested:
        return None
    out = recorder.empty(_gemmsmith.result_shape(a.shape, b.shape), a.dtype)
    recorder.multiply(a, b, out, {})
    return out


class PyTorch(Framework):
    array_type = torch.Tensor
    allocate = staticmethod(allocate_workspace)

    def view_array(self, name: str, array: torch.Tensor, is_written: bool) -> object:
        if type(array).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise ValueError(f"{name} is a {type(array).__name__}, which has no memory of its own; use gemmsmith.torch")
        if array.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                f"{name} requires a gradient, which this function does not record; detach it, call this under "
                "torch.no_grad(), or use gemmsmith.torch"
            )
        if forward_ad._current_level >= 0 and forward_ad.unpack_dual(array).tangent is not None:
            raise ValueError(f"{name} has a tangent, which this function does not carry; use gemmsmith.torch")
        if not is_written:
            return array.resolve_neg() if array.is_neg() else array
        if array.is_neg() or array.is_conj():
            raise ValueError(f"{name} is a lazily negated or conjugated view, which cannot be written")
        return array

    def note_write(self, array: torch.Tensor) -> None:
        torch.autograd.graph.increment_version(array)

    def device_of(self, array: torch.Tensor) -> int:
        return array.get_device()

    def empty(self, like: torch.Tensor, shape: Sequence[int], type: str) -> Any:
        # PyTorch parses separate extents in half the time of a tuple.
        return like.new_empty(*shape, dtype=DTYPES[type]) if shape else like.new_empty((), dtype=DTYPES[type])

    def try_plain_product(self, a: torch.Tensor, b: Any) -> Any:
        if forward_ad._current_level >= 0:
            return None
        if type(a) is type(b) is torch.Tensor and not (a.requires_grad or b.requires_grad or a.is_neg() or b.is_neg()):
            return _plain_product(a, b)
        return None


FRAMEWORK = PyTorch()
