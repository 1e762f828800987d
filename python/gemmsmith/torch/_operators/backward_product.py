"""The gradient of a quantised layer's input: g W, which sums over the outputs.

The CPU's kernels read the narrow weights in either direction. A GPU's read them only as they are packed, so there the
forward kernel widens a slice of them, by multiplying it with identity matrices, and a plain product follows.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import CPU
from gemmsmith._frameworks.torch import DTYPES
from gemmsmith._frameworks.torch_replay import Recorder
from gemmsmith._types import FLOATS, FOUR_BITS, FP8
from gemmsmith.torch._formats.packed import Format, views_of
from gemmsmith.torch._formats.stored import groups_in
from gemmsmith.torch._operators.factors import Factor, multiply, packed_factor

#: No tile of a packed layout has more rows.
_BLOCK = 128
#: A slice takes no more than this, or than g does. With less, reading g again for each would take the most time.
_SLICE_BYTES = 8 << 20


@functools.cache
def identities_on(device: torch.device) -> dict[torch.dtype, Tensor]:
    """Made beside the device's first weight, since a CUDA graph's pool must hold nothing that outlives its run."""
    with torch.inference_mode(False):
        identity = torch.eye(_BLOCK, device="cpu")
        return {DTYPES[type]: identity.to(DTYPES[type]).to(device) for type in FLOATS | FP8}


def _identity(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Of at least that size."""
    return identities_on(device)[dtype] if size <= _BLOCK else torch.eye(size, device=device).to(dtype)


def _scatter_inputs(gradient: Tensor, data: Tensor, format: Format) -> Tensor:
    return torch.empty_like(gradient).index_copy_(-1, views_of(data, format)["input_order"].long(), gradient)


def _tables(data: Tensor, format: Format) -> dict[str, Tensor]:
    return {f"b_{name}": view for name, view in views_of(data, format).items() if name in ("scale", "zero_point")}


def _widen(recorder: Recorder, data: Tensor, format: Format, first: int, identity: Tensor, out: Tensor) -> None:
    """Fills `out`, a batch of blocks, with the rows of B from `first` on."""
    blocks, rows, _ = out.shape
    tile_rows = 2 ** sum(digit < "8" for digit in f"{format.packing:x}") if format.packing else 1
    start, step = (count // tile_rows * format.k_stride for count in (first, rows))
    strides = (step if blocks > 1 else 0, format.k_stride, format.n_stride)
    values = data[start // 2 if format.type in FOUR_BITS else start :]
    b = _gemmsmith.reinterpret("the weights", values, format.type, out.shape, strides, format.packing)
    keywords: dict[str, Any] = _tables(data, format)
    if format.k_group < format.k:
        groups = groups_in(rows, format.k_group)
        for name, table in keywords.items():
            keywords[name] = table[first // format.k_group :][: blocks * groups].view(blocks, groups, -1)
    keywords["b_group"] = (format.k_group, format.n_group)
    if format.has_tensor_scale:
        keywords["b_tensor_scale"] = views_of(data, format)["tensor_scale"]
    recorder.multiply(identity[:rows, :rows], b, out, keywords)


def _multiply_by_slices(
    recorder: Recorder, g: Tensor, data: Tensor, format: Format, out: Tensor, keywords: dict[str, Any]
) -> None:
    k, n = format.k, format.n
    block = min(math.lcm(_BLOCK, format.k_group) if format.k_group < k else _BLOCK, k)
    slices = groups_in(k * n * g.itemsize, max(_SLICE_BYTES, g.nbytes))
    width = min(groups_in(k, slices * block) * block, k)
    identity = recorder.call(_identity, block, DTYPES[format.type] if format.type in FP8 else g.dtype, g.device)
    wide = recorder.empty((width, n), g.dtype)
    for first in range(0, k, width):
        count = min(width, k - first)
        whole = count - count % block
        if whole:
            _widen(recorder, data, format, first, identity, wide[:whole].view(-1, block, n))
        if whole < count:
            _widen(recorder, data, format, first + whole, identity, wide[None, whole:count])
        recorder.multiply(g, wide[:count].t(), out[..., first : first + count], keywords)


def multiply_by_transpose(
    recorder: Recorder, g: Tensor, data: Tensor, format: Format, keywords: dict[str, Any]
) -> Tensor:
    out = recorder.empty((*g.shape[:-1], format.k), g.dtype)
    if out.numel() == 0 or format.n == 0:
        recorder.discard()
        return out.zero_()
    if recorder.device == CPU and format.packing == 0:
        multiply(recorder, Factor(g), packed_factor(data, format), out, keywords)
    else:
        _multiply_by_slices(recorder, g, data, format, out, keywords)
    return recorder.call(_scatter_inputs, out, data, format) if format.has_input_order else out
