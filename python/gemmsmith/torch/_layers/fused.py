"""The linear layer with float weights."""

import abc
from typing import Any, Self

import torch
from torch import nn

from gemmsmith.torch._layers.layer import Layer, activation_after
from gemmsmith.torch._layers.quantized import QuantizedLinear, check_linear
from gemmsmith.torch._operators.activations import Activation


class _Fused(Layer):
    reset_parameters = nn.Linear.reset_parameters

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, activation={self.activation}"

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        """A layer that was saved quantised, such as an output head, becomes so again."""
        if f"{prefix}format" not in state_dict or type(self) not in self._classes:
            return super()._load_from_state_dict(state_dict, prefix, *rest)
        kind, parameters = type(self), dict(self._parameters)
        self.__class__ = QuantizedLinear._classes[self._classes.index(kind)]
        self._load_from_state_dict(state_dict, prefix, *rest)
        if self._parameters["weight"] is parameters["weight"] and "_arrived" not in vars(self):
            self.__class__ = kind


class FusedLinear(_Fused, nn.Linear, metaclass=abc.ABCMeta):  # type: ignore[misc]
    """activation(x W^T + bias) * gate + residual in one kernel. Its parameters and its state are nn.Linear's.

    It is an instance of nn.Linear only if it has no activation.
    """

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
        self._set_activation(activation)

    @classmethod
    def from_linear(cls, linear: nn.Linear, *, activation: Activation | None = None) -> Self:
        """A layer that shares the parameters of `linear`, and keeps its activation if it has one."""
        check_linear(linear)
        activation = activation_after(linear, activation)
        layer = cls(linear.in_features, linear.out_features, device="meta", activation=activation)
        layer._parameters.update(weight=linear.weight, bias=linear.bias)  # type: ignore[call-overload]
        return layer.train(linear.training)


@FusedLinear.register
class ActivatedLinear(_Fused):
    """A FusedLinear with an activation."""


_Fused._classes = (FusedLinear, ActivatedLinear)
