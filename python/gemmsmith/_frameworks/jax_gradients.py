"""matmul() under jax.grad. The products stay ours, and the steps after them are then JAX's own, which it can derive."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import numpy as jnp

from gemmsmith import _gemmsmith
from gemmsmith._matmul import matmul
from gemmsmith._operands import Packed, Quantized

_POST_OPS: dict[str, Callable[..., Any]] = {
    "relu": lambda x, slope=0: jnp.where(x > 0, x, slope * x),
    **dict.fromkeys(("silu", "swish"), lambda x, alpha=1: x * jax.nn.sigmoid(alpha * x)),
    **dict.fromkeys(("gelu", "gelu_erf"), functools.partial(jax.nn.gelu, approximate=False)),
    "gelu_tanh": functools.partial(jax.nn.gelu, approximate=True),
    **dict.fromkeys(("sigmoid", "logistic"), jax.nn.sigmoid),
    **{name: getattr(jnp, name) for name in ("tanh", "exp", "log", "sqrt", "square", "abs")},
    **{"add": jnp.add, "sub": jnp.subtract, "mul": jnp.multiply, "div": jnp.divide},
}
_SETTINGS = {"math", "accumulation", "reproducibility", "b_is_constant", "max_workspace_bytes", "max_processors"}
_STEPS = {"alpha", "beta", "c", "bias", "post_ops", "dtype", "kernel"}


def _transposed(b: Any) -> Any:
    if isinstance(b, Quantized):
        parts = {name: _transposed(getattr(b, name)) for name in ("values", "scale", "zero_point")}
        return dataclasses.replace(b, group=b.group[::-1], **parts)
    if isinstance(b, Packed):
        shape, strides = ((*one[:-2], one[-1], one[-2]) for one in (b.shape, b.strides))
        return Packed(b.data, b.dtype, shape, strides, _gemmsmith.transposed_packing(b.packing))
    return jnp.atleast_2d(b).mT if isinstance(b, jax.Array) else b


def _summed_to(gradient: Any, like: Any) -> Any:
    """Over the dimensions along which `like` was broadcast."""
    gradient = gradient.sum(tuple(range(gradient.ndim - like.ndim)))
    return gradient.sum(tuple(axis for axis, size in enumerate(like.shape) if size == 1), keepdims=True)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _product(a: Any, b: Any, dtype: Any, settings: tuple[tuple[str, Any], ...]) -> Any:
    """Of matrices or stacks. A quantised or packed b is a constant."""
    return matmul(a, b, dtype=dtype, **dict(settings))


def _product_backward(dtype: Any, settings: Any, factors: tuple[Any, Any], g: Any) -> tuple[Any, Any]:
    a, b = factors
    g = g.astype(a.dtype) if jnp.issubdtype(a.dtype, jnp.inexact) and a.dtype.itemsize > 1 else g
    of_a = _summed_to(_product(g, _transposed(b), g.dtype, settings), a).astype(a.dtype)
    if not isinstance(b, jax.Array):
        return of_a, None
    if b.ndim == 2:  # The batch then counts as rows.
        a, g = a.reshape(-1, a.shape[-1]), g.reshape(-1, g.shape[-1])
    return of_a, _summed_to(_product(a.mT, g, dtype, settings), b).astype(b.dtype)


_product.defvjp(lambda a, b, dtype, settings: (_product(a, b, dtype, settings), (a, b)), _product_backward)


def _in_steps(a: Any, b: Any, keywords: dict[str, Any], dtype: Any) -> Any:
    steps = [(step,) if isinstance(step, str) else step for step in keywords.get("post_ops", ())]
    unknown = sorted(keywords.keys() - _SETTINGS - _STEPS) + [name for name, *_ in steps if name not in _POST_OPS]
    if unknown or not isinstance(a, jax.Array):
        raise NotImplementedError(f"matmul() has no gradient with {', '.join(unknown) or 'a quantised a'}")
    is_vector = isinstance(b, jax.Array) and b.ndim == 1
    settings = tuple((name, keywords[name]) for name in sorted(_SETTINGS & keywords.keys() - {"b_is_constant"}))
    wide = jnp.promote_types(dtype, jnp.float32) if keywords.keys() & _STEPS - {"dtype"} else dtype
    x = _product(jnp.atleast_2d(a), b[:, None] if is_vector else b, wide, settings)
    x = x.squeeze(tuple(axis for axis, is_absent in ((-2, a.ndim == 1), (-1, is_vector)) if is_absent))
    x = keywords.get("alpha", 1) * x + keywords.get("bias", 0)
    if "c" in keywords and keywords.get("beta", 1) != 0:
        x = x + keywords.get("beta", 1) * keywords["c"]
    for name, *arguments in steps:
        x = _POST_OPS[name](x, *arguments)
    return x.astype(dtype)


def differentiable(compute: Callable[..., Any], a: Any, b: Any, keywords: dict[str, Any]) -> Any:
    leaves, structure = jax.tree.flatten((a, b, {name: one for name, one in keywords.items() if one is not None}))
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return compute(a, b, keywords)
    arrays = {place: leaf for place, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
    constants = [None if place in arrays else leaf for place, leaf in enumerate(leaves)]

    def arguments(arrays: dict[int, Any]) -> Any:
        return jax.tree.unflatten(structure, [arrays.get(place, leaf) for place, leaf in enumerate(constants)])

    def fused(arrays: dict[int, Any]) -> Any:
        return compute(*arguments(arrays))

    def forward(arrays: dict[int, Any]) -> Any:
        dtype = jax.eval_shape(fused, arrays).dtype
        return jax.vjp(lambda arrays: _in_steps(*arguments(arrays), dtype), arrays)  # type: ignore[call-arg]

    function = jax.custom_vjp(fused)
    function.defvjp(forward, lambda pull_back, g: pull_back(g))
    return function(arrays)
