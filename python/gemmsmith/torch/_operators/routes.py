"""Tells how a layer's call can reach its kernel. Eager models are bound by the host, so this must be quick."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext

#: Nothing watches the call, and nothing needs its gradient.
DIRECT = "direct"
#: Only autograd does.
AUTOGRAD = "autograd"
#: A compiler, a mode, a transform or a tensor subclass must see an operator.
DISPATCHER = "dispatcher"

PLAIN_TYPES = frozenset((Tensor, nn.Parameter))

_bindings: Any = torch._C
_is_dynamo_compiling = torch.compiler.is_dynamo_compiling
_function_modes = _bindings._len_torch_function_stack
_dispatch_modes = _bindings._len_torch_dispatch_stack
_has_transforms = _bindings._are_functorch_transforms_active
_is_tracing = _bindings._is_tracing
_is_grad_enabled = torch.is_grad_enabled
#: Newer versions of PyTorch have no named tensors.
has_names: Callable[[Any], bool] = getattr(Tensor, "has_names", lambda tensor: False)


def is_transformed() -> bool:
    """Under torch.func or forward-mode differentiation, where an operator of ours would silently lose its tangents."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def is_exporting() -> bool:
    return torch.compiler.is_exporting()


# Dynamo 2.11 would take the inner call for true in every compilation. This is assume_constant_result(), without the
# seconds that importing Dynamo takes.
is_exporting._dynamo_marked_constant = True  # type: ignore[attr-defined]


def is_tracing() -> bool:
    """By torch.jit.trace(), or by the older exporter to ONNX."""
    return not _is_dynamo_compiling() and bool(_is_tracing())


def has_function_mode() -> bool:
    """Other than the one of set_default_device(), which changes no product."""
    count = _function_modes()
    return bool(count > 1 or (count == 1 and type(_bindings._get_function_stack_at(0)) is not DeviceContext))


def _route_by_tensors(tensors: Sequence[Tensor | None]) -> str:
    route, records = DIRECT, _is_grad_enabled()
    for tensor in tensors:
        if tensor is not None:
            if type(tensor) not in PLAIN_TYPES or tensor.is_neg():
                return DISPATCHER
            if records and tensor.requires_grad:
                route = AUTOGRAD
    return DISPATCHER if has_names(tensors[0]) else route


def route_for(tensors: Sequence[Tensor | None]) -> str:
    """The first is the input."""
    if _is_dynamo_compiling() or _dispatch_modes() or _has_transforms() or _is_tracing():
        return DISPATCHER
    if forward_ad._current_level >= 0:
        return DISPATCHER
    if not _function_modes():
        return _route_by_tensors(tensors)
    if has_function_mode():
        return DISPATCHER
    with _bindings.DisableTorchFunction():  # The mode would be called for each attribute of each tensor.
        return _route_by_tensors(tensors)
