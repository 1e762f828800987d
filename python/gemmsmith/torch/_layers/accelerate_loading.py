"""Accelerate's load_checkpoint_in_model(), which assigns each tensor by its name when it is given a device map.

It would cast saved values to whatever a module holds, and skip those that the module lacks. So quantised weights go
through load_state_dict() instead, which takes their keys one at a time.
"""

import functools
import sys
from collections.abc import Collection
from typing import Any

from torch import nn

from gemmsmith.torch._weight.callers import is_called_by

_MODULE = "accelerate.utils.modeling"
_KEYS = "_gemmsmith_loaded_keys"


@functools.cache
def _wrap_assignment() -> None:
    loader: Any = sys.modules[_MODULE]
    assign = loader.set_module_tensor_to_device

    @functools.wraps(assign)
    def load(module: nn.Module, tensor_name: str, device: Any, value: Any = None, *rest: Any, **named: Any) -> Any:
        path, _, key = tensor_name.rpartition(".")
        owner: Any = module.get_submodule(path)
        if key in vars(owner).get(_KEYS, ()):
            if value is None and key not in owner._parameters:  # It is set aside, to be assigned later.
                return None
            # Experts that were saved as floats stay floats.
            if value is not None and not (value.dim() == 3 and key in owner._parameters and value.numel() > 1):
                return owner.load_state_dict({key: value.to(device)}, strict=False)
        return assign(module, tensor_name, device, value, *rest, **named)

    loader.set_module_tensor_to_device = load


def offer_keys(module: nn.Module, keys: Collection[str], destination: dict[str, Any], prefix: str) -> None:
    """For a module that is writing its state dict. If that function asked for it, the module will get these keys."""
    if is_called_by(f"{_MODULE}.load_checkpoint_in_model"):
        _wrap_assignment()
        vars(module)[_KEYS] = keys
        for key in keys:
            destination.setdefault(prefix + key, None)
