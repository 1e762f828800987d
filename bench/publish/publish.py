"""Writes docs/performance.md from the results of measure.py."""

import argparse
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from measure import RESULTS, ROOT
from results import jobs_of, parsed, result_of

Row = dict[str, Any]
#: Each row whose tuned ratio is below this is listed.
_LOSS = 0.97
_ABSENT = "not measured"


def m_of(row: Row) -> int:
    return int(row["problem"].partition("x")[0])


class Suite(NamedTuple):
    title: str
    run: str
    peer: str
    takes: Callable[[Row], bool] = lambda row: True

    def figures(self, read: Callable[[Row], float | None]) -> list[tuple[float, str]]:
        rows = filter(self.takes, result_of(self.run).get("rows", []))
        return [(figure, row["problem"]) for row in rows if (figure := read(row)) is not None]


def over_peer(key: str = "ratio", *, is_best_of_eight: bool = False) -> Callable[[Row], float | None]:
    def read(row: Row) -> float | None:
        peers = [peer for peer in row.get("peers", []) if ("-best" in peer["peer"]) == is_best_of_eight]
        return min((peer[key] for peer in peers), default=None)

    return read


_CPUS = {
    f"{isa}_{threads}": f"{name}, {threads} thread{'s' * (threads == 'all')}"
    for isa, name in (("avx2", "AVX2"), ("avx512", "AVX-512"))
    for threads in ("one", "all")
}


def cpu_suites() -> Iterator[Suite]:
    for suffix, cpu in _CPUS.items():
        for name in ("large", "complex", "skinny"):
            yield Suite(f"{name.title()}, {cpu}", f"cpu_{name}_{suffix}", "The fastest BLAS")


SUITES = {
    "cuda": [
        Suite("Everyday products", "gpu_everyday", "cuBLAS"),
        Suite("Everyday products, drawn afterwards", "gpu_drawn_everyday", "cuBLAS"),
        Suite("Large f32, f64 and complex", "gpu_wide", "cuBLAS"),
        Suite("Large f16, bf16 and tf32", "gpu_large", "cuBLAS"),
        Suite("Decoding, m up to 128", "gpu_decode", "cuBLAS"),
        Suite("Small, deep and batched", "gpu_small", "cuBLAS"),
        Suite("DeepBench, aligned", "gpu_deepbench", "cuBLAS"),
        Suite("DeepBench, not aligned", "gpu_deepbench_ragged", "cuBLAS"),
        Suite("Large, not aligned", "gpu_ragged", "cuBLAS"),
        Suite("FP8", "gpu_fp8", "cuBLAS"),
        Suite("int8", "gpu_int8", "cuBLAS"),
        Suite("4-bit weights, m up to 16", "gpu_int4", "cuBLAS, bf16", lambda row: m_of(row) <= 16),
        Suite("4-bit weights, m = 64", "gpu_int4", "cuBLAS, bf16", lambda row: m_of(row) == 64),
        Suite("4-bit weights, m = 512", "gpu_int4", "cuBLAS, bf16", lambda row: m_of(row) == 512),
        Suite("Bias, SiLU and gate", "gpu_fused", "cuBLAS, then one pass"),
    ],
    "cpu": [*cpu_suites()],
    "opencl": [Suite("On the GPU", "gpu_opencl", "CLBlast"), Suite("On the CPU", "cpu_opencl", "CLBlast")],
}


def table(header: str, lines: Iterable[Iterable[str]]) -> str:
    rows = [f"| {' | '.join(cells)} |" for cells in lines]
    return "\n".join([f"| {header} |", "|-" * (header.count("|") + 1) + "|", *rows])


def summary(figures: list[tuple[float, str]]) -> list[str]:
    values = [figure for figure, _ in figures]
    return [f"{geometric_mean(values):.2f}", f"{min(values):.2f}"] if values else [_ABSENT, ""]


def suites(device: str) -> str:
    def cells(suite: Suite) -> list[str]:
        untuned = suite._replace(run=suite.run.replace("_", "_untuned_", 1))
        if result_of(untuned.run):
            mean, worst = summary(untuned.figures(over_peer()))
            mean = f"[{mean}](../bench/results/{untuned.run}.json)"
        else:
            mean, worst = summary(suite.figures(over_peer("untuned_ratio")))
        own = [*summary(suite.figures(over_peer())), mean, worst]
        best = summary(suite.figures(over_peer(is_best_of_eight=True)))[:1] if device == "cuda" else []
        title = f"[{suite.title}](../bench/results/{suite.run}.json)" if result_of(suite.run) else suite.title
        return [title, suite.peer, *own, *best]

    header = "Suite | Peer | Tuned | Worst row | Untuned | Worst row"
    return table(header + (" | Over the best of eight" if device == "cuda" else ""), map(cells, SUITES[device]))


def losses(device: str) -> str:
    found = [(*figure, suite.title) for suite in SUITES[device] for figure in suite.figures(over_peer())]
    lines = [(title, problem, f"{ratio:.3f}") for ratio, problem, title in sorted(found) if ratio < _LOSS]
    if not lines:
        return f"No tuned row is below {_LOSS}."
    return f"These tuned rows are below {_LOSS}:\n\n" + table("Suite | Row | Ratio", lines)


def invariance(suite: str) -> str:
    """Each speed is taken over that of cuBLAS in its own run."""
    usual, invariant = (Suite("", f"gpu_{kind}{suite}", "").figures(over_peer()) for kind in ("", "invariant_"))
    shares = [(own / other, name) for (own, name), (other, _) in zip(invariant, usual, strict=False)]
    return " | ".join(summary(shares))


def search(run: str) -> str:
    shares = (Suite("", run, "").figures(itemgetter(key)) for key in ("planned_share", "untuned_share"))
    return " | ".join(cell for figures in shares for cell in summary(figures))


def figure(run: str, row: str, key: str) -> str:
    """A value from the row of that number, or from its last peer."""
    if not (rows := result_of(run).get("rows")):
        return _ABSENT
    found = rows[int(row)] | rows[int(row)]["peers"][-1]
    return f"{found[key]:.3g}"


def captioned(run: str, header: str, lines: Sequence[Sequence[str]]) -> str:
    if not lines:
        return f"`{run}` is {_ABSENT}."
    return f"{table(header, lines)}\n\n[Measured](../bench/results/{run}.json) with `{result_of(run)['command']}`."


def times(run: str) -> str:
    """Each piece of work, done in several ways."""
    rows = jobs_of(run)
    works = ["", *(row[0] for row in rows)]
    lines = [
        (work * (work != before), way, f"{float(us):,.{0 if float(us) >= 100 else 1}f}", f"{float(ratio):.2f}")
        for before, (work, way, us, ratio) in zip(works, rows, strict=False)
    ]
    return captioned(run, "Work | Done by | Time, µs | Speed", lines)


def costs(run: str) -> str:
    return captioned(run, "Step | Cost", parsed(run, r"(.+): ([\d.]+ \w+).*"))


def launches(run: str) -> str:
    return captioned(run, "Product | Ours, µs | cuBLASLt, µs", parsed(run, r"(.+): (\S+) us, cuBLASLt (\S+) us.*"))


def beside_f32(run: str) -> str:
    """A row for each kind of weights, and a column for each shape."""
    ratios = {(shape, kind): ratio for shape, kind, ratio in parsed(run, r"(\S+) (.+?) +(\S+) times f32.*")}
    shapes, kinds = (dict.fromkeys(key[part] for key in ratios) for part in (0, 1))
    lines = [(f"`{kind}`", *(ratios.get((shape, kind), "") for shape in shapes)) for kind in kinds]
    return captioned(run, " | ".join(("Product", *shapes)), lines)


def side_by_side(*suites: str) -> str:
    """The ratios that beside_f32 printed."""

    def lines_of(suffix: str) -> list[list[str]]:
        lines = (line for suite in suites for line in result_of(f"cpu_{suite}_{suffix}").get("lines", []))
        return [line.partition(" times")[0].rsplit(maxsplit=1) for line in lines]

    rows = zip(*map(lines_of, _CPUS), strict=True)
    cells = ([row[0][0], *(ratio for _, ratio in row)] for row in rows)
    return table(" | ".join(("Product", *_CPUS.values())), cells)


def small_products() -> str:
    """The two summaries that small_products printed last."""

    def cells(suffix: str) -> list[str]:
        summaries = " ".join(result_of(f"cpu_small_{suffix}").get("lines", [])[-2:])
        return [f"[{_CPUS[suffix]}](../bench/results/cpu_small_{suffix}.json)", *re.findall(r"\d+\.\d+", summaries)]

    return table("CPU | A plan over LIBXSMM | Worst row | CBLAS over the fastest BLAS | Worst row", map(cells, _CPUS))


def overall(run: str) -> str:
    """The mean, the worst row and the count of rows that a tool printed last."""
    figures = re.findall(r"[\d.]+", "".join(result_of(run).get("lines", [])[-1:]))
    return " | ".join(figures or [_ABSENT, "", ""])


def command(run: str) -> str:
    return f"```sh\n{result_of(run).get('command', '')}\n```"


def machines() -> str:
    runs: dict[tuple[str, str], list[str]] = {}
    for path in sorted(RESULTS.glob("*.json")):
        result = result_of(path.stem)
        machine = "; ".join(filter(None, (result["machine"], result["note"])))
        runs.setdefault((machine, result["commit"]), []).append(path.stem)
    lines = ((machine, commit, ", ".join(names)) for (machine, commit), names in runs.items())
    return table("Machine | Commit | Runs", lines)


def page() -> str:
    """In the template, {{name first second}} stands for name(first, second)."""
    known = (
        suites,
        losses,
        invariance,
        search,
        figure,
        times,
        costs,
        launches,
        beside_f32,
        side_by_side,
        small_products,
        overall,
        command,
        machines,
    )
    functions: dict[str, Callable[..., str]] = {function.__name__: function for function in known}
    template = Path(__file__).with_name("performance.template.md").read_text()
    return re.sub(r"\{\{(\w+)(.*?)\}\}", lambda call: functions[call[1]](*call[2].split()), template)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="where to write it")
    folder = parser.parse_args().docs
    (folder / "performance.md").write_text(page())
