"""Products, in one call or through a plan."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, Unpack

from gemmsmith import _gemmsmith
from gemmsmith._formula import Call, Keywords, view_keywords
from gemmsmith._frameworks import BY_TYPE, Viewer, framework_of
from gemmsmith._operands import Array, Packed, Quantized

Operand: TypeAlias = Array | Packed[Array] | Quantized[Array]


def _fill(
    viewer: Viewer, outputs: Sequence[Any], run: Callable[..., object], a: Any, b: Any, keywords: dict[str, Any]
) -> None:
    out = viewer.view("out", outputs[0], True)
    run(viewer.view("a", a), viewer.view("b", b), out, keywords and view_keywords(viewer, keywords), viewer.allocate)


def _check(viewer: Viewer, outputs: Sequence[Any], run: object, a: Any, b: Any, keywords: dict[str, Any]) -> None:
    _fill(viewer, outputs, lambda *arguments: _gemmsmith.explain(*arguments[:-1]), a, b, keywords)


def _compute(call: Call, run: Callable[..., None], workspace_bytes: int = 0) -> Any:
    arguments = (run, call.a, call.b, call.keywords)
    if call.out is None:
        out = call.framework.produce(call.like, [call.result()], _fill, arguments, _check, workspace_bytes)[0]
    else:
        _fill(call.framework, [out := call.out], *arguments)
    call.note_writes()
    return out


def matmul(a: Operand[Array], b: Operand[Array], out: Any = None, **keywords: Unpack[Keywords]) -> Array:
    """The product a @ b, by NumPy's rules for shapes, as an array of a's kind on a's device.

    With keywords it computes

        x = alpha * ((a - a_zero_point) * a_scale) @ ((b - b_zero_point) * b_scale) + beta * c + bias
        out = post_ops(x) * out_scale + out_zero_point

    in which each further array broadcasts to the matrix that it lies over. With `b_group=(128, 1)`, b's scale and zero
    point have one entry for each 128 rows. A post-op is a name, or a tuple of a name, its inputs and its parameters:
    `post_ops=["silu", ("mul", gate), ("clip", -6, 6)]`. `dtype` is the type of the result.

    On a GPU the product is queued on the framework's current stream. Only JAX takes gradients of it.
    """
    result: Array | None = None
    if out is None and not keywords and (framework := BY_TYPE.get(type(a))):
        result = framework.try_plain_product(a, b)
    if result is None:

        def compute(a: Any, b: Any, keywords: dict[str, Any]) -> Any:
            return _compute(Call(a, b, out, keywords), _gemmsmith.multiply)

        framework = framework_of("a", a.values if isinstance(a, Quantized) else a)[0]
        result = framework.differentiable(compute, a, b, keywords)  # type: ignore[arg-type]
    return result


def grouped_matmul(
    a: Operand[Array], b: Operand[Array], offsets: Array, /, out: Any = None, **keywords: Unpack[Keywords]
) -> Array:
    """One product for each group g, over the slice s from offsets[g - 1], or 0, to offsets[g].

    `offsets` is int32 on a's device, and is never read by the host. The ranks of a and b tell which extent it cuts:

        a (M, K)     b (G, K, N)   out[s] = a[s] @ b[g]
        a (M, K)     b (K, N)      out[g] = a[:, s] @ b[s]
        a (G, M, K)  b (K, N)      out[:, s] = a[g] @ b[:, s]

    The keywords are those of matmul(), and an array with a first dimension of G gives each group its own, as a bias of
    the shape (G, 1, N) does. Rows or columns past the last offset are not written.
    """
    keywords["offsets"] = offsets
    return matmul(a, b, out, **keywords)


class Plan:
    """A product bound to a kernel, which is compiled now. The arguments are those of matmul(), and are not read.

    Calling it takes operands of the same types, strides and alignment, with no more rows in a. The keywords are kept,
    and a call may replace their arrays, alpha, beta and seed. Threads may share a plan.
    """

    def __init__(self, a: Operand[Any], b: Operand[Any], out: Any = None, **keywords: Unpack[Keywords]) -> None:
        call = Call(a, b, out, keywords)
        self._keywords = keywords
        self._dtype = call.result().type if out is None else out.dtype
        self._plan = _gemmsmith.Plan(*call.described(), False)
        self._run = self._plan.run

    @property
    def kernel(self) -> str:
        return self._plan.kernel

    @property
    def workspace_bytes(self) -> int:
        """What each call takes from the framework's allocator."""
        return self._plan.workspace_bytes

    def __call__(self, a: Operand[Array], b: Operand[Array], out: Any = None, **keywords: Unpack[Keywords]) -> Array:
        call = Call(a, b, out, {"dtype": self._dtype, **self._keywords, **keywords})
        result: Array = _compute(call, self._run, self._plan.workspace_bytes)
        return result
