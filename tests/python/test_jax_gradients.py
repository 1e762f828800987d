"""jax.grad through matmul(), against JAX's own product."""

import gemmsmith
import numpy as np
import pytest
from kits import integers

jax = pytest.importorskip("jax")
jnp = jax.numpy


def check(ours, theirs, *shapes, transform=lambda function: function):
    arrays = [jnp.asarray(integers(*shape)) for shape in shapes]
    actual, expected = (
        transform(jax.grad(lambda arrays, function=function: jnp.sin(function(*arrays)).sum()))(arrays)
        for function in (ours, theirs)
    )
    for own, other in zip(actual, expected, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    "shapes", [((3, 4), (4, 5)), ((2, 3, 4), (4,)), ((4,), (4,)), ((2, 1, 3, 4), (3, 4, 5))], ids=str
)
def test_shapes(shapes):
    check(gemmsmith.matmul, jnp.matmul, *shapes, transform=jax.jit)


def test_the_formula():
    def ours(a, b, c, bias, y):
        return gemmsmith.matmul(a, b, alpha=0.5, beta=2, c=c, bias=bias, post_ops=["silu", ("mul", y)])

    check(
        ours, lambda a, b, c, bias, y: jax.nn.silu(a @ b / 2 + 2 * c + bias) * y, (3, 4), (4, 5), (3, 5), (5,), (3, 1)
    )


def test_quantised_weights_are_constants():
    weights = gemmsmith.pack(gemmsmith.quantize(jnp.asarray(integers(64, 8)), "uint4", group=(32, 1)))
    floats = gemmsmith.matmul(jnp.eye(64, dtype=jnp.float32), weights)
    check(lambda a: gemmsmith.matmul(a, weights), lambda a: a @ floats, (3, 64))


def test_gradients_of_gradients():
    def slope(product):
        return lambda a, b: jax.grad(lambda a: (product(a, b) ** 2).sum())(a)

    check(slope(gemmsmith.matmul), slope(jnp.matmul), (3, 4), (4, 2))


def test_a_keyword_without_a_gradient_is_named():
    a = jnp.ones((2, 2), jnp.float32)
    with pytest.raises(NotImplementedError, match="no gradient with a_scale, round"):
        jax.grad(lambda a: gemmsmith.matmul(a, a, a_scale=2.0, post_ops=["round"]).sum())(a)
