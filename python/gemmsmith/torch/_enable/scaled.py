"""aten's products of FP8, and the layouts in which each takes its scales."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import ScalingType, SwizzleType

from gemmsmith._frameworks.torch import DTYPES
from gemmsmith._frameworks.torch_replay import Recorder
from gemmsmith._types import FP8
from gemmsmith.torch._enable.launch import REALS, Declined, multiply, multiply_groups

_FP8 = {DTYPES[type] for type in FP8}
# On the CPU an FP8 result overflows as a cast does, which depends on PyTorch's version.
_SATURATES_ON_CPU = {dtype for dtype in _FP8 if torch.tensor(1e6, device="cpu").to(dtype).float().isfinite()}
_BLOCK = 128
_LAYOUT = "layout of scales"


def _check_dtypes(a: Tensor, b: Tensor, scales: Sequence[Tensor], dtype: torch.dtype) -> None:
    if {a.dtype, b.dtype} - _FP8 or {scale.dtype for scale in scales} != {torch.float32} or dtype not in REALS | _FP8:
        raise Declined("dtype")


def _multiply(
    recorder: Recorder,
    a: Tensor,
    b: Tensor,
    keywords: dict[str, Any],
    bias: Tensor | None,
    dtype: torch.dtype,
    use_fast_accum: bool,
    out: Tensor | None,
) -> Tensor:
    if bias is not None:
        if bias.numel() != b.shape[1]:
            raise ValueError
        keywords["bias"] = bias.reshape(-1)
    if dtype in (_FP8 if a.is_cuda else _SATURATES_ON_CPU):
        keywords["overflow"] = "saturate"
    if use_fast_accum:
        keywords["accumulation"] = "relaxed"
    return multiply(recorder, (2, 2), a, b, out, dtype, keywords)


def _scale_groups(m: int, n: int, k: int, scale_a: Tensor, scale_b: Tensor) -> tuple[tuple[int, int], tuple[int, int]]:
    """PyTorch tells the recipe from the scales' shapes, in this order."""
    for rows, depth, columns in ((1, k, 1), (_BLOCK, _BLOCK, 1), (1, _BLOCK, _BLOCK), (1, _BLOCK, 1)):
        steps = -(-k // max(depth, 1))
        if scale_a.shape == (-(-m // rows), steps) and scale_b.shape == (steps, -(-n // columns)):
            return (rows, depth), (depth, columns)
    raise Declined(_LAYOUT)


def scaled_mm(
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
    _check_dtypes(a, b, (scale_a, scale_b), dtype)
    if scale_result is not None:  # By version and device, PyTorch ignores it, multiplies by it or divides by it.
        raise Declined("scale_result")
    (m, k), (_, n) = a.shape, b.shape
    keywords: dict[str, Any] = {"a_scale": scale_a, "b_scale": scale_b}
    if not scale_a.numel() == scale_b.numel() == 1:
        keywords["a_group"], keywords["b_group"] = _scale_groups(m, n, k, scale_a, scale_b)
    return _multiply(recorder, a, b, keywords, bias, dtype, use_fast_accum, out)


def _over_lines(scale: Tensor, recipe: int, lines: int, k: int) -> tuple[Tensor, tuple[int, int]]:
    """A table and its group over A, or over B's transpose, from the layout that _scaled_mm_v2 prescribes."""
    steps = -(-k // _BLOCK)
    is_column_major = scale.dim() == 2 and scale.t().is_contiguous()
    if recipe == ScalingType.TensorWise.value and scale.numel() == 1:
        return scale.view(()), (1, 1)
    if recipe == ScalingType.RowWise.value and scale.shape in ((lines, 1), (1, lines)):
        return scale.view(lines, 1), (1, max(k, 1))
    if recipe == ScalingType.BlockWise1x128.value and is_column_major and scale.shape == (lines, steps):
        return scale, (1, _BLOCK)
    padded = (-(-steps // 4) * 4, -(-lines // _BLOCK))
    if recipe == ScalingType.BlockWise128x128.value and is_column_major and scale.shape == padded:
        return scale[:steps].t(), (_BLOCK, _BLOCK)
    raise Declined(_LAYOUT)


def _check_one_plain_scale(*sides: tuple[Sequence[Tensor], Sequence[int], Sequence[int]]) -> None:
    for scales, recipes, swizzles in sides:
        if len(scales) != 1 or len(recipes) != 1 or set(swizzles) - {SwizzleType.NO_SWIZZLE.value}:
            raise Declined(_LAYOUT)


def scaled_mm_v2(
    recorder: Recorder,
    a: Tensor,
    b: Tensor,
    scale_a: Sequence[Tensor],
    recipe_a: Sequence[int],
    swizzle_a: Sequence[int],
    scale_b: Sequence[Tensor],
    recipe_b: Sequence[int],
    swizzle_b: Sequence[int],
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    dtype = out_dtype or (a.dtype if out is None else out.dtype)
    _check_dtypes(a, b, (*scale_a, *scale_b), dtype)
    _check_one_plain_scale((scale_a, recipe_a, swizzle_a), (scale_b, recipe_b, swizzle_b))
    if tuple(contraction_dim) not in ((), (1, 0)):
        raise ValueError
    (m, k), (_, n) = a.shape, b.shape
    a_scale, a_group = _over_lines(scale_a[0], recipe_a[0], m, k)
    b_scale, b_group = _over_lines(scale_b[0], recipe_b[0], n, k)
    keywords = {"a_scale": a_scale, "a_group": a_group, "b_scale": b_scale.t(), "b_group": b_group[::-1]}
    return _multiply(recorder, a, b, keywords, bias, dtype, use_fast_accum, out)


def scaled_grouped_mm(
    recorder: Recorder,
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    """There is a scale for each row of a and each column of b, and where groups cut k, one of each for each group."""
    _check_dtypes(a, b, (scale_a, scale_b), dtype := out_dtype or torch.bfloat16)
    if bias is not None or scale_result is not None or dtype is not torch.bfloat16 or min(a.dim(), b.dim()) < 2:
        raise ValueError
    shapes = [a.shape[:-1], (*b.shape[:-2], b.shape[-1])]
    if a.dim() == b.dim() == 2 and offs is not None:
        if (scale_a.shape, scale_b.shape) != tuple((offs.numel() * shape[0],) for shape in shapes):
            raise Declined(_LAYOUT)
        scale_a, scale_b = scale_a.view(-1, *shapes[0]), scale_b.view(-1, *shapes[1])
    elif [scale_a.shape, scale_b.shape] != shapes:
        raise Declined(_LAYOUT)
    keywords = {"a_scale": scale_a[..., None], "b_scale": scale_b[..., None, :]}
    return multiply_groups(
        recorder, a, b, offs, dtype, keywords | ({"accumulation": "relaxed"} if use_fast_accum else {})
    )


def scaled_grouped_mm_v2(
    recorder: Recorder,
    a: Tensor,
    b: Tensor,
    scale_a: Sequence[Tensor],
    recipe_a: Sequence[int],
    swizzle_a: Sequence[int],
    scale_b: Sequence[Tensor],
    recipe_b: Sequence[int],
    swizzle_b: Sequence[int],
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    _check_one_plain_scale((scale_a, recipe_a, swizzle_a), (scale_b, recipe_b, swizzle_b))
    if {*recipe_a, *recipe_b} != {ScalingType.RowWise.value} or contraction_dim:
        raise Declined(_LAYOUT)
    return scaled_grouped_mm(recorder, a, b, scale_a[0], scale_b[0], offs, bias, None, out_dtype, use_fast_accum)
