"""aten's matrix products. Each takes the arguments of every overload of its operator.

A call that is invalid is left to PyTorch, which gives its own error. The compiled module checks shapes, devices and
overlaps, and raises ValueError before it writes anything.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gemmsmith._frameworks.torch_replay import Recorder, replayed
from gemmsmith.torch._enable import rival, scaled
from gemmsmith.torch._enable.launch import FLOATS, HALVES, REALS, Declined, multiply, multiply_groups
from gemmsmith.torch._operators.numerics import current_settings


def _result_dtype(a: Tensor, b: Tensor, out_dtype: torch.dtype | None) -> torch.dtype:
    dtype = a.dtype
    if dtype is not b.dtype or dtype not in FLOATS:
        raise Declined("dtype")
    if out_dtype is None or out_dtype is dtype:
        return dtype
    if out_dtype is not torch.float32 or dtype not in HALVES:
        raise Declined("dtype")
    return out_dtype


def _product(ranks: tuple[int, int]) -> Callable[..., Tensor]:
    def operator(
        recorder: Recorder, a: Tensor, b: Tensor, out_dtype: torch.dtype | None = None, *, out: Tensor | None = None
    ) -> Tensor:
        return multiply(recorder, ranks, a, b, out, _result_dtype(a, b, out_dtype), {})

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
        if a.is_cuda and beta == 1 and c.dim() == 1 and c is not out and dtype in REALS:
            keywords["bias"] = c
        else:
            keywords["c"], keywords["beta"] = c, beta
        if activation is not None:
            keywords["post_ops"] = [(activation,)]
        return multiply(recorder, ranks, a, b, out, dtype, keywords)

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
    return multiply(recorder, (2, 2), a, b, out, torch.int32, keywords)


def _side_by_side(stack: Tensor) -> Tensor:
    return stack.transpose(0, 1).contiguous()


def _addbmm(recorder: Recorder, c: Tensor, a: Tensor, b: Tensor, **keywords: Any) -> Tensor:
    """One product, whose k runs through the batch."""
    if a.dim() != 3 or b.dim() != 3 or len(a) != len(b) or a.shape[2] != b.shape[1]:
        raise ValueError
    _result_dtype(a, b, None)
    a = a.transpose(0, 1) if a.stride(0) == a.shape[2] * a.stride(2) else recorder.call(_side_by_side, a)
    b = b if b.stride(0) == b.shape[1] * b.stride(1) or b.is_contiguous() else recorder.call(Tensor.contiguous, b)
    return _addmm(recorder, c, a.flatten(1), b.flatten(0, 1), **keywords)


def _grouped_mm(
    recorder: Recorder,
    a: Tensor,
    b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    if a.dtype is not b.dtype or a.dtype not in HALVES | {torch.float32} or out_dtype not in (None, a.dtype):
        raise Declined("dtype")
    if bias is not None:
        raise ValueError
    return multiply_groups(recorder, a, b, offs, a.dtype, {})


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
    "addbmm": (_addbmm, _OUT),
    "addbmm_": (_in_place(_addbmm), ("default",)),
    "_grouped_mm": (_grouped_mm, ("default",)),
    "_scaled_mm": (scaled.scaled_mm, _OUT),
    "_scaled_mm_v2": (scaled.scaled_mm_v2, _OUT),
    "_scaled_grouped_mm": (scaled.scaled_grouped_mm, ("default",)),
    "_scaled_grouped_mm_v2": (scaled.scaled_grouped_mm_v2, ("default",)),
}


def _kernel(name: str, function: Callable[..., Tensor]) -> Callable[..., Tensor | str]:
    @replayed(current_settings)
    def kernel(recorder: Recorder, /, *arguments: Any, **keywords: Any) -> Tensor | str:
        if rival.has_lost(name, arguments, keywords):
            return "PyTorch is faster"
        try:
            result = function(recorder, *arguments, **keywords)
        except Declined as declined:
            return str(declined)
        rival.enter(name, arguments, keywords)
        return result

    return kernel


#: Each operator's kernel and overloads. A kernel returns its result, or the reason why it leaves the call to PyTorch.
OPERATORS = {name: (_kernel(name, function), forms) for name, (function, forms) in _FUNCTIONS.items()}
