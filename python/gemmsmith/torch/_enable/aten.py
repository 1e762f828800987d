"""aten's matrix products. Each takes the arguments of every overload of its operator.

A call that is invalid is left to PyTorch, which gives its own error. The compiled module checks shapes, devices and
overlaps, and raises ValueError before it writes anything.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import CPU
from gemmsmith._frameworks.torch import DTYPES
from gemmsmith._frameworks.torch_replay import Recorder, replayed
from gemmsmith._settings import may_be_tuned
from gemmsmith._tuning import Explanation
from gemmsmith._types import FP8
from gemmsmith.torch._operators.numerics import current_settings, keywords_for

_HALVES = {torch.float16, torch.bfloat16}
_REALS = _HALVES | {torch.float32, torch.float64}
_FLOATS = _REALS | {torch.complex64, torch.complex128}
_FP8 = {DTYPES[type] for type in FP8}
# On the CPU an FP8 result overflows as a cast does, which depends on PyTorch's version.
_SATURATES_ON_CPU = {dtype for dtype in _FP8 if torch.tensor(1e6, device="cpu").to(dtype).float().isfinite()}
_BLOCK = 128


class Declined(Exception):  # Its argument is the reason.
    pass


def _has_only_general_kernel(*arguments: Any) -> bool:
    """That one is many times slower than PyTorch's. Listing the candidates takes long, so the plan is asked first."""
    a, b, out, keywords = arguments
    if not _gemmsmith.Plan(a, b, out, keywords, False).kernel.startswith("general"):
        return False
    return all(name.startswith("general") for name in Explanation(*_gemmsmith.explain(*arguments)).candidates)


def _multiply(
    recorder: Recorder,
    ranks: tuple[int, int],
    a: Tensor,
    b: Tensor,
    out: Tensor | None,
    dtype: torch.dtype,
    keywords: dict[str, Any],
) -> Tensor:
    rows, columns = a.shape, b.shape
    if (len(rows), len(columns)) != ranks or (ranks[0] == 3 and rows[0] != columns[0]):
        raise ValueError
    shape = (*rows[:-1], columns[-1]) if ranks[1] > 1 else (rows[0],)
    if out is None:
        out = recorder.empty(shape, dtype)
    elif out.dtype is not dtype:
        raise Declined("dtype")
    elif out.shape != shape:
        if out.numel() != 0 or out is keywords.get("c"):
            raise Declined("out has another shape")
        recorder.discard()
        out.resize_(shape)
    batch = rows[0] if ranks[0] == 3 else 1
    keywords |= keywords_for(recorder, rows[-2], columns[-1] if ranks[1] > 1 else 1, rows[-1], batch)
    # A matrix times its transpose has a plan of its own, and tuning must plan with PyTorch's allocator at hand.
    may_ask = recorder.device != CPU and a.data_ptr() != b.data_ptr() and not may_be_tuned()
    if may_ask and a.numel() != 0 != b.numel() and _has_only_general_kernel(a, b, out, keywords):
        raise Declined("no fast kernel")
    recorder.multiply(a, b, out, keywords)
    return out


def _result_dtype(a: Tensor, b: Tensor, out_dtype: torch.dtype | None) -> torch.dtype:
    dtype = a.dtype
    if dtype is not b.dtype or dtype not in _FLOATS:
        raise Declined("dtype")
    if out_dtype is None or out_dtype is dtype:
        return dtype
    if out_dtype is not torch.float32 or dtype not in _HALVES:
        raise Declined("dtype")
    return out_dtype


def _product(ranks: tuple[int, int]) -> Callable[..., Tensor]:
    def operator(
        recorder: Recorder, a: Tensor, b: Tensor, out_dtype: torch.dtype | None = None, *, out: Tensor | None = None
    ) -> Tensor:
        return _multiply(recorder, ranks, a, b, out, _result_dtype(a, b, out_dtype), {})

    return operator


def _product_with_addend(ranks: tuple[int, int]) -> Callable[..., Tensor]:
    def operator(
        recorder: Recorder,
        c: Tensor,
        a: Tensor,
        b: Tensor,
        out_dtype: torch.dtype | None = None,
        *,
        beta: complex = 1,
        alpha: complex = 1,
        out: Tensor | None = None,
        activation: str | None = None,
    ) -> Tensor:
        dtype = _result_dtype(a, b, out_dtype)
        if c.dtype is not dtype and c.dtype is not a.dtype:
            raise Declined("dtype")
        keywords: dict[str, Any] = {"alpha": alpha}
        # A GPU keeps a bias closer at hand than a C that is broadcast, but the CPU's small kernels take only a C.
        if a.is_cuda and beta == 1 and c.dim() == 1 and c is not out and dtype in _REALS:
            keywords["bias"] = c
        else:
            keywords["c"], keywords["beta"] = c, beta
        if activation is not None:
            keywords["post_ops"] = [(activation,)]
        return _multiply(recorder, ranks, a, b, out, dtype, keywords)

    return operator


def _in_place(operator: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda recorder, c, a, b, **scalars: operator(recorder, c, a, b, out=c, **scalars)


_addmm = _product_with_addend((2, 2))
_baddbmm = _product_with_addend((3, 3))
_addmv = _product_with_addend((2, 1))


def _addmm_activation(
    recorder: Recorder, c: Tensor, a: Tensor, b: Tensor, *, use_gelu: bool = False, **keywords: Any
) -> Tensor:
    # PyTorch approximates GELU on a GPU, as cuBLASLt does, but not on the CPU.
    gelu = "gelu_tanh" if a.is_cuda else "gelu_erf"
    return _addmm(recorder, c, a, b, activation=gelu if use_gelu else "relu", **keywords)


def _int_mm(recorder: Recorder, a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Tensor:
    if a.dtype is not torch.int8 or b.dtype is not torch.int8:
        raise Declined("dtype")
    keywords: dict[str, Any] = {}
    if b.dim() == 2 and b.shape[0] >= 2**31 // 128**2:
        keywords["overflow"] = "wrap"
    return _multiply(recorder, (2, 2), a, b, out, torch.int32, keywords)


def _scale_groups(m: int, n: int, k: int, scale_a: Tensor, scale_b: Tensor) -> tuple[tuple[int, int], tuple[int, int]]:
    """PyTorch tells the recipe from the scales' shapes, in this order."""
    for rows, depth, columns in ((1, k, 1), (_BLOCK, _BLOCK, 1), (1, _BLOCK, _BLOCK), (1, _BLOCK, 1)):
        steps = -(-k // max(depth, 1))
        if scale_a.shape == (-(-m // rows), steps) and scale_b.shape == (steps, -(-n // columns)):
            return (rows, depth), (depth, columns)
    raise Declined("layout of scales")


def _scaled_mm(
    recorder: Recorder,
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    dtype = out_dtype or (a.dtype if out is None else out.dtype)
    if {a.dtype, b.dtype} - _FP8 or {scale_a.dtype, scale_b.dtype} != {torch.float32} or dtype not in _REALS | _FP8:
        raise Declined("dtype")
    if scale_result is not None:  # By version and device, PyTorch ignores it, multiplies by it or divides by it.
        raise Declined("scale_result")
    (m, k), (_, n) = a.shape, b.shape
    keywords: dict[str, Any] = {}
    if scale_a.numel() == scale_b.numel() == 1:
        keywords.update(a_scale=scale_a, b_scale=scale_b)
    else:
        a_group, b_group = _scale_groups(m, n, k, scale_a, scale_b)
        keywords.update(a_scale=scale_a, b_scale=scale_b, a_group=a_group, b_group=b_group)
    if bias is not None:
        if bias.numel() != n:
            raise ValueError
        keywords["bias"] = bias.reshape(n)
    if dtype in (_FP8 if a.is_cuda else _SATURATES_ON_CPU):
        keywords["overflow"] = "saturate"
    if use_fast_accum:
        keywords["accumulation"] = "relaxed"
    return _multiply(recorder, (2, 2), a, b, out, dtype, keywords)


_OUT = ("default", "out")
_OUT_AND_DTYPE = (*_OUT, "dtype", "dtype_out")

_FUNCTIONS: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    "mm": (_product((2, 2)), _OUT_AND_DTYPE),
    "bmm": (_product((3, 3)), _OUT_AND_DTYPE),
    "mv": (_product((2, 1)), _OUT),
    "addmm": (_addmm, _OUT_AND_DTYPE),
    "baddbmm": (_baddbmm, _OUT_AND_DTYPE),
    "addmv": (_addmv, _OUT),
    "addmm_": (_in_place(_addmm), ("default",)),
    "baddbmm_": (_in_place(_baddbmm), ("default",)),
    "addmv_": (_in_place(_addmv), ("default",)),
    "_addmm_activation": (_addmm_activation, _OUT),
    "_int_mm": (_int_mm, _OUT),
    "_scaled_mm": (_scaled_mm, _OUT),
}


def _kernel(function: Callable[..., Tensor]) -> Callable[..., Tensor | str]:
    @replayed(current_settings)
    def kernel(recorder: Recorder, /, *arguments: Any, **keywords: Any) -> Tensor | str:
        try:
            return function(recorder, *arguments, **keywords)
        except Declined as declined:
            return str(declined)

    return kernel


#: Each operator's kernel and overloads. A kernel returns its result, or the reason why it leaves the call to PyTorch.
OPERATORS = {name: (_kernel(function), forms) for name, (function, forms) in _FUNCTIONS.items()}
