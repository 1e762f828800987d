"""Times what NumPy and SciPy programs gain on the CPU. Each line has the other side's time over ours.

numpy_and_scipy.py stacks             gemmsmith.matmul on stacks of tiny matrices, beside numpy.matmul
numpy_and_scipy.py preloaded LIBRARY  SciPy with the BLAS preloaded, beside SciPy without it

The second needs a SciPy that links its BLAS by the usual names, such as conda-forge's.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean, median

import numpy as np

Work = Callable[[], object]


def seconds_of(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(ours: Callable[[], float], theirs: Callable[[], float], rounds: int) -> float:
    ours(), theirs()
    return median(theirs() / ours() for _ in range(rounds))


def report(ratios: dict[str, float]) -> None:
    for name, ratio in ratios.items():
        print(f"{name:48} {ratio:5.2f}")
    figures = ratios.values()
    print(f"all: geometric mean {geometric_mean(figures):.2f}, worst {min(figures):.2f}, {len(figures)} rows")


def draw(dtype: str, *shape: int, seed: int = 0) -> np.ndarray:
    real, imaginary = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


def stacks() -> None:
    import gemmsmith

    ratios = {}
    for dtype in ("float32", "float64", "complex128"):
        for count, m, n, k in [
            (100000, 3, 1, 3),
            (100000, 1, 1, 3),
            (100000, 1, 3, 3),
            (50000, 2, 2, 2),
            (50000, 3, 3, 3),
            (20000, 4, 4, 4),
            (5000, 8, 8, 8),
        ]:
            a, b = draw(dtype, count, m, k), draw(dtype, count, k, n)
            np.testing.assert_allclose(gemmsmith.matmul(a, b), a @ b, atol=1e-4)
            sides = (partial(seconds_of, partial(matmul, a, b)) for matmul in (gemmsmith.matmul, np.matmul))
            ratios[f"{a.shape} by {b.shape} {dtype}"] = race(*sides, 9)
    report(ratios)


def programs(seed: int) -> dict[str, Work]:
    from scipy import linalg

    works: dict[str, Work] = {}
    for side in (60, 400):
        a = draw("float64", side, side, seed=seed)
        definite = a @ a.T + side * np.eye(side)
        works |= {
            f"solve {side}": partial(linalg.solve, a, definite),
            f"cholesky {side}": partial(linalg.cholesky, definite),
            f"qr {side}": partial(linalg.qr, a),
            f"eigh {side}": partial(linalg.eigh, definite),
            f"svd {side}": partial(linalg.svd, a),
            f"expm {side}": partial(linalg.expm, a / side),
        }
    for side in (3, 6, 16):
        stack = draw("complex128", 2000, side, side)
        works[f"2000 complex matrices of {side}x{side}"] = partial(np.matmul, stack, stack)
    tall = draw("float64", 20000, 50)
    return works | {"x.T @ x, 20000x50": partial(np.matmul, tall.T, tall)}


def serve(seed: str) -> None:
    """Lists the programs, then times each whose name it reads."""
    works = programs(int(seed))
    print(*works, sep="\t", flush=True)
    for line in sys.stdin:
        work = works[line.rstrip()]
        # The other process has had the caches, so a brief program needs several runs to settle.
        times = [seconds_of(work), seconds_of(work)]
        while sum(times) < 0.01:
            times.append(seconds_of(work))
        print(min(times), flush=True)


def preloaded(library: str) -> None:
    def start(preload: str, seed: int) -> subprocess.Popen[str]:
        variables = {**os.environ, "LD_PRELOAD": preload}
        return subprocess.Popen(
            [sys.executable, __file__, "serve", str(seed)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=variables,
        )

    def ask(server: subprocess.Popen[str], name: str) -> float:
        print(name, file=server.stdin, flush=True)
        return float(server.stdout.readline())

    if np.show_config("dicts")["Build Dependencies"]["blas"]["name"] == "scipy-openblas":
        sys.exit("this NumPy calls its own BLAS under other names, which no preloading reaches; take conda-forge's")
    # On one core, since the cores of a shared host differ in speed.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    # A process keeps its luck with addresses, and a solver's iterations vary with the rounding of its matrix. So each
    # pair of processes is new, and has other matrices.
    ratios: dict[str, list[float]] = {}
    for seed in range(15):
        with start(library, seed) as ours, start("", seed) as theirs:
            names, _ = (server.stdout.readline().rstrip().split("\t") for server in (ours, theirs))
            for name in names:
                ratio = race(partial(ask, ours, name), partial(ask, theirs, name), 3)
                ratios.setdefault(name, []).append(ratio)
    report({name: median(figures) for name, figures in ratios.items()})


if __name__ == "__main__":
    {"stacks": stacks, "preloaded": preloaded, "serve": serve}[sys.argv[1]](*sys.argv[2:])
