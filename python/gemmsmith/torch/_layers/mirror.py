"""Lets a compiled model reach a quantised layer's bytes without meeting its weight.

Dynamo guards each tensor subclass with several Python functions, which add a third to the time of a decoding step.
"""

from typing import Any

import torch

from gemmsmith.torch._weight.tensor import QuantizedWeight


class MirroredParameters(dict[str, Any]):
    """A layer's `_parameters`. PyTorch and Accelerate write to that dict directly, so only it sees every change."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        super().__init__(parameters)
        #: "weight" is the attributes of a QuantizedWeight, or None if the layer must look for itself. "bias" is that.
        self.mirror: dict[str, Any] = {}
        self._reflect()

    def _reflect(self) -> None:
        weight = self.get("weight")
        is_usual = type(weight) is QuantizedWeight and "bias" in self and not torch.compiler.is_dynamo_compiling()
        self.mirror["weight"], self.mirror["bias"] = vars(weight) if is_usual else None, self.get("bias")

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self._reflect()

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._reflect()

    def pop(self, *arguments: Any) -> Any:
        value = super().pop(*arguments)
        self._reflect()
        return value

    def update(self, *arguments: Any, **keywords: Any) -> None:
        super().update(*arguments, **keywords)
        self._reflect()
