"""Finds the quantised layers in a checkpoint's files, and reads them one at a time."""

import collections
import contextlib
import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import safetensors
import torch
from torch import Tensor, nn
from transformers import core_model_loading as loading

from gemmsmith.torch._conversion import selection
from gemmsmith.torch._formats.foreign import Parts, join_experts
from gemmsmith.torch._formats.readers import Reader
from gemmsmith.torch._formats.stored import Stored
from gemmsmith.torch._layers import experts
from gemmsmith.torch._layers.quantized_saving import MARKER_SHAPE
from gemmsmith.torch._layers.quantized_state import WEIGHT_KEYS

#: Only a quantised layer has one of these.
_SIGNS = {
    *("qweight", "qzeros", "scales", "g_idx", "blocks", "format", "values", "weight_packed", "weight_scale"),
    *("weight_scale_inv", "weight_scale_2", "weight_global_scale", "weight_zero_point", "pre_quant_scale"),
}
#: For a quantised cache of keys and values. Ours stays float.
_CACHE_PARTS = {"k_scale", "v_scale", "kv_scale", "k_bias", "v_bias"}
_STACKED = re.compile(rf"(.*\.experts\.\w+_proj)(?:_(blocks|scales|scale_inv|{'|'.join(WEIGHT_KEYS)}))?")
_FLOATS = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2}


class Saved(NamedTuple):
    key: str
    path: str
    shape: tuple[int, ...]
    dtype: str  #: As safetensors names it.

    @property
    def bytes(self) -> int:
        return torch.Size(self.shape).numel() * (_FLOATS | {"I32": 4, "I64": 8}).get(self.dtype, 1)


class Layer(NamedTuple):
    """A linear layer, or a stack of experts, as the checkpoint has it."""

    name: str
    parts: dict[str, Saved]
    is_stack: bool

    @property
    def is_quantized(self) -> bool:
        weight = self.parts.get("weight")
        is_odd = weight is not None and (weight.dtype not in _FLOATS or weight.shape == MARKER_SHAPE)
        return is_odd or not _SIGNS.isdisjoint(self.parts)


@dataclasses.dataclass
class Source:
    """The layers that one parameter of the model is made of."""

    module: nn.Module
    parameter: str
    #: By the expert's number and its half, if each expert is saved by itself. Else the key is None.
    layers: dict[tuple[int, int] | None, Layer] = dataclasses.field(default_factory=dict)

    @property
    def saved(self) -> list[Saved]:
        return [saved for layer in self.layers.values() for saved in layer.parts.values()]


def _layers_in(paths: Sequence[str]) -> list[Layer]:
    found: dict[tuple[str, bool], dict[str, Saved]] = collections.defaultdict(dict)
    for path in paths:
        if not str(path).endswith(".safetensors"):
            raise ValueError(f"{path} is no safetensors file, as those of a quantised checkpoint must be")
        with safetensors.safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118
                stacked, tensor = _STACKED.fullmatch(key), file.get_slice(key)
                name, part = (stacked[1], stacked[2] or "weight") if stacked else key.rpartition(".")[::2]
                saved = Saved(key, path, tuple(tensor.get_shape()), tensor.get_dtype())
                found[name, bool(stacked)]["weight_scale_inv" if part == "scale_inv" else part] = saved
    return [Layer(name, parts, is_stack) for (name, is_stack), parts in found.items()]


def _place_among_experts(layer: Layer, converter: Any, pattern: str) -> tuple[int, int]:
    """From what transformers would do to the layer's floats."""
    steps = [(type(step), step.dim if hasattr(step, "dim") else None) for step in converter.operations]
    if layer.is_stack or steps not in (
        [(loading.MergeModulelist, 0)],
        [(loading.MergeModulelist, 0), (loading.Concatenate, 1)],
    ):
        raise ValueError(f"{layer.name} is quantised, but transformers would have to split or rearrange its weights")
    return int(re.findall(r"\.(\d+)\.", layer.name)[-1]), converter.source_patterns.index(pattern)


def find_sources(model: Any, paths: Sequence[str], conversions: Sequence[Any]) -> dict[str, Source]:
    """Those with quantised layers, by the names of their parameters. `conversions` are transformers' own."""
    renamings = [one for one in conversions if isinstance(one, loading.WeightRenaming)]
    converters = [one for one in conversions if isinstance(one, loading.WeightConverter)]
    state, modules = model.state_dict(), dict(model.named_modules(remove_duplicate=False))
    sources: dict[str, Source] = {}

    def renamed(key: str) -> tuple[str, str | None]:
        name, pattern = loading.rename_source_key(key, renamings, converters, model.base_model_prefix, state)
        return (
            (name, pattern) if name in state else loading.rename_source_key(key, [], [], model.base_model_prefix, state)
        )

    for layer in _layers_in(paths):
        if not layer.is_quantized:
            continue
        name, pattern = renamed(layer.name if layer.is_stack else f"{layer.name}.weight")
        owner, _, parameter = name.rpartition(".")
        module = modules.get(owner) if name in state else None
        if module is None or not (selection.is_linear(module) or experts.is_experts(module)):
            # Layers that this model lacks, such as another head, are left out. So are tensors that it has of its own.
            is_foreign = any(renamed(saved.key)[0] not in state for saved in layer.parts.values())
            if module is not None or (is_foreign and owner in modules):
                raise ValueError(f"{layer.name} is quantised, but is no linear layer or expert")
            continue
        place = None
        if pattern is not None and "format" not in layer.parts:
            place = _place_among_experts(
                layer, next(one for one in converters if pattern in one.source_patterns), pattern
            )
        left = _CACHE_PARTS | ({"bias"} if getattr(module, "bias", None) is not None else set())
        own = layer._replace(parts={part: saved for part, saved in layer.parts.items() if part not in left})
        sources.setdefault(name, Source(module, parameter)).layers[place] = own
    return sources


def _read_matrix(read: Reader, name: str, tensors: dict[str, Tensor], n: int, k: int) -> Stored:
    parts = Parts(tensors)
    bias = parts.pop("bias", None)  # AutoGPTQ gives every layer one.
    stored = read(name, parts, n, k)
    if stored.shape != (n, k):
        raise ValueError(f"its weights are {stored.shape[0]} x {stored.shape[1]}, but the model's are {n} x {k}")
    if bias is not None and bias.any():
        raise ValueError("it has a bias, but the model's layer has none")
    if parts:
        raise ValueError(f"it has {', '.join(parts)}, which its scheme does not explain")
    return stored


def _named(name: str, work: Callable[..., Stored], *arguments: Any) -> Stored:
    try:
        return work(*arguments)
    except ValueError as error:
        raise ValueError(f"the quantised layer {name} cannot be loaded: {error}") from None


def read_source(name: str, source: Source, read: Reader, device: torch.device) -> Stored:
    """The files are open only meanwhile, so that their pages do not stay mapped."""
    with contextlib.ExitStack() as open_files:
        paths = {saved.path for saved in source.saved}
        files = {path: open_files.enter_context(safetensors.safe_open(path, "pt")) for path in paths}

        def tensors_of(layer: Layer) -> dict[str, Tensor]:
            return {part: files[saved.path].get_tensor(saved.key).to(device) for part, saved in layer.parts.items()}

        def checked(layer: str, tensors: dict[str, Tensor], n: int, k: int) -> Stored:
            stored = _read_matrix(read, layer, tensors, n, k)
            stored.check(n)
            return stored

        module: Any = source.module
        whole = source.layers.get(None)
        if whole is not None and not whole.is_stack:
            shape = (module.nf, module.nx) if selection.is_conv1d(module) else module.weight.shape
            return _named(whole.name, checked, whole.name, tensors_of(whole), *shape)
        stack, (n, k) = experts.stacks_of(module)[source.parameter], experts.matrix_shape(module, source.parameter)
        if whole is not None and not whole.parts.keys().isdisjoint(WEIGHT_KEYS):
            stored = _named(whole.name, _read_matrix, read, whole.name, tensors_of(whole), stack.experts * n, k)
        elif whole is not None:
            tensors = tensors_of(whole)
            if odd := [saved.key for saved in whole.parts.values() if saved.shape[:1] != (stack.experts,)]:
                raise ValueError(f"{odd[0]} must have {stack.experts} experts along its first dimension")
            slices = ({part: tensor[expert] for part, tensor in tensors.items()} for expert in range(stack.experts))
            stored = join_experts([[_named(whole.name, checked, whole.name, one, n, k)] for one in slices])
        else:
            places = [[(expert, half) for half in range(stack.parts)] for expert in range(stack.experts)]
            if odd_places := source.layers.keys() ^ {place for row in places for place in row}:
                expert = min(place[0] for place in odd_places if place)
                raise ValueError(f"{name} has {stack.experts} experts, but number {expert} is missing, float or extra")
            layers = ([source.layers[place] for place in row] for row in places)
            matrices = [
                [_named(one.name, checked, one.name, tensors_of(one), n // stack.parts, k) for one in row]
                for row in layers
            ]
            stored = _named(name, join_experts, matrices)
        return _named(name, experts.checked, module, source.parameter, stored)
