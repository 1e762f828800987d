"""activation(x W^T + bias) * gate + residual, as autograd, compilers and the dispatcher see it."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.flop_counter import register_flop_formula

from gemmsmith.torch._formats import packed
from gemmsmith.torch._operators import products
from gemmsmith.torch._operators.accumulation import target_for, wide_parameter
from gemmsmith.torch._operators.activations import FUNCTIONS
from gemmsmith.torch._operators.routes import (
    AUTOGRAD,
    DIRECT,
    PLAIN_TYPES,
    has_function_mode,
    has_names,
    is_exporting,
    is_tracing,
    is_transformed,
    route_for,
)

# The second result is empty unless it is asked for.
_SCHEMA = (
    "(Tensor x, Tensor weight, Tensor? bias, Tensor? gate, Tensor? residual, str? format, str? activation,"
    " bool keeps_pre_activation) -> (Tensor, Tensor)"
)


def autocast(tensor: Tensor) -> Tensor:
    device = tensor.device.type
    if device != "meta" and torch.is_autocast_enabled(device) and tensor.dtype is not torch.float64:
        return tensor.to(torch.get_autocast_dtype(device)) if tensor.is_floating_point() else tensor
    return tensor


def linear(
    x: Tensor,
    weight: Tensor,
    format: str | None,
    bias: Tensor | None,
    activation: str | None = None,
    gate: Tensor | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """`weight` is a float matrix, or with a `format` the bytes of a quantised one."""
    if torch._C._is_any_autocast_enabled() and isinstance(x, Tensor):
        x, weight = autocast(x), autocast(weight)
    return _multiply(x, weight, format, bias, activation, gate, residual)


def _multiply(
    x: Tensor,
    weight: Tensor,
    format: str | None,
    bias: Tensor | None = None,
    activation: str | None = None,
    gate: Tensor | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    route = route_for((x, weight, bias, gate, residual))
    if route is DIRECT:
        if (results := products.linear(x, (weight, format, bias), activation, gate, residual, False)) is not None:
            return results[0]
    elif route is AUTOGRAD and _is_dense(x):
        out: Any = _apply_function(x, weight, bias, gate, residual, format, activation)
        return out if activation is None and gate is None else out[0]  # type: ignore[no-any-return]
    tensors = (x, weight, bias, gate, residual)
    if needs_stock_operators(tensors, format):
        return _unfused(x, weight, bias, gate, residual, format, activation)
    keeps = (activation is not None or gate is not None) and (torch.is_grad_enabled() or is_tracing())
    keeps = keeps and any(tensor is not None and tensor.requires_grad is not False for tensor in tensors[:4])
    return torch.ops.gemmsmith.linear.default(*tensors, format, activation, keeps)[0]  # type: ignore[no-any-return]


def _is_dense(x: Tensor) -> bool:
    with torch._C.DisableTorchFunction():
        return products.is_dense(x)


def needs_stock_operators(tensors: tuple[Any, ...], format: str | None) -> bool:
    """Float layers also show PyTorch's operators to exporters, tensor subclasses and modes, which know only those."""
    if is_transformed():
        return True
    if format is None:
        if any(tensor is not None and type(tensor) not in PLAIN_TYPES for tensor in tensors):
            return True
        if is_exporting() or is_tracing():
            return True
        if not torch.compiler.is_dynamo_compiling() and has_function_mode():
            return True
    x = tensors[0]
    if not isinstance(x, Tensor):  # It is torch.fx's stand-in.
        return False
    return not products.is_dense(x) or (not torch.compiler.is_dynamo_compiling() and has_names(x))


def _unfused(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    gate: Tensor | None,
    residual: Tensor | None,
    format: str | None,
    activation: str | None,
) -> Tensor:
    if format is not None:
        weight = torch.ops.gemmsmith.dequantize.default(weight, format, x.dtype)
        bias = None if bias is None else bias.to(x.dtype)
    return finished(functional.linear(x, weight, bias), activation, gate, residual)


def finished(out: Tensor, activation: str | None, gate: Tensor | None, residual: Tensor | None) -> Tensor:
    """The steps after the product, on PyTorch's operators."""
    out = FUNCTIONS[activation].forward(out) if activation else out
    out = out if gate is None else out * gate
    return out if residual is None else out + residual


def _save(context: Any, inputs: tuple[Any, ...], pre_activation: Tensor | None) -> None:
    x, weight, _, gate, _, context.format, context.activation = inputs[:7]
    context.dtype = x.dtype
    context.wide_weight = wide_parameter(weight) if context.needs_input_grad[1] else None
    context.set_materialize_grads(False)
    context.save_for_backward(x if context.needs_input_grad[1] else None, weight, gate, pre_activation)


def _backward(context: Any, of_out: Tensor | None, of_pre_activation: Tensor | None = None) -> tuple[Any, ...]:
    """The gradients of the five tensors. Quantised weights are constants."""
    x, weight, gate, pre_activation = context.saved_tensors
    needs_x, needs_weight, needs_bias, needs_gate, needs_residual = context.needs_input_grad[:5]
    needs_product = needs_x or needs_weight or needs_bias
    function = FUNCTIONS.get(context.activation)
    if (needs_product or needs_gate) and (function or gate is not None) and pre_activation is None:
        raise RuntimeError("the gradient of an activation or a gate needs keeps_pre_activation")
    of_product = of_x = of_weight = of_bias = of_gate = None
    if of_out is not None and needs_gate:
        of_gate = of_out * (function.forward(pre_activation) if function else pre_activation)
    if of_out is not None and needs_product:
        of_product = of_out if gate is None else of_out * gate
        of_product = of_product if of_product.dtype is context.dtype else of_product.to(context.dtype)
        of_product = function.backward(of_product, pre_activation) if function else of_product
    # A gradient of the gradient also arrives by way of the pre-activation.
    if of_pre_activation is not None and pre_activation is not None:
        of_product = of_pre_activation if of_product is None else of_product + of_pre_activation
    if of_product is not None:
        of_x, of_weight = _gradients(
            of_product, x if needs_weight else None, weight if needs_x else None, context.format, context.wide_weight
        )
        if needs_bias:
            of_bias = of_product.sum_to_size(of_product.shape[-1])
    return of_x, of_weight, of_bias, of_gate, of_out if needs_residual else None


def _gradients(
    g: Tensor, x: Tensor | None, weight: Tensor | None, format: str | None, wide_weight: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    """As products.gradients(), and for whatever must see the products."""
    if route_for((g, x, weight)) is DIRECT:
        results = products.gradients(g, x, weight, format, None if wide_weight is None else target_for(wide_weight))
        if results is not None:
            return results
    of_x = None
    if weight is not None:
        of_x = _multiply(g, weight.t(), None) if format is None else _multiply(g, weight, packed.transposed(format))
    return of_x, None if x is None else _multiply(products.columns_of(g), products.columns_of(x), None)


class _Function(torch.autograd.Function):
    """Does what the operator does, in a third of its time."""

    @staticmethod
    def forward(context: Any, *inputs: Any) -> Any:
        x, weight, bias, gate, residual, format, activation = inputs
        keeps = activation is not None or gate is not None
        results: Any = products.linear(x, (weight, format, bias), activation, gate, residual, keeps)
        _save(context, inputs, results[1])
        return results if keeps else results[0]

    @staticmethod
    def backward(context: Any, *of_results: Any) -> Any:
        return *_backward(context, *of_results), None, None


# Function.apply() first spends microseconds on transforms, which route_for() has ruled out.
_apply_function: Any = super(torch.autograd.Function, _Function).apply


def _compute(*arguments: Any) -> tuple[Tensor, Tensor]:
    x, weight, bias, gate, residual, format, activation, keeps = arguments
    results: Any = products.linear(x, (weight, format, bias), activation, gate, residual, keeps)
    return results[0], results[1] if keeps else x.new_empty(0)


def _allocate(*arguments: Any) -> tuple[Tensor, Tensor]:
    x, weight, _, gate, residual, format, _, keeps = arguments
    shape, dtype = products.result_of(x, weight, format, gate, residual)
    return x.new_empty(shape, dtype=dtype), x.new_empty(shape if keeps else 0)


def _save_for_operator(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    if not inputs[7]:
        ctx.mark_non_differentiable(output[1])
    _save(ctx, inputs, output[1] if inputs[7] else None)


def _dequantize(data: Tensor, format: str, dtype: torch.dtype) -> Tensor:
    """The float matrix that linear() would take in the place of these bytes."""
    weight = packed.unpack(data, format).dequantize(dtype)
    return weight.t().contiguous() if packed.parse(format).is_backward else weight


def _allocate_dequantized(data: Tensor, format: str, dtype: torch.dtype) -> Tensor:
    return data.new_empty(products.extents(data, format), dtype=dtype)


for _name, _schema, _kernel, _fake in (
    ("linear", _SCHEMA, _compute, _allocate),
    ("dequantize", "(Tensor data, str format, ScalarType dtype) -> Tensor", _dequantize, _allocate_dequantized),
):
    torch.library.define(f"gemmsmith::{_name}", _schema, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(f"gemmsmith::{_name}", ("cpu", "cuda"), _kernel)
    torch.library.register_fake(f"gemmsmith::{_name}", _fake)
torch.library.register_autograd(
    "gemmsmith::linear",
    lambda context, *of_results: (*_backward(context, *of_results), None, None, None),
    setup_context=_save_for_operator,
)


@register_flop_formula(torch.ops.gemmsmith.linear)
def _count_flops(x_shape: torch.Size, *arguments: Any, out_shape: tuple[torch.Size, ...], **keywords: Any) -> int:
    return 2 * x_shape.numel() * out_shape[0][-1]
