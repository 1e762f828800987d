"""What both layers do after the product: activation(x W^T + bias) * gate + residual."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional

from gemmsmith import _gemmsmith
from gemmsmith._frameworks.torch import allocate_workspace

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]


class _Function(NamedTuple):
    post_op: str
    forward: Callable[[Tensor], Tensor]
    backward: Callable[[Tensor, Tensor], Tensor]  #: Takes the gradient and the input.


_aten = torch.ops.aten


def _silu_backward(gradient: Tensor, x: Tensor) -> Tensor:
    if not torch.is_grad_enabled():  # PyTorch's kernel has no gradient of its own.
        return cast(Tensor, _aten.silu_backward(gradient, x))
    logistic = x.sigmoid()
    return gradient * logistic * (1 + x * (1 - logistic))


_FUNCTIONS = {
    "relu": _Function("relu", functional.relu, lambda gradient, x: _aten.threshold_backward(gradient, x, 0)),
    "gelu": _Function("gelu_erf", functional.gelu, _aten.gelu_backward),
    "gelu_tanh": _Function(
        "gelu_tanh",
        functools.partial(functional.gelu, approximate="tanh"),
        functools.partial(_aten.gelu_backward, approximate="tanh"),
    ),
    "silu": _Function("swish", functional.silu, _silu_backward),
}

#: The arguments with which each operator starts, and its results. The second is empty unless it is asked for.
SCHEMA = (
    "(Tensor x, Tensor? bias, Tensor? gate, Tensor? residual, str? activation, bool keeps_pre_activation, {})"
    " -> (Tensor, Tensor)"
)


def checked_activation(activation: Activation | None) -> Activation | None:
    if activation is not None and activation not in _FUNCTIONS:
        raise ValueError(f"activation is {activation!r}; use None or one of {', '.join(_FUNCTIONS)}")
    return activation


def autocast(tensor: Tensor) -> Tensor:
    device = tensor.device.type
    if device != "meta" and torch.is_autocast_enabled(device) and tensor.dtype is not torch.float64:
        return tensor.to(torch.get_autocast_dtype(device))
    return tensor


def is_transformed() -> bool:
    """Under torch.func or forward-mode differentiation, where an operator of ours would silently lose its tangents."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def unfused(
    x: Tensor, weight: Tensor, bias: Tensor | None, gate: Tensor | None, residual: Tensor | None, activation: str | None
) -> Tensor:
    """A layer in PyTorch's own operators."""
    out = functional.linear(x, weight, None if bias is None else bias.to(x.dtype))
    out = _FUNCTIONS[activation].forward(out) if activation else out
    out = out if gate is None else out * gate
    return out if residual is None else out + residual


def needs_pre_activation(activation: str | None, gate: Tensor | None, *inputs: Tensor | None) -> bool:
    if (activation is None and gate is None) or not torch.is_grad_enabled():
        return False
    return any(tensor is not None and tensor.requires_grad for tensor in (gate, *inputs))


def new_results(
    x: Tensor, gate: Tensor | None, residual: Tensor | None, keeps_pre_activation: bool, weight: Tensor, k: int, n: int
) -> tuple[Tensor, Tensor]:
    """Checks a layer's inputs, and allocates what its operator returns. It works on fake tensors too."""
    if x.dim() == 0 or x.shape[-1] != k or not x.is_floating_point():
        raise ValueError(f"x is {x.dtype} of the shape {tuple(x.shape)}, but the layer takes rows of {k} floats")
    shape, dtype = (*x.shape[:-1], n), x.dtype
    for name, tensor in (("x", x), ("gate", gate), ("residual", residual)):
        if tensor is None:
            continue
        if tensor.device != weight.device:
            raise ValueError(f"{name} is on {tensor.device}, but the layer is on {weight.device}")
        if name != "x":
            if tensor.shape != shape:
                raise ValueError(f"{name} has the shape {tuple(tensor.shape)}, but must have the result's, {shape}")
            dtype = torch.promote_types(dtype, tensor.dtype)
    return x.new_empty(*shape, dtype=dtype), x.new_empty(*shape if keeps_pre_activation else (0,))


def multiply(
    a: object,
    b: object,
    results: tuple[Tensor, Tensor],
    bias: Tensor | None,
    gate: Tensor | None,
    residual: Tensor | None,
    activation: str | None,
    keywords: dict[str, Any],
) -> tuple[Tensor, Tensor]:
    out, pre_activation = results
    steps: list[tuple[Any, ...]] = [(_FUNCTIONS[activation].post_op,)] if activation else []
    steps += [(name, tensor) for name, tensor in (("mul", gate), ("add", residual)) if tensor is not None]
    keywords["post_ops"] = steps
    if bias is not None:
        keywords["bias"] = bias
    if pre_activation.numel() != 0:
        keywords["pre_activation"] = pre_activation
    _gemmsmith.multiply(a, b, out, keywords, allocate_workspace)
    return results


def save_for_backward(context: Any, inputs: tuple[Any, ...], pre_activation: Tensor, *more: Tensor | None) -> None:
    x, _, gate, _, context.activation, context.has_pre_activation = inputs[:6]
    context.dtype = x.dtype
    context.set_materialize_grads(False)
    if not context.has_pre_activation:
        context.mark_non_differentiable(pre_activation)
    context.save_for_backward(pre_activation, gate, *more)


def gradients(
    context: Any, saved: tuple[Any, ...], of_out: Tensor | None, of_pre_activation: Tensor | None
) -> tuple[Tensor | None, tuple[Tensor | None, ...]]:
    """The gradient of the product, and those of the schema's arguments after x."""
    pre_activation, gate = saved[:2]
    needs_product = any(context.needs_input_grad[:2]) or any(context.needs_input_grad[6:])
    _, needs_bias, needs_gate, needs_residual = context.needs_input_grad[:4]
    function = _FUNCTIONS.get(context.activation)
    if (needs_product or needs_gate) and (function or gate is not None) and not context.has_pre_activation:
        raise RuntimeError("the gradient of an activation or a gate needs keeps_pre_activation")
    of_product = of_gate = of_bias = None
    if of_out is not None and needs_gate:
        of_gate = of_out * (function.forward(pre_activation) if function else pre_activation)
    if of_out is not None and needs_product:
        of_product = (of_out if gate is None else of_out * gate).to(context.dtype)
        of_product = function.backward(of_product, pre_activation) if function else of_product
    # A gradient of the gradient also arrives by way of the pre-activation.
    if of_pre_activation is not None and context.has_pre_activation:
        of_product = of_pre_activation if of_product is None else of_product + of_pre_activation
    if of_product is not None and needs_bias:
        of_bias = of_product.sum_to_size(of_product.shape[-1])
    return of_product, (of_bias, of_gate, of_out if needs_residual else None, None, None)
