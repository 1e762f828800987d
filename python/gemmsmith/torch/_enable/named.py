"""Products of named tensors, which PyTorch has up to 2.12. They run with names off, and the result is named after."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from gemmsmith import _gemmsmith
from gemmsmith.torch._operators.numerics import LIBTORCH

_bindings: Any = torch._C
_KEY = _bindings._parse_dispatch_key("Named")


@contextlib.contextmanager
def _names_on() -> Iterator[None]:
    set_enabled = LIBTORCH["_ZN2at9NamesMode11set_enabledEb"]
    set_enabled(True)
    try:
        yield
    finally:
        set_enabled(False)


def _result_names(tensors: Sequence[Any], out: Any) -> Any:
    """Those of a sum of the rows, the columns and the addend. `out` keeps names that nothing contradicts."""
    *addends, a, b = (tensor.names for tensor in tensors)
    terms = [a[:-1]] if len(b) < 2 else [(*a[:-1], None), (*b[:-2], None, b[-1])]
    total: Any = sum(torch.empty((1,) * len(term), device="cpu").refine_names(*term) for term in terms + addends)
    names = total.names
    if out is None or not out.has_names():
        return names
    if len(names) != out.dim() or (any(names) and names != out.names):
        raise RuntimeError(f"the result has the names {names}, but the tensor that it is written to has {out.names}")
    return out.names


def register_kernel(library: Any, overload: Any) -> None:
    """If PyTorch lets the operator take named tensors."""
    if _KEY is None or not _bindings._dispatch_has_kernel_for_dispatch_key(overload.name(), _KEY):
        return
    schema = overload._schema

    def kernel(keys: Any, *tensors: Tensor, **keywords: Any) -> Any:
        with _names_on():
            names = _result_names(tensors, tensors[0] if schema.name.endswith("_") else keywords.get("out"))
        result = overload.redispatch(keys.remove(_KEY), *tensors, **keywords)
        with _names_on():
            result.names = names
        return result

    library.m.impl(overload.name(), "Named", kernel, True)
    _gemmsmith.hide_names_from_kernel(LIBTORCH._handle, schema.name, schema.overload_name, int(_KEY))
