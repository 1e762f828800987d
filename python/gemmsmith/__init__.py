"""Matrix multiplication for NumPy, PyTorch, CuPy and JAX arrays, on CPUs and NVIDIA GPUs."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from gemmsmith import _gemmsmith, _host
from gemmsmith._matmul import Plan, grouped_matmul, matmul
from gemmsmith._operands import Gate, GateGradient, Packed, Quantized
from gemmsmith._routing import Routes, combine, route
from gemmsmith._settings import configure, info
from gemmsmith._tuning import Explanation, explain, tune
from gemmsmith._weights import pack, quantize, quantize_with_transpose

__all__ = [
    "Explanation",
    "Gate",
    "GateGradient",
    "Packed",
    "Plan",
    "Quantized",
    "Routes",
    "combine",
    "configure",
    "explain",
    "grouped_matmul",
    "info",
    "matmul",
    "pack",
    "quantize",
    "quantize_with_transpose",
    "route",
    "tune",
]
# Pickles then name these by their public paths, which will last.
Packed.__module__ = Quantized.__module__ = __name__
__version__ = _gemmsmith.version()

_host.point_to_nvrtc()
_host.register_threads()
_host.introduce_to_transformers()

if TYPE_CHECKING:
    from gemmsmith import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        if name != "torch":
            raise AttributeError(f"module 'gemmsmith' has no attribute {name!r}")
        return importlib.import_module("gemmsmith.torch")
