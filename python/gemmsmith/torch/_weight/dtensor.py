"""Saving and loading a quantised weight that FSDP2 or tensor parallelism has sharded. It is saved whole."""

import sys
from typing import Any

import torch
from torch import Tensor, distributed

from gemmsmith.torch._formats.stored import Stored, groups_in
from gemmsmith.torch._weight.tensor import QuantizedWeight


def is_sharded(weight: Tensor) -> bool:
    return isinstance(weight, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def _own_block(weight: Any) -> tuple[slice, ...]:
    from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

    shape, start = compute_local_shape_and_global_offset(weight.shape, weight.device_mesh, weight.placements)
    return tuple(slice(first, first + size) for first, size in zip(start, shape, strict=True))


def _paste(whole: Stored, codes: Tensor, block: tuple[slice, ...], part: Stored) -> None:
    """A group's entries come from the part in which the group starts."""
    codes[block] = part.codes()[: block[0].stop - block[0].start, : block[1].stop - block[1].start]
    targets, sources = [], []
    for span, group, own_group in zip(block, whole.group, part.group, strict=True):
        targets.append(torch.arange(groups_in(span.start, group), groups_in(span.stop, group), device="cpu"))
        sources.append((targets[-1] * group - span.start) // own_group)
    for table, own in ((whole.scale, part.scale), (whole.zero_point, part.zero_point)):
        if table is not None and own is not None:
            table[targets[0][:, None], targets[1]] = own[sources[0][:, None], sources[1]]


def gather(weight: Any, is_transposed: bool) -> Stored | Tensor:
    """The whole weight, on the CPU. Every rank must call it. It is floats if any shard is, as an uneven one may be."""
    local, block = weight._local_tensor, _own_block(weight)
    is_quantized = isinstance(local, QuantizedWeight)
    shards: list[Any] = [(block, local.cpu() if is_quantized else local.detach().cpu())]
    for dimension, placement in enumerate(weight.placements):
        if not placement.is_replicate():
            lists: list[Any] = [None] * weight.device_mesh.size(dimension)
            distributed.all_gather_object(lists, shards, weight.device_mesh.get_group(dimension))
            shards = [shard for one in lists for shard in one]
    if not all(isinstance(part, QuantizedWeight) for _, part in shards):
        floats = torch.empty(weight.shape, dtype=weight.dtype, device="cpu")
        for block, part in shards:
            floats[block] = part
        return floats
    storage = shards[0][1]._storage
    first, (n, k) = storage.stored(), storage.oriented(weight.shape)
    group = storage.whole_group or first.group
    whole = first.with_tables(lambda table: table.new_empty(groups_in(n, group[0]), groups_in(k, group[1])))
    whole, codes = whole._replace(group=group), torch.empty(n, k, dtype=torch.uint8, device="cpu")
    for block, part in shards:
        _paste(whole, codes, block[::-1] if is_transposed else block, part._storage.stored())
    gathered: Stored = whole.with_codes(codes)
    return gathered


@torch.no_grad()
def scatter(weight: Any, whole: Tensor) -> None:
    """Takes this rank's share of a whole tensor, which may be a QuantizedWeight."""
    weight._local_tensor.copy_(whole[_own_block(weight)])
