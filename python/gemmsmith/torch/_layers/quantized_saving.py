"""A quantised layer's state dict. docs/layers.md has its format."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from gemmsmith.torch._formats.rounding import Scheme, rounded
from gemmsmith.torch._formats.stored import REQUIRED_KEYS, Stored, saved_keys
from gemmsmith.torch._layers.accelerate_loading import offer_keys
from gemmsmith.torch._layers.quantized_state import WEIGHT_KEYS, QuantizedState
from gemmsmith.torch._layers.write_through import WriteThrough
from gemmsmith.torch._weight import dtensor
from gemmsmith.torch._weight.callers import is_called_by
from gemmsmith.torch._weight.tensor import QuantizedWeight

#: Saved as `weight`. It fits no float layer, so loaders raise where they would leave that layer's weights random.
MARKER_SHAPE = (1, 1, 1)
_CHECKPOINT = "torch.distributed.checkpoint"


class QuantizedSaving(QuantizedState):
    #: How a layer that awaits weights quantises floats that are loaded into it: the fields of a Scheme.
    _scheme: tuple[Any, ...] | None = None

    def _state_of(self, stored: Stored) -> dict[str, Tensor]:
        """The saved tensors but the bias and the marker."""
        state = stored._replace(bias=None if self._parameters.get("bias") is None else torch.empty(0)).state()
        state.pop("bias", None)
        return state

    def __getattr__(self, name: str) -> Any:
        if name in WEIGHT_KEYS and name not in self._buffers and is_called_by(_CHECKPOINT):
            return None  # It looks each key of a state dict up, and uses nothing of what it finds.
        return super().__getattr__(name)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        yield from super().named_buffers(prefix, recurse, remove_duplicate)
        # It gives a wrapper's prefix, such as DDP's, only to the keys that it finds here.
        if not recurse and is_called_by(_CHECKPOINT):
            weight: Any = self._parameters.get("weight")
            if isinstance(weight := getattr(weight, "_local_tensor", weight), QuantizedWeight):
                yield from self._state_of(weight._storage.stored()).items()

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        self._take_in_buffers()
        weight: Any = self._parameters.get("weight")
        super()._save_to_state_dict(destination, prefix, keep_vars)
        offer_keys(self, ("weight", *WEIGHT_KEYS), destination, prefix)
        # Offloading keeps the parameters themselves.
        if "weight" not in self._parameters or is_called_by("accelerate.big_modeling"):
            return
        whole: Any = weight
        if dtensor.is_sharded(weight):
            whole = dtensor.gather(weight, not self._rows_are_outputs)
        elif isinstance(weight, QuantizedWeight):
            is_whole = weight._rows_are_outputs is self._rows_are_outputs and weight._storage.gathered is None
            whole = weight._storage.stored() if is_whole else weight.floats()
        else:
            return
        if not isinstance(whole, Stored):
            destination[f"{prefix}weight"] = whole
            return
        with torch.inference_mode(False):  # Writes are told by the version, which an inference tensor lacks.
            state = self._state_of(whole)
            for key, tensor in state.items():
                destination[prefix + key] = WriteThrough.over(tensor, functools.partial(self._take_write, state, key))
        destination[f"{prefix}weight"] = whole.scale.new_zeros(MARKER_SHAPE, dtype=weight.dtype)

    def _take_write(self, saved: dict[str, Tensor], key: str) -> None:
        """Its other tensors may have changed since they were saved, but a shard cannot tell."""
        weight: Any = self.weight
        current = self._state_of(weight._storage.stored()) if isinstance(weight, QuantizedWeight) else saved
        with torch.no_grad():
            self._load_quantized(current | {key: saved[key]}, weight.device, weight.dtype)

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
        """Returns the missing keys."""
        self._take_in_buffers()
        # Where a file lacks a key, torch.distributed.checkpoint hands the layer its own tensor back.
        own = {key: tensor for key, tensor in own.items() if not tensor.is_meta}
        weight, bias, n = own.get("weight"), own.get("bias"), self.out_features
        if bias is not None and (bias.shape != (n,) or not bias.is_floating_point()):
            raise ValueError(f"bias is {bias.dtype} of the shape {tuple(bias.shape)}, but must be {n} floats")
        old = self._parameters.get("weight")
        device, dtype = self._awaited if old is None else (old.device, old.dtype)
        if weight is not None and weight.is_floating_point() and (assigns or dtype is None):
            dtype = weight.dtype
        fixed_device = None if assigns or device.type == "meta" else device

        missing = []
        if weight is not None and weight.dim() == 2 and own.keys().isdisjoint(WEIGHT_KEYS):
            self._load_floats(weight, fixed_device or weight.device, dtype)
            missing += ["bias"] if bias is None and self._parameters.get("bias") is not None else []
        else:
            missing += self._load_quantized(own, fixed_device, dtype)
        if bias is not None:
            self._load_bias(bias, fixed_device or bias.device, assigns)
        return missing

    def _load_quantized(
        self, own: dict[str, Tensor], device: torch.device | None, dtype: torch.dtype | None
    ) -> list[str]:
        """A layer's keys may come in several calls, from the files of a large checkpoint. It changes with the last."""
        state = {key: own[key] for key in (*WEIGHT_KEYS, "bias") if key in own}
        if (earlier := vars(self).pop("_arrived", {})).keys().isdisjoint(state):
            state |= earlier
        wanted = saved_keys(state["format"]) if "format" in state else REQUIRED_KEYS
        missing = [key for key in wanted if key not in state]
        bias = state.get("bias", self._parameters.get("bias"))
        if any(key != "bias" or bias is None for key in missing):
            if state.keys() - {"bias"}:
                vars(self)["_arrived"] = state
            return missing
        if is_called_by(_CHECKPOINT):  # What it has handed back may be of the layer's old format.
            state = {key: state[key] for key in wanted if key in state}
        if bias is not None and "bias" in wanted:  # The caller loads it, and it may be sharded.
            state["bias"] = torch.empty(self.out_features, dtype=bias.dtype, device="meta")
        self._hold(self._checked(state), device or state["values"].device, dtype)
        if "bias" not in wanted:
            self._parameters["bias"] = None
        return missing

    def _load_floats(self, weight: Tensor, device: torch.device, dtype: torch.dtype | None) -> None:
        if weight.shape != (shape := self.weight.shape):
            raise ValueError(f"weight has the shape {tuple(weight.shape)}, but the layer's has {tuple(shape)}")
        old: Any = self._parameters.get("weight")
        if old is None:
            if self._scheme is None:
                raise ValueError("weight is floats, but the layer has no kind of weights yet; use from_linear()")
            self._hold(rounded(weight if self._rows_are_outputs else weight.t(), Scheme(*self._scheme)), device, dtype)
        elif dtensor.is_sharded(old) and not dtensor.is_sharded(weight):
            dtensor.scatter(old, weight)
        else:
            old.copy_(weight)

    def _load_bias(self, bias: Tensor, device: torch.device, assigns: bool) -> None:
        old: Any = self._parameters.get("bias")
        if old is None or old.is_meta or assigns:
            new = bias.detach().to(device, copy=not assigns)
            self._parameters["bias"] = nn.Parameter(new, requires_grad=old is not None and old.requires_grad)
        elif dtensor.is_sharded(old) and not dtensor.is_sharded(bias):
            dtensor.scatter(old, bias)
        else:
            old.copy_(bias)
