"""The keywords of matmul(), and their way to the compiled module."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import Framework, Result, Viewer, framework_of
from gemmsmith._operands import Gate, GatedActivation, GateGradient, Packed, Quantized
from gemmsmith._types import FOUR_BITS, INTEGERS, largest_magnitude, result_type, type_of


class Keywords(TypedDict, total=False):
    """`Any` is an array of a's kind. Scales, zero points and the bias may also be numbers."""

    dtype: Any
    alpha: complex
    beta: complex
    c: Any
    bias: Any
    post_ops: Sequence[str | tuple[Any, ...]]
    a_scale: Any
    a_zero_point: Any
    a_group: tuple[int, int]
    a_tensor_scale: Any
    a_group_sums: Any
    a_rows: Any
    offsets: Any
    b_scale: Any
    b_zero_point: Any
    b_group: tuple[int, int]
    b_tensor_scale: Any
    gate: Gate[Any]
    gate_gradient: GateGradient[Any]
    chosen_scale: Any
    power_of_two: bool
    out_scale: Any
    out_zero_point: Any
    out_group: tuple[int, int]
    overflow: Literal["standard", "saturate", "wrap"]
    rounding: Literal["nearest_even", "stochastic"]
    seed: int
    pre_activation: Any
    amax: Any
    a_row_sums: Any
    b_column_sums: Any
    math: Literal["strict", "ieee", "split", "tf32", "bf16", "f16", "fp8", "int8"]
    accumulation: Literal["strict", "relaxed"]
    reproducibility: Literal["deterministic", "invariant", "none"]
    b_is_constant: bool
    max_workspace_bytes: int
    max_processors: int
    kernel: str


_FLOAT_STEPS = {
    "a_scale",
    "b_scale",
    "out_scale",
    "a_tensor_scale",
    "b_tensor_scale",
    "post_ops",
    "gate",
    "gate_gradient",
}
_READ = {
    "c",
    "bias",
    "a_group_sums",
    "a_rows",
    "offsets",
    "gate.b",
    "gate.bias",
    "gate_gradient.values",
    "gate_gradient.gates",
}
_READ |= {f"{x}_{y}" for x in ("a", "b", "gate.b", "out") for y in ("scale", "zero_point", "tensor_scale")}
_WRITTEN = {
    "pre_activation",
    "amax",
    "a_row_sums",
    "b_column_sums",
    "chosen_scale",
    "gate.pre_activation",
    "gate_gradient.out",
}
_OP_ALIASES = {"silu": "swish", "gelu": "gelu_erf", "sigmoid": "logistic"}
_OP_ALIASES |= {"silu_gradient": "swish_gradient", "gelu_gradient": "gelu_erf_gradient"}


class Call:
    """The arguments of one product, with defaults filled in and Quantized operands taken apart."""

    __slots__ = ("a", "b", "dtype", "framework", "keywords", "like", "out")

    def __init__(self, a: Any, b: Any, out: Any, keywords: Mapping[str, Any]) -> None:
        self.keywords = {name: value for name, value in keywords.items() if value is not None}
        self.a = self._take_apart("a", a) if type(a) is Quantized else a
        self.b = self._take_apart("b", b) if type(b) is Quantized else b
        self.out = out
        self.dtype = self.keywords.pop("dtype", None)
        self.framework: Framework
        self.framework, self.like = framework_of("a", self.a)
        self._check_kind("b", self.b)
        if out is not None:
            self._check_kind("out", out)
            if self.dtype is not None and type_of("dtype", self.dtype) != type_of("out", out.dtype):
                raise ValueError(f"dtype is {self.dtype}, but out has {out.dtype}")
        if self.keywords:
            self._normalize_keywords()

    def _take_apart(self, name: str, operand: Quantized[Any]) -> Any:
        for part in ("group", "scale", "zero_point", "tensor_scale"):
            if (keyword := f"{name}_{part}") in self.keywords:
                raise ValueError(f"{keyword} is given, but {name} is a Quantized, which brings its own")
            if (value := getattr(operand, part)) is not None:
                self.keywords[keyword] = value
        return operand.values

    def _take_gate_apart(self, name: str, kind: type[GatedActivation], parts: Sequence[str]) -> None:
        if (gate := self.keywords.get(name)) is None:
            return
        if not isinstance(gate, kind):
            raise TypeError(f"{name} is a {type(gate).__name__}, but must be a gemmsmith.{kind.__name__}")
        self.keywords[name] = (_OP_ALIASES.get(gate.activation, gate.activation), gate.alpha, gate.limit, gate.offset)
        self.keywords |= {f"{name}.{part}": value for part in parts if (value := getattr(gate, part)) is not None}
        if type(b := self.keywords.get(f"{name}.b")) is Quantized:
            self.keywords["gate.b"] = self._take_apart("gate.b", b)
            if tuple(self.keywords.pop("gate.b_group")) != tuple(self.keywords.get("b_group", (1, 1))):
                raise ValueError(f"gate.b has groups of {b.group}, but must have those of b")

    def _check_kind(self, name: str, operand: object) -> None:
        if type(operand) is not type(self.like) and framework_of(name, operand)[0] is not self.framework:
            raise TypeError(f"{name} is an array of another library than a is; convert it")

    def _table(self, name: str, value: object) -> object:
        if isinstance(value, numbers.Real):
            return int(value) if name == "bias" and isinstance(value, numbers.Integral) else float(value)
        self._check_kind(name, value)
        return value

    def _step(self, step: object) -> tuple[Any, ...]:
        name, *rest = step if isinstance(step, tuple | list) and step else [step]
        if not isinstance(name, str):
            raise TypeError("each step of post_ops must be a name, or a tuple of a name and its arguments")
        return _OP_ALIASES.get(name, name), *(self._table("an argument of post_ops", value) for value in rest)

    def _normalize_keywords(self) -> None:
        keywords = self.keywords
        self._take_gate_apart("gate", Gate, ("b", "bias", "pre_activation"))
        self._take_gate_apart("gate_gradient", GateGradient, ("values", "gates", "out"))
        for name in _READ.intersection(keywords):
            keywords[name] = self._table(name, keywords[name])
        for name in _WRITTEN.intersection(keywords):
            self.framework.view(name, keywords[name], True)
        if isinstance(steps := keywords.pop("post_ops", ()), str):
            raise TypeError(f"post_ops is a string, but must be a list, such as [{steps!r}]")
        if steps := [self._step(step) for step in steps]:
            keywords["post_ops"] = steps
        if "c" in keywords:
            keywords.setdefault("beta", 1)
        elif self.out is None and keywords.get("beta", 0) != 0:
            raise ValueError("beta is given, but there is neither a c nor an out for it to scale")

    def result(self) -> Result:
        """The shape and the type of the `out` that was not given."""
        counts = (_length(name, self.keywords.get(name)) for name in ("offsets", "a_rows"))
        shape = _gemmsmith.result_shape(self.a.shape, self.b.shape, *counts)
        if self.dtype is None:
            has_float_step = bool(self.keywords) and self._has_float_step()
            type = result_type(type_of("a", self.a.dtype), type_of("b", self.b.dtype), has_float_step)
            if type == "s32" and self._may_pass_32_bits():
                type = "s64"
                if self.framework.nearest_type(type) != type:
                    raise ValueError(
                        "the sums may not fit in int32, and int64 is not enabled; enable it or give a dtype"
                    )
        elif (type := type_of("dtype", self.dtype)) in FOUR_BITS:
            raise ValueError(f"dtype is {self.dtype}; for a result of 4 bits, give a gemmsmith.Packed as out")
        return Result(shape, self.framework.nearest_type(type))

    def _may_pass_32_bits(self) -> bool:
        """Of a product of narrow integers. An array that is added counts only if it has 64 bits."""
        bound = self.a.shape[-1] * abs(self.keywords.get("alpha", 1))
        for name, operand in (("a", self.a), ("b", self.b)):
            bound *= largest_magnitude(type_of(name, operand.dtype), f"{name}_zero_point" in self.keywords)
        for name in ("c", "bias", "out_zero_point"):
            if isinstance(addend := self.keywords.get(name, 0), int | float):
                bound += abs(addend)
            elif type_of(name, addend.dtype) == "s64":
                return True
        return bool(bound >= 2**31)

    def _has_float_step(self) -> bool:
        addends = {name: x for name in ("c", "bias") if not isinstance(x := self.keywords.get(name, 0), int)}
        if any(isinstance(self.keywords.get(name), float) for name in ("alpha", "beta")):
            return True
        return not _FLOAT_STEPS.isdisjoint(self.keywords) or any(
            isinstance(addend, float) or type_of(name, addend.dtype) not in INTEGERS for name, addend in addends.items()
        )

    def note_writes(self) -> None:
        for written in (self.out, *(self.keywords[name] for name in _WRITTEN.intersection(self.keywords))):
            if written is not None:
                self.framework.note_write(framework_of("an output", written)[1])

    def described(self) -> tuple[object, object, object, dict[str, Any]]:
        """The arguments for planning, which allocates no result."""
        viewer = self.framework.planning_viewer(self.like)
        if self.out is None:
            shape, type = self.result()
            out: object = _gemmsmith.Array(0, type, shape, None, self.framework.device_of(self.like))
        else:
            out = self.framework.view("out", self.out, True)
        return viewer.view("a", self.a), viewer.view("b", self.b), out, view_keywords(viewer, self.keywords)


def _length(name: str, indices: Any) -> int | None:
    if indices is not None and len(getattr(indices, "shape", ())) != 1:
        raise ValueError(f"{name} must be a vector of int32")
    return None if indices is None else int(indices.shape[0])


def view_keywords(viewer: Viewer, keywords: dict[str, Any]) -> dict[str, Any]:
    def view(name: str, value: object) -> object:
        return viewer.view(name, value) if isinstance(value, viewer.array_type | Packed) else value

    viewed: dict[str, Any] = {
        name: view(name, value) if name in _READ or name in _WRITTEN else value
        for name, value in sorted(keywords.items())
    }
    if "post_ops" in viewed:
        viewed["post_ops"] = [tuple(view("an argument of post_ops", x) for x in step) for step in viewed["post_ops"]]
    return viewed
