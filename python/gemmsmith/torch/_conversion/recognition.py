"""Finds out whether a module's forward() is an MLP, by running it on symbols.

Only straight-line code that names nothing but the module's children and PyTorch's activations is run, so what it does
with symbols is all that it can do with tensors.
"""

import dis
import functools
import inspect
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional

from gemmsmith.torch._operators.activations import Activation, activation_of

_NAMESPACES = (torch, nn, functional)
_MEMBERS = {"nn", "functional", "relu", "gelu", "silu", "mul"}


class Recipe(NamedTuple):
    """rest(activation(first(x)) * up(x)), by the names of a module's attributes."""

    first: str
    activation_name: str | None  #: Or else forward() calls a function, which computes:
    activation: Activation | None
    up: str | None
    rest: tuple[str, ...]  #: Each is called on the result of the one before.


class _Symbol:
    """The result of a step, which is an attribute's name, or "*", or an activation's name after "()"."""

    def __init__(self, steps: list["_Symbol"], step: str, *inputs: Any) -> None:
        if not all(isinstance(one, _Symbol) for one in inputs):
            raise TypeError
        self._steps, self._step, self._inputs = steps, step, inputs
        steps.append(self)

    def __mul__(self, other: Any) -> "_Symbol":
        return _Symbol(self._steps, "*", self, other)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> "_Symbol":
        options = {name: value for name, value in (kwargs or {}).items() if name != "inplace"}
        if func is torch.mul and not options:
            return _Symbol(args[0]._steps, "*", *args)
        activation = activation_of(func)
        if activation == "gelu" and options.pop("approximate", "none") == "tanh":
            activation = "gelu_tanh"
        if activation is None or options or len(args) != 1:
            raise TypeError
        return _Symbol(args[0]._steps, f"(){activation}", *args)


class _Self:
    def __init__(self, steps: list[_Symbol]) -> None:
        self.__steps = steps

    def __getattr__(self, name: str) -> Any:
        return lambda x: _Symbol(self.__steps, name, x)


def _is_straight(forward: FunctionType) -> bool:
    """It has no branch, handler or store but to locals, and its globals are PyTorch's."""
    code = forward.__code__
    if (
        code.co_freevars
        or code.co_cellvars
        or code.co_exceptiontable
        or len(inspect.signature(forward).parameters) != 2
    ):
        return False
    is_in_namespace = False
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname, instruction.argval
        if any(word in name for word in ("JUMP", "IMPORT", "DELETE", "YIELD", "IS_OP", "COMPARE", "MAKE_FUNCTION")):
            return False
        if name.startswith("STORE") and not name.startswith("STORE_FAST"):
            return False
        if name == "LOAD_GLOBAL":
            found = forward.__globals__.get(value)
            is_in_namespace = isinstance(found, ModuleType)
            if not (
                any(found is one for one in _NAMESPACES)
                or (callable(found) and not isinstance(found, nn.Module) and activation_of(found))
            ):
                return False
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            if is_in_namespace and value not in _MEMBERS:
                return False
        elif is_in_namespace and name.startswith("STORE"):
            return False
        else:
            is_in_namespace = False
    return True


def _match(x: _Symbol, result: _Symbol) -> Recipe | None:
    def layer_on_x(symbol: _Symbol) -> str | None:
        return symbol._step if symbol._inputs == (x,) and symbol._step.isidentifier() else None

    def activated(symbol: _Symbol, up: str | None) -> Recipe | None:
        if len(symbol._inputs) != 1 or (first := layer_on_x(symbol._inputs[0])) is None:
            return None
        if symbol._step.isidentifier():
            return Recipe(first, symbol._step, None, up, tuple(rest))
        return Recipe(first, None, symbol._step.removeprefix("()"), up, tuple(rest))  # type: ignore[arg-type]

    rest: list[str] = []
    while result._step != "*":
        if recipe := activated(result, None):
            return recipe
        if not result._step.isidentifier() or result is x:
            return None
        rest.insert(0, result._step)
        (result,) = result._inputs
    for gate, other in (result._inputs, result._inputs[::-1]):
        if (up := layer_on_x(other)) and (recipe := activated(gate, up)):
            return recipe
    return None


@functools.cache
def recipe_of(kind: type[nn.Module]) -> Recipe | None:
    """None unless the class's forward() takes just these steps. What the attributes hold is for the caller to check."""
    forward = kind.forward
    if not isinstance(forward, FunctionType) or not _is_straight(forward):
        return None
    steps: list[_Symbol] = []
    x = _Symbol(steps, "input")
    try:
        result = forward(_Self(steps), x)
    except Exception:  # Symbols allow nothing else.
        return None
    recipe = _match(x, result) if isinstance(result, _Symbol) else None
    if recipe is None or len(steps) != 3 + len(recipe.rest) + (2 if recipe.up else 0):
        return None
    return recipe
