"""Which of a model's linear layers convert() leaves alone, and which it keeps float."""

import collections
import fnmatch
from collections.abc import Collection

from torch import nn

from gemmsmith.torch._conversion.fusion import is_watched
from gemmsmith.torch._layers.fused import FusedLinear

_HEAD_NAMES = {"lm_head", "embed_out", "head", "classifier", "score", "qa_outputs"}


def is_conv1d(module: nn.Module) -> bool:
    """GPT-2's linear layer, whose weight is k x n."""
    return (type(module).__module__, type(module).__name__) == ("transformers.pytorch_utils", "Conv1D")


def is_linear(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear | FusedLinear) or is_conv1d(module)


def matching(model: nn.Module, argument: str, patterns: Collection[str], *, must_match: bool = True) -> set[nn.Module]:
    """The modules of which a pattern matches the name, or its end from a dot on, and all that they contain."""
    if isinstance(patterns, str):
        raise TypeError(f"{argument} is a string, but must be a list, such as [{patterns!r}]")
    found: set[nn.Module] = set()
    for pattern in patterns:
        matches = [
            module
            for name, module in model.named_modules(remove_duplicate=False)
            if fnmatch.fnmatchcase(name, pattern) or fnmatch.fnmatchcase(name, f"*.{pattern}")
        ]
        if must_match and not matches:
            raise ValueError(f"{argument} has {pattern!r}, which matches no name in model.named_modules()")
        found.update(inner for module in matches for inner in module.modules())
    return found


def reason_to_leave(module: nn.Module) -> str | None:
    """Why a linear layer may compute something else than ours would."""
    if type(module) not in (nn.Linear, *FusedLinear._classes) and not is_conv1d(module):
        return "it is a subclass"
    if is_watched(module) or module._state_dict_hooks or module._load_state_dict_pre_hooks:
        return "it has hooks"
    weight = module._parameters.get("weight")
    if type(weight) is not nn.Parameter or not weight.is_floating_point() or weight.itemsize < 2:
        return "its weight is no plain float parameter"
    if module._modules or module._buffers or module._parameters.keys() - {"weight", "bias"}:
        return "it holds more than a weight and a bias"
    return None


def reasons_to_keep_float(model: nn.Module) -> dict[nn.Module, str]:
    owners = collections.Counter(id(one) for module in model.modules() for one in module.parameters(recurse=False))
    reasons = {
        module: "its weight is tied"
        for module in model.modules()
        if is_linear(module) and owners[id(module._parameters.get("weight"))] > 1
    }
    for parent in model.modules():
        heads = [child for name, child in parent.named_children() if name in _HEAD_NAMES]
        if callable(getattr(type(parent), "get_output_embeddings", None)):
            heads.append(parent.get_output_embeddings())  # type: ignore[operator]
        for head in heads:
            # PEFT's wrappers hold the layer among others, and a head of several layers ends with the output.
            head = getattr(head, "base_layer", getattr(head, "original_module", head))
            if isinstance(head, nn.Module) and (layers := list(filter(is_linear, head.modules()))):
                reasons[layers[-1]] = "it is the output head"
    for parent in model.modules():
        adapter_names = getattr(type(parent), "adapter_layer_names", ())
        for name, child in parent.named_children():
            if name in adapter_names or name.startswith("lora_") or "adapter" in name:
                reasons.update(dict.fromkeys(child.modules(), "it is an adapter"))
    return reasons
