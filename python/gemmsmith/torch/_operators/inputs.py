"""The input of float layers that train: its forms in FP8, and what several layers that take it can share.

Attention's projections take one tensor. It is cast and quantised for the first of them only, and their backward
products add up its gradient, which autograd would do in passes of their own.
"""

import math
import threading
from typing import Any, Literal

import torch
from torch import Tensor

from gemmsmith._frameworks.torch_replay import Recorder, replayed
from gemmsmith.torch._operators import factors
from gemmsmith.torch._operators.accumulation import GradientSum
from gemmsmith.torch._operators.linear import autocast
from gemmsmith.torch._operators.numerics import current_settings
from gemmsmith.torch._operators.routes import DISPATCHER

#: The room of x in FP8, and that of its transpose or None.
Rooms = tuple[Tensor, Tensor | None]
#: Whether a layer that shares its input is usually the last to take it.
Sharing = Literal["early", "last"]
#: With fewer elements, the passes that sharing saves take no longer than the host's work for it.
_LEAST_SHARED = 2**20
_NAME = "gemmsmith::quantize_input"


@replayed(current_settings)
def _quantize(recorder: Recorder, x: Tensor, with_transpose: bool) -> Rooms:
    transpose_group = factors.OF_TRANSPOSED_INPUTS if with_transpose else None
    return factors.quantize_into_rooms(recorder, factors.as_matrix(recorder, x), factors.BY_ROW_BLOCKS, transpose_group)


def _compute(x: Tensor, with_transpose: bool) -> tuple[Tensor, Tensor]:
    room, of_transpose = _quantize(x, with_transpose)
    return room, room.new_empty(0) if of_transpose is None else of_transpose


def _allocate(x: Tensor, with_transpose: bool) -> tuple[Tensor, Tensor]:
    shape = (math.prod(x.shape[:-1]), x.shape[-1])
    own = factors.narrow_bytes(shape, factors.BY_ROW_BLOCKS)
    of_transpose = factors.narrow_bytes(shape[::-1], factors.OF_TRANSPOSED_INPUTS) if with_transpose else 0
    return x.new_empty(own, dtype=torch.uint8), x.new_empty(of_transpose, dtype=torch.uint8)


torch.library.define(_NAME, "(Tensor x, bool with_transpose) -> (Tensor, Tensor)", tags=[torch.Tag.pt2_compliant_tag])
torch.library.impl(_NAME, ("cpu", "cuda"), _compute)
torch.library.register_fake(_NAME, _allocate)
torch.library.impl(_NAME, "Autograd", torch.library.fallthrough_kernel)


def quantized_input(x: Tensor, with_transpose: bool, route: str) -> Rooms:
    """It is an operator of its own, so that a compiler merges the calls of layers that take one tensor."""
    if route is not DISPATCHER:
        return _quantize(x, with_transpose)
    room, of_transpose = torch.ops.gemmsmith.quantize_input.default(x, with_transpose)
    return room, of_transpose if with_transpose else None


class SharedInput:
    def __init__(self, source: Tensor, state: object) -> None:
        self.source, self.state = source, state
        #: What the layers take instead. Nothing else does, so autograd adds nothing to its gradient.
        self.x = autocast(source).view_as(source)
        self.gradient = GradientSum()
        self._rooms: Rooms | None = None

    def quantized(self, with_transpose: bool, route: str) -> Rooms:
        if self._rooms is None or (with_transpose and self._rooms[1] is None):
            self._rooms = quantized_input(self.x, with_transpose, route)
        return self._rooms[0], self._rooms[1] if with_transpose else None


_latest = threading.local()


def shared_input(x: Tensor, sharing: Sharing) -> SharedInput | None:
    """For a dense x in eager mode, if sharing pays. It is remembered until the last of the layers, or another x."""
    shared: Any = vars(_latest).pop("input", None)
    if not x.requires_grad or x.numel() < _LEAST_SHARED:
        return None
    device = x.device
    stream = torch._C._cuda_getCurrentRawStream(device.index) if x.is_cuda else None
    dtype = torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type)
    state = (x._version, x.data_ptr(), stream, dtype)
    if shared is None or shared.source is not x or shared.state != state:
        shared = SharedInput(x, state)
    if sharing != "last" and not x.is_leaf:  # A leaf outlives the step, and may be filled anew through `data`.
        _latest.input = shared
    return shared  # type: ignore[no-any-return]
