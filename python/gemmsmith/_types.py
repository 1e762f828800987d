"""Element types. Inside the package each goes by the library's name."""

import functools
from typing import Any

import numpy as np

# The names that NumPy, ml_dtypes, PyTorch and JAX share.
LONG_NAMES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "e8m0": "float8_e8m0fnu",
    "e2m1": "float4_e2m1fn",
    "e3m0": "float4_e3m0",
    "s4": "int4",
    "u4": "uint4",
    "s8": "int8",
    "u8": "uint8",
    "s16": "int16",
    "s32": "int32",
    "s64": "int64",
    "bool": "bool",
}
_SHORT_NAMES = {long: short for short, long in LONG_NAMES.items()}

FLOATS = {"f16", "bf16", "f32", "f64"}
FP8 = {"e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"}
FOUR_BITS = {"s4", "u4", "e2m1", "e3m0"}
NARROW_INTEGERS = {"s4", "u4", "s8", "u8"}
INTEGERS = NARROW_INTEGERS | {"s16", "s32", "s64"}
#: The least and the largest value.
RANGES = {"s4": (-8, 7), "u4": (0, 15), "s8": (-128, 127), "u8": (0, 255)}


@functools.cache
def type_of(name: str, dtype: Any) -> str:
    """`dtype` is any framework's, or its name, or the library's. `name` is the argument that has it."""
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        word = str(dtype).removeprefix("torch.")
    else:
        word = np.dtype(dtype).name
    if (short := _SHORT_NAMES.get(word, word)) not in LONG_NAMES:
        raise ValueError(f"{name}: gemmsmith does not take {word}; use one of {', '.join(_SHORT_NAMES)}")
    return short


def largest_magnitude(type: str, has_zero_point: bool) -> int:
    """Of a narrow integer, less its zero point, which lies in the same range."""
    least, largest = RANGES[type]
    return largest - least if has_zero_point else max(-least, largest)


@functools.cache
def result_type(a: str, b: str, has_float_step: bool) -> str:
    types = {a, b}
    if types <= INTEGERS and not has_float_step:
        return "s32" if types <= NARROW_INTEGERS else "s64"
    if types & {"c64", "c128"}:
        return "c128" if "c128" in types else "c64"
    if types & {"f64", "s32", "s64"}:
        return "f64"
    floats = types & FLOATS
    return floats.pop() if len(floats) == 1 and "s16" not in types else "f32"
