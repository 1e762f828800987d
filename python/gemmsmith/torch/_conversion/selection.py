"""Which of a model's linear layers convert() leaves alone, and which it keeps float."""

import collections
import fnmatch
from collections.abc import Collection

from torch import nn

from gemmsmith.torch._conversion.fusion import is_watched
from gemmsmith.torch._layers import experts
from gemmsmith.torch._layers.fused import FusedLinear
from gemmsmith.torch._layers.quantized import Quantized
from gemmsmith.torch._weight.tensor import kind_of

#: The attribute in which convert() notes why it left a layer, or kept it float.
REASON = "_gemmsmith_reason"
SKIPPED = "it matches skip"
#: FP8 saves time in proportion to n k, and quantising costs it in proportion to n + k. This is their least ratio.
_LEAST_SIZE_FOR_FP8 = 512
#: Each expert is quantised for only its share of the rows, so it must be larger to gain.
_LEAST_EXPERT_SIZE_FOR_FP8 = 1280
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


def _is_plain(weight: object) -> bool:
    return type(weight) is nn.Parameter and weight.is_floating_point() and weight.itemsize >= 2


def reason_to_leave(module: nn.Module, skipped: Collection[nn.Module]) -> str | None:
    """Why a linear layer, or a module of experts, may compute something else than ours would."""
    if module in skipped:
        return SKIPPED
    if experts.is_experts(module):
        return None
    if type(module) not in (nn.Linear, *FusedLinear._classes) and not is_conv1d(module):
        return "it is a subclass"
    if is_watched(module) or module._state_dict_hooks or module._load_state_dict_pre_hooks:
        return "it has hooks"
    if not _is_plain(module._parameters.get("weight")):
        return "its weight is no plain float parameter"
    if module._modules or module._buffers or module._parameters.keys() - {"weight", "bias"}:
        return "it holds more than a weight and a bias"
    return None


def _reasons_to_keep_float(model: nn.Module, tied: Collection[str]) -> dict[nn.Module, str]:
    owners = collections.Counter(id(one) for module in model.modules() for one in module.parameters(recurse=False))
    reasons = {
        module: "its weight is tied"
        for name, module in model.named_modules()
        if is_linear(module) and (owners[id(module._parameters.get("weight"))] > 1 or f"{name}.weight" in tied)
    }
    for module in filter(experts.is_experts, model.modules()):
        if not all(_is_plain(module._parameters.get(name)) for name in experts.stacks_of(module)):
            reasons[module] = "its weights are no plain float parameters"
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


def candidates(model: nn.Module) -> list[nn.Module]:
    """The linear layers and the modules of experts that are not quantised."""
    return [
        module
        for module in model.modules()
        if (is_linear(module) and not isinstance(module, Quantized))
        or (experts.is_experts(module) and kind_of(module.down_proj) is None)  # type: ignore[arg-type]
    ]


def reasons(
    model: nn.Module, skipped: Collection[nn.Module], included: Collection[nn.Module], tied: Collection[str] = ()
) -> dict[nn.Module, str | None]:
    """For each candidate, why it must not become narrow, or None. `tied` names weights that will be tied later."""
    kept = _reasons_to_keep_float(model, tied)
    for module in included:
        if not experts.is_experts(module):
            kept.pop(module, None)
    return {module: reason_to_leave(module, skipped) or kept.get(module) for module in candidates(model)}


def gains_from_fp8(module: nn.Module) -> bool:
    """Whether training it in FP8 is faster."""
    if experts.is_experts(module):
        n, k = experts.matrix_shape(module, "down_proj")
        is_large = n * k >= _LEAST_EXPERT_SIZE_FOR_FP8 * (n + k)
        return bool(is_large and module.is_concatenated and n % 128 == k % 128 == 0)
    n, k = module.weight.shape  # type: ignore[misc]
    return bool(n * k >= _LEAST_SIZE_FOR_FP8 * (n + k) and n % 16 == k % 16 == 0)


def note_reasons(reasons: dict[nn.Module, str | None]) -> None:
    """A FusedLinear has the attributes of the layer that it replaced, so this may come before that."""
    for module, reason in reasons.items():
        vars(module)[REASON] = reason
