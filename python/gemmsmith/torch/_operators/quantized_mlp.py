"""An MLP of quantised layers as one operator, so that a compiled model's inference keeps its gated product."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from gemmsmith.torch._operators import products
from gemmsmith.torch._operators.linear import autocast, needs_stock_operators
from gemmsmith.torch._operators.products import Operands
from gemmsmith.torch._operators.routes import is_tracing

_NAME = "gemmsmith::quantized_mlp"
_LAYERS = ", ".join(f"Tensor? {name}, str? {name}_format, Tensor? {name}_bias" for name in ("first", "up", "last"))


def _compute(x: Tensor, activation: str, *layers: Any) -> Any:
    return products.mlp(x, layers[:3], activation, None if layers[3] is None else layers[3:6], layers[6:])


def _allocate(x: Tensor, activation: str, *layers: Any) -> Tensor:
    return x.new_empty(*x.shape[:-1], products.extents(*layers[6:8])[0])


torch.library.define(_NAME, f"(Tensor x, str activation, {_LAYERS}) -> Tensor", tags=[torch.Tag.pt2_compliant_tag])
torch.library.impl(_NAME, ("cpu", "cuda"), _compute)
torch.library.register_fake(_NAME, _allocate)


@register_flop_formula(torch.ops.gemmsmith.quantized_mlp)
def _count_flops(x_shape: torch.Size, activation: str, *layers: Any, **keywords: Any) -> int:
    sizes = (
        products.extents(weight, format) for weight, format in zip(layers[::3], layers[1::3], strict=True) if format
    )
    return 2 * x_shape[:-1].numel() * sum(n * k for n, k in sizes)


def quantized_mlp(x: Tensor, first: Operands, activation: str, up: Operands | None, last: Operands) -> Tensor | None:
    """None if a layer is float, or if anything must see the layers one by one."""
    layers = (first, last) if up is None else (first, up, last)
    if any(layer[1] is None for layer in layers) or type(x) is not Tensor or needs_stock_operators((x,), first[1]):
        return None
    if is_tracing():  # It checks a trace against one without gradients.
        return None
    biases = [layer[2] for layer in layers if layer[2] is not None]
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, *biases)):
        return None
    x = autocast(x) if torch._C._is_any_autocast_enabled() else x
    return torch.ops.gemmsmith.quantized_mlp.default(x, activation, *first, *(up or (None,) * 3), *last)  # type: ignore[no-any-return]
