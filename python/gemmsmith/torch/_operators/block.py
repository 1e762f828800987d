"""Makes a differentiable operator of a replayed forward pass and a replayed backward pass."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from gemmsmith.torch._operators.accumulation import GradientSum, target_for, wide_parameter
from gemmsmith.torch._operators.routes import AUTOGRAD, DIRECT, is_transformed, route_for

Tensors = tuple[Any, ...]
Options = tuple[Any, ...]
Needs = tuple[bool, ...]


@dataclasses.dataclass
class Block:
    """A function of `tensors`, of which all but the first, x, may be None, and of `options`, which are constants.

    `needs` tells for each tensor whether its gradient is wanted. Tensors that are made are contiguous.
    """

    name: str
    tensors: Sequence[str]
    options: Sequence[str]  #: As a schema has them.
    saved: Sequence[str]  #: What the forward pass makes for the backward pass.
    #: Takes tensors, options and needs. Returns the result, and each of `saved` or None.
    forward: Callable[[Tensors, Options, Needs], Tensors]
    #: The same on fake tensors.
    allocate: Callable[[Tensors, Options, Needs], Tensors]
    #: Takes the result's gradient, x's width, tensors, saved, options, needs, and a Target for each tensor. Returns a
    #: gradient or None for each tensor.
    backward: Callable[[Tensor, int, Tensors, Tensors, Options, Needs, Tensors], Tensors]
    #: Takes the shapes of the tensors, and options. Returns the multiply-adds for each row of x, of each weight by its
    #: place among the tensors.
    multiply_adds: Callable[[Tensors, Options], dict[int, int]]
    #: The places of the tensors that the backward pass does not read, given the options.
    unread: Callable[[Options], tuple[int, ...]] = lambda options: ()
    #: The same function of other operators, for gradients of gradients. It takes tensors and options.
    unfused: Callable[[Tensors, Options], Tensor] | None = None

    def __post_init__(self) -> None:
        self._count = len(self.tensors)
        self._no_needs = (False,) * self._count
        self._no_targets = (None,) * self._count
        tensors = ", ".join(f"Tensor? {name}" for name in self.tensors)
        rest = f"{', '.join(self.options)}, bool[] needs"
        saved = ", ".join(f"Tensor? {name}" for name in self.saved)
        self._forward_operator = _define(
            self.name, f"({tensors}, {rest})", 1 + len(self.saved), self._run_forward, self._allocate_forward
        )
        self._backward_operator = _define(
            f"{self.name}_backward",
            f"(Tensor gradient, SymInt width, {tensors}, {saved}, {rest})",
            self._count,
            self._run_backward,
            self._allocate_backward,
        )
        torch.library.register_autograd(
            f"gemmsmith::{self.name}",
            lambda context, g, *others: (*self._differentiate(context, g), *(None,) * (len(self.options) + 1)),
            setup_context=self._save_for_operator,
        )
        register_flop_formula(self._forward_operator.overloadpacket)(self._count_forward)
        register_flop_formula(self._backward_operator.overloadpacket)(self._count_backward)

    def __call__(self, tensors: Tensors, options: Options, route: str, of_x: GradientSum | None = None) -> Any:
        """`route` is route_for() the tensors. With `of_x`, the backward function must follow x's Target."""
        if route is DIRECT:
            return self.forward(tensors, options, self._no_needs)[0]
        if route is AUTOGRAD:
            return _apply_function(*tensors, options, self, of_x)
        needs = [torch.is_grad_enabled() and tensor is not None and tensor.requires_grad for tensor in tensors]
        return self._forward_operator(*tensors, *options, needs)[0]

    def _split(self, arguments: Sequence[Any]) -> tuple[Tensors, Options, Needs]:
        return tuple(arguments[: self._count]), tuple(arguments[self._count : -1]), tuple(arguments[-1])

    def _split_backward(self, arguments: Sequence[Any]) -> tuple[Tensors, Tensors, Options, Needs]:
        tensors, rest, needs = self._split(arguments)
        return tensors, rest[: len(self.saved)], rest[len(self.saved) :], needs

    def _run_forward(self, *arguments: Any) -> Tensors:
        return _without_none(self.forward(*self._split(arguments)), arguments[0])

    def _allocate_forward(self, *arguments: Any) -> Tensors:
        return _without_none(self.allocate(*self._split(arguments)), arguments[0])

    def _run_backward(self, g: Tensor, width: int, *arguments: Any) -> Tensors:
        return _without_none(self.backward(g, width, *self._split_backward(arguments), self._no_targets), g)

    def _allocate_backward(self, g: Tensor, width: int, *arguments: Any) -> Tensors:
        tensors, _, needs = self._split(arguments)
        of_x = g.new_empty(*g.shape[:-1], width) if needs[0] else None
        others = (one.new_empty(one.shape) if need else None for one, need in zip(tensors[1:], needs[1:], strict=True))
        return _without_none((of_x, *others), g)

    def _save(self, context: Any, tensors: Tensors, saved: Tensors, options: Options, needs: Needs) -> None:
        context.width, context.options, context.needs = tensors[0].shape[-1], options, needs
        context.wide = [wide_parameter(one) if need else None for one, need in zip(tensors[1:], needs[1:], strict=True)]
        unread = self.unread(options)
        context.save_for_backward(*(None if place in unread else one for place, one in enumerate(tensors)), *saved)

    def _save_for_operator(self, ctx: Any, inputs: Tensors, output: Tensors) -> None:
        tensors, options, needs = self._split(inputs)
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        self._save(ctx, tensors, tuple(None if one.numel() == 0 else one for one in output[1:]), options, needs)

    def _differentiate(self, context: Any, g: Tensor | None, x_target: Tensor | None = None) -> Tensors:
        if g is None:
            return self._no_targets
        kept, needs, options = context.saved_tensors, context.needs, context.options
        tensors, saved = kept[: self._count], kept[self._count :]
        if torch.is_grad_enabled() or is_transformed():
            return self._differentiate_unfused(g, tensors, options, needs)
        if route_for((g, *kept)) is DIRECT:
            targets = (x_target, *(None if one is None else target_for(one) for one in context.wide))
            return self.backward(g, context.width, tensors, saved, options, needs, targets)
        gradients = self._backward_operator(g, context.width, *kept, *options, list(needs))
        return tuple(gradient if need else None for gradient, need in zip(gradients, needs, strict=True))

    def _differentiate_unfused(self, g: Tensor, tensors: Tensors, options: Options, needs: Needs) -> Tensors:
        if self.unfused is None or tensors[0] is None:
            raise NotImplementedError("products in FP8 have no gradients of gradients; convert without training='fp8'")
        creates_graph = torch.is_grad_enabled()
        with torch.enable_grad(), torch.autocast(g.device.type, enabled=False):
            # Through views, so that a tensor that is given twice, or that x was made from, gets each share once.
            views = tuple(one.view_as(one) if need else one for one, need in zip(tensors, needs, strict=True))
            wanted = [one for one, need in zip(views, needs, strict=True) if need]
            gradients = iter(torch.autograd.grad(self.unfused(views, options), wanted, g, create_graph=creates_graph))
        return tuple(next(gradients) if need else None for need in needs)

    def _count_forward(self, *shapes: Any, **keywords: Any) -> int:
        tensors, options, _ = self._split(shapes)
        return int(2 * tensors[0][:-1].numel() * sum(self.multiply_adds(tensors, options).values()))

    def _count_backward(self, g: torch.Size, width: int, *shapes: Any, **keywords: Any) -> int:
        tensors, _, options, needs = self._split_backward(shapes)
        counts = self.multiply_adds(tensors, options)
        last = max(counts)
        needs_input = {place: any(needs[:place]) if place == last else needs[0] for place in counts}
        return 2 * g[:-1].numel() * sum(count * (needs[place] + needs_input[place]) for place, count in counts.items())


def _define(name: str, arguments: str, results: int, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    schema = f"{arguments} -> ({', '.join(['Tensor'] * results)})"
    torch.library.define(f"gemmsmith::{name}", schema, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(f"gemmsmith::{name}", ("cpu", "cuda"), kernel)
    torch.library.register_fake(f"gemmsmith::{name}", fake)
    return getattr(torch.ops.gemmsmith, name).default


def _without_none(results: Tensors, like: Tensor) -> Tensors:
    """An operator cannot return None, so an empty tensor stands for it."""
    return tuple(like.new_empty(0) if result is None else result for result in results)


class _Function(torch.autograd.Function):
    """Does what the operators do, in a fraction of their time."""

    @staticmethod
    def forward(context: Any, *inputs: Any) -> Any:
        tensors, (options, context.block, context.of_x) = inputs[:-3], inputs[-3:]
        needs = context.needs_input_grad[:-3]
        if context.of_x is not None:
            context.of_x.layers += 1
        out, *saved = context.block.forward(tensors, options, needs)
        context.block._save(context, tensors, saved, options, needs)
        return out

    @staticmethod
    def backward(context: Any, *of_results: Any) -> Any:
        of_x = context.of_x
        gradients = context.block._differentiate(context, *of_results, None if of_x is None else of_x.so_far())
        if of_x is not None:
            of_x.note(gradients[0])
        return *gradients, None, None, None


# Function.apply() first spends microseconds on transforms, which route_for() has ruled out.
_apply_function: Any = super(torch.autograd.Function, _Function).apply
