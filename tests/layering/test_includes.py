"""Which folder may include which. docs/architecture.md draws the same layers."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BASE = ["include", "src/support", "src/numerics", "src/problem", "src/backend"]
BACK_ENDS = ["src/cpu", "src/cuda", "src/opencl"]
OPENCL_FAMILIES = ["convert", "routing", "skinny", "tiled", "xe"]
CUDA_FAMILIES = ["adapters", "convert", "direct", "gemv", "general", "hopper", "multistage", "outer", "routing", "tiny"]

# A file may include the folder of the longest key that it lies in, and what that key lists.
MAY_INCLUDE = {
    "include": [],
    "src/support": ["include"],
    "src/numerics": [],
    "src/problem": BASE[:3],
    "src/backend": BASE,
    "src/jit": BASE[:2],
    "src/cpu": BASE,
    "src/cpu/runtime": BASE[:2],
    "src/cuda": [*BASE, "src/jit"],
    "src/cuda/runtime": [*BASE, "src/jit"],
    "src/cuda/common": [*BASE, "src/cuda/runtime"],
    "src/cuda/common/device": ["src/numerics"],
    **{f"src/cuda/{f}": [*BASE, "src/cuda/runtime", "src/cuda/common", "src/cuda/catalog.hpp"] for f in CUDA_FAMILIES},
    **{f"src/cuda/{f}/device": ["src/numerics", "src/cuda/common/device"] for f in CUDA_FAMILIES},
    "src/cuda/adapters": [*BASE, "src/cuda/runtime", "src/cuda/common", "src/cuda/catalog.hpp", "src/cuda/convert"],
    "src/opencl": [*BASE, "src/jit"],
    **{
        f"src/opencl/{f}": [*BASE, "src/opencl/runtime", "src/opencl/common", "src/opencl/catalog.hpp"]
        for f in OPENCL_FAMILIES
    },
    "src/tune": [*BASE, "src/cpu/runtime"],
    "src/plan": [*BASE, "src/tune"],
    "src/api": [*BASE, *BACK_ENDS, "src/plan"],
    # The reference shares no code with what it judges.
    "oracle": ["include"],
    "workload": ["include"],
    # A tiny product goes straight to its kernel.
    "blas": ["include", "src/cpu"],
    # The timers and the peers call the drivers.
    "cli": [*BASE, "oracle", "workload", "src/cuda/runtime", "src/opencl/runtime"],
    "python": ["include", "workload", "src/cuda/runtime"],
}
SUFFIXES = {".c", ".h", ".cpp", ".hpp", ".cu", ".cuh", ".cl"}


def forbidden(source, text):
    layer = max((key for key in MAY_INCLUDE if source.is_relative_to(key)), key=len)
    for name in re.findall(r'#include "(.+)"', text):
        places = (Path(base, name) for base in ("src", "include", "", source.parent))
        header = next((place for place in places if (ROOT / place).exists()), Path("include"))  # Else it is generated.
        if not any(header.is_relative_to(allowed) for allowed in [layer, *MAY_INCLUDE[layer]]):
            yield f"{source} includes {header}"


@pytest.mark.parametrize("top", sorted({key.split("/")[0] for key in MAY_INCLUDE}))
def test_a_folder_includes_only_what_lies_below_it(top):
    sources = [path for path in (ROOT / top).rglob("*") if path.suffix in SUFFIXES]
    assert sources
    assert [fault for path in sources for fault in forbidden(path.relative_to(ROOT), path.read_text())] == []


def test_one_family_may_not_include_another():
    assert list(forbidden(Path("src/cuda/direct/new.cpp"), '#include "cuda/hopper/settings.hpp"'))
