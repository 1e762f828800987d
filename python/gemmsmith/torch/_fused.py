"""The linear layer whose bias, activation, gate and residual are part of its product's kernel."""

from typing import Any

import torch
from torch import Tensor, nn

from gemmsmith.torch import _epilogue
from gemmsmith.torch._epilogue import Activation
from gemmsmith.torch._numerics import current_keywords

_NAME = "gemmsmith::linear"
torch.library.define(_NAME, _epilogue.SCHEMA.format("Tensor weight"), tags=[torch.Tag.pt2_compliant_tag])


def _allocate(
    x: Tensor,
    bias: Tensor | None,
    gate: Tensor | None,
    residual: Tensor | None,
    activation: str | None,
    keeps_pre_activation: bool,
    weight: Tensor,
) -> tuple[Tensor, Tensor]:
    if x.dtype is not weight.dtype:
        raise ValueError(f"x is {x.dtype}, but the layer's weight is {weight.dtype}")
    n, k = weight.shape
    return _epilogue.new_results(x, gate, residual, keeps_pre_activation, weight, k, n)


def _compute(*arguments: Any) -> tuple[Tensor, Tensor]:
    x, bias, gate, residual, activation, _, weight = arguments
    results = _allocate(*arguments)
    return _epilogue.multiply(x, weight.t(), results, bias, gate, residual, activation, current_keywords(x))


def plain_linear(x: Tensor, weight: Tensor) -> Tensor:
    out: Tensor = torch.ops.gemmsmith.linear.default(x, None, None, None, None, False, weight)[0]
    return out


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, weight = inputs[0], inputs[6]
    _epilogue.save_for_backward(ctx, inputs, output[1], x if weight.requires_grad else None, weight)


def _backward(context: Any, *of_results: Tensor | None) -> tuple[Tensor | None, ...]:
    saved = context.saved_tensors
    x, weight = saved[2:]
    of_product, others = _epilogue.gradients(context, saved, *of_results)
    of_x = of_weight = None
    if of_product is not None and context.needs_input_grad[0]:
        of_x = plain_linear(of_product, weight.t())
    if of_product is not None and context.needs_input_grad[6]:
        of_weight = plain_linear(
            torch.atleast_2d(of_product).flatten(0, -2).t(), torch.atleast_2d(x).flatten(0, -2).t()
        )
    return of_x, *others, of_weight


torch.library.impl(_NAME, ("cpu", "cuda"), _compute)
torch.library.register_fake(_NAME, _allocate)
torch.library.register_autograd(_NAME, _backward, setup_context=_save)


class FusedLinear(nn.Linear):
    """activation(x W^T + bias) * gate + residual in one kernel. Its parameters and its state are nn.Linear's."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        activation: Activation | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation = _epilogue.checked_activation(activation)

    @classmethod
    def from_linear(cls, linear: nn.Linear, *, activation: Activation | None = None) -> "FusedLinear":
        """A layer that shares the parameters of `linear`, and keeps its activation if it has one."""
        activation = activation_after(linear, activation)
        layer = cls(linear.in_features, linear.out_features, device="meta", activation=activation)
        layer.weight, layer.bias = linear.weight, linear.bias
        return layer.train(linear.training)

    def forward(self, x: Tensor, *, gate: Tensor | None = None, residual: Tensor | None = None) -> Tensor:
        """`gate` and `residual` have the shape of the result."""
        x, weight = _epilogue.autocast(x), _epilogue.autocast(self.weight)
        if _epilogue.is_transformed():
            return _epilogue.unfused(x, weight, self.bias, gate, residual, self.activation)
        keeps = _epilogue.needs_pre_activation(self.activation, gate, x, weight, self.bias)
        out: Tensor = torch.ops.gemmsmith.linear.default(x, self.bias, gate, residual, self.activation, keeps, weight)[
            0
        ]
        return out

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, activation={self.activation}"


def activation_after(linear: nn.Linear, activation: Activation | None) -> Activation | None:
    """That of a layer made from `linear`, which must go on computing what `linear` did."""
    if not isinstance(linear, nn.Linear):
        raise TypeError(f"linear is a {type(linear).__name__}, but must be an nn.Linear")
    if not isinstance(linear, FusedLinear) or linear.activation is None:
        return activation
    if activation not in (None, linear.activation):
        raise ValueError(f"activation is {activation!r}, but linear already has {linear.activation!r}")
    return linear.activation
