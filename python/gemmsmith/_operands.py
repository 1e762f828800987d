"""The operands that are more than one array."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Generic, Literal, TypeVar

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
    """Stands for (values - zero_point) * scale * tensor_scale.

    The first two tables have an entry for each `group` of rows and columns, and the last one for each matrix.
    """

    values: Array | Packed[Array]
    scale: Array
    zero_point: Array | None = None
    group: tuple[int, int] = (1, 1)
    tensor_scale: Array | None = None


@dataclass(frozen=True, eq=False)
class GatedActivation:
    """activation(min(gate, limit)) * (clamp(value, -limit, limit) + offset). `alpha` is the activation's parameter."""

    _: KW_ONLY
    activation: Literal["silu", "gelu", "gelu_tanh", "relu"] = "silu"
    alpha: float | None = None
    limit: float = math.inf
    offset: float = 0


@dataclass(frozen=True, eq=False)
class Gate(GatedActivation, Generic[Array]):
    """A second product of the same a, which gives the gates. The first gives the values.

    Each field has the dtype, the shape and the strides of matmul()'s argument of the same name.
    """

    b: Array | Packed[Array] | Quantized[Array]
    bias: Array | None = None
    pre_activation: Array | None = None


@dataclass(frozen=True, eq=False)
class GateGradient(GatedActivation, Generic[Array]):
    """Takes a product for the gradient of a gate's result. matmul() then returns the gradient of the values."""

    values: Array  #: The pre-activations that the forward product stored.
    gates: Array
    out: Array  #: Receives the gradient of the gates. It has the dtype and the strides of matmul()'s result.
