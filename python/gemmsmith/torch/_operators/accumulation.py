"""Gradients that products add to: a weight's in float32, as its `grad_dtype` may ask, and that of a shared input."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gemmsmith._frameworks.torch_replay import Recorder
from gemmsmith.torch._operators.factors import Factor, multiply

#: Where a gradient goes: into a new tensor of the usual dtype or of this one, or on top of an earlier one.
Target = Tensor | torch.dtype | None


class GradientSum:
    """The gradient of a tensor that only our layers take. Autograd gets it from the first, and the others add to it."""

    def __init__(self) -> None:
        self.layers = 0
        #: For each backward pass that is under way, how many layers it has been through, and their sum.
        self._passes: dict[int, tuple[int, Tensor | None]] = {}

    def so_far(self) -> Tensor | None:
        return self._passes.get(torch._C._current_graph_task_id(), (0, None))[1]

    def note(self, gradient: Tensor | None) -> None:
        """What a layer gives to autograd, if anything. After a second one, autograd may hold their sum elsewhere."""
        task = torch._C._current_graph_task_id()
        done, total = self._passes.pop(task, (0, None))
        if done + 1 < self.layers:
            self._passes[task] = done + 1, gradient if done == 0 else total if gradient is None else None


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
