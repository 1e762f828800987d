"""How a quantised layer holds its weights, awaits them and moves them.

A layer that has weights holds them as the parameter `weight`. One that awaits them has none, and may have buffers on
`meta` under the names of the saved tensors, for loaders that assign by name. It takes those in when it is next used.
"""

from collections.abc import Callable
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from gemmsmith.torch._formats.stored import OPTIONAL_KEYS, REQUIRED_KEYS, Stored
from gemmsmith.torch._layers.layer import Layer
from gemmsmith.torch._layers.migration import take_first_release_weights
from gemmsmith.torch._layers.mirror import MirroredParameters
from gemmsmith.torch._weight import dtensor
from gemmsmith.torch._weight.storage import Storage
from gemmsmith.torch._weight.tensor import QuantizedWeight

WEIGHT_KEYS = tuple(key for key in REQUIRED_KEYS + OPTIONAL_KEYS if key != "bias")


class QuantizedState(Layer):
    #: While the layer awaits weights: its device, and its dtype if that is known.
    _awaited: tuple[torch.device, torch.dtype | None]

    def _set_parameters(self, parameters: dict[str, Any]) -> None:
        mirrored = MirroredParameters(parameters)
        vars(self).update(_parameters=mirrored, _mirror=mirrored.mirror)

    def _await(self, device: torch.device, dtype: torch.dtype | None, like: Stored | None = None) -> None:
        self._parameters.pop("weight", None)
        self._awaited = (device, dtype)
        if like is not None:
            self._buffers.update(like._replace(bias=None).to("meta").state())

    def _hold(self, stored: Stored, device: torch.device, dtype: torch.dtype | None) -> None:
        """Takes checked weights, in place if it has some on that device, so that captured graphs see them."""
        old: Any = self._parameters.get("weight")
        if dtype is None:
            dtype = stored.bias.dtype if stored.bias is not None else stored.scale.dtype
        stored = stored._replace(bias=None)
        if (
            isinstance(old, QuantizedWeight)
            and old._rows_are_outputs is self._rows_are_outputs
            and old.device == device
        ):
            old._storage.replace(stored)
            if old.dtype is not dtype:
                self._parameters["weight"] = nn.Parameter(old.view_of(old._storage, dtype), requires_grad=False)
            return
        weight = QuantizedWeight.over(Storage.holding(stored.to(device), not self._rows_are_outputs), dtype)
        if old is not None and dtensor.is_sharded(old):
            return dtensor.scatter(old, weight)
        others = {name: parameter for name, parameter in self._parameters.items() if name != "weight"}
        self._set_parameters({"weight": nn.Parameter(weight, requires_grad=False)} | others)
        for key in WEIGHT_KEYS:
            self._buffers.pop(key, None)

    def _checked(self, state: dict[str, Tensor]) -> Stored:
        stored = Stored.from_state(state)
        if stored.in_features != self.in_features:
            raise ValueError(f"format has {stored.in_features} input features, but the layer has {self.in_features}")
        stored.check(self.out_features)
        return stored

    def _take_in_buffers(self) -> None:
        """If a loader has filled them all."""
        state: Any = {key: self._buffers[key] for key in WEIGHT_KEYS if key in self._buffers}
        if state and not any(tensor.is_meta for tensor in state.values()) and state["format"].any():
            if (bias := self._parameters.get("bias")) is not None:
                state["bias"] = bias
            self._hold(self._checked(state), state["values"].device, self._awaited[1])

    def _weight_and_bias(self) -> tuple[Tensor, Tensor | None]:
        weight, bias = super()._weight_and_bias()
        if weight.is_meta and "_awaited" in vars(self) and self._awaited[0].type != "meta":
            raise RuntimeError("this QuantizedLinear has no weights yet; load a state_dict into it")
        return weight, bias

    def __getattr__(self, name: str) -> Any:
        if name == "weight" and name not in self._parameters:
            self._take_in_buffers()
            if name not in self._parameters:
                shape = (self.out_features, self.in_features)[:: 1 if self._rows_are_outputs else -1]
                return torch.empty(shape, dtype=self._awaited[1], device="meta")
        return super().__getattr__(name)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """A change of dtype changes no value, and a change of device packs the weights anew."""
        self._take_in_buffers()
        weight: Any = self._parameters.get("weight")
        if weight is not None and not isinstance(weight, QuantizedWeight):
            return super()._apply(fn, recurse)  # type: ignore[no-untyped-call,no-any-return]
        device, dtype = self._awaited if weight is None else (weight.device, weight.dtype)
        probe = fn(torch.empty(1, dtype=dtype, device=device))
        awaited = {key: self._buffers.pop(key) for key in WEIGHT_KEYS if key in self._buffers}
        if weight is not None:
            self._parameters["weight"] = None
        try:
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        finally:
            self._buffers.update(awaited)
            if weight is not None:
                self._parameters["weight"] = cast(nn.Parameter, weight)
        if weight is None:
            self._awaited = (
                probe.device,
                None if dtype is None and probe.dtype is torch.get_default_dtype() else probe.dtype,
            )
            if probe.device != device:
                self._buffers.update({key: torch.zeros_like(x, device=probe.device) for key, x in awaited.items()})  # type: ignore[arg-type]
        elif probe.is_meta:
            self._await(probe.device, probe.dtype, weight._storage.stored())
        elif (probe.device, probe.dtype) != (device, dtype):
            storage = weight._storage if probe.device == device else weight._storage.moved(probe.device)
            self._parameters["weight"] = nn.Parameter(weight.view_of(storage, probe.dtype), requires_grad=False)
        elif probe.is_cpu and probe.is_shared():
            weight._storage.data.share_memory_()
        return self

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return state | {"_parameters": dict(self._parameters), "_mirror": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._set_parameters(self._parameters)
        if "_layout" in state:
            device, stored = take_first_release_weights(self)
            self._await(device, None)
            if stored is not None:
                self._hold(stored, device, None)
