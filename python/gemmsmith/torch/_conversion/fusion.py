"""Parents that fuse their children's activations, for as long as nothing wraps or hooks those children."""

import abc
import functools
import itertools
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.modules import module as modules

from gemmsmith.torch._conversion.recognition import Recipe, recipe_of
from gemmsmith.torch._layers.fused import FusedLinear
from gemmsmith.torch._layers.layer import has_own, is_in_fp8
from gemmsmith.torch._layers.quantized import QuantizedLinear
from gemmsmith.torch._operators import products
from gemmsmith.torch._operators.activations import Activation, activation_of
from gemmsmith.torch._operators.linear import linear
from gemmsmith.torch._operators.mlp import float_mlp
from gemmsmith.torch._operators.products import Operands
from gemmsmith.torch._operators.quantized_mlp import quantized_mlp
from gemmsmith.torch._operators.routes import DIRECT, route_for

#: The classes that compute x W^T + bias from their operands().
PLAIN_LAYERS: set[type] = {FusedLinear, QuantizedLinear}
#: Common names of attention's projections. Those that turn out to take different tensors share nothing.
_PROJECTIONS = (("q_proj", "k_proj", "v_proj"), ("query", "key", "value"), ("wq", "wk", "wv"), ("to_q", "to_k", "to_v"))


def is_watched(module: nn.Module) -> bool:
    """Whether a call of it does more than its class's forward()."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or has_own(module, "forward")
    )


def _are_all_watched() -> bool:
    return bool(
        modules._global_forward_hooks
        or modules._global_forward_pre_hooks
        or modules._global_backward_hooks
        or modules._global_backward_pre_hooks
    )


def _operands(child: Any) -> Operands | None:
    if type(child) in PLAIN_LAYERS and child.activation is None and not is_watched(child):
        return child.operands()  # type: ignore[no-any-return]
    return None


def _width(children: Any, name: str) -> Any:
    return children[name].out_features


def plain_activation(function: Any) -> Activation | None:
    return None if isinstance(function, nn.Module) and is_watched(function) else activation_of(function)


def _whole_mlp(
    x: Tensor, layers: Sequence[nn.Module], first: Operands, activation: str, up: Operands | None, last: Operands | None
) -> Tensor | None:
    """In one call, if that can be. `layers` are the modules of those operands."""
    in_fp8 = sum(is_in_fp8(layer) for layer in layers) if first[1] is None else 0
    if in_fp8:
        is_whole = last is not None and in_fp8 == len(layers)
        return float_mlp(x, first, activation, up, last, True) if is_whole else None  # type: ignore[arg-type]
    tensors = (x, *first[::2], *(up[::2] if up else ()), *(last[::2] if last else ()))
    if route_for(tensors) is DIRECT and not torch._C._is_any_autocast_enabled():
        return products.mlp(x, first, activation, up, last)
    if last is None:
        return None
    return (
        float_mlp(x, first, activation, up, last, False)
        if first[1] is None
        else quantized_mlp(x, first, activation, up, last)
    )


class FusedSequential(nn.Sequential):
    """What convert() makes of an nn.Sequential in which an activation follows a linear layer."""

    def forward(self, input: Any) -> Any:
        children: list[Any] = list(self._modules.values())
        may_fuse, index = not _are_all_watched(), 0
        while index < len(children):
            operands = _operands(children[index]) if may_fuse and index + 1 < len(children) else None
            activation = None if operands is None else plain_activation(children[index + 1])
            if operands is None or activation is None:
                input, index = children[index](input), index + 1
                continue
            # A second layer with an activation of its own is fused with that instead.
            is_last = index + 3 == len(children) or (
                index + 3 < len(children) and not activation_of(children[index + 3])
            )
            last = _operands(children[index + 2]) if is_last else None
            out = last and _whole_mlp(input, children[index : index + 3 : 2], operands, activation, None, last)
            if out is not None:
                input, index = out, index + 3
            elif is_in_fp8(children[index]):
                input, index = children[index](input), index + 1
            else:
                input, index = linear(input, *operands, activation), index + 2
        return input


class GatedMlp(nn.Module, metaclass=abc.ABCMeta):
    """down_proj(gate_proj(x) * up_proj(x)), where `gate_proj` is one of our layers, with an activation.

    Each gated MLP that convert() has fused counts as an instance, and is still one of its own class.
    """

    def __init__(self, gate_proj: nn.Module, up_proj: nn.Module, down_proj: nn.Module) -> None:
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = gate_proj, up_proj, down_proj

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.down_proj(self.gate_proj(x, gate=self.up_proj(x)))
        return out


class FusedMlp(nn.Module):
    """Stands before an MLP's own class, to whose forward() it falls back."""

    _recipe: ClassVar[Recipe]
    _own_class: ClassVar[type[nn.Module]]
    _own_forward: ClassVar[tuple[Any]]  #: The function that was recognised. The tuple keeps it from becoming a method.

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        is_unpatched = self._own_class.forward is self._own_forward[0]
        if is_unpatched and len(arguments) == 1 and not keywords and not _are_all_watched():
            recipe = self._recipe
            children = self._modules
            first, activation = _operands(children.get(recipe.first)), self._activation()
            up = None if recipe.up is None else _operands(children.get(recipe.up))
            # A narrower `up` is broadcast, which the kernel does not do.
            is_gate_fit = recipe.up is None or (
                first and up and _width(children, recipe.up) == _width(children, recipe.first)
            )
            if first is not None and activation is not None and is_gate_fit:
                return self._fused(arguments[0], first, activation, up)
        return super().forward(*arguments, **keywords)

    def _activation(self) -> Activation | None:
        name = self._recipe.activation_name
        if name is None:
            return self._recipe.activation
        return plain_activation(self._modules[name] if name in self._modules else getattr(self, name, None))

    def _fused(self, x: Tensor, first: Operands, activation: str, up: Operands | None) -> Any:
        rest = self._recipe.rest
        last = _operands(self._modules.get(rest[0])) if rest else None
        names = (self._recipe.first, self._recipe.up, None if last is None else rest[0])
        layers: Any = [self._modules[name] for name in names if name is not None]
        out = _whole_mlp(x, layers, first, activation, up, last)
        if out is None:
            if is_in_fp8(layers[0]) or (up is not None and is_in_fp8(layers[1])):
                return super().forward(x)
            out = linear(x, *first, activation, None if up is None else linear(x, *up))
        elif last is not None:
            rest = rest[1:]
        for name in rest:
            out = getattr(self, name)(out)
        return out

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _unpickle_mlp, (self._own_class,), self.__getstate__()  # type: ignore[no-untyped-call]


@functools.cache
def _fused_class(kind: Any) -> Any:
    """Or the class itself, if it is no MLP."""
    if (recipe := recipe_of(kind)) is None:
        return kind
    members = {"_recipe": recipe, "_own_class": kind, "_own_forward": (kind.forward,), "__module__": kind.__module__}
    fused: Any = type("GatedMlp" if recipe.up else kind.__name__, (FusedMlp, kind), members)
    return GatedMlp.register(fused) if recipe.up else fused


def _unpickle_mlp(kind: Any) -> Any:
    return object.__new__(_fused_class(kind))


def _share_inputs(parent: nn.Module) -> None:
    for names in _PROJECTIONS:
        layers = [getattr(child, "base_layer", child) for child in map(parent._modules.get, names)]
        if all(type(layer) is FusedLinear for layer in layers):
            for layer in layers:
                vars(layer)["_sharing"] = "last" if layer is layers[-1] else "early"


def fuse(module: nn.Module) -> None:
    """Changes the class of a parent that has something to fuse. Its children and its state stay as they are."""

    def is_linear(child: Any) -> bool:
        return type(getattr(child, "base_layer", child)) in PLAIN_LAYERS  # An adapter may be merged later.

    _share_inputs(module)
    kind: Any = type(module)
    children = list(module._modules.values())
    if kind is nn.Sequential:
        if any(is_linear(child) and activation_of(after) for child, after in itertools.pairwise(children)):
            module.__class__ = FusedSequential
    elif any(map(is_linear, children)) and not isinstance(module, FusedMlp) and (recipe := recipe_of(kind)):
        function = None if recipe.activation_name is None else getattr(module, recipe.activation_name, None)
        if is_linear(module._modules.get(recipe.first)) and (recipe.activation or activation_of(function)):
            module.__class__ = _fused_class(kind)
