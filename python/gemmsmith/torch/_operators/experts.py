"""A layer of gated experts: route, a gated grouped product of gathered rows, a grouped product, and combine.

There is one row for each choice of an expert, sorted by expert. Rows of choices that name no expert are left over at
the end, and no product touches them.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmsmith._frameworks.torch_replay import Recorder, replayed
from gemmsmith.torch._formats import packed
from gemmsmith.torch._operators import factors, products
from gemmsmith.torch._operators.activations import FUNCTIONS
from gemmsmith.torch._operators.block import Block, Needs, Options, Tensors
from gemmsmith.torch._operators.factors import OF_TRANSPOSED_GRADIENTS, OF_TRANSPOSED_INPUTS, Factor
from gemmsmith.torch._operators.numerics import current_settings
from gemmsmith.torch._operators.training import Products

_TENSORS = ("x", "choices", "routing_weights", "gate_up", "gate_up_bias", "down", "down_bias")
_ROUTING_WEIGHTS, _GATE_UP, _GATE_UP_BIAS, _DOWN, _DOWN_BIAS = range(2, 7)


class Layout(NamedTuple):
    """The options. A weight is a float stack and no format, or the bytes of a quantised one and their format."""

    gate_up_format: str | None
    down_format: str | None
    is_transposed: bool  #: Float weights are experts x inputs x outputs.
    is_interleaved: bool  #: Gates and values alternate. Else all the gates come first.
    activation: str
    alpha: float | None
    limit: float | None
    offset: float
    is_fp8: bool

    @property
    def gate(self) -> factors.Gate:
        return (
            FUNCTIONS[self.activation].post_op,
            self.alpha,
            math.inf if self.limit is None else self.limit,
            self.offset,
        )

    def halves(self, tensor: Tensor, dimension: int = -1) -> tuple[Tensor, Tensor]:
        """The gates and the values."""
        pair = (-1, 2) if self.is_interleaved else (2, -1)
        place = dimension % tensor.dim()
        gates, values = tensor.unflatten(place, pair).unbind(place + self.is_interleaved)
        return gates, values

    def of_pre_activations(self, both: Tensor) -> tuple[Tensor, Tensor]:
        """The halves of their gradient. They lie as the weights' rows do, which packing takes apart."""
        return self._replace(is_interleaved=self.is_interleaved and self.gate_up_format is None).halves(both)

    def rows_as_outputs(self, weight: Tensor) -> Tensor:
        return weight.mT if self.is_transposed else weight

    def sizes(self, down_shape: torch.Size) -> tuple[int, int, int]:
        """The experts, the width of x, and that of the hidden activations."""
        if self.down_format is not None:
            own = packed.parse(self.down_format)
            return own.batch[0], own.n, own.k
        experts, rows, columns = down_shape
        return (experts, columns, rows) if self.is_transposed else (experts, rows, columns)


def _routes_in(room: Tensor, experts: int) -> tuple[Tensor, ...]:
    """The offsets, each row's token, each choice's row, and each row's choice."""
    return room[-experts:], *room[:-experts].chunk(3)


def _gathered(recorder: Recorder, source: Tensor, indices: Tensor, weights: Tensor | None = None) -> Tensor:
    """Rows that are left over get zeros."""
    out = recorder.empty((len(indices), source.shape[1]), source.dtype)
    recorder.combine(source, indices[:, None], weights, out)
    return out


def _zeros(rows: int, columns: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.zeros(rows, columns, dtype=dtype, device=device)


def _room_for_rows(run: Products, rows: int, columns: int, like: Tensor) -> Tensor:
    """In FP8, rows that are left over share scales with others, so they must hold no garbage."""
    if run.is_fp8:
        return run.recorder.call(_zeros, rows, columns, like.dtype, like.device)
    return run.recorder.empty((rows, columns), like.dtype)


def _down_factor(run: Products, down: Tensor, layout: Layout) -> Factor:
    if layout.down_format is None:
        return run.transpose_of(layout.rows_as_outputs(down))
    return factors.packed_factor(down, packed.parse(layout.down_format))


def _gate_up_factors(run: Products, gate_up: Tensor, layout: Layout) -> list[Factor]:
    if layout.gate_up_format is None:
        return [run.transpose_of(half) for half in layout.halves(layout.rows_as_outputs(gate_up), 1)]
    return [factors.packed_factor(gate_up, packed.parse(layout.gate_up_format), half) for half in (0, 1)]


@replayed(current_settings)
def _forward(recorder: Recorder, tensors: Tensors, options: Options, needs: Needs) -> Tensors:
    x, choices, routing_weights, gate_up, gate_up_bias, down, down_bias = tensors
    layout = Layout(*options)
    (experts, width, hidden_width), rows = layout.sizes(down.shape), choices.numel()
    routes = recorder.empty((3 * rows + experts,), torch.int32)
    offsets, row_tokens, choice_rows, _ = views = _routes_in(routes, experts)
    recorder.route(choices, views)
    run = Products(recorder, layout.is_fp8, offsets)

    a = run.rows(x) if run.is_fp8 else products.input_for(recorder, x, gate_up, layout.gate_up_format, rows // experts)
    hidden: Tensor | Factor
    keywords: dict[str, Any]
    if run.is_fp8:
        hidden, keywords = _room_for_rows(run, rows, hidden_width, x), {}
    else:
        hidden, keywords = products.output_for(
            recorder, (rows, hidden_width), x.dtype, layout.down_format, rows // experts
        )
    gates, values = _gate_up_factors(run, gate_up, layout)
    gate_bias, value_bias = (None, None) if gate_up_bias is None else layout.halves(gate_up_bias[:, None])
    keywords |= factors.gate_keywords(layout.gate, gates, gate_bias) | {"bias": value_bias, "a_rows": row_tokens}
    pre_activation = None
    if needs[0] or needs[_GATE_UP] or needs[_GATE_UP_BIAS]:
        pre_activation = recorder.empty((rows, 2 * hidden_width), x.dtype)
        keywords["gate.pre_activation"], keywords["pre_activation"] = pre_activation.chunk(2, 1)
    keywords |= products.weight_keywords(layout.gate_up_format, a)
    run.multiply(a, values, hidden.values if isinstance(hidden, Factor) else hidden, keywords)

    hidden_copy = None
    if isinstance(hidden, Factor):
        a = hidden
    elif layout.down_format is None:
        a, hidden_copy = run.rows_and_copy(hidden, OF_TRANSPOSED_INPUTS if needs[_DOWN] else None)
    else:
        a = products.input_for(recorder, hidden, down, layout.down_format, rows // experts)
    results = recorder.empty((rows, width), x.dtype)
    keywords = products.weight_keywords(layout.down_format, a)
    keywords["bias"] = None if down_bias is None else down_bias[:, None]
    run.multiply(a, _down_factor(run, down, layout), results, keywords)

    out = recorder.empty(x.shape, x.dtype)
    recorder.combine(results, choice_rows.view(choices.shape), routing_weights, out)
    return (
        out,
        routes if any(needs) else None,
        pre_activation,
        hidden_copy,
        results if needs[_ROUTING_WEIGHTS] else None,
    )


def _allocate(tensors: Tensors, options: Options, needs: Needs) -> Tensors:
    x, layout, rows = tensors[0], Layout(*options), tensors[1].numel()
    experts, width, hidden_width = layout.sizes(tensors[_DOWN].shape)
    if layout.is_fp8:
        hidden_copy = x.new_empty(factors.narrow_bytes((hidden_width, rows), OF_TRANSPOSED_INPUTS), dtype=torch.uint8)
    else:
        hidden_copy = x.new_empty(rows, hidden_width)
    return (
        x.new_empty(x.shape),
        x.new_empty(3 * rows + experts, dtype=torch.int32) if any(needs) else None,
        x.new_empty(rows, 2 * hidden_width) if needs[0] or needs[_GATE_UP] or needs[_GATE_UP_BIAS] else None,
        hidden_copy if needs[_DOWN] else None,
        x.new_empty(rows, width) if needs[_ROUTING_WEIGHTS] else None,
    )


def _transposes(run: Products, weight: Tensor, format: str | None, layout: Layout) -> list[Factor]:
    """The weight as the B of a gradient: whole, or each half of a packed one."""
    if format is None:
        return [run.transpose_of(layout.rows_as_outputs(weight).mT)]
    own = packed.parse(packed.transposed(format))
    return [factors.packed_factor(weight, own, half) for half in range(own.batch[1])]


@replayed(current_settings)
def _backward(
    recorder: Recorder,
    g: Tensor,
    width: int,
    tensors: Tensors,
    saved: Tensors,
    options: Options,
    needs: Needs,
    targets: Tensors,
) -> Tensors:
    x, choices, routing_weights, gate_up, _, down, _ = tensors
    routes, pre_activation, hidden_copy, results = saved
    layout, g = Layout(*options), factors.as_matrix(recorder, g)
    (experts, _, hidden_width), rows = layout.sizes(down.shape), choices.numel()
    offsets, row_tokens, choice_rows, row_choices = _routes_in(routes, experts)
    run = Products(recorder, layout.is_fp8, offsets)
    gradients: list[Tensor | None] = [None] * len(tensors)

    def back_to_parameters(place: int, of_product: Tensor, copy: Any, inputs: Factor | None) -> None:
        if inputs is not None:
            outputs = run.columns(copy, rows, of_product.shape[1], OF_TRANSPOSED_GRADIENTS)
            pair = (inputs, outputs) if layout.is_transposed else (outputs, inputs)
            gradients[place] = run.weight_gradient(*pair, tensors[place], targets[place])
        if needs[place + 1]:
            gradients[place + 1] = run.bias_gradient(of_product, tensors[place + 1])

    if results is not None:
        gradients[_ROUTING_WEIGHTS] = of_weights = recorder.empty(choices.shape, routing_weights.dtype)
        by_token = _gathered(recorder, results, choice_rows).view(*choices.shape, width)
        Products(recorder, False).multiply(Factor(by_token), Factor(g[:, :, None]), of_weights[:, :, None], {})
    if pre_activation is None and not any(needs[_DOWN:]):
        return tuple(gradients)

    flat_weights = (
        routing_weights if routing_weights.is_contiguous() else recorder.call(Tensor.contiguous, routing_weights)
    )
    of_results = _gathered(recorder, g, row_tokens, _gathered(recorder, flat_weights.view(rows, 1), row_choices))
    a, copy = run.rows_and_copy(of_results, OF_TRANSPOSED_GRADIENTS if needs[_DOWN] else None)
    inputs = run.columns(hidden_copy, rows, hidden_width, OF_TRANSPOSED_INPUTS) if needs[_DOWN] else None
    back_to_parameters(_DOWN, of_results, copy, inputs)
    if pre_activation is None:
        return tuple(gradients)

    of_both = _room_for_rows(run, rows, 2 * hidden_width, g)
    of_gates, of_values = layout.of_pre_activations(of_both)
    gates, values = pre_activation.chunk(2, 1)
    keywords = factors.gate_gradient_keywords(layout.gate, gates, values, of_gates)
    run.multiply(a, _transposes(run, down, layout.down_format, layout)[0], of_values, keywords)
    a, copy = run.rows_and_copy(of_both, OF_TRANSPOSED_GRADIENTS if needs[_GATE_UP] else None)
    inputs = run.rows(_gathered(recorder, x, row_tokens).t(), OF_TRANSPOSED_INPUTS) if needs[_GATE_UP] else None
    back_to_parameters(_GATE_UP, of_both, copy, inputs)
    if needs[_GATE_UP_BIAS] and layout.is_interleaved and layout.gate_up_format is not None:
        gradients[_GATE_UP_BIAS] = recorder.call(_interleaved, gradients[_GATE_UP_BIAS])
    if needs[0]:
        parts = [a] if layout.gate_up_format is None else [Factor(of_gates), Factor(of_values)]
        of_rows = of_results  # Its last reader has been queued.
        for index, b in enumerate(_transposes(run, gate_up, layout.gate_up_format, layout)):
            run.multiply(parts[index], b, of_rows, {"beta": index})
        gradients[0] = of_x = recorder.empty(g.shape, g.dtype)
        recorder.combine(of_rows, choice_rows.view(choices.shape), None, of_x)
    return tuple(gradients)


def _interleaved(halves: Tensor) -> Tensor:
    return torch.stack(halves.chunk(2, -1), -1).flatten(-2)


def _unfused(tensors: Tensors, options: Options) -> Tensor:
    """One expert at a time, which waits for the device."""
    x, choices, routing_weights, gate_up, gate_up_bias, down, down_bias = tensors
    layout = Layout(*options)
    if layout.is_fp8:
        raise NotImplementedError("products in FP8 have no gradients of gradients; convert without training='fp8'")
    experts, (_, alpha, limit, offset) = layout.sizes(down.shape)[0], layout.gate

    def matrices(weight: Tensor, format: str | None) -> Tensor:
        if format is None:
            return layout.rows_as_outputs(weight)
        return packed.unpack(weight, format).dequantize(x.dtype).unflatten(0, (experts, -1))  # type: ignore[no-any-return]

    gate_up, down, out = matrices(gate_up, layout.gate_up_format), matrices(down, layout.down_format), x * 0
    for expert in range(experts):
        tokens, places = torch.where(choices == expert)
        gates, values = layout.halves(
            x[tokens] @ gate_up[expert].t() + (0 if gate_up_bias is None else gate_up_bias[expert])
        )
        gates, slope = gates.clamp(max=limit), 1 if alpha is None else alpha
        hidden = FUNCTIONS[layout.activation].forward(slope * gates) / slope * (values.clamp(-limit, limit) + offset)
        results = hidden.to(x.dtype) @ down[expert].t() + (0 if down_bias is None else down_bias[expert])
        out = out.index_add(0, tokens, (results * routing_weights[tokens, places, None]).to(x.dtype))
    return out  # type: ignore[no-any-return]


def _multiply_adds(shapes: Tensors, options: Options) -> dict[int, int]:
    _, width, hidden_width = Layout(*options).sizes(shapes[_DOWN])
    of_down = shapes[1][1] * width * hidden_width
    return {_GATE_UP: 2 * of_down, _DOWN: of_down}


#: Its tensors must fit one another, and none may be empty.
EXPERTS = Block(
    "experts",
    _TENSORS,
    (
        *("str? gate_up_format", "str? down_format", "bool is_transposed", "bool is_interleaved"),
        *("str activation", "float? alpha", "float? limit", "float offset", "bool is_fp8"),
    ),
    ("routes", "pre_activation", "hidden_copy", "results"),
    _forward,
    _allocate,
    _backward,
    _multiply_adds,
    unfused=_unfused,
)
