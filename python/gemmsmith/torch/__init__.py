"""Runs PyTorch's matrix products on gemmsmith, and adds fused and quantised layers."""

import importlib
from typing import Any

from gemmsmith.torch import _weight_operators as _weight_operators
from gemmsmith.torch._convert import convert
from gemmsmith.torch._fused import FusedLinear
from gemmsmith.torch._fusion import FusedSequential, GatedMlp, _unpickle_mlp
from gemmsmith.torch._override import counters, disable, enable
from gemmsmith.torch._quantized import QuantizedLinear
from gemmsmith.torch._report import Report, report
from gemmsmith.torch._weight import QuantizedWeight, _unpickle_weight

__all__ = [
    "FusedLinear",
    "FusedSequential",
    "GatedMlp",
    "QuantizedLinear",
    "QuantizedWeight",
    "Report",
    "convert",
    "counters",
    "disable",
    "enable",
    "report",
]
# Pickled models then name these by paths that will last.
for _pickled in (FusedLinear, FusedSequential, GatedMlp, QuantizedLinear, _unpickle_mlp, _unpickle_weight):
    _pickled.__module__ = __name__


def __getattr__(name: str) -> Any:
    if name != "QuantizedConv1D":  # It needs transformers.
        raise AttributeError(f"module 'gemmsmith.torch' has no attribute {name!r}")
    return importlib.import_module("gemmsmith.torch._transformers").QuantizedConv1D
