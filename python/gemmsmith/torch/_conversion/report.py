"""What convert() has made of a model."""

import collections
import dataclasses
import re
from typing import Any

from torch import nn

from gemmsmith.torch._conversion.fusion import FusedMlp, FusedSequential, GatedMlp
from gemmsmith.torch._conversion.selection import REASON, SKIPPED, is_linear
from gemmsmith.torch._layers.experts import IMPLEMENTATION, is_experts
from gemmsmith.torch._layers.fused import FusedLinear
from gemmsmith.torch._layers.quantized import Quantized
from gemmsmith.torch._weight.tensor import QuantizedWeight, kind_of


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    state: str  #: A kind of weights, such as "int4"; or "float", "fp8 training", "left", or "unloaded".
    reason: str | None  #: Why it was left, or kept float.
    bytes: int  #: Of its matrices. One that is tied counts once.
    float_bytes: int


@dataclasses.dataclass(frozen=True)
class Report:
    layers: tuple[Entry, ...]  #: Each module that holds a matrix.
    fused: tuple[str, ...]  #: The parents that fuse their children's activations.

    @property
    def bytes_saved(self) -> int:
        return sum(entry.float_bytes - entry.bytes for entry in self.layers)

    def __str__(self) -> str:
        """Names that differ only in their numbers share a line."""
        alike = collections.defaultdict(list)
        for entry in self.layers:
            alike[re.sub(r"\b\d+\b", "*", entry.name), entry.state, entry.reason].append(entry)
        rows = [
            (
                name if len(entries) > 1 else entries[0].name,
                len(entries),
                state,
                sum(one.bytes for one in entries),
                reason,
            )
            for (name, state, reason), entries in alike.items()
        ]
        width = max((len(row[0]) for row in rows), default=0)
        lines = [
            f"{name:<{width}} {count:>4} x {state:<12} {size / 1e6:>9.2f} MB  {reason or ''}".rstrip()
            for name, count, state, size, reason in rows
        ]
        total = sum(entry.float_bytes for entry in self.layers)
        return "\n".join(
            [*lines, f"{self.bytes_saved / 1e6:.2f} of {total / 1e6:.2f} MB saved; {len(self.fused)} parents fuse"]
        )


def report(model: nn.Module) -> Report:
    """What is converted, what was left and why, and the bytes saved. Of a sharded model, this rank's bytes."""
    entries = []
    counted: set[int] = set()
    for name, module in model.named_modules():
        state, reason = "left", vars(module).get(REASON)
        if isinstance(module, Quantized):
            state = module.kind() or ("float" if "weight" in module._parameters else "unloaded")
        elif isinstance(module, FusedLinear):
            state = "float"
        elif is_experts(module) and reason != SKIPPED and module.config._experts_implementation == IMPLEMENTATION:
            state = kind_of(module.down_proj) or "float"
        elif reason is None:
            reason = "convert() has not seen it" if is_linear(module) or is_experts(module) else "it is no linear layer"
        if state == "float" and "_trains_in_fp8" in vars(module):
            state = "fp8 training"
        matrices = [parameter for parameter in module.parameters(recurse=False) if parameter.dim() > 1]
        own: list[Any] = [getattr(one, "_local_tensor", one) for one in matrices if id(one) not in counted]
        counted.update(map(id, matrices))
        if matrices or state != "left":
            size = sum((one._storage.data if isinstance(one, QuantizedWeight) else one).nbytes for one in own)
            reason = reason if state in ("left", "float") else None
            entries.append(Entry(name, state, reason, size, sum(one.numel() * one.itemsize for one in own)))
    parents = (FusedMlp, FusedSequential, GatedMlp)
    return Report(tuple(entries), tuple(name for name, module in model.named_modules() if isinstance(module, parents)))
