"""Lists the products of a step, and times each on gemmsmith and on PyTorch."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from gemmsmith._settings import recording_to
from gemmsmith.torch._enable.aten import OPERATORS
from gemmsmith.torch._enable.override import counters, disable, enable
from gemmsmith.torch._enable.timing import Contender, description_of, race


@dataclasses.dataclass
class Product:
    operator: str
    operands: str  #: The dtype and the shapes, with a ' after a matrix that is transposed in memory.
    calls: int = 0
    reason: str | None = None  #: Why it was left to PyTorch.
    #: Of one call, with the host's share. None where that side does not run it.
    seconds: float | None = None
    pytorch_seconds: float | None = None


def _snapshot(tensor: Tensor) -> Tensor:
    """A copy with the same strides, which later steps cannot change or free."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    memory = tensor.detach().as_strided((span if tensor.numel() else 0,), (1,)).clone()
    return memory.as_strided(tensor.shape, tensor.stride())


def _describe(tensors: list[Tensor]) -> str:
    def shape(tensor: Tensor) -> str:
        is_transposed = tensor.dim() > 1 and tensor.stride(-1) > tensor.stride(-2) and 1 not in tensor.shape[-2:]
        return "x".join(map(str, tensor.shape)) + "'" * is_transposed

    return f"{str(tensors[0].dtype).removeprefix('torch.')} {' '.join(map(shape, tensors))} on {tensors[0].device}"


class _Watcher(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        #: Each distinct call, with what repeats it and its device.
        self.seen: dict[object, tuple[Product, Callable[[], object], torch.device]] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(hasattr(kind, "__tensor_flatten__") for kind in types):
            return NotImplemented  # What a subclass makes of it comes back here.
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if not (func.namespace == "aten" and name in OPERATORS) and func.namespace != "gemmsmith":
            # Without autograd, as in inference mode, operators such as linear arrive whole.
            with self:
                result = func.decompose(*args, **kwargs)
            return func(*args, **kwargs) if result is NotImplemented else result
        leaves = pytree.tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if any(one.layout is not torch.strided or one.is_nested or one.is_meta for one in tensors):
            return func(*args, **kwargs)
        key = (func, description_of(leaves))
        if key not in self.seen:
            kept, named = pytree.tree_map_only(Tensor, _snapshot, (args, kwargs))
            product = Product(name if func.namespace == "aten" else f"gemmsmith.{name}", _describe(tensors))
            self.seen[key] = product, lambda: func(*kept, **named), tensors[0].device
        product, before = self.seen[key][0], counters().pytorch
        result = func(*args, **kwargs)
        product.calls += 1
        product.reason = next((reason for _, reason in counters().pytorch - before), None)
        return result


class Profile:
    """It is filled when the `with` block ends."""

    def __init__(self) -> None:
        self.products: list[Product] = []  #: Those that take the most time come first.
        self._calls: list[Callable[[], object]] = []

    def _measure(self, product: Product, call: Callable[[], object], device: torch.device) -> None:
        sides: dict[str, Any] = {} if product.operator.startswith("gemmsmith.") else {"pytorch_seconds": disable}
        sides |= {} if product.reason else {"seconds": enable}
        times = race([Contender(call, context) for context in sides.values()], device)
        vars(product).update(zip(sides, times, strict=True))
        self.products.append(product)
        self.products.sort(key=lambda one: -one.calls * (one.pytorch_seconds or one.seconds or 0))
        if product.reason is None:
            self._calls.append(call)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Adds the products that ran on gemmsmith to a record file, which tune() and `gemmsmith tune` read."""
        with recording_to(path), enable(), torch.inference_mode():
            for call in self._calls:
                call()

    def __str__(self) -> str:
        def microseconds(seconds: float | None) -> str:
            return f"{'-' if seconds is None else f'{seconds * 1e6:.1f}':>12}"

        lines = [f"{'calls':>6} {'gemmsmith us':>12} {'PyTorch us':>12} {'speed-up':>8}  product"]
        ours = theirs = 0.0
        for one in self.products:
            ratio = f"{one.pytorch_seconds / one.seconds:.2f}" if one.seconds and one.pytorch_seconds else ""
            reason = f"; left to PyTorch: {one.reason}" if one.reason else ""
            times = f"{microseconds(one.seconds)} {microseconds(one.pytorch_seconds)}"
            lines.append(f"{one.calls:>6} {times} {ratio:>8}  {one.operator} {one.operands}{reason}")
            if one.pytorch_seconds is not None:
                ours += one.calls * (one.seconds or one.pytorch_seconds)
                theirs += one.calls * one.pytorch_seconds
        if theirs:
            lines.append(
                f"What PyTorch can run takes {theirs * 1e3:.3f} ms there, and {ours * 1e3:.3f} ms under enable()"
            )
        return "\n".join(lines)


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Runs an eager step under enable(), and then prints its products, each timed here and on PyTorch.

    It keeps a copy of the operands of each distinct product. The step itself is slower meanwhile.
    """
    result = Profile()
    with enable(), _Watcher() as watcher:
        yield result
    with torch.inference_mode(), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        for entry in watcher.seen.values():
            result._measure(*entry)
    print(result)
