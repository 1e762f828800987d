"""Chooses the scales, zero points and codes of float weights."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gemmsmith._frameworks.torch import DTYPES
from gemmsmith._operands import Packed
from gemmsmith._weights import quantize
from gemmsmith.torch._formats.foreign import group_along
from gemmsmith.torch._formats.stored import IF_FASTER, NEVER, Stack, Stored, fp4_values, groups_in, join_nibbles, spread

Weights = Literal["fp8", "int8", "int4", "mxfp4", "nvfp4"]

_TYPES = {"fp8": "e4m3", "int8": "s8", "int4": "u4", "mxfp4": "e2m1", "nvfp4": "e2m1"}
#: The inputs in a group, and the type of its scale.
_FP4_FORMATS = {"mxfp4": (32, torch.float8_e8m0fnu), "nvfp4": (16, torch.float8_e4m3fn)}
_FP4_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)
#: In the trials of FP4, what a group's largest magnitude becomes before the scale is rounded.
_FP4_PEAKS = (6.0, 6.6, 5.5, 4.0)
_LARGEST_E4M3 = 448.0
_TOP = 15
#: Trial scales, as shares of the least one that clips nothing.
_SHARES = (1.04, 1.0, 0.96, 0.92, 0.88, 0.84, 0.79, 0.73)
#: The weights that are searched at a time: what a CPU's cache holds, or enough to keep a GPU busy.
_CHUNK = {"cpu": 1 << 16, "cuda": 1 << 24}


class Scheme(NamedTuple):
    """The arguments of convert() that say how to quantise."""

    weights: Weights
    group_size: int = 128
    activations: Literal["int8"] | None = None

    def check(self) -> None:
        if self.weights not in _TYPES:
            raise ValueError(f"weights is {self.weights!r}; use one of {', '.join(_TYPES)}")
        group_along(1, self.group_size)
        if self.activations not in (None, "int8"):
            raise ValueError(f"activations is {self.activations!r}; use None or 'int8'")
        if self.activations is not None and self.weights not in ("int4", "int8"):
            raise ValueError(f"int8 activations need 'int4' or 'int8' weights, but weights is {self.weights!r}")


def _search(groups: Tensor, scale_dtype: torch.dtype, largest: float) -> tuple[Tensor, Tensor, Tensor]:
    """The 4-bit codes, scale and zero point of each row that give the least squared error, among a few trials.

    A trial rounds with one scale and zero point, and then takes the scale that fits those codes best.
    """
    unit = groups.abs().amax(1, keepdim=True).clamp_(min=torch.finfo(torch.float32).tiny)
    x = groups / unit  # So that no sum of squares overflows or vanishes.
    below, above = -x.amin(1, keepdim=True).clamp_(max=0), x.amax(1, keepdim=True).clamp_(min=0)
    middle = _TOP * below / (below + above).clamp_(min=1e-30)
    zero_points = torch.stack((middle.floor(), middle.ceil().clamp_(max=_TOP)))
    covering = torch.maximum(below / zero_points.clamp(min=0.5), above / (_TOP - zero_points).clamp_(min=0.5))
    steps = torch.empty_like(x)
    trials = []
    for zero_point, cover in zip(zero_points, covering.clamp_(min=1e-30), strict=True):
        least, most = -zero_point, _TOP - zero_point
        for share in _SHARES:
            torch.div(x, cover * share, out=steps).round_().clamp_min_(least).clamp_max_(most)
            trials.append(torch.stack((torch.linalg.vecdot(steps, x), torch.linalg.vecdot(steps, steps))))
    products, squares = torch.stack(trials, 2)
    fitted = products / squares.clamp_(min=1)
    best = (fitted * products).argmax(1, keepdim=True)  # The error is the sum of x squared, less this.
    zero_point = zero_points[..., 0].t().gather(1, best // len(_SHARES))
    facts = torch.finfo(scale_dtype)
    # No code may stand for more than the activations' type holds, even after the scale is rounded.
    limit = largest * (1 - facts.eps) / torch.maximum(zero_point, _TOP - zero_point)
    least_scale = facts.tiny * (facts.eps if scale_dtype is torch.float16 else 1)
    scale = (fitted.gather(1, best) * unit).minimum(limit).clamp_(min=least_scale).to(scale_dtype)
    codes = (groups / scale).round_().add_(zero_point).clamp_(0, _TOP)
    return codes.to(torch.uint8), scale, zero_point.to(torch.uint8)


def _search_fp4(
    groups: Tensor, scale_dtype: torch.dtype, tensor_scale: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The codes and the scale of each row that give the least squared error in `dtype`, among a few trials."""
    magnitudes = groups.abs()
    peak = magnitudes.amax(1, keepdim=True).clamp_(min=torch.finfo(torch.float32).tiny)
    if scale_dtype is torch.float8_e8m0fnu:
        power = torch.frexp(peak).exponent - 3  # It brings the peak to between 4 and 8.
        scales = torch.stack((power, power + 1)).add_(127).clamp_(1, 254).to(torch.uint8).view(scale_dtype)
    else:
        wanted = torch.stack([peak / tensor_scale / goal for goal in _FP4_PEAKS])
        scales = wanted.clamp_(2**-9, _LARGEST_E4M3).to(scale_dtype)
    steps = scales.float() * tensor_scale
    codes = torch.bucketize(magnitudes / steps, groups.new_tensor(_FP4_MIDPOINTS), out_int32=True).to(torch.uint8)
    errors = ((fp4_values(codes, torch.float32) * steps).to(dtype) - magnitudes) / peak
    best = errors.square_().sum(2, keepdim=True).argmin(0, keepdim=True)
    signs = groups.signbit().to(torch.uint8) << 3
    return codes.take_along_dim(best, 0)[0] | signs, scales.view(torch.uint8).take_along_dim(best, 0)[0]


def _round_to_4_bits(weight: Tensor, group: int, search: Callable[[Tensor], tuple[Tensor, ...]]) -> list[Tensor]:
    """The values and the tables. `search` takes a row for each group, and returns their codes and entries."""
    k = weight.shape[1]
    group = min(group, k)
    parts = []
    for rows in weight.split(max(_CHUNK[weight.device.type] // k, 1)):
        padded = functional.pad(rows.float(), (0, -k % group))  # Zeros are exact, so they add no error.
        with torch.autocast(weight.device.type, enabled=False):
            codes, *tables = (part.view(len(rows), -1) for part in search(padded.reshape(-1, group)))
        parts.append((join_nibbles(codes[:, :k]), *tables))
    return [torch.cat(part) for part in zip(*parts, strict=True)]


def _least_tensor_scales(weight: Tensor, count: int) -> Tensor:
    """For each of so many runs of rows, that with which NVFP4 just holds them."""
    peaks = torch.stack([part.abs().max() for part in weight.chunk(count)]).float()
    return (peaks / (6 * _LARGEST_E4M3)).clamp_(min=torch.finfo(torch.float32).tiny)


def _round_to_fp4(weight: Tensor, group: int, scale_dtype: torch.dtype, tensor_scale: Tensor | None) -> Stored:
    factors = weight.new_ones(1, dtype=torch.float32) if tensor_scale is None else tensor_scale.view(-1)
    parts = []
    for rows, factor in zip(weight.chunk(len(factors)), factors, strict=True):
        search = functools.partial(_search_fp4, scale_dtype=scale_dtype, tensor_scale=factor, dtype=weight.dtype)
        parts.append(_round_to_4_bits(rows, group, search))
    values, scale = (torch.cat(part) for part in zip(*parts, strict=True))
    return Stored(weight.shape[1], 4, (1, group), values, scale.view(scale_dtype), tensor_scale=tensor_scale)


def _rounded(
    weight: Tensor, type: str, group: tuple[int, int], scale_dtype: torch.dtype, tensor_scale: Tensor | None = None
) -> Stored:
    n, k = weight.shape
    bits = 4 if type in ("u4", "e2m1") else 8
    if weight.is_meta:
        table = (groups_in(n, group[0]), groups_in(k, group[1]))
        values = weight.new_empty(n, groups_in(k * bits, 8), dtype=DTYPES.get(type, torch.uint8))
        zero_point = weight.new_empty(table, dtype=torch.uint8) if type in ("u4", "u8") else None
        scale = weight.new_empty(table, dtype=scale_dtype)
        return Stored(k, bits, group, values, scale, zero_point, tensor_scale=tensor_scale)
    if not weight.isfinite().all():
        raise ValueError("weights that are infinite or NaN cannot be quantised")
    if type == "e2m1" and scale_dtype.itemsize == 1 and weight.numel() != 0:
        return _round_to_fp4(weight, group[1], scale_dtype, tensor_scale)
    if type == "u4" and group[0] == 1 and weight.numel() != 0:
        largest = min(torch.finfo(dtype).max for dtype in (weight.dtype, scale_dtype, torch.float32))
        values, scale, zero_point = _round_to_4_bits(weight, group[1], lambda x: _search(x, scale_dtype, largest))
        return Stored(k, bits, group, values, scale, zero_point)
    narrow: Any = quantize(weight, type, group=group, scale_dtype=scale_dtype)
    values = narrow.values.data if isinstance(narrow.values, Packed) else narrow.values
    return Stored(k, bits, group, values, narrow.scale, narrow.zero_point)


def _fastest_scale_dtype(weight: Tensor) -> torch.dtype:
    """A GPU applies the scales of groups fastest in the activations' own type."""
    return weight.dtype if weight.itemsize == 2 else torch.float32


@torch.no_grad()
def rounded(weight: Tensor, scheme: Scheme, stack: Stack | None = None) -> Stored:
    """A weight on `meta` gives tensors on `meta`."""
    scheme.check()
    weights, tensor_scale = scheme.weights, None
    if weights in _FP4_FORMATS:
        group, scale_dtype = _FP4_FORMATS[weights]
    else:
        group = group_along(weight.shape[1], scheme.group_size if weights == "int4" else -1)
        scale_dtype = _fastest_scale_dtype(weight) if weights == "int4" else torch.float32
    if weights == "nvfp4" and weight.numel() != 0:
        tensor_scale = _least_tensor_scales(weight, stack.experts) if stack else _least_tensor_scales(weight, 1)[0]
    stored = _rounded(weight, _TYPES[weights], (1, group), scale_dtype, tensor_scale)
    return stored._replace(quantizes_input=IF_FASTER if weights == "fp8" or scheme.activations else NEVER, stack=stack)


@torch.no_grad()
def rounded_like(old: Stored, weight: Tensor) -> Stored:
    """In the format of `old`. A group that already stands for these weights keeps its codes, and so never drifts."""
    differs = weight != old.dequantize(weight.dtype)
    weight, differs = old.reordered(weight, old.input_order), old.reordered(differs, old.input_order)
    tensor_scale = old.tensor_scale
    if tensor_scale is not None and old.scale.dtype is not torch.float8_e4m3fn:  # These scales have range enough.
        weight = (weight.reshape(tensor_scale.numel(), -1) / tensor_scale.view(-1, 1)).view(weight.shape)
        tensor_scale = None
    elif tensor_scale is not None:
        # One that would clip the new weights, or waste the range of their scales, changes. So then do all its groups.
        least = _least_tensor_scales(weight, tensor_scale.numel()).view(tensor_scale.shape)
        by_matrix = differs.reshape(*tensor_scale.shape, -1)
        is_unfit = ((least > 1.01 * tensor_scale) | (8 * least < tensor_scale)) & by_matrix.any(-1)
        tensor_scale = torch.where(is_unfit, least, tensor_scale)
        old = old._replace(tensor_scale=tensor_scale)
        differs = (by_matrix | is_unfit[..., None]).view(differs.shape)
    new = _rounded(weight, old.type, old.group, old.scale.dtype, tensor_scale)
    rows, columns = (min(size, extent) for size, extent in zip(old.group, old.shape, strict=True))
    differs = functional.pad(differs, (0, -old.shape[1] % columns, 0, -old.shape[0] % rows))
    differs = differs.unflatten(1, (-1, columns)).any(2).unflatten(0, (-1, rows)).any(1)
    codes = torch.where(spread(differs, old.group, old.shape), new.codes(), old.codes())
    zero_point = None
    if new.zero_point is not None and old.zero_point is not None:
        zero_point = torch.where(differs, new.zero_point, old.zero_point)
    scale = torch.where(differs, new.scale.double(), old.scale.double()).to(old.scale.dtype)
    return old.with_codes(codes)._replace(scale=scale, zero_point=zero_point)


@torch.no_grad()
def rounded_to_8_bits(old: Stored, weight: Tensor) -> Stored:
    """Integers with the groups of `old`, for a change that is finer than its steps, such as a merged adapter."""
    if old.type in ("s8", "u8") or torch.equal(weight, old.dequantize(weight.dtype)):
        return rounded_like(old, weight)
    weight = old.reordered(weight, old.input_order)
    scale_dtype = old.scale.dtype if old.scale.itemsize > 1 else _fastest_scale_dtype(weight)
    new = _rounded(weight, "u8", (1, old.group[1]), scale_dtype)
    quantizes_input = old.quantizes_input if old.type == "u4" else NEVER
    return new._replace(input_order=old.input_order, quantizes_input=quantizes_input, stack=old.stack)


@torch.no_grad()
def rounded_to_keep(old: Stored, weight: Tensor) -> Stored:
    """As rounded_like(), unless that would lose over a quarter of the change."""
    new = rounded_like(old, weight)
    change, loss = ((stored.dequantize(weight.dtype) - weight).norm(dtype=torch.float64) for stored in (old, new))
    return new if 4 * loss <= change else rounded_to_8_bits(old, weight)
