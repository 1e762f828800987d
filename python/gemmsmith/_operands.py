"""The operands that are more than one array."""

from dataclasses import dataclass
from typing import Generic, TypeVar

Array = TypeVar("Array")


@dataclass(frozen=True, eq=False)
class Packed(Generic[Array]):
    """A matrix, or a batch of them, in the bytes of a contiguous array.

    `strides` count elements. Two 4-bit elements share a byte, the even one in its low half. `packing` is 0, or the
    code of an opaque layout that pack() chose, which every device and every release can read.
    """

    data: Array
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    packing: int = 0


@dataclass(frozen=True, eq=False)
class Quantized(Generic[Array]):
    """Stands for (values - zero_point) * scale. The tables have an entry for each `group` of rows and columns."""

    values: Array | Packed[Array]
    scale: Array
    zero_point: Array | None = None
    group: tuple[int, int] = (1, 1)
