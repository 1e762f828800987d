"""Matrix multiplication for NumPy, PyTorch, CuPy and JAX arrays, on CPUs and NVIDIA GPUs."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from gemmsmith import _gemmsmith, _host
from gemmsmith._matmul import Plan, matmul
from gemmsmith._operands import Packed, Quantized
from gemmsmith._settings import configure, info
from gemmsmith._tuning import Explanation, explain, tune
from gemmsmith._weights import pack, quantize

__all__ = [
    "Explanation",
    "Packed",
    "Plan",
    "Quantized",
    "configure",
    "explain",
    "info",
    "matmul",
    "pack",
    "quantize",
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
