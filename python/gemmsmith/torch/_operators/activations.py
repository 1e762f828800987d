"""The activations that a product's kernel can apply."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]


class Function(NamedTuple):
    post_op: str  #: With "_gradient" after it, the post-op of its derivative.
    forward: Callable[[Tensor], Tensor]
    backward: Callable[[Tensor, Tensor], Tensor]  #: Takes the gradient and the input.


_aten = torch.ops.aten


def _silu_backward(gradient: Tensor, x: Tensor) -> Tensor:
    if not torch.is_grad_enabled():  # PyTorch's kernel has no gradient of its own.
        return cast(Tensor, _aten.silu_backward.default(gradient, x))
    logistic = x.sigmoid()
    return gradient * logistic * (1 + x * (1 - logistic))


FUNCTIONS = {
    "relu": Function("relu", functional.relu, lambda gradient, x: _aten.threshold_backward.default(gradient, x, 0)),
    "gelu": Function("gelu_erf", functional.gelu, _aten.gelu_backward.default),
    "gelu_tanh": Function(
        "gelu_tanh",
        functools.partial(functional.gelu, approximate="tanh"),
        functools.partial(_aten.gelu_backward.default, approximate="tanh"),
    ),
    "silu": Function("swish", functional.silu, _silu_backward),
}

_BY_CLASS: dict[tuple[str, str], Activation] = {
    ("torch.nn.modules.activation", "ReLU"): "relu",
    ("torch.nn.modules.activation", "SiLU"): "silu",
    ("transformers.activations", "SiLUActivation"): "silu",
    ("transformers.activations", "GELUActivation"): "gelu",
    ("transformers.activations", "GELUTanh"): "gelu_tanh",
    ("transformers.activations", "NewGELUActivation"): "gelu_tanh",
}


def checked_activation(activation: Activation | None) -> Activation | None:
    if activation is not None and activation not in FUNCTIONS:
        raise ValueError(f"activation is {activation!r}; use None or one of {', '.join(FUNCTIONS)}")
    return activation


def activation_of(function: Any) -> Activation | None:
    """That which a module or a function of one argument is known to compute."""
    kind = type(function)
    if kind is nn.GELU:
        return "gelu_tanh" if function.approximate == "tanh" else "gelu"
    if isinstance(function, nn.Module):
        return _BY_CLASS.get((kind.__module__, kind.__name__))
    if function is functional.relu or function is torch.relu:
        return "relu"
    return "silu" if function is functional.silu else "gelu" if function is functional.gelu else None
