"""A quantised weight as a tensor with the model's dtype and shape."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gemmsmith.torch._formats import packed
from gemmsmith.torch._formats.stored import Stack, Stored
from gemmsmith.torch._operators.linear import linear
from gemmsmith.torch._weight import fsdp
from gemmsmith.torch._weight.storage import Storage

# Methods that do not reach the dispatcher, or that would find no kernel there.
_NEEDS_FLOATS = {Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.dequantize}
_FACTS = ("_storage", "_rows_are_outputs", "_rows_of_experts_are_outputs", "_dtype_and_offset")


class QuantizedWeight(Tensor):
    """Products by it run on its narrow values. Any other operator reads it as floats, and a write quantises.

    Its shape, strides and offset are those of a view of the dequantised matrix, so each view of it is one of these.
    """

    _storage: Storage
    #: True if this is the whole n x k matrix, False if it is the whole k x n one, and else None.
    _rows_are_outputs: bool | None
    #: The same for the last two dimensions of a whole stack of experts.
    _rows_of_experts_are_outputs: bool | None
    #: A compiled model asks for them twice in each call, and the properties take ten times as long.
    _dtype_and_offset: tuple[torch.dtype, int]
    #: Runs aten's operators. operators.py sets it.
    _dispatch: ClassVar[Callable[..., Any]]

    @staticmethod
    def __new__(cls: type["QuantizedWeight"], data: Tensor, requires_grad: bool = False) -> Any:
        """As nn.Parameter(), since Accelerate calls a parameter's class so. Only layers make new quantised weights."""
        return nn.Parameter(data, requires_grad)

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    @staticmethod
    def over(storage: Storage, dtype: torch.dtype, view: tuple[Sequence[int], Sequence[int], int] | None = None) -> Any:
        """`view` is a shape, strides and an offset, by default those of the whole."""
        rows, columns = storage.shape
        shape, strides, offset = view or ((rows, columns), (columns, 1), 0)
        weight = Tensor._make_wrapper_subclass(
            QuantizedWeight, shape, strides, offset, dtype=dtype, device=storage.data.device
        )
        weight._storage, weight._rows_are_outputs = storage, orientation(storage, shape, strides, offset)
        weight._rows_of_experts_are_outputs = _orientation_of_experts(storage, shape, strides, offset)
        weight._dtype_and_offset = (dtype, offset)
        return weight

    def view_of(self, storage: Storage, dtype: torch.dtype | None = None) -> Any:
        """The same view of another storage."""
        return QuantizedWeight.over(
            storage, dtype or self.dtype, (self.shape, self.stride(), int(self.storage_offset()))
        )

    def within(self, whole: Tensor) -> Tensor:
        """The same view of a contiguous matrix."""
        return whole.as_strided(self.shape, self.stride(), self.storage_offset())

    def floats(self) -> Tensor:
        return self.within(self._storage.dequantize(self.dtype))

    @property
    def _data(self) -> Tensor:
        return self._storage.data

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, new: Tensor) -> None:
        if new.shape != self.shape or not new.is_floating_point():
            raise ValueError(f"a quantised weight of the shape {tuple(self.shape)} takes floats of that shape only")
        if not isinstance(new, QuantizedWeight):
            floats, new = new, self.view_of(self._storage.moved(new.device), new.dtype)
            with torch.no_grad():
                new.copy_(floats)
        with torch._C.DisableTorchFunction():
            Tensor.data.__set__(self, new)  # type: ignore[attr-defined]
        vars(self).update({name: vars(new)[name] for name in _FACTS})

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # Having this also keeps torch.nn's transformer layers off their fast path, which would dequantise.
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if not torch.compiler.is_dynamo_compiling():
                if func is functional.linear and not kwargs and type(args[0]) is Tensor:
                    weight, format = operands_of(args[1])
                    if format is not None and (len(args) == 2 or type(args[2]) is not QuantizedWeight):
                        return linear(args[0], weight, format, args[2] if len(args) > 2 else None)
                elif func in _NEEDS_FLOATS:
                    floats = args[0].floats()
                    result = floats if func is Tensor.dequantize else func(floats, *args[1:], **kwargs)
                    if isinstance(result, np.ndarray):
                        result.flags.writeable = False  # It is a copy, so a write would be lost.
                    return result
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return QuantizedWeight._dispatch(func, types, args, kwargs or {})

    def __tensor_flatten__(self) -> tuple[list[str], tuple[Any, ...]]:
        storage = self._storage
        return ["_data"], (
            self._dtype_and_offset,
            storage.format,
            storage.is_transposed,
            storage.whole_group,
            storage.gathered,
        )

    @staticmethod
    def __tensor_unflatten__(inner: dict[str, Tensor], facts: tuple[Any, ...], shape: Any, strides: Any) -> Any:
        (dtype, offset), *rest = facts
        return QuantizedWeight.over(Storage(inner["_data"], *rest), dtype, (shape, strides, offset))

    def fsdp_pre_all_gather(self, mesh: Any) -> tuple[tuple[Tensor, ...], Any]:
        return fsdp.bytes_to_gather(self._storage)

    def fsdp_post_all_gather(
        self, parts: Sequence[Tensor], template: Any, dtype: torch.dtype, *, out: Any = None
    ) -> tuple[Tensor, tuple[Tensor, ...]] | None:
        if out is not None:
            fsdp.assemble(self._storage, parts[0], template, getattr(out, "_local_tensor", out)._storage)
            return None
        storage = fsdp.assemble(self._storage, parts[0], template)
        return QuantizedWeight.over(storage, dtype), (storage.data,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if id(self) not in memo:
            new = self.view_of(self._storage.moved(self.device)).requires_grad_(self.requires_grad)
            vars(new).update(copy.deepcopy(self._attributes(), memo))
            memo[id(self)] = new
        return memo[id(self)]

    def _attributes(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if isinstance(x, bool | int | str) and name not in _FACTS}

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """As a layer is saved, which every device and release can read."""
        storage = self._storage
        view = (tuple(self.shape), self.stride(), self.storage_offset())
        facts: dict[str, Any] = {
            "dtype": self.dtype,
            "view": view,
            "attributes": self._attributes(),
            "is_transposed": storage.is_transposed,
        }
        shard = {"whole_group": storage.whole_group, "gathered": storage.gathered}
        state = storage.stored().state()
        facts["stack"] = storage.stack and tuple(storage.stack)
        # The pickle module cannot read FP8 tensors back.
        facts["dtypes"] = {key: tensor.dtype for key, tensor in state.items() if tensor.itemsize == 1}
        return _unpickle_weight, (state | {key: state[key].view(torch.uint8) for key in facts["dtypes"]}, facts | shard)

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"QuantizedWeight(shape={tuple(self.shape)}, dtype={self.dtype}, device='{self.device}')"


def _unpickle_weight(state: dict[str, Tensor], facts: dict[str, Any]) -> Tensor:
    stored = Stored.from_state(state | {key: state[key].view(dtype) for key, dtype in facts["dtypes"].items()})
    stored = stored._replace(stack=facts["stack"] and Stack(*facts["stack"]))
    stored.check(stored.shape[0])
    storage = Storage.holding(stored, facts["is_transposed"])
    storage = dataclasses.replace(storage, whole_group=facts["whole_group"], gathered=facts["gathered"])
    weight: Tensor = QuantizedWeight.over(storage, facts["dtype"], facts["view"])
    vars(weight).update(facts["attributes"])
    return weight


def orientation(storage: Storage, shape: Sequence[int], strides: Sequence[int], offset: int) -> bool | None:
    """Whether a view's rows are the outputs, if it is the whole matrix of a linear layer."""
    if storage.stack is not None:
        return None
    rows, columns = storage.shape
    for is_flipped, whole in ((False, ((rows, columns), (columns, 1))), (True, ((columns, rows), (1, columns)))):
        if offset == 0 and _is_view(shape, strides, *whole):
            return is_flipped == storage.is_transposed
    return None


def _orientation_of_experts(storage: Storage, shape: Sequence[int], strides: Sequence[int], offset: int) -> bool | None:
    if storage.stack is None or len(shape) != 3 or offset != 0:
        return None
    experts, k = storage.stack.experts, storage.shape[1]
    n = storage.shape[0] // experts
    for rows_are_outputs, whole in (
        (True, ((experts, n, k), (n * k, k, 1))),
        (False, ((experts, k, n), (n * k, 1, k))),
    ):
        if _is_view(shape, strides, *whole):
            return rows_are_outputs
    return None


def _is_view(shape: Sequence[int], strides: Sequence[int], of_shape: Sequence[int], of_strides: Sequence[int]) -> bool:
    steps = zip(shape, strides, of_strides, strict=True)
    return tuple(shape) == of_shape and all(size == 1 or own == theirs for size, own, theirs in steps)


def kind_of(weight: Tensor) -> str | None:
    """The name that convert() has for such a weight, or for such shards. None if it is not quantised."""
    weight = getattr(weight, "_local_tensor", weight)
    return packed.parse(weight._storage.format).kind if isinstance(weight, QuantizedWeight) else None


def operands_of(weight: Tensor, rows_are_outputs: bool = True) -> tuple[Tensor, str | None]:
    """The weight and the format that linear() takes."""
    if type(weight) is QuantizedWeight and weight._rows_are_outputs is rows_are_outputs:
        return weight._data, weight._storage.format
    return weight if rows_are_outputs else weight.t(), None
