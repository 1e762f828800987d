"""With online tuning, PyTorch's own kernel is one more candidate. Each distinct call is raced against it once."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gemmsmith import _gemmsmith
from gemmsmith._settings import is_tuning_online
from gemmsmith.torch._enable import timing
from gemmsmith.torch._operators.numerics import current_settings

#: PyTorch must take less than this share of our time, so that noise decides nothing.
_CLEAR_WIN = 0.9

#: The calls that have been planned, and await their race.
awaited: set[object] = set()
_pytorch_wins: dict[object, bool] = {}


def _key(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> object:
    first = arguments[0]
    settings = current_settings(first.get_device(), first.dtype is torch.float32)
    return name, settings, timing.description_of((arguments, keywords))


def _is_racing() -> bool:
    return is_tuning_online() and not torch.are_deterministic_algorithms_enabled()


def has_lost(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    return _is_racing() and _pytorch_wins.get(_key(name, arguments, keywords), False)


def enter(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """For a call that has just been recorded. The race must wait until it can be replayed."""
    if _is_racing() and _may_repeat(name, arguments, keywords.get("out")):
        awaited.update({_key(name, arguments, keywords)} - _pytorch_wins.keys())


def _may_repeat(name: str, arguments: tuple[Any, ...], out: Tensor | None) -> bool:
    if name.endswith("_") or (arguments[0].is_cuda and torch.cuda.is_current_stream_capturing()):
        return False
    tensors = (one for one in arguments if isinstance(one, Tensor))
    return out is None or not any(torch._C._is_alias_of(out, one) for one in tensors)  # type: ignore[attr-defined]


def run_race(
    name: str,
    ours: Callable[..., Any],
    stock: Callable[..., Any] | None,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
) -> None:
    """If this call awaits one."""
    if (key := _key(name, arguments, keywords)) not in awaited:
        return
    awaited.discard(key)
    _pytorch_wins[key] = False
    if stock is None or not _may_repeat(name, arguments, keywords.get("out")):
        return
    contenders = [timing.Contender(functools.partial(run, *arguments, **keywords)) for run in (stock, ours)]
    theirs, own = timing.race(contenders, arguments[0].device)
    if theirs is not None and own is not None and theirs < _CLEAR_WIN * own:
        _pytorch_wins[key] = True
        _gemmsmith.forget_recordings()
