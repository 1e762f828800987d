"""The experts of a transformers model. The module stays as it is, and its stacks of matrices become quantised weights.

Each is saved as a linear layer of all its rows is, under keys such as `down_proj_values`.
"""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from gemmsmith.torch._formats.rounding import Scheme, rounded
from gemmsmith.torch._formats.stored import REQUIRED_KEYS, Stack, Stored, saved_keys
from gemmsmith.torch._layers.accelerate_loading import offer_keys
from gemmsmith.torch._layers.quantized_saving import MARKER_SHAPE
from gemmsmith.torch._layers.quantized_state import WEIGHT_KEYS
from gemmsmith.torch._layers.write_through import WriteThrough
from gemmsmith.torch._weight.storage import Storage
from gemmsmith.torch._weight.tensor import QuantizedWeight

#: The name that transformers knows our forward() by.
IMPLEMENTATION = "gemmsmith"
#: In a module's attributes, the fields of the Scheme for floats that are loaded while it is on `meta`.
_SCHEME = "_gemmsmith_scheme"
_ARRIVED = "_gemmsmith_arrived"


def is_experts(module: nn.Module) -> bool:
    """Whether transformers lets us run it. Those that another quantiser has made have an interface of their own."""
    if not {"config", "has_gate", "has_bias", "is_transposed", "is_concatenated"} <= vars(module).keys():
        return False
    down = getattr(module, "down_proj", None)
    return isinstance(down, Tensor) and down.dim() == 3 and down.is_floating_point() and down.itemsize > 1


def stacks_of(module: Any) -> dict[str, Stack]:
    """By the names of the parameters."""
    experts = module.down_proj.shape[0]
    if not module.has_gate:
        return {"up_proj": Stack(experts), "down_proj": Stack(experts)}
    halves = "concatenated" if module.is_concatenated else "interleaved"
    return {"gate_up_proj": Stack(experts, halves), "down_proj": Stack(experts)}  # type: ignore[arg-type]


def matrix_shape(module: Any, name: str) -> tuple[int, int]:
    """The outputs and the inputs of one expert."""
    _, rows, columns = getattr(module, name).shape
    return (columns, rows) if module.is_transposed else (rows, columns)


def round_stack(module: Any, name: str, weight: Tensor, scheme: Scheme) -> Stored:
    rows = (weight.mT if module.is_transposed else weight).detach().flatten(0, 1)
    return rounded(rows, scheme, stacks_of(module)[name])


def checked(module: Any, name: str, stored: Stored) -> Stored:
    stack, (n, k) = stacks_of(module)[name], matrix_shape(module, name)
    if stored.in_features != k:
        raise ValueError(f"format has {stored.in_features} input features, but the experts have {k}")
    if stored.input_scale is not None:
        raise ValueError("experts cannot have an input_scale")
    stored._replace(stack=stack).check(stack.experts * n)
    return stored.stacked(stack)


def parameter_for(module: Any, stored: Stored, dtype: torch.dtype) -> nn.Parameter:
    assert stored.stack is not None
    experts, k = stored.stack.experts, stored.in_features
    n = stored.shape[0] // experts
    view = ((experts, k, n), (n * k, 1, k), 0) if module.is_transposed else ((experts, n, k), (n * k, k, 1), 0)
    return nn.Parameter(QuantizedWeight.over(Storage.holding(stored), dtype, view), requires_grad=False)


def hold(module: nn.Module, parameters: dict[str, nn.Parameter], scheme: Scheme | None = None) -> None:
    """With a scheme, the module is on `meta`, and awaits its weights."""
    for name, parameter in parameters.items():
        setattr(module, name, parameter)
    if _save_experts not in module._state_dict_hooks.values():
        module.register_state_dict_post_hook(_save_experts)
        module.register_load_state_dict_pre_hook(_load_experts)
        # torch.distributed.checkpoint looks each key of a state dict up, and uses nothing of what it finds.
        vars(module).update(dict.fromkeys(f"{name}_{key}" for name in stacks_of(module) for key in WEIGHT_KEYS))
    vars(module)[_SCHEME] = scheme and tuple(scheme)


def _take_write(module: Any, name: str, key: str, tensor: Tensor) -> None:
    storage = getattr(module, name)._storage
    with torch.no_grad():
        storage.replace(checked(module, name, Stored.from_state(storage.stored().state() | {key: tensor})))


def _save_experts(module: Any, destination: dict[str, Any], prefix: str, metadata: Any) -> None:
    keys = [f"{name}_{key}" for name in stacks_of(module) for key in WEIGHT_KEYS]
    offer_keys(module, (*stacks_of(module), *keys), destination, prefix)
    for name in stacks_of(module):
        if isinstance(weight := destination.get(prefix + name), QuantizedWeight):
            with torch.inference_mode(False):  # Writes are told by the version, which an inference tensor lacks.
                for key, tensor in weight._storage.stored().state().items():
                    after_write = functools.partial(_take_write, module, name, key, tensor)
                    destination[f"{prefix}{name}_{key}"] = WriteThrough.over(tensor, after_write)
            destination[prefix + name] = torch.zeros(MARKER_SHAPE, dtype=weight.dtype, device=weight.device)


def _load_stack(module: Any, name: str, state: dict[str, Tensor], floats: Tensor | None, assigns: bool) -> list[str]:
    """Returns the keys that are missing. They may come in a later call, from the next file of a large checkpoint."""
    old = getattr(module, name)
    if (earlier := vars(module).setdefault(_ARRIVED, {}).pop(name, {})).keys().isdisjoint(state):
        state = earlier | state
    if state or floats is None or floats.shape == MARKER_SHAPE:
        wanted = saved_keys(state["format"]) if "format" in state else REQUIRED_KEYS
        if missing := [key for key in wanted if key not in state]:
            vars(module)[_ARRIVED][name] = state
            return missing
        stored = checked(module, name, Stored.from_state(state))
    elif floats.shape != old.shape:
        raise ValueError(f"it has the shape {tuple(floats.shape)}, but the model's has {tuple(old.shape)}")
    elif old.is_meta and (scheme := vars(module)[_SCHEME]) is not None:
        stored = round_stack(module, name, floats, Scheme(*scheme))
    else:
        old.copy_(floats)
        return []
    if isinstance(old, QuantizedWeight) and not old.is_meta and not assigns:
        old._storage.replace(stored)
    else:
        dtype = floats.dtype if floats is not None and assigns else old.dtype
        setattr(module, name, parameter_for(module, stored if old.is_meta or assigns else stored.to(old.device), dtype))
    return []


def _keep_float_experts(model: nn.Module, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
    """Floats that were saved beside quantised layers were meant to stay floats."""
    if not any(key.endswith(".format") for key in state_dict):
        return
    for path, module in model.named_modules(prefix=prefix.removesuffix(".")):
        for name in stacks_of(module) if _SCHEME in vars(module) else ():
            old, saved = getattr(module, name), state_dict.get(f"{path}.{name}")
            if saved is not None and saved.shape == old.shape and (old.is_meta or isinstance(old, QuantizedWeight)):
                hold(module, {name: nn.Parameter(torch.empty(old.shape, dtype=old.dtype, device=old.device))})


def watch_loading(model: nn.Module) -> None:
    """Only the whole model sees what else a state dict has."""
    model.register_load_state_dict_pre_hook(_keep_float_experts)


def _load_experts(
    module: Any,
    state_dict: dict[str, Any],
    prefix: str,
    metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    errors: list[str],
) -> None:
    for name in stacks_of(module):
        state = {key: state_dict.pop(full) for key in WEIGHT_KEYS if (full := f"{prefix}{name}_{key}") in state_dict}
        old = getattr(module, name)
        if not state and not isinstance(old, QuantizedWeight) and not (old.is_meta and vars(module)[_SCHEME]):
            continue  # It is floats, as it is once sharded.
        try:
            with torch.no_grad():
                assigns = bool(metadata.get("assign_to_params_buffers"))
                missing = _load_stack(module, name, state, state_dict.get(prefix + name), assigns)
            missing_keys.extend(f"{prefix}{name}_{key}" for key in missing)
        except ValueError as error:
            errors.append(f"{prefix}{name}: {error}")
        state_dict[prefix + name] = getattr(module, name)  # PyTorch then copies it onto itself.
