"""A quantised layer's dict of parameters, through which a compiled model reaches the weight's bytes.

Dynamo guards each tensor subclass that it meets with several Python functions, which would add a third to a decoding
step. This dict lets it guard the plain bytes instead, and follows the weight however that is replaced.
"""

from typing import Any

from gemmsmith.torch._weight import QuantizedWeight


class Parameters(dict[str, Any]):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._follow_weight()

    def _follow_weight(self) -> None:
        weight = self.get("weight")
        #: The weight's own attributes, or None if it is no QuantizedWeight.
        self.of_weight = vars(weight) if type(weight) is QuantizedWeight else None

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self._follow_weight()

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._follow_weight()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
