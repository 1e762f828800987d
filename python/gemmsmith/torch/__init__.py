"""Runs PyTorch's matrix products on gemmsmith, and adds fused and quantised layers."""

import importlib
from typing import Any

from gemmsmith.torch._conversion.convert import convert
from gemmsmith.torch._conversion.fusion import FusedSequential, GatedMlp, _unpickle_mlp
from gemmsmith.torch._conversion.report import Report, report
from gemmsmith.torch._enable.override import counters, disable, enable
from gemmsmith.torch._layers.fused import FusedLinear
from gemmsmith.torch._layers.quantized import QuantizedLinear
from gemmsmith.torch._weight import operators as _operators  # noqa: F401
from gemmsmith.torch._weight.tensor import QuantizedWeight, _unpickle_weight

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
    return importlib.import_module("gemmsmith.torch._transformers.quantizer").QuantizedConv1D
