"""The tensors of a quantised layer's state dict. They are copies, but a write to one must reach the layer."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree


class WriteThrough(Tensor):
    """An ordinary tensor that calls a function after each write to it, or to a view of it."""

    _after_write: Callable[[], None]

    @staticmethod
    def over(tensor: Tensor, after_write: Callable[[], None]) -> Tensor:
        watched = tensor.as_subclass(WriteThrough)
        watched._after_write = after_write
        return watched

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            versions = [(one, one._version) for one in pytree.tree_leaves((args, kwargs)) if type(one) is WriteThrough]
            result = func(*args, **kwargs or {})
            for one, version in versions:
                if one._version != version:
                    one._after_write()
                if type(result) is Tensor and torch._C._is_alias_of(result, one):  # type: ignore[attr-defined]
                    result = WriteThrough.over(result, one._after_write)
            return result

    def _plain(self) -> Tensor:
        with torch._C.DisableTorchFunctionSubclass():
            return self.detach()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._plain().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self._plain().clone()
