"""Chooses the scales, zero points and codes of float weights."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from gemmsmith._frameworks.torch import DTYPES
from gemmsmith._operands import Packed
from gemmsmith._weights import quantize
from gemmsmith.torch._formats.foreign import group_along
from gemmsmith.torch._formats.stored import Stored, groups_in, join_nibbles, spread

Weights = Literal["fp8", "int8", "int4"]

_TYPES = {"fp8": "e4m3", "int8": "s8", "int4": "u4"}
_TOP = 15
#: Trial scales, as shares of the least one that clips nothing.
_SHARES = (1.04, 1.0, 0.96, 0.92, 0.88, 0.84, 0.79, 0.73)
#: The weights that are searched at a time: what a CPU's cache holds, or enough to keep a GPU busy.
_CHUNK = {"cpu": 1 << 16, "cuda": 1 << 24}


def check_scheme(weights: str, group_size: int) -> None:
    if weights not in _TYPES:
        raise ValueError(f"weights is {weights!r}; use one of {', '.join(_TYPES)}")
    group_along(1, group_size)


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


def _round_to_4_bits(weight: Tensor, group: int, scale_dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    k = weight.shape[1]
    group = min(group, k)
    largest = min(torch.finfo(dtype).max for dtype in (weight.dtype, scale_dtype, torch.float32))
    parts = []
    for rows in weight.split(max(_CHUNK[weight.device.type] // k, 1)):
        padded = functional.pad(rows.float(), (0, -k % group))  # Zeros are exact, so they add no error.
        codes, scale, zero_point = (
            part.view(len(rows), -1) for part in _search(padded.reshape(-1, group), scale_dtype, largest)
        )
        parts.append((join_nibbles(codes[:, :k]), scale, zero_point))
    values, scale, zero_point = (torch.cat(part) for part in zip(*parts, strict=True))
    return values, scale, zero_point


def _rounded(weight: Tensor, type: str, group: tuple[int, int], scale_dtype: torch.dtype) -> Stored:
    n, k = weight.shape
    bits = 4 if type == "u4" else 8
    if weight.is_meta:
        table = (groups_in(n, group[0]), groups_in(k, group[1]))
        values = weight.new_empty(n, groups_in(k * bits, 8), dtype=DTYPES.get(type, torch.uint8))
        zero_point = weight.new_empty(table, dtype=torch.uint8) if type in ("u4", "u8") else None
        return Stored(k, bits, group, values, weight.new_empty(table, dtype=scale_dtype), zero_point)
    if not weight.isfinite().all():
        raise ValueError("weights that are infinite or NaN cannot be quantised")
    if type == "u4" and group[0] == 1 and weight.numel() != 0:
        with torch.autocast(weight.device.type, enabled=False):
            return Stored(k, bits, group, *_round_to_4_bits(weight, group[1], scale_dtype))
    narrow: Any = quantize(weight, type, group=group, scale_dtype=scale_dtype)
    values = narrow.values.data if isinstance(narrow.values, Packed) else narrow.values
    return Stored(k, bits, group, values, narrow.scale, narrow.zero_point)


@torch.no_grad()
def rounded(weight: Tensor, weights: Weights, group_size: int) -> Stored:
    """By one of convert()'s schemes. A weight on `meta` gives tensors on `meta`."""
    check_scheme(weights, group_size)
    group = (1, group_along(weight.shape[1], group_size if weights == "int4" else -1))
    # A GPU applies the scales of groups fastest in the activations' own type.
    scale_dtype = weight.dtype if weights == "int4" and weight.itemsize == 2 else torch.float32
    return _rounded(weight, _TYPES[weights], group, scale_dtype)._replace(quantizes_input=weights == "fp8")


@torch.no_grad()
def rounded_like(old: Stored, weight: Tensor) -> Stored:
    """In the format of `old`. A group that already stands for these weights keeps its codes, and so never drifts."""
    differs = weight != old.dequantize(weight.dtype)
    if old.input_order is not None:
        weight, differs = weight[:, old.input_order], differs[:, old.input_order]
    new = _rounded(weight, old.type, old.group, old.scale.dtype)
    rows, columns = (min(size, extent) for size, extent in zip(old.group, old.shape, strict=True))
    differs = functional.pad(differs, (0, -old.shape[1] % columns, 0, -old.shape[0] % rows))
    differs = differs.unflatten(1, (-1, columns)).any(2).unflatten(0, (-1, rows)).any(1)
    codes = torch.where(spread(differs, old.group, old.shape), new.codes(), old.codes())
    zero_point = None
    if new.zero_point is not None and old.zero_point is not None:
        zero_point = torch.where(differs, new.zero_point, old.zero_point)
    return old.with_codes(codes)._replace(scale=torch.where(differs, new.scale, old.scale), zero_point=zero_point)


@torch.no_grad()
def rounded_to_8_bits(old: Stored, weight: Tensor) -> Stored:
    """Integers with the groups of `old`, for a change that is finer than its steps, such as a merged adapter."""
    if old.type in ("s8", "u8") or torch.equal(weight, old.dequantize(weight.dtype)):
        return rounded_like(old, weight)
    if old.input_order is not None:
        weight = weight[:, old.input_order]
    return _rounded(weight, "u8", (1, old.group[1]), old.scale.dtype)._replace(input_order=old.input_order)


@torch.no_grad()
def rounded_to_keep(old: Stored, weight: Tensor) -> Stored:
    """As rounded_like(), unless that would lose over a quarter of the change."""
    new = rounded_like(old, weight)
    change, loss = ((stored.dequantize(weight.dtype) - weight).norm(dtype=torch.float64) for stored in (old, new))
    return new if 4 * loss <= change else rounded_to_8_bits(old, weight)
