"""last(activation(first(x)) * up(x)) with float weights, and its gradients. `up` may be absent, and so may `first`.

No pass of its own touches the wide activations: the gate, its gradient and the sums for a bias are parts of products.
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
from gemmsmith.torch._operators.factors import BY_ROW_BLOCKS, Factor
from gemmsmith.torch._operators.linear import autocast, linear, needs_stock_operators
from gemmsmith.torch._operators.numerics import current_settings
from gemmsmith.torch._operators.routes import DISPATCHER, route_for
from gemmsmith.torch._operators.training import Products, suits_fp8

_TENSORS = ("x", "first", "first_bias", "up", "up_bias", "last", "last_bias")
_FIRST, _UP, _LAST = 1, 3, 5


def _gate(activation: str) -> factors.Gate:
    return FUNCTIONS[activation].post_op, None, math.inf, 0


@replayed(current_settings)
def _forward(recorder: Recorder, tensors: Tensors, options: Options, needs: Needs) -> Tensors:
    x, first, first_bias, up, up_bias, last, last_bias = tensors
    activation, is_fp8 = options
    run, matrix = Products(recorder, is_fp8), factors.as_matrix(recorder, x)
    a, x_copy = run.rows_and_copy(matrix, needs[_LAST] if first is None else needs[_FIRST] or needs[_UP])
    pre_activation = hidden_copy = None
    if first is not None:
        width = len(first)
        hidden = recorder.empty((len(matrix), width), x.dtype)
        keywords: dict[str, Any] = {}
        if any(needs[:_LAST]):
            pre_activation = recorder.empty((len(matrix), width * (1 if up is None else 2)), x.dtype)
            keywords["pre_activation"] = pre_activation[:, -width:]
            keywords["gate.pre_activation"] = None if up is None else pre_activation[:, :width]
        if up is None:
            keywords |= {"post_ops": [(FUNCTIONS[activation].post_op,)], "bias": first_bias}
        else:
            keywords |= factors.gate_keywords(_gate(activation), run.transpose_of(first), first_bias) | {
                "bias": up_bias
            }
        run.multiply(a, run.transpose_of(first if up is None else up), hidden, keywords)
        a, hidden_copy = run.rows_and_copy(hidden, needs[_LAST])
    out = recorder.empty((*x.shape[:-1], len(last)), x.dtype)
    run.multiply(a, run.transpose_of(last), factors.as_matrix(recorder, out), {"bias": last_bias})
    return out, x_copy if is_fp8 else None, pre_activation, hidden_copy


def _allocate(tensors: Tensors, options: Options, needs: Needs) -> Tensors:
    x, first, _, up, _, last, _ = tensors
    rows, is_fp8 = math.prod(x.shape[:-1]), options[1]

    def copy(width: int) -> Tensor:
        size = factors.narrow_bytes((width, rows), BY_ROW_BLOCKS)
        return x.new_empty(size, dtype=torch.uint8) if is_fp8 else x.new_empty(rows, width)  # type: ignore[no-any-return]

    keeps_x = is_fp8 and (needs[_LAST] if first is None else needs[_FIRST] or needs[_UP])
    keeps_pre_activation = first is not None and any(needs[:_LAST])
    return (
        x.new_empty(*x.shape[:-1], last.shape[0]),
        copy(x.shape[-1]) if keeps_x else None,
        x.new_empty(rows, first.shape[0] * (1 if up is None else 2)) if keeps_pre_activation else None,
        copy(first.shape[0]) if first is not None and needs[_LAST] else None,
    )


def _back_through_layer(
    run: Products,
    g: Tensor,
    input_copy: Tensor,
    layer: tuple[Tensor, Tensor],
    needs: Needs,
    target: Target,
    of_input: Tensor | None,
    keywords: dict[str, Any],
) -> tuple[Tensor | None, Tensor | None]:
    """Writes the input's gradient, with those keywords, and returns the weight's and the bias's."""
    (weight, bias), (needs_weight, needs_bias) = layer, needs
    a, g_copy = run.rows_and_copy(g, needs_weight) if needs_weight or of_input is not None else (Factor(g), None)
    if of_input is not None:
        run.multiply(a, run.transpose_of(weight.t()), of_input, keywords)
    of_weight = of_bias = None
    if g_copy is not None:
        of_bias = run.recorder.empty(bias.shape, bias.dtype) if needs_bias and not run.is_fp8 else None
        columns = run.columns(g_copy, *g.shape), run.columns(input_copy, len(g), weight.shape[1])
        of_weight = run.weight_gradient(*columns, weight, target, a_row_sums=of_bias)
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
    (activation, is_fp8), (x_copy, pre_activation, hidden_copy) = options, saved
    run, x_copy = Products(recorder, is_fp8), x_copy if is_fp8 else tensors[0]
    gradients: list[Tensor | None] = [None] * len(tensors)
    gradients[0] = recorder.empty((*g.shape[:-1], width), g.dtype) if needs[0] else None
    of_x = None if gradients[0] is None else factors.as_matrix(recorder, gradients[0])

    def back(place: int, g: Tensor, input_copy: Tensor, of_input: Tensor | None, keywords: dict[str, Any]) -> None:
        layer = slice(place, place + 2)
        arguments = (tensors[layer], needs[layer], targets[place], of_input, keywords)
        gradients[layer] = _back_through_layer(run, g, input_copy, *arguments)

    g = factors.as_matrix(recorder, g)
    if tensors[_FIRST] is None:
        back(_LAST, g, x_copy, of_x, {})
    elif pre_activation is None:
        back(_LAST, g, hidden_copy, None, {})
    elif tensors[_UP] is None:
        of_first = recorder.empty(pre_activation.shape, g.dtype)
        derivative = (f"{FUNCTIONS[activation].post_op}_gradient", pre_activation)
        back(_LAST, g, hidden_copy, of_first, {"post_ops": [derivative]})
        back(_FIRST, of_first, x_copy, of_x, {})
    else:
        of_gates, of_values = recorder.empty(pre_activation.shape, g.dtype).chunk(2, 1)
        gates, values = pre_activation.chunk(2, 1)
        keywords = factors.gate_gradient_keywords(_gate(activation), gates, values, of_gates)
        back(_LAST, g, hidden_copy, of_values, keywords)
        back(_FIRST, of_gates, x_copy, of_x, {})
        back(_UP, of_values, x_copy, of_x, {"beta": 1})
    return tuple(gradients)


def _unfused(tensors: Tensors, options: Options) -> Tensor:
    x, first, first_bias, up, up_bias, last, last_bias = tensors
    gate = None if up is None else linear(x, up, None, up_bias)
    return linear(linear(x, first, None, first_bias, options[0], gate), last, None, last_bias)


_BLOCK = Block(
    "mlp",
    _TENSORS,
    ("str? activation", "bool is_fp8"),
    ("x_copy", "pre_activation", "hidden_copy"),
    _forward,
    _allocate,
    _backward,
    lambda shapes, options: {place: shapes[place].numel() for place in (_FIRST, _UP, _LAST) if shapes[place]},
    keeps_x=lambda options: not options[1],
    unfused=_unfused,
)


def float_mlp(
    x: Tensor,
    first: products.Operands | None,
    activation: str | None,
    up: products.Operands | None,
    last: products.Operands,
    is_fp8: bool,
) -> Tensor | None:
    """None if it cannot take these arguments. Those that are wrong are left for the layers to name."""
    if any(layer is not None and layer[1] is not None for layer in (first, up, last)):
        return None
    tensors: Any = (x, *(first[::2] if first else (None, None)), *(up[::2] if up else (None, None)), *last[::2])
    route = route_for(tensors)
    if (route is DISPATCHER and needs_stock_operators(tensors, None)) or not products.is_dense(x):
        return None
    is_autocast = torch._C._is_any_autocast_enabled()
    x = autocast(x) if is_autocast else x
    is_fp8 = is_fp8 and suits_fp8(x)
    if first is None and not is_fp8:
        return None
    if is_autocast:  # FP8 is made of the weights as they are.
        cast = () if is_fp8 else (_FIRST, _UP, _LAST)
        others = (autocast(one) if one is not None and place in cast else one for place, one in enumerate(tensors))
        tensors = (x, *tuple(others)[1:])
    weights = [tensors[place] for place in (_FIRST, _UP, _LAST) if tensors[place] is not None]
    if x.dim() == 0 or x.numel() == 0 or not x.is_floating_point() or x.shape[-1] != weights[0].shape[1]:
        return None
    if any(one.device != x.device or one.numel() == 0 or not (is_fp8 or one.dtype is x.dtype) for one in weights):
        return None
    if first is not None and last[0].shape[1] != first[0].shape[0]:
        return None
    if first is not None and up is not None and not products.can_share_a_product(first, up):
        return None
    return _BLOCK(tensors, (activation, is_fp8), route)  # type: ignore[no-any-return]
