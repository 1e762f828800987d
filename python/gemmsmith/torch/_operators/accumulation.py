"""Gradients of narrow weights that are kept in float32, as `weight.grad_dtype = torch.float32` asks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gemmsmith._frameworks.torch_replay import Recorder
from gemmsmith.torch._operators.factors import Factor, multiply

#: Where a weight's gradient goes: into a new tensor of the usual dtype or of this one, or on top of an earlier one.
Target = Tensor | torch.dtype | None


def wide_parameter(weight: Tensor) -> Tensor | None:
    """The weight, if it is such a one."""
    is_wide = type(weight) is torch.nn.Parameter and weight.grad_dtype is torch.float32 and weight.itemsize == 2
    return weight if is_wide else None


def target_for(weight: Tensor) -> Target:
    """During a backward pass: the weight's `grad`, if autograd would do nothing else than add to that."""
    grad = weight.grad
    if type(grad) is not Tensor or grad.dtype is not torch.float32 or not grad.is_contiguous():
        return torch.float32
    if weight._backward_hooks or weight._post_accumulate_grad_hooks:
        return torch.float32
    try:
        accumulates = torch._C._will_engine_execute_node(torch.autograd.graph.get_gradient_edge(weight).node)
    except RuntimeError:  # That is its answer under torch.autograd.grad(), which must leave `grad` alone.
        accumulates = False
    if not accumulates:
        return torch.float32
    torch.autograd.graph.increment_version(grad)
    return grad


def weight_gradient(
    recorder: Recorder,
    a: Factor,
    b: Factor,
    shape: Sequence[int],
    target: Tensor | torch.dtype,
    keywords: dict[str, Any],
) -> Tensor | None:
    """The product a b, or None if it has been added to the target."""
    if isinstance(target, Tensor):
        multiply(recorder, a, b, target, keywords | {"beta": 1})
        return None
    multiply(recorder, a, b, out := recorder.empty(shape, target), keywords)
    return out
