"""Times calls against one another."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch

_SAMPLE_SECONDS = 0.002
_ROUNDS = 5


class Contender(NamedTuple):
    call: Callable[[], object]
    context: Callable[[], AbstractContextManager[object]] = nullcontext


def _seconds(call: Callable[[], object], device: torch.device, runs: int) -> float:
    wait = torch.get_device_module(device).synchronize
    wait(device)
    start = time.perf_counter()
    for _ in range(runs):
        call()
    wait(device)
    return (time.perf_counter() - start) / runs


def _sample(call: Callable[[], object], device: torch.device) -> float:
    runs = math.ceil(_SAMPLE_SECONDS / _seconds(call, device, 1))
    if device.type != "cpu":
        return _seconds(call, device, runs)
    # Until the heap settles, some calls get new pages for their result, and faulting those in can double their time.
    return min(_seconds(call, device, 1) for _ in range(runs))


def race(contenders: Sequence[Contender], device: torch.device) -> list[float | None]:
    """The median seconds of each call, with the host's share. None for one that raises, as PyTorch does for some."""
    samples: dict[int, list[float]] = {place: [] for place in range(len(contenders))}
    for _ in range(_ROUNDS):
        for place in list(samples):
            call, context = contenders[place]
            try:
                with context():
                    samples[place].append(_sample(call, device))
            except (RuntimeError, ValueError):
                del samples[place]
    return [statistics.median(samples[place]) if place in samples else None for place in range(len(contenders))]


def description_of(arguments: object) -> tuple[object, ...]:
    """What a call's time depends on, in a form that can be hashed."""
    leaves = torch.utils._pytree.tree_leaves(arguments)
    return tuple((x.dtype, x.device, x.shape, x.stride()) if isinstance(x, torch.Tensor) else x for x in leaves)
