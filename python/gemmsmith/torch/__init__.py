"""Runs PyTorch's matrix products on gemmsmith, and adds fused and quantised layers."""

import importlib
from typing import TYPE_CHECKING, Any

from gemmsmith.torch._conversion.convert import convert
from gemmsmith.torch._conversion.fusion import FusedSequential, GatedMlp, _unpickle_mlp
from gemmsmith.torch._conversion.report import Report, report
from gemmsmith.torch._enable.override import counters, disable, enable
from gemmsmith.torch._enable.profile import Profile, profile
from gemmsmith.torch._layers.experts import _keep_float_experts, _load_experts, _save_experts
from gemmsmith.torch._layers.fused import FusedLinear
from gemmsmith.torch._layers.quantized import QuantizedLinear
from gemmsmith.torch._weight import operators as _registers_operators  # noqa: F401
from gemmsmith.torch._weight.tensor import QuantizedWeight, _unpickle_weight

__all__ = [
    "FusedLinear",
    "FusedSequential",
    "GatedMlp",
    "Profile",
    "QuantizedLinear",
    "QuantizedWeight",
    "Report",
    "convert",
    "counters",
    "disable",
    "enable",
    "profile",
    "report",
]
# Pickled models then name these by paths that will last.
for _pickled in (
    FusedLinear,
    FusedSequential,
    GatedMlp,
    QuantizedLinear,
    _unpickle_mlp,
    _unpickle_weight,
    _keep_float_experts,
    _load_experts,
    _save_experts,
):
    _pickled.__module__ = __name__

if TYPE_CHECKING:
    from gemmsmith.torch._transformers.pretrained import from_pretrained as from_pretrained
else:

    def __getattr__(name: str) -> Any:
        """These need transformers."""
        if (module := {"from_pretrained": "pretrained", "QuantizedConv1D": "conv1d"}.get(name)) is None:
            raise AttributeError(f"module 'gemmsmith.torch' has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}._transformers.{module}"), name)
