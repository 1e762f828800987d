"""FSDP2's all-gather of a quantised weight, which moves the narrow values and their tables."""

import dataclasses
from typing import NamedTuple

import torch
from torch import Tensor

from gemmsmith.torch._formats import packed
from gemmsmith.torch._formats.stored import Stored
from gemmsmith.torch._weight.storage import Storage


class Template(NamedTuple):
    """What assemble() needs beside the bytes."""

    stored: Stored  #: A shard without its values.
    shapes: list[torch.Size]  #: Of the values and each table, as bytes, with the sharded dimension first.


def bytes_to_gather(shard: Storage) -> tuple[tuple[Tensor], Template]:
    """As one row, since a group of one rank would be handed back only the first of several tensors."""
    stored = shard.stored()
    parts = [stored.codes() if shard.is_transposed else stored.values, stored.scale, stored.zero_point]
    turned = (part.t() if shard.is_transposed else part for part in parts if part is not None)
    # A copy has plain strides even where an extent is 1, as a view as bytes needs.
    plain = [part.new_empty(part.shape).copy_(part).view(torch.uint8) for part in turned]
    template = Template(stored._replace(values=stored.values.new_empty(0, 0)), [part.shape for part in plain])
    return (torch.cat([part.flatten() for part in plain])[None],), template


def assemble(shard: Storage, gathered: Tensor, description: Template, out: Storage | None = None) -> Storage:
    """`gathered` has a row for each rank."""
    template, shapes = description
    columns = gathered.split([shape.numel() for shape in shapes], 1)
    parts = [one.flatten().clone().view(-1, shape[1]) for one, shape in zip(columns, shapes, strict=True)]
    if shard.gathered is None:
        raise RuntimeError("FSDP has cut this quantised weight in a way that gemmsmith does not know")
    extent, group = shard.gathered
    own_group, other_group = shard.oriented(template.group)
    rows = torch.arange(0, extent, group, device=parts[0].device) // own_group
    tables = [parts[1].view(template.scale.dtype)[rows], parts[2][rows] if len(parts) > 2 else None]
    if shard.is_transposed:
        tables = [None if table is None else table.t() for table in tables]
        whole = template.with_codes(parts[0][:extent].t())
    else:
        whole = template._replace(values=parts[0][:extent].view(template.values.dtype))
    whole = whole._replace(scale=tables[0], zero_point=tables[1], group=shard.oriented((group, other_group)))  # type: ignore[arg-type]
    if out is not None:
        packed.pack(whole, out.format, out.data.data)  # Autograd has saved these bytes, and must not see a change.
        return out
    storage = Storage.holding(whole, shard.is_transposed, is_constant=False)
    return dataclasses.replace(storage, whole_group=shard.whole_group)
