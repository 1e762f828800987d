"""Puts our operators in the place of PyTorch's, and counts where calls go."""

import collections
import contextlib
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch
from torch._C._dynamo import eval_frame

from gemmsmith.torch._enable import named
from gemmsmith.torch._enable.aten import OPERATORS
from gemmsmith.torch._enable.rival import awaited, run_race


class Counters(NamedTuple):
    gemmsmith: collections.Counter[str]  #: The calls that ran here, by operator.
    pytorch: collections.Counter[tuple[str, str]]  #: Those left to PyTorch, by operator and reason.


_taken: collections.defaultdict[str, int] = collections.defaultdict(int)
_declined: collections.defaultdict[tuple[str, str], int] = collections.defaultdict(int)
_library: torch.library.Library | None = None


def _stock_kernel(overload: Any, backend: str) -> Callable[..., Any] | None:
    try:
        kernel = torch.library.get_kernel(overload, backend)
    except RuntimeError:  # PyTorch has the out_dtype forms only for GPUs.
        return None
    keys = torch.DispatchKeySet(getattr(torch.DispatchKey, backend))
    return lambda *arguments, **keywords: kernel.call_boxed(keys, *arguments, **keywords)


def _kernel(name: str, operator: Callable[..., Any], stock: Callable[..., Any] | None) -> Callable[..., Any]:
    def kernel(*arguments: Any, **keywords: Any) -> Any:
        try:
            result = operator(*arguments, **keywords)
        except ValueError:
            result = "shapes, devices or overlap"
        except NotImplementedError as error:
            result = "no kernel" if str(error).startswith("plan:") else str(error)
        if type(result) is not str:
            _taken[name] += 1
            if awaited:
                run_race(name, operator, stock, arguments, keywords)
            return result
        _declined[name, result] += 1
        if stock is None:
            raise NotImplementedError(
                f"{name}: PyTorch lacks this form on this device, and gemmsmith declines: {result}"
            )
        return stock(*arguments, **keywords)

    # Inside a compiled function Dynamo would trace this. torch.compiler.disable() does the same at a cost in each call.
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(kernel.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return kernel


def _register() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Warning only once for all operators")
        for name, (operator, overloads) in OPERATORS.items():
            for overload in (getattr(getattr(torch.ops.aten, name), overload) for overload in overloads):
                for backend in ("CPU", "CUDA") if torch.version.cuda else ("CPU",):
                    # Library.impl() refuses to stand beside another Python kernel, or else forgets that one's claim
                    # when ours is removed. The dispatcher itself stacks kernels.
                    kernel = _kernel(name, operator, _stock_kernel(overload, backend))
                    cast(Any, library.m).impl(overload.name(), backend, kernel, False)
                named.register_kernel(library, overload)
    return library


def _switch(is_on: bool) -> None:
    global _library
    if is_on and _library is None:
        _library = _register()
    elif not is_on and _library is not None:
        _library._destroy()
        _library = None


class _Switched(contextlib.AbstractContextManager[None]):
    def __init__(self, is_on: bool) -> None:
        self._was_on = _library is not None
        _switch(is_on)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _switch(self._was_on)


def enable() -> contextlib.AbstractContextManager[None]:
    """From now on PyTorch's matrix products run on gemmsmith, in every thread. A `with` block undoes it at its end.

    PyTorch's dispatcher must not change while another thread is running one of these operators.
    """
    return _Switched(True)


def disable() -> contextlib.AbstractContextManager[None]:
    """Gives the products back to PyTorch. A `with` block undoes it at its end."""
    return _Switched(False)


def counters(*, reset: bool = False) -> Counters:
    """Where the calls under enable() went, since the last reset. Replays of a CUDA graph make no calls."""
    counts = Counters(collections.Counter(_taken), collections.Counter(_declined))
    if reset:
        _taken.clear()
        _declined.clear()
    return counts
