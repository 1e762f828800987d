"""PyTorch's global settings, as keywords of the compiled module."""

from typing import Any

import torch

from gemmsmith import _gemmsmith

# The public properties take several times as long, which a small product would feel.
_precision_of = torch._C._get_fp32_precision_getter
_is_deterministic = torch._C._get_deterministic_algorithms


def current_keywords(a: torch.Tensor) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    is_cuda = a.is_cuda
    if not is_cuda:
        keywords["max_processors"] = min(torch.get_num_threads(), _gemmsmith.num_threads())
    if a.dtype is torch.float32:
        precision = _precision_of("cuda" if is_cuda else "mkldnn", "matmul")
        if precision in ("tf32", "bf16"):
            keywords["math"] = precision
    if _is_deterministic():
        # A plan is always deterministic, but tuning may choose another in the next process.
        keywords["reproducibility"] = "invariant"
    return keywords
