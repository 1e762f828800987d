"""The bytes that a quantised weight and all its views share."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gemmsmith.torch._formats import packed
from gemmsmith.torch._formats.rounding import rounded_like
from gemmsmith.torch._formats.stored import Stored


@dataclasses.dataclass(eq=False)
class Storage:
    data: Tensor
    format: str
    #: The weight is k x n, as that of GPT-2's Conv1D is.
    is_transposed: bool = False
    #: In a shard, the groups of the whole weight. A shard's own are smaller if it was cut inside them.
    whole_group: tuple[int, int] | None = None
    #: In a shard of FSDP's, the extent and the group, along the weight's first dimension, of what is gathered.
    gathered: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        # What torch._dynamo.mark_static_address() sets. Without it, CUDA graphs would copy the bytes in each replay.
        self.data._dynamo_static_input_type = "unguarded"  # type: ignore[attr-defined]
        #: The same two for Dynamo, which skips its guards on the items of a dict that has not changed.
        self.operands = {"data": self.data, "format": self.format}
        own = packed.parse(self.format)
        self.stack, self.has_input_order = own.stack, own.has_input_order

    @classmethod
    def holding(cls, stored: Stored, is_transposed: bool = False, *, is_constant: bool = True) -> "Storage":
        format = packed.format_for(stored, stored.values.device, is_constant=is_constant)
        return cls(packed.pack(stored, format), format, is_transposed)

    @property
    def shape(self) -> tuple[int, int]:
        own = packed.parse(self.format)
        return (own.k, own.n) if self.is_transposed else (own.rows, own.k)

    def oriented(self, pair: Sequence[int]) -> tuple[int, int]:
        """From the weight's order of dimensions to that of Stored, or back."""
        return (pair[1], pair[0]) if self.is_transposed else (pair[0], pair[1])

    def stored(self) -> Stored:
        return packed.unpack(self.data, self.format)

    def dequantize(self, dtype: torch.dtype) -> Tensor:
        format = packed.transposed(self.format) if self.is_transposed else self.format
        weight: Tensor = torch.ops.gemmsmith.dequantize.default(self.data, format, dtype)
        return weight

    def copy(self) -> "Storage":
        """It does not wait for the device, so its kernels may not read early."""
        return dataclasses.replace(self, data=self.data.clone(), format=packed.changed(self.format, is_constant=False))

    def moved(self, device: torch.device) -> "Storage":
        """A copy, packed as suits the device."""
        if type(self.data) is not Tensor or device.type not in ("cpu", "cuda"):
            return dataclasses.replace(self.copy(), data=self.data.to(device))
        new = Storage.holding(self.stored().to(device))
        return dataclasses.replace(self, data=new.data, format=new.format)

    def replace(self, stored: Stored) -> None:
        """In place if the format stays, so that captured graphs see the new weights."""
        device = self.data.device
        format = packed.format_for(stored, device, is_constant=packed.parse(self.format).is_constant)
        if format == self.format and (torch.is_inference_mode_enabled() or not self.data.is_inference()):
            packed.pack(stored, format, self.data)
            torch.autograd.graph.increment_version(self.data)  # A backward pass may still need the old weights.
        else:
            self.data, self.format = packed.pack(stored.to(device), format), format
            self.__post_init__()

    def write(self, weight: Tensor, round: Callable[[Stored, Tensor], Stored]) -> None:
        """Quantises floats of the weight's shape. `round` takes the old weights and the new, and may widen them."""
        weight, old = weight.t() if self.is_transposed else weight, self.stored()
        if self.whole_group is None:
            self.replace(round(old, weight))
        elif not torch.equal(weight, old.dequantize(weight.dtype)):
            if old.group != self.whole_group:
                raise RuntimeError(
                    "this shard of a quantised weight shares scales with others, so it cannot be written"
                )
            self.replace(rounded_like(old, weight))

    def shard(self, start: Sequence[int], shape: Sequence[int]) -> "Storage":
        """A block of the weight, with the same values exactly. What lies past the weight's end repeats its edge."""
        stored = self.stored()
        cuts = zip(self.oriented(start), self.oriented(shape), stored.shape, stored.group, strict=True)
        rows, columns = (
            group if size == extent else size if group >= extent else math.gcd(group, first, size)
            for first, size, extent, group in cuts
        )
        block = cut(stored, self.oriented(start), self.oriented(shape), (rows, columns))
        shard = Storage.holding(block, self.is_transposed)
        return dataclasses.replace(shard, whole_group=self.whole_group or stored.group)


def cut(stored: Stored, start: Sequence[int], shape: Sequence[int], group: tuple[int, int]) -> Stored:
    """A block with these groups, each of which must lie within one of `stored`."""
    if stored.input_order is not None and (start[1], shape[1]) != (0, stored.in_features):
        raise NotImplementedError("a quantised weight whose inputs are reordered can be sharded only by outputs")

    def places(dimension: int, step: int) -> Tensor:
        all = torch.arange(start[dimension], start[dimension] + shape[dimension], step, device=stored.values.device)
        return all.clamp_(max=stored.shape[dimension] - 1)

    rows, columns = (places(dimension, group[dimension]) // stored.group[dimension] for dimension in (0, 1))
    block = stored.with_codes(stored.codes()[places(0, 1)][:, places(1, 1)])
    return block.with_tables(lambda table: table[rows][:, columns])._replace(group=group)
