"""Runs PyTorch's matrix products on gemmsmith, and adds fused and quantised layers."""

from gemmsmith.torch._convert import GatedMlp, convert
from gemmsmith.torch._fused import FusedLinear
from gemmsmith.torch._override import counters, disable, enable
from gemmsmith.torch._quantized import QuantizedLinear

__all__ = ["FusedLinear", "GatedMlp", "QuantizedLinear", "convert", "counters", "disable", "enable"]
# Pickled models then name these by their public paths, which will last.
FusedLinear.__module__ = GatedMlp.__module__ = QuantizedLinear.__module__ = __name__
