"""GPT-2's linear layer, quantised."""

from typing import Any

from torch import nn
from transformers.pytorch_utils import Conv1D

from gemmsmith.torch._conversion.fusion import PLAIN_LAYERS
from gemmsmith.torch._layers.quantized import Quantized, QuantizedLinear


@QuantizedLinear.register
class QuantizedConv1D(Quantized, Conv1D):  # type: ignore[misc]
    """A QuantizedLinear in the place of GPT-2's Conv1D. Its `weight` is k x n, as that one's is."""

    _rows_are_outputs = False
    __repr__ = nn.Module.__repr__

    def __init__(self, in_features: int, out_features: int, *, device: Any = None) -> None:
        super().__init__(in_features, out_features, device=device)
        self.nx, self.nf = in_features, out_features


QuantizedConv1D.__module__ = "gemmsmith.torch"
PLAIN_LAYERS.add(QuantizedConv1D)
