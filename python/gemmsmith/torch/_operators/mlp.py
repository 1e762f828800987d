"""last(activation(first(x)) * up(x)) with float weights, and its gradients. `up` may be absent, and so may `first`.

The gate, its gradient and the sums for a bias are parts of products, so only quantising passes over wide activations.
"""

import math
from typing import Any

import torch
from torch import Tensor

from gemmsmith._frameworks.torch_replay import Recorder, replayed
from gemmsmith.torch._operators import factors, products
from gemmsmith.torch._operators.accumulation import Target
from gemmsmith.torch._operators.activations import FUNCTIONS
from gemmsmith.torch._operators.block import Block, Needs, Options, Tensors
from gemmsmith.torch._operators.factors import (
    BY_ROW_BLOCKS,
    BY_SQUARE_BLOCKS,
    OF_TRANSPOSED_GRADIENTS,
    OF_TRANSPOSED_INPUTS,
    Factor,
    Group,
)
from gemmsmith.torch._operators.inputs import Sharing, quantized_input, shared_input
from gemmsmith.torch._operators.linear import autocast, linear, needs_stock_operators
from gemmsmith.torch._operators.numerics import current_settings
from gemmsmith.torch._operators.routes import AUTOGRAD, DISPATCHER, route_for
from gemmsmith.torch._operators.training import Products, suits_fp8

#: The last two are x's Rooms, in FP8.
_TENSORS = ("x", "first", "first_bias", "up", "up_bias", "last", "last_bias", "x_rows", "x_copy")
_FIRST, _UP, _LAST, _X_ROWS, _X_COPY = 1, 3, 5, 7, 8
_WEIGHTS = (_FIRST, _UP, _LAST)


def _gate(activation: str) -> factors.Gate:
    return FUNCTIONS[activation].post_op, None, math.inf, 0


def _copied_weights(tensors: Tensors, options: Options, needs: Needs) -> list[int]:
    """Those whose transpose in FP8 is kept for the backward pass, which then need not read them again.

    With fewer rows than x has columns, an MLP's copies would take more memory than FP8 saves on its activations.
    """
    x = tensors[0]
    if not options[1] or not any(needs) or math.prod(x.shape[:-1]) < x.shape[-1]:
        return []
    needs_input = {_FIRST: needs[0], _UP: needs[0], _LAST: any(needs[:_LAST])}
    return [place for place in _WEIGHTS if tensors[place] is not None and needs_input[place]]


@replayed(current_settings)
def _forward(recorder: Recorder, tensors: Tensors, options: Options, needs: Needs) -> Tensors:
    x, first, first_bias, up, up_bias, last, last_bias, x_rows, _ = tensors
    activation, is_fp8 = options
    run, rows = Products(recorder, is_fp8), math.prod(x.shape[:-1])
    copied, copies = _copied_weights(tensors, options, needs), dict.fromkeys(_WEIGHTS)

    def as_b(place: int) -> Factor:
        b, copies[place] = run.transpose_and_copy(tensors[place], place in copied)
        return b

    if is_fp8:
        a = factors.view_narrow(x_rows, (rows, x.shape[-1]), BY_ROW_BLOCKS)
    else:
        a = Factor(factors.as_matrix(recorder, x))
    pre_activation = hidden_copy = None
    if first is not None:
        width = len(first)
        hidden = recorder.empty((rows, width), x.dtype)
        keywords: dict[str, Any] = {}
        if any(needs[:_LAST]):
            pre_activation = recorder.empty((rows, width * (1 if up is None else 2)), x.dtype)
            keywords["pre_activation"] = pre_activation[:, -width:]
            keywords["gate.pre_activation"] = None if up is None else pre_activation[:, :width]
        if up is None:
            keywords |= {"post_ops": [(FUNCTIONS[activation].post_op,)], "bias": first_bias}
        else:
            keywords |= factors.gate_keywords(_gate(activation), as_b(_FIRST), first_bias) | {"bias": up_bias}
        run.multiply(a, as_b(_FIRST if up is None else _UP), hidden, keywords)
        a, hidden_copy = run.rows_and_copy(hidden, OF_TRANSPOSED_INPUTS if needs[_LAST] else None)
    out = recorder.empty((*x.shape[:-1], len(last)), x.dtype)
    run.multiply(a, as_b(_LAST), factors.as_matrix(recorder, out), {"bias": last_bias})
    return out, pre_activation, hidden_copy, *copies.values()


def _allocate(tensors: Tensors, options: Options, needs: Needs) -> Tensors:
    x, first, up, last = (tensors[place] for place in (0, *_WEIGHTS))
    rows, copied = math.prod(x.shape[:-1]), _copied_weights(tensors, options, needs)

    def room(shape: tuple[int, int], group: Group) -> Any:
        return x.new_empty(factors.narrow_bytes(shape, group), dtype=torch.uint8)

    pre_activation = hidden_copy = None
    if first is not None and any(needs[:_LAST]):
        pre_activation = x.new_empty(rows, first.shape[0] * (1 if up is None else 2))
    if first is not None and needs[_LAST]:
        width = first.shape[0]
        hidden_copy = room((width, rows), OF_TRANSPOSED_INPUTS) if options[1] else x.new_empty(rows, width)
    copies = (room(tensors[place].shape[::-1], BY_SQUARE_BLOCKS) if place in copied else None for place in _WEIGHTS)
    return x.new_empty(*x.shape[:-1], last.shape[0]), pre_activation, hidden_copy, *copies


def _back_through_layer(
    run: Products,
    g: Tensor,
    input_copy: Tensor,
    layer: tuple[Tensor, Tensor],
    weight_copy: Tensor | None,
    needs: Needs,
    target: Target,
    of_input: Tensor | None,
    keywords: dict[str, Any],
) -> tuple[Tensor | None, Tensor | None]:
    """Writes the input's gradient, with those keywords, and returns the weight's and the bias's."""
    (weight, bias), (needs_weight, needs_bias) = layer, needs
    a, g_copy = Factor(g), None
    if needs_weight or of_input is not None:
        a, g_copy = run.rows_and_copy(g, OF_TRANSPOSED_GRADIENTS if needs_weight else None)
    if of_input is not None:
        run.multiply(a, run.transpose_of(weight.t(), weight_copy), of_input, keywords)
    of_weight = of_bias = None
    if g_copy is not None:
        of_bias = run.recorder.empty(bias.shape, bias.dtype) if needs_bias and not run.is_fp8 else None
        outputs = run.columns(g_copy, len(g), len(weight), OF_TRANSPOSED_GRADIENTS)
        inputs = run.columns(input_copy, len(g), weight.shape[1], OF_TRANSPOSED_INPUTS)
        of_weight = run.weight_gradient(outputs, inputs, weight, target, a_row_sums=of_bias)
    return of_weight, run.bias_gradient(g, bias) if needs_bias and of_bias is None else of_bias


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
    (activation, is_fp8), (pre_activation, hidden_copy, *copies) = options, saved
    run, x_copy = Products(recorder, is_fp8), tensors[_X_COPY if is_fp8 else 0]
    gradients: list[Tensor | None] = [None] * len(tensors)
    if needs[0] and targets[0] is None:
        gradients[0] = recorder.empty((*g.shape[:-1], width), g.dtype)
    of_x = factors.as_matrix(recorder, targets[0] if gradients[0] is None else gradients[0]) if needs[0] else None
    onto_x = {} if targets[0] is None else {"beta": 1}

    def back(place: int, g: Tensor, input_copy: Tensor, of_input: Tensor | None, keywords: dict[str, Any]) -> None:
        layer = slice(place, place + 2)
        arguments = (tensors[layer], copies[_WEIGHTS.index(place)], needs[layer], targets[place], of_input, keywords)
        gradients[layer] = _back_through_layer(run, g, input_copy, *arguments)

    g = factors.as_matrix(recorder, g)
    if tensors[_FIRST] is None:
        back(_LAST, g, x_copy, of_x, onto_x)
    elif pre_activation is None:
        back(_LAST, g, hidden_copy, None, {})
    elif tensors[_UP] is None:
        of_first = recorder.empty(pre_activation.shape, g.dtype)
        derivative = (f"{FUNCTIONS[activation].post_op}_gradient", pre_activation)
        back(_LAST, g, hidden_copy, of_first, {"post_ops": [derivative]})
        back(_FIRST, of_first, x_copy, of_x, onto_x)
    else:
        of_gates, of_values = recorder.empty(pre_activation.shape, g.dtype).chunk(2, 1)
        gates, values = pre_activation.chunk(2, 1)
        keywords = factors.gate_gradient_keywords(_gate(activation), gates, values, of_gates)
        back(_LAST, g, hidden_copy, of_values, keywords)
        back(_FIRST, of_gates, x_copy, of_x, onto_x)
        back(_UP, of_values, x_copy, of_x, {"beta": 1})
    return tuple(gradients)


def _unfused(tensors: Tensors, options: Options) -> Tensor:
    x, first, first_bias, up, up_bias, last, last_bias = tensors[:_X_ROWS]
    if first is not None:
        x = linear(x, first, None, first_bias, options[0], None if up is None else linear(x, up, None, up_bias))
    return linear(x, last, None, last_bias)


_BLOCK = Block(
    "mlp",
    _TENSORS,
    ("str? activation", "bool is_fp8"),
    ("pre_activation", "hidden_copy", "first_copy", "up_copy", "last_copy"),
    _forward,
    _allocate,
    _backward,
    lambda shapes, options: {place: shapes[place].numel() for place in _WEIGHTS if shapes[place]},
    unread=lambda options: (0, _X_ROWS) if options[1] else (),
    unfused=_unfused,
)


def float_mlp(
    x: Tensor,
    first: products.Operands | None,
    activation: str | None,
    up: products.Operands | None,
    last: products.Operands,
    is_fp8: bool,
    sharing: Sharing | None = None,
) -> Tensor | None:
    """None if it cannot take these arguments, or would gain nothing. Wrong ones are left for the layers to name."""
    if any(layer is not None and layer[1] is not None for layer in (first, up, last)):
        return None
    tensors: Any = (x, *(first[::2] if first else (None, None)), *(up[::2] if up else (None, None)), *last[::2])
    route = route_for(tensors)
    if (route is DISPATCHER and needs_stock_operators(tensors, None)) or not products.is_dense(x):
        return None
    shared = shared_input(x, sharing) if sharing is not None and route is AUTOGRAD else None
    if first is None and not is_fp8 and shared is None:
        return None
    is_autocast = torch._C._is_any_autocast_enabled()
    x = shared.x if shared is not None else autocast(x) if is_autocast else x
    is_fp8 = is_fp8 and suits_fp8(x)
    cast = _WEIGHTS if is_autocast and not is_fp8 else ()  # FP8 is made of the weights as they are.
    tensors = [autocast(one) if one is not None and place in cast else one for place, one in enumerate(tensors)]
    weights = [tensors[place] for place in _WEIGHTS if tensors[place] is not None]
    if x.dim() == 0 or x.numel() == 0 or not x.is_floating_point() or x.shape[-1] != weights[0].shape[1]:
        return None
    if any(one.device != x.device or one.numel() == 0 or not (is_fp8 or one.dtype is x.dtype) for one in weights):
        return None
    if first is not None and last[0].shape[1] != first[0].shape[0]:
        return None
    if first is not None and up is not None and not products.can_share_a_product(first, up):
        return None
    rooms: Any = (None, None)
    if is_fp8:
        with_copy = torch.is_grad_enabled() and any(one.requires_grad for one in weights[:-1] or weights)
        rooms = quantized_input(x, with_copy, route) if shared is None else shared.quantized(with_copy, route)
    of_x = None if shared is None else shared.gradient
    return _BLOCK((x, *tensors[1:], *rooms), (activation, is_fp8), route, of_x)  # type: ignore[no-any-return]
