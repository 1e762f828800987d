"""How a quantised layer is moved, saved and loaded.

A layer that has weights holds them as the parameter `weight`. One that awaits them has none, and may have buffers on
`meta` under the names of the saved tensors, for loaders that assign by name. It takes those in when it is next used.
"""

from collections.abc import Callable, Iterator
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from gemmsmith import _gemmsmith
from gemmsmith._frameworks.torch import DTYPES
from gemmsmith.torch import _dtensor
from gemmsmith.torch._callers import is_called_by
from gemmsmith.torch._layer import Layer
from gemmsmith.torch._rounding import rounded
from gemmsmith.torch._storage import Storage
from gemmsmith.torch._stored import OPTIONAL_KEYS, REQUIRED_KEYS, Stored, groups_in, saved_keys
from gemmsmith.torch._weight import QuantizedWeight

WEIGHT_KEYS = tuple(key for key in REQUIRED_KEYS + OPTIONAL_KEYS if key != "bias")
#: Saved as `weight`. It fits no float layer, so loaders raise where they would leave that layer's weights random.
MARKER_SHAPE = (1, 1, 1)


class QuantizedState(Layer):
    #: While the layer awaits weights: its device, and its dtype if that is known.
    _awaited: tuple[torch.device, torch.dtype | None]
    #: How it quantises floats that are loaded into it then.
    _scheme: tuple[Any, int] | None = None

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
        if old is not None and _dtensor.is_sharded(old):
            return _dtensor.scatter(old, weight)
        others = {name: parameter for name, parameter in self._parameters.items() if name != "weight"}
        self._parameters.clear()
        self._parameters.update({"weight": nn.Parameter(weight, requires_grad=False)} | others)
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

    def _state_of(self, stored: Stored) -> dict[str, Tensor]:
        """The saved tensors but the bias and the marker."""
        state = stored._replace(bias=None if self._parameters.get("bias") is None else torch.empty(0)).state()
        state.pop("bias", None)
        return state

    def __getattr__(self, name: str) -> Any:
        if name == "weight" and name not in self._parameters:
            self._take_in_buffers()
            if name not in self._parameters:
                shape = (self.out_features, self.in_features)[:: 1 if self._rows_are_outputs else -1]
                return torch.empty(shape, dtype=self._awaited[1], device="meta")
        elif name in WEIGHT_KEYS and name not in self._buffers and is_called_by("torch.distributed.checkpoint"):
            return None  # It looks each key of a state dict up, and uses nothing of what it finds.
        return super().__getattr__(name)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        yield from super().named_buffers(prefix, recurse, remove_duplicate)
        # It gives a wrapper's prefix, such as DDP's, only to the keys that it finds here.
        if not recurse and is_called_by("torch.distributed.checkpoint"):
            weight: Any = self._parameters.get("weight")
            if isinstance(weight := getattr(weight, "_local_tensor", weight), QuantizedWeight):
                yield from self._state_of(weight._storage.stored()).items()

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

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        self._take_in_buffers()
        weight: Any = self._parameters.get("weight")
        if isinstance(weight, QuantizedWeight) and is_called_by("accelerate.utils.modeling.load_checkpoint_in_model"):
            # It is about to assign each key by name. Whatever it leaves alone is taken in again.
            self._await(weight.device, weight.dtype)
            self._buffers.update(self._state_of(weight._storage.stored()))
        super()._save_to_state_dict(destination, prefix, keep_vars)
        # Offloading keeps the parameters themselves.
        if "weight" not in self._parameters or is_called_by("accelerate.big_modeling"):
            return
        whole: Any = weight
        if _dtensor.is_sharded(weight):
            whole = _dtensor.gather(weight, not self._rows_are_outputs)
        elif isinstance(weight, QuantizedWeight):
            is_whole = weight._rows_are_outputs is self._rows_are_outputs and weight._storage.gathered is None
            whole = weight._storage.stored() if is_whole else weight.floats()
        else:
            return
        if not isinstance(whole, Stored):
            destination[f"{prefix}weight"] = whole
            return
        state = self._state_of(whole) | {"weight": whole.scale.new_zeros(MARKER_SHAPE, dtype=weight.dtype)}
        destination.update({prefix + key: tensor for key, tensor in state.items()})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Takes any saved layer of the same size, whatever its kind of weights, or a float one, which it quantises."""
        for hook in self._load_state_dict_pre_hooks.values():
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        own = {key.removeprefix(prefix): tensor for key, tensor in state_dict.items() if key.startswith(prefix)}
        unexpected_keys.extend(prefix + key for key in own if key not in (*WEIGHT_KEYS, "bias", "weight"))
        try:
            with torch.no_grad():
                missing = self._load(own, bool(local_metadata.get("assign_to_params_buffers")))
            missing_keys.extend(prefix + key for key in missing)
        except ValueError as error:
            error_msgs.append(f"{prefix}{error}")

    def _load(self, own: dict[str, Tensor], assigns: bool) -> list[str]:
        """Returns the missing keys. A layer's keys may come in several calls, from the files of a large checkpoint."""
        self._take_in_buffers()
        old = self._parameters.get("weight")
        device, dtype = self._awaited if old is None else (old.device, old.dtype)
        # Where a file lacks a key, torch.distributed.checkpoint hands the layer its own tensor back.
        own = {key: tensor for key, tensor in own.items() if not tensor.is_meta}
        weight, bias = own.get("weight"), own.get("bias")
        if bias is not None and (bias.shape != (self.out_features,) or not bias.is_floating_point()):
            raise ValueError(
                f"bias is {bias.dtype} of the shape {tuple(bias.shape)}, but must be {self.out_features} floats"
            )
        arrived = {key: own[key] for key in WEIGHT_KEYS if key in own}
        if weight is not None and weight.is_floating_point() and (assigns or dtype is None):
            dtype = weight.dtype
        if not arrived and weight is not None and weight.dim() == 2:
            self._load_floats(weight, weight.device if assigns or device.type == "meta" else device, dtype)
            missing = ["bias"] if bias is None and self._parameters.get("bias") is not None else []
        else:
            earlier = vars(self).pop("_arrived", {})
            state = {key: x for key, x in earlier.items() if earlier.keys().isdisjoint(arrived)} | arrived
            state |= {} if bias is None else {"bias": bias}
            wanted = saved_keys(state["format"]) if "format" in state else REQUIRED_KEYS
            missing = [key for key in wanted if key not in state]
            if missing == ["bias"] and self._parameters.get("bias") is not None:
                state["bias"] = self.bias
            if is_called_by("torch.distributed.checkpoint"):  # Such a key may be left from the layer's old format.
                state = {key: tensor for key, tensor in state.items() if key in wanted or "format" not in state}
            if all(key in state for key in wanted):
                device = state["values"].device if assigns or device.type == "meta" else device
                whole_bias = (
                    {"bias": torch.empty(self.out_features, dtype=state["bias"].dtype, device="meta")}
                    if "bias" in state
                    else {}
                )
                stored = self._checked(state | whole_bias)
                self._hold(
                    stored._replace(bias=None),
                    device,
                    dtype or (stored.scale if stored.bias is None else stored.bias).dtype,
                )
                if "bias" not in wanted:
                    self._parameters["bias"] = None
            elif state.keys() - {"bias"}:
                vars(self)["_arrived"] = state
        if bias is not None:
            self._load_bias(bias, bias.device if assigns or device.type == "meta" else device, assigns)
        return missing

    def _load_floats(self, weight: Tensor, device: torch.device, dtype: torch.dtype | None) -> None:
        if weight.shape != (shape := self.weight.shape):
            raise ValueError(f"weight has the shape {tuple(weight.shape)}, but the layer's has {tuple(shape)}")
        old: Any = self._parameters.get("weight")
        if old is None:
            if self._scheme is None:
                raise ValueError("weight is floats, but the layer has no kind of weights yet; use from_linear()")
            self._hold(rounded(weight if self._rows_are_outputs else weight.t(), *self._scheme), device, dtype)
        elif _dtensor.is_sharded(old) and not _dtensor.is_sharded(weight):
            _dtensor.scatter(old, weight)
        else:
            old.copy_(weight)

    def _load_bias(self, bias: Tensor, device: torch.device, assigns: bool) -> None:
        old: Any = self._parameters.get("bias")
        if old is None or old.is_meta or assigns:
            new = bias.detach().to(device, copy=not assigns)
            self._parameters["bias"] = nn.Parameter(new, requires_grad=old is not None and old.requires_grad)
        elif _dtensor.is_sharded(old) and not _dtensor.is_sharded(bias):
            _dtensor.scatter(old, bias)
        else:
            old.copy_(bias)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_layout" in state:
            self._migrate_pickle()

    def _migrate_pickle(self) -> None:
        """Version 0.1 held the packed values and the k x n tables as buffers."""
        buffers: Any = dict(self._buffers)
        self._buffers.clear()
        self._non_persistent_buffers_set.clear()
        type, layout, quantizes_input = (vars(self).pop(name) for name in ("_type", "_layout", "_quantizes_input"))
        packed, bias = buffers.pop("packed"), buffers["bias"]
        self._parameters["bias"] = None if bias is None else nn.Parameter(bias, requires_grad=False)
        self._await(packed.device, None)
        if buffers["scale"] is None:
            return
        k, n, k_stride, n_stride, packing, k_group, n_group = layout
        bits = 4 if type == "u4" else 8
        values = packed.new_zeros(n, groups_in(k * bits, 8))
        _gemmsmith.repack(
            _gemmsmith.reinterpret("packed", packed, type, (k, n), (k_stride, n_stride), packing),
            _gemmsmith.reinterpret("values", values, type, (k, n), (1, values.shape[1] * 8 // bits), 0),
        )
        values = values.view(DTYPES.get(type, torch.uint8))
        stored = Stored(k, bits, (n_group, k_group), values, quantizes_input=quantizes_input, **buffers)
        self._hold(stored.with_tables(Tensor.t), packed.device, None)
