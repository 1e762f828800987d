"""Runs the benchmarks behind docs/performance.md, and keeps each one's result in a file of its own.

A run whose result is already there for this commit is skipped, so after an interrupt the same command goes on.
"""

import argparse
import fnmatch
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "bench" / "results"

_CPU_PEERS = ("libopenblas.so.0", "libblis.so.4", "libmkl_rt.so.3")
_GPU_SUITES = "large decode small deepbench ragged deepbench_ragged fp8 int8 int4 fused"
_ONE_THREAD = "GEMMSMITH_NUM_THREADS=1"
_FACTS = ("model", "instruction set", "driver", "compiler")


class Run(NamedTuple):
    name: str
    device: str
    command: str
    settings: str = ""  #: Variables, as they would stand before the command.


def gpu_runs() -> Iterator[Run]:
    def bench(suite: str, options: str) -> str:
        return f"gemmsmith bench bench/suites/gpu_{suite}.csv --device cuda --tune --seconds 0.5 --vs cublas {options}"

    untuned = "--device cuda --seconds 0.05 --vs cublas"
    for suite in ("everyday", "drawn_everyday", "wide", *_GPU_SUITES.split()):
        yield Run(f"gpu_untuned_{suite}", "cuda", f"gemmsmith bench bench/suites/gpu_{suite}.csv {untuned}")
    for suite in _GPU_SUITES.split():
        yield Run(f"gpu_{suite}", "cuda", bench(suite, "--vs cublas-best"))
    for suite in ("large", "decode"):
        yield Run(f"gpu_invariant_{suite}", "cuda", bench(suite, "--reproducibility invariant"))
    yield Run("gpu_search", "cuda", bench("deepbench", "--every-kernel"))
    for tool in ("cold_costs", "planning_costs"):
        yield Run(f"gpu_{tool}", "cuda", f"{tool} cuda")
    yield Run("gpu_launch_costs", "cuda", "launch_costs bench/suites/gpu_small.csv")
    for script in ("decode", "training", "overhead", "layers"):
        yield Run(f"gpu_torch_{script}", "cuda", f"python3 bench/torch/torch_{script}.py")
    for name, script in (
        ("models", "models.py serve train moe"),
        ("encoders", "models.py encoders"),
        ("static", "models.py static"),
        ("compiled", "models.py compiled"),
        ("experts", "experts.py forward"),
        ("experts_skewed", "experts.py forward --models olmoe granite --skew 1.5 --weights float"),
        ("experts_backward", "experts.py backward"),
        ("weights", "narrow.py weights"),
        ("quantizing", "narrow.py quantizing backward"),
        ("blocks", "narrow.py blocks"),
        ("mlp", "mlp.py"),
    ):
        yield Run(f"gpu_torch_{name}", "cuda", f"python3 bench/torch/torch_{script}")
    yield Run("gpu_strict_f32", "cuda", "gemmsmith bench -m 2048 -n 2048 -k 2048 --device cuda --vs cublas")
    yield Run("gpu_opencl", "opencl", "gemmsmith bench bench/suites/opencl.csv --device opencl --tune --vs clblast")


def cpu_runs() -> Iterator[Run]:
    peers = " ".join(f"--vs {peer}" for peer in _CPU_PEERS)
    isa = facts_of("cpu")["instruction set"]  # Each kind of CPU keeps its own results.
    for suffix, settings in ((f"{isa}_one", _ONE_THREAD), (f"{isa}_all", "")):
        for suite in ("large", "complex", "skinny"):
            command = f"gemmsmith bench bench/suites/cpu_{suite}.csv --device cpu --tune {peers}"
            yield Run(f"cpu_{suite}_{suffix}", "cpu", command, settings)
        command = f"small_products bench/suites/cpu_small.csv libgemmsmith_blas.so {' '.join(_CPU_PEERS)}"
        yield Run(f"cpu_small_{suffix}", "cpu", command, settings)
        for suite in ("narrow", "fused"):
            yield Run(f"cpu_{suite}_{suffix}", "cpu", f"beside_f32 bench/suites/cpu_{suite}.csv", settings)
    yield Run("cpu_weights", "cpu", "beside_f32 bench/suites/cpu_weights.csv", _ONE_THREAD)
    for suite in ("everyday", "tiny", "batches", "vectors", "triangles"):
        for name in (suite, f"drawn_{suite}"):
            command = f"blas_calls bench/suites/cpu_{name}.csv 9 libgemmsmith_blas.so {' '.join(_CPU_PEERS)}"
            yield Run(f"cpu_blas_{name}", "cpu", command, _ONE_THREAD)
    for name, arguments in (("stacks", "stacks"), ("scipy", "preloaded libgemmsmith_blas.so")):
        command = f"python3 bench/tools/numpy_and_scipy.py {arguments}"
        yield Run(f"cpu_{name}", "cpu", command, f"{_ONE_THREAD} OPENBLAS_NUM_THREADS=1")
    yield Run("cpu_search", "cpu", "gemmsmith bench bench/suites/cpu_large.csv --device cpu --tune --every-kernel")
    for tool in ("cold_costs", "planning_costs"):
        yield Run(f"cpu_{tool}", "cpu", f"{tool} cpu", _ONE_THREAD)
    for name, script in (
        ("small", "models.py small"),
        ("prompt", "models.py prompt"),
        ("experts", "experts.py eager --models Qwen3 Granite --weights float int8"),
    ):
        yield Run(f"cpu_torch_{name}", "cpu", f"python3 bench/torch/torch_{script}", "OMP_NUM_THREADS=1")
    yield Run("cpu_opencl", "opencl", "gemmsmith bench bench/suites/opencl.csv --device opencl --tune --vs clblast")


def output_of(line: list[str], variables: dict[str, str] | None = None) -> str:
    return subprocess.run(line, cwd=ROOT, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout


def facts_of(device: str) -> dict[str, str]:
    facts = dict(re.findall(r"^  (.+?) {2,}(.+)$", output_of(["gemmsmith", "info", "--device", device]), re.M))
    return {label: re.split(r" \(|  ", facts[label])[0] for label in _FACTS if label in facts}


def measure(run: Run) -> dict[str, Any]:
    variables = dict(os.environ, **dict(setting.split("=") for setting in run.settings.split()))
    steering = "OMP_NUM|GEMMSMITH_(TUNE_|NUM_|ISA)" + (
        "|OPENBLAS_|BLIS_|MKL_|LIBXSMM_" if _CPU_PEERS[0] in run.command else ""
    )
    shown = [f"{name}={value}" for name, value in sorted(variables.items()) if re.match(steering, name)]
    result: dict[str, Any] = {
        "command": " ".join([*shown, run.command]),
        "machine": ", ".join(facts_of(run.device).values()),
    }
    line = shlex.split(run.command)
    if line[0] != "gemmsmith":
        return result | {"lines": output_of(line, variables).splitlines()}
    with tempfile.NamedTemporaryFile() as file:
        output_of([*line, "--json", file.name], variables)
        rows = json.loads(Path(file.name).read_text(), parse_float=lambda text: float(f"{float(text):.4g}"))
    kept = ("problem", "kernel", "us", "tflops", "floor_us", "error", "planned_share", "untuned_share", "peers")
    return result | {"rows": [{key: row[key] for key in kept if key in row} for row in rows]}


def text_of(result: dict[str, Any]) -> str:
    """JSON with a line for each row, so that a change shows as one."""

    def spelt(value: Any) -> str:
        if isinstance(value, list):
            return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "]"
        return json.dumps(value)

    return "{" + ",\n ".join(f'"{key}": {spelt(value)}' for key, value in result.items()) + "}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="+", help="the runs to make, in this order, such as 'gpu_*' or gpu_large")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a folder that make test has filled")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--commit", help="what was built, if this is no git checkout")
    parser.add_argument("--note", default="", help="what the machine cannot say of itself, such as the peers' versions")
    options = parser.parse_args()
    for name, folder in (("PATH", "bin"), ("LD_LIBRARY_PATH", "lib"), ("PYTHONPATH", "python")):
        os.environ[name] = os.pathsep.join(filter(None, (str(options.build.resolve() / folder), os.getenv(name))))
    commit = options.commit or output_of(["git", "rev-parse", "--short", "HEAD"]).strip()
    runs = {run.name: run for run in (*gpu_runs(), *cpu_runs())}
    if unknown := [pattern for pattern in options.patterns if not fnmatch.filter(runs, pattern)]:
        parser.error(f"no run is named {unknown[0]}; there are {', '.join(runs)}")

    options.results.mkdir(exist_ok=True)
    failed = []
    for name in (name for pattern in options.patterns for name in fnmatch.filter(runs, pattern)):
        path = options.results / f"{name}.json"
        if path.exists() and json.loads(path.read_text())["commit"] == commit:
            continue
        start = time.monotonic()
        try:
            path.write_text(text_of({"commit": commit, "note": options.note} | measure(runs[name])))
        except subprocess.CalledProcessError as error:
            print(error.stdout, end="")
            failed.append(f"{name} (status {error.returncode})")
        print(f"{name}: {time.monotonic() - start:.0f} s", flush=True)
    sys.exit(f"these failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
