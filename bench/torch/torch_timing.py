"""Times contenders in shuffled rounds, so that drift touches all alike."""

import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch


class Contender(NamedTuple):
    run: Callable[[], object]
    context: Callable[[], AbstractContextManager[object]] = nullcontext


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def replayed(calls: Sequence[Callable[[], object]], device: str) -> Contender:
    """The calls in turn: on a GPU as one CUDA graph, which leaves the host's time out."""

    def run() -> list[object]:
        return [call() for call in calls]

    run()
    if device != "cuda":
        return Contender(run)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        run()
    return Contender(lambda: (graph.replay(), run))  # The closure keeps the graph's inputs alive.


def _sample(contender: Contender, device: str, runs: int) -> float:
    wait = torch.cuda.synchronize if device == "cuda" else torch.cpu.synchronize
    with contender.context():
        contender.run()
        wait()
        start = time.perf_counter()
        for _ in range(runs):
            contender.run()
        wait()
        return (time.perf_counter() - start) / runs


def race(
    title: str, contenders: Mapping[str, Contender], device: str, *, runs: int, rounds: int, calls: int = 1
) -> None:
    """Prints each median time, and the median within rounds of the first contender's time over it.

    A time is that of one of the `calls` that a run makes.
    """
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name in random.sample(list(contenders), len(contenders)):
            samples[name].append(_sample(contenders[name], device, runs) / calls)
    first = next(iter(samples.values()))
    for name, times in samples.items():
        ratio = statistics.median(theirs / own for theirs, own in zip(first, times, strict=True))
        print(f"{title:<27}  {name:<22} {statistics.median(times) * 1e6:>11.1f} us {ratio:>7.3f}", flush=True)
