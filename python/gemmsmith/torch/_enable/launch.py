"""The step that aten's products share: from checked arguments to a launch, or to the reason for leaving the call."""

import re
from typing import Any

import torch
from torch import Tensor

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import CPU
from gemmsmith._frameworks.torch_replay import Recorder
from gemmsmith._settings import may_be_tuned
from gemmsmith._tuning import Explanation
from gemmsmith.torch._operators.numerics import keywords_for

HALVES = {torch.float16, torch.bfloat16}
REALS = HALVES | {torch.float32, torch.float64}
FLOATS = REALS | {torch.complex64, torch.complex128}
_TILED_KERNEL = re.compile("(swap/)?(hopper|mma|fma)-")


class Declined(Exception):  # Its argument is the reason.
    pass


def _is_measured(device: torch.device) -> bool:
    """Whether our kernels have been timed on this kind of GPU."""
    return torch.cuda.get_device_capability(device) == (9, 0)


def _is_ordinary(kernel: str, a: Tensor, b: Tensor, out: Tensor, keywords: dict[str, Any]) -> bool:
    """Whether we would only do what the vendor has tuned for each GPU: multiply plain tiles of floats."""

    def is_aligned(matrix: Tensor) -> bool:  # The vendor's 16-bit kernels lose most of their speed if not.
        return matrix.itemsize > 2 or (matrix.data_ptr() | max(matrix.stride()[-2:]) * matrix.itemsize) % 16 == 0

    is_tiled = _TILED_KERNEL.match(kernel) is not None and "pieces" not in kernel
    return is_tiled and a.dtype in FLOATS and "offsets" not in keywords and all(map(is_aligned, (a, b, out)))


def _decline_if_behind(a: Tensor, b: Tensor, out: Tensor, keywords: dict[str, Any]) -> None:
    """For an untuned call on a GPU. Listing the candidates takes long, so the plan is asked first."""
    kernel = _gemmsmith.Plan(a, b, out, keywords, False).kernel
    if kernel.startswith("general"):
        candidates = Explanation(*_gemmsmith.explain(a, b, out, keywords)).candidates
        if all(name.startswith("general") for name in candidates):
            raise Declined("no fast kernel")
    if not _is_measured(a.device) and _is_ordinary(kernel, a, b, out, keywords):
        raise Declined("not measured on this GPU")


def multiply(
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
    return _launch(recorder, a, b, out, keywords)


def _launch(recorder: Recorder, a: Tensor, b: Tensor, out: Tensor, keywords: dict[str, Any]) -> Tensor:
    # A matrix times its transpose has a plan of its own, and tuning must plan with PyTorch's allocator at hand.
    may_ask = recorder.device != CPU and a.data_ptr() != b.data_ptr() and not may_be_tuned()
    if may_ask and a.numel() != 0 != b.numel():
        _decline_if_behind(a, b, out, keywords)
    recorder.multiply(a, b, out, keywords)
    return out


def multiply_groups(
    recorder: Recorder, a: Tensor, b: Tensor, offsets: Tensor | None, dtype: torch.dtype, keywords: dict[str, Any]
) -> Tensor:
    """Two stacks take no offsets, and are an ordinary batch."""
    if (offsets is None) != (a.dim() == b.dim() == 3) or (offsets is None and len(a) != len(b)):
        raise ValueError
    if offsets is not None:
        keywords["offsets"] = offsets
    *batch, m, n = _gemmsmith.result_shape(a.shape, b.shape, None if offsets is None else offsets.numel())
    # Compiled code counts on PyTorch's layout, whose rows are whole 16 bytes except under ROCm.
    padded = n if torch.version.hip else n + -n % (16 // dtype.itemsize)
    out = recorder.empty((*batch, m, n), dtype, (m * padded, padded, 1)[1 - len(batch) :])
    return _launch(recorder, a, b, out, keywords | keywords_for(recorder, m, n, a.shape[-1]))
