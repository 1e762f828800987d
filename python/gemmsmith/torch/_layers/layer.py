"""What the float and the quantised layer share."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from gemmsmith.torch._operators.activations import Activation, checked_activation
from gemmsmith.torch._operators.inputs import Sharing
from gemmsmith.torch._operators.linear import finished, linear
from gemmsmith.torch._operators.mlp import float_mlp
from gemmsmith.torch._operators.products import Operands
from gemmsmith.torch._operators.routes import is_exporting
from gemmsmith.torch._weight.tensor import operands_of

_is_dynamo_compiling = torch.compiler.is_dynamo_compiling


def has_own(module: nn.Module, name: str) -> bool:
    """Whether the instance, and not just its class, has such an attribute.

    Dynamo guards nothing that it finds in a __dict__, and would reuse one module's graph for another that differs.
    It does guard getattr().
    """
    if _is_dynamo_compiling() and getattr(module, name, None) is None:
        return False
    return name in module.__dict__


def is_in_fp8(module: nn.Module) -> bool:
    """Whether convert() has chosen FP8 training for a float layer, and this call is for training."""
    return has_own(module, "_trains_in_fp8") and (module.training or torch.is_grad_enabled())


class Layer(nn.Module):
    """Each kind of layer has two classes. The public one is an nn.Linear, and computes x W^T + bias.

    Given an activation it becomes the other, so that adapters and sharding, which would take it for linear, refuse it.
    """

    in_features: int
    out_features: int
    activation: Activation | None
    #: The public class, and the one for layers with an activation.
    _classes: ClassVar[tuple[type, type]]
    _rows_are_outputs: ClassVar[bool] = True
    #: See MirroredParameters.
    _mirror: dict[str, Any] | None = None
    #: fuse() sets it for attention's projections.
    _sharing: Sharing | None = None

    def _set_activation(self, activation: Activation | None) -> None:
        self.activation = checked_activation(activation)
        if activation is not None and type(self) is self._classes[0]:
            self.__class__ = self._classes[1]

    def _weight_and_bias(self) -> tuple[Tensor, Tensor | None]:
        """For when they are no parameters, as under a parametrisation."""
        return self.weight, self.bias  # type: ignore[return-value]

    def operands(self) -> Operands:
        if _is_dynamo_compiling() and self._mirror is not None and not is_exporting():
            facts = self._mirror["weight"]
            if facts is not None and facts["_rows_are_outputs"] is self._rows_are_outputs:
                return facts["_storage"].operands["data"], facts["_storage"].operands["format"], self._mirror["bias"]
        parameters: Any = self._parameters  # Module.__getattr__() takes ten times as long.
        if "weight" in parameters and "bias" in parameters:
            weight, bias = parameters["weight"], parameters["bias"]
        else:
            weight, bias = self._weight_and_bias()
        weight, format = operands_of(weight, self._rows_are_outputs)
        return weight, format, bias

    def forward(
        self, x: Any = None, gate: Tensor | None = None, residual: Tensor | None = None, *, input: Any = None
    ) -> Tensor:
        """`gate` and `residual` have the shape of the result. `input` is nn.Linear's name for x."""
        weight, format, bias = self.operands()
        x = input if x is None else x
        if format is None:
            # A hook may write to x in a way that its version does not show.
            may_share = self._sharing is not None and torch.is_grad_enabled() and not self._forward_pre_hooks
            if (is_fp8 := is_in_fp8(self)) or may_share:
                out = float_mlp(x, None, None, None, (weight, None, bias), is_fp8, self._sharing if may_share else None)
                if out is not None:
                    return finished(out, self.activation, gate, residual)
        return linear(x, weight, format, bias, self.activation, gate, residual)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if type(self) is self._classes[1]:  # Pickles name only the public class.
            return object.__new__, (self._classes[0],), self.__getstate__()  # type: ignore[no-untyped-call]
        return super().__reduce_ex__(protocol)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._set_activation(self.activation)


def activation_after(linear: Any, activation: Activation | None) -> Activation | None:
    """That of a layer made from `linear`, which must go on computing what `linear` did."""
    own = linear.activation if isinstance(linear, Layer) else None
    if own is not None and activation not in (None, own):
        raise ValueError(f"activation is {activation!r}, but linear already has {own!r}")
    return activation or own
