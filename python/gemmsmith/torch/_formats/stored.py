"""A quantised layer's weights as they are saved, which is the same on every device. docs/layers.md has the format."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from gemmsmith._types import FP8, type_of

_VERSION = 1
REQUIRED_KEYS = ("format", "values", "scale")
OPTIONAL_KEYS = ("zero_point", "bias", "input_order", "input_scale", "tensor_scale")
#: Stored.quantizes_input: never; by the groups of the weights or by `input_scale`; or wherever and however is fastest.
NEVER, ALWAYS, IF_FASTER = range(3)
_FP4_SCALES = (torch.float8_e8m0fnu, torch.float8_e4m3fn)
#: Of a value less its zero point, for the types that torch.finfo() does not know.
_LARGEST_VALUES = {"e2m1": 6, "u4": 15, "s8": 128, "u8": 255}
_LARGEST_FLOAT16 = torch.finfo(torch.float16).max


def expect(name: str, tensor: Tensor, shape: tuple[int, ...], dtype: torch.dtype | None = None) -> None:
    """Without a dtype, any float of 16 bits or more will do."""
    has_dtype = tensor.dtype is dtype if dtype else tensor.is_floating_point() and tensor.itemsize > 1
    if tensor.shape != shape or not has_dtype:
        raise ValueError(
            f"{name} is {tensor.dtype} of the shape {tuple(tensor.shape)}, but must be {dtype or 'floats'} of {shape}"
        )


def groups_in(extent: int, group: int) -> int:
    return -(-extent // group)


def split_nibbles(pairs: Tensor) -> Tensor:
    return torch.stack((pairs & 15, pairs >> 4), dim=-1).flatten(-2)


def join_nibbles(codes: Tensor) -> Tensor:
    codes = torch.nn.functional.pad(codes, (0, codes.shape[1] % 2))
    return codes[:, 0::2] | codes[:, 1::2] << 4


def fp4_values(codes: Tensor, dtype: torch.dtype) -> Tensor:
    """The codes 0 to 7 stand for 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and the next bit negates."""
    low = (codes & 7).view(torch.int8)
    magnitude = low.maximum(2 * low - 4).maximum(4 * low - 16).to(dtype).mul_(0.5)
    return torch.where(codes > 7, -magnitude, magnitude)


def spread(table: Tensor, group: tuple[int, int], shape: Sequence[int]) -> Tensor:
    """Each entry of a table repeated over its group, or left to broadcast."""
    for dimension in (0, 1):
        if group[dimension] > 1 and table.shape[dimension] > 1:
            table = table.repeat_interleave(group[dimension], dimension).narrow(dimension, 0, shape[dimension])
    return table


def saved_keys(header: Tensor) -> tuple[str, ...]:
    """Those of a layer with this `format`. A malformed one asks for no optional key, and is refused later."""
    present = int(header[-1]) if header.shape == (7,) else 0
    return REQUIRED_KEYS + tuple(key for key in OPTIONAL_KEYS if present & _bits_for([key]))


def _bits_for(keys: Container[str]) -> int:
    return sum(1 << place for place, key in enumerate(OPTIONAL_KEYS) if key in keys)


class Stack(NamedTuple):
    """The rows are those of several experts, one after the other."""

    experts: int
    #: How an expert's rows divide into gates, which come first, and values.
    halves: Literal["none", "concatenated", "interleaved"] = "none"

    @property
    def parts(self) -> int:
        return 1 if self.halves == "none" else 2

    def split(self, rows: Tensor) -> Tensor:
        """A view of a matrix, or of a table over it, by expert and half."""
        if self.halves == "interleaved":
            return torch.unflatten(rows, 0, (self.experts, -1, 2)).transpose(1, 2)
        return torch.unflatten(rows, 0, (self.experts, self.parts, -1))

    def join(self, parts: Tensor) -> Tensor:
        return (parts.transpose(1, 2) if self.halves == "interleaved" else parts).flatten(0, 2)


class Stored(NamedTuple):
    """Weight (row, column) is (value - zero point) * scale * tensor scale, for the input `input_order[column]`.

    Values of 4 bits are FP4 if they have no zero points.
    """

    in_features: int
    bits: int
    group: tuple[int, int]  #: The outputs and the inputs that share a scale.
    values: Tensor
    scale: Tensor
    zero_point: Tensor | None = None
    bias: Tensor | None = None
    input_order: Tensor | None = None  #: One, or one for each half of each expert.
    quantizes_input: int = NEVER
    input_scale: Tensor | None = None
    tensor_scale: Tensor | None = None  #: One, or one for each expert.
    stack: Stack | None = None  #: It is not saved, since the model knows it.

    @property
    def type(self) -> str:
        if self.bits == 4:
            return "e2m1" if self.zero_point is None else "u4"
        return type_of("values", self.values.dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.in_features

    def codes(self) -> Tensor:
        """A byte for each weight."""
        return split_nibbles(self.values)[:, : self.in_features] if self.bits == 4 else self.values.view(torch.uint8)

    def with_codes(self, codes: Tensor) -> "Stored":
        values = join_nibbles(codes) if self.bits == 4 else codes.view(self.values.dtype)
        return self._replace(values=values, in_features=codes.shape[1])

    def with_tables(self, change: Callable[[Tensor], Tensor]) -> "Stored":
        zero_point = None if self.zero_point is None else change(self.zero_point)
        if self.scale.itemsize == 1:  # Few operators take FP8.
            scale = change(self.scale.view(torch.uint8)).view(self.scale.dtype)
        else:
            scale = change(self.scale)
        return self._replace(scale=scale, zero_point=zero_point)

    def with_group_rows(self, rows: int) -> "Stored":
        """The same weights in groups of fewer rows, each of which must lie within one of the old."""
        places = torch.arange(0, self.shape[0], rows, device=self.scale.device) // self.group[0]
        return self.with_tables(lambda table: table[places])._replace(group=(rows, self.group[1]))

    def stacked(self, stack: Stack) -> "Stored":
        """With groups that reach across no expert's, nor any half's, edge."""
        rows = 1 if stack.halves == "interleaved" else self.shape[0] // stack.experts // stack.parts
        whole = self if rows % self.group[0] == 0 else self.with_group_rows(math.gcd(rows, self.group[0]))
        return whole._replace(stack=stack)

    def wide_scale(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """Each group's scale, times its tensor scale."""
        scale = self.scale.to(dtype)
        if self.tensor_scale is None:
            return scale
        return (scale.reshape(self.tensor_scale.numel(), -1) * self.tensor_scale.view(-1, 1)).view(scale.shape)

    def to(self, device: torch.device | str) -> "Stored":
        return Stored(*(part.to(device) if isinstance(part, Tensor) else part for part in self))  # type: ignore[arg-type]

    def dequantize(self, dtype: torch.dtype) -> Tensor:
        wide = torch.promote_types(dtype, torch.float32)
        if self.type == "e2m1":
            weight = fp4_values(self.codes(), wide)
        else:
            weight = (self.codes() if self.bits == 4 else self.values).to(wide)
        if self.zero_point is not None:
            weight -= spread(self.zero_point, self.group, self.shape)
        weight = weight.mul_(spread(self.wide_scale(wide), self.group, self.shape)).to(dtype)
        return (weight if self.input_order is None else self.reordered(weight, self.input_order.argsort())).contiguous()

    def reordered(self, matrix: Tensor, order: Tensor | None) -> Tensor:
        """Of a matrix of the weights' shape, the columns that an order of `input_order`'s shape names."""
        if order is None or self.stack is None:
            return matrix if order is None else matrix[:, order]
        parts = self.stack.split(matrix)
        return self.stack.join(parts.gather(3, order[:, :, None].long().expand(parts.shape)))

    def within_float16(self) -> "Stored":
        """The same weights. If float16 cannot hold one, a power of two moves from the scales into the tensor scale.

        A GPU widens weights to the activations' type, but applies that scale to the sums.
        """
        largest_value = _LARGEST_VALUES.get(self.type) or torch.finfo(self.values.dtype).max
        if self.tensor_scale is not None or not (self.scale.float().abs() * largest_value > _LARGEST_FLOAT16).any():
            return self
        peak = self.dequantize(torch.float64).abs().max().item()
        if not _LARGEST_FLOAT16 < peak <= torch.finfo(torch.float32).max:
            return self
        factor = 2.0 ** math.ceil(math.log2(peak / _LARGEST_FLOAT16))
        wide = self.scale.float() / factor
        narrow = wide.to(self.scale.dtype)
        return self._replace(
            scale=narrow if torch.equal(narrow.float(), wide) else wide,
            tensor_scale=wide.new_full((self.stack.experts,) if self.stack else (), factor),
        )

    def check(self, out_features: int) -> None:
        k, n = self.in_features, out_features
        if self.bits not in (4, 8) or min(self.group) < 1:
            raise ValueError(f"format has {self.bits} bits and groups of {self.group}; bits must be 4 or 8")
        if self.type not in FP8 | {"u4", "u8", "s8", "e2m1"}:
            raise ValueError(f"values is {self.values.dtype}, but must be uint8, int8 or FP8")
        is_unsigned = self.type in ("u4", "u8")
        columns = groups_in(k * self.bits, 8)
        expect("values", self.values, (n, columns), torch.uint8 if self.bits == 4 else self.values.dtype)
        table = (groups_in(n, self.group[0]), groups_in(k, self.group[1]))
        has_fp4_scale = self.type == "e2m1" and self.scale.dtype in _FP4_SCALES
        expect("scale", self.scale, table, self.scale.dtype if has_fp4_scale else None)
        if self.tensor_scale is not None:
            expect("tensor_scale", self.tensor_scale, (self.stack.experts,) if self.stack else (), torch.float32)
        if (self.zero_point is not None) != is_unsigned:
            raise ValueError("zero_point must be present if, and only if, the values are unsigned")
        if self.zero_point is not None:
            expect("zero_point", self.zero_point, table, torch.uint8)
            if self.bits == 4 and (self.zero_point > 15).any():
                raise ValueError("zero_point has an entry above 15, which 4 bits cannot hold")
        if self.bias is not None:
            expect("bias", self.bias, (n,))
        if (order := self.input_order) is not None:
            batch = (self.stack.experts, self.stack.parts) if self.stack else ()
            expect("input_order", order, (*batch, k), torch.int32)
            if (order.sort().values != torch.arange(k, device=order.device)).any():
                raise ValueError(f"input_order is no permutation of 0 to {k - 1}")
        if self.quantizes_input not in (NEVER, ALWAYS, IF_FASTER):
            raise ValueError(f"format has {self.quantizes_input} for how x is quantised, but must have 0, 1 or 2")
        if self.quantizes_input == ALWAYS and self.type not in FP8 | {"s8"}:
            raise ValueError("quantize_input needs weights of FP8 or int8")
        if self.input_scale is not None:
            expect("input_scale", self.input_scale, ())
            if self.quantizes_input != ALWAYS or self.type not in FP8:
                raise ValueError("input_scale needs FP8 weights and quantize_input")

    def state(self) -> dict[str, Tensor]:
        present = {
            key: tensor.clone(memory_format=torch.contiguous_format)
            for key in REQUIRED_KEYS[1:] + OPTIONAL_KEYS
            if (tensor := getattr(self, key)) is not None
        }
        header = [_VERSION, self.in_features, self.bits, *self.group, self.quantizes_input, _bits_for(present)]
        return {"format": torch.tensor(header, dtype=torch.int64, device=self.values.device), **present}

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> "Stored":
        header = state["format"].flatten().tolist()
        if header[:1] != [_VERSION]:
            raise ValueError(
                f"format starts with the version {header[:1]}, but this gemmsmith reads version {_VERSION}"
            )
        expect("format", state["format"], (7,), torch.int64)
        _, in_features, bits, group_rows, group_columns, quantizes_input, saved = header
        for key in OPTIONAL_KEYS:
            if (key in state) != bool(saved & _bits_for([key])):
                raise ValueError(
                    f"{key} is {'present' if key in state else 'missing'}, unlike when the layer was saved"
                )
        return cls(
            in_features,
            bits,
            (group_rows, group_columns),
            quantizes_input=quantizes_input,
            stack=None,
            **{key: tensor.detach() for key, tensor in state.items() if key != "format"},
        )
