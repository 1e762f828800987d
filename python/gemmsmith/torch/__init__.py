"""Runs PyTorch's matrix products on gemmsmith, and adds fused and quantised layers."""

from gemmsmith.torch._convert import convert
from gemmsmith.torch._fused import FusedLinear
from gemmsmith.torch._override import counters, disable, enable
from gemmsmith.torch._quantized import QuantizedLinear

__all__ = ["FusedLinear", "QuantizedLinear", "convert", "counters", "disable", "enable"]
