"""The kernels that this CPU cannot run, as the compilers really build them."""

import os
import platform
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("GEMMSMITH_BUILD", ROOT / "build")).resolve()
ARM_COMPILER = "aarch64-linux-gnu-g++"

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these stand in for other CPUs on x86")


def output_of(*line):
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout


def functions_of(name):
    (path,) = BUILD.glob(f"src/**/kernels/{name}.cpp.o")
    listing = output_of("objdump", "--disassemble", "--demangle", "--no-show-raw-insn", path)
    return dict(re.findall(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE))


def test_extensions_appear_only_in_the_kernels_that_ask_for_them():
    functions = functions_of("avx512")
    for instruction, owner in [
        ("vpdpbusd", "multiply_tiles<.*IntegerDotAlgebra<.*unsigned char"),
        ("vpdpwssd", "multiply_tiles<.*Vnni"),
        ("vdpbf16ps", "multiply_tiles<.*Bf16Algebra"),
        *((name, "multiply_amx_tile_row") for name in ("ldtilecfg", "tilerelease", "tdpbf16ps", "tdpbssd", "tdpbusd")),
    ]:
        users = [name for name, code in functions.items() if instruction in code]
        assert users, instruction
        assert all(re.search(owner, name) for name in users), instruction


def main_loops(code):
    """The instructions of each innermost loop that multiplies."""
    instructions = [(int(place, 16), text) for place, text in re.findall(r"([0-9a-f]+):\t(.*)", code)]
    for end, last in instructions:
        if (jump := re.match(r"j\w+ +([0-9a-f]+)", last)) and int(jump[1], 16) < end:
            body = "\n".join(text for place, text in instructions if int(jump[1], 16) <= place < end)
            if re.search(r"vfmadd|vpm(ul|add)|vp?dp", body) and not re.search("^j", body, re.MULTILINE):
                yield body


@pytest.mark.parametrize(
    ("name", "pattern", "least"),
    [
        ("avx2", ", 2, [36], 2, false>", 6),
        ("avx512", ", 4, [36], 4, false>", 6),
        ("avx2", "ShallowTiles<.*sweep<", 12),
        ("avx512", "ShallowTiles<.*sweep<", 12),
        ("avx2", "QuantizedBy.*multiply", 4),
        ("avx2_direct", "multiply_outer_product_tiles<", 100),
        ("avx2_direct", "multiply_update_tiles<", 14),
        ("avx2_direct", "TransposingTile<", 14),
        ("avx512_direct", "multiply_outer_product_tiles<", 100),
    ],
)
def test_tiles_keep_their_accumulators_in_registers(name, pattern, least):
    tiles = {title: code for title, code in functions_of(name).items() if re.search(pattern, title)}
    loops = [(title, loop) for title, code in tiles.items() for loop in main_loops(code)]
    assert len(loops) >= least
    assert [title for title, loop in loops if re.search(r"mm\d+,[-0-9a-fx]*\(%rsp\)", loop)] == []


def test_no_code_is_shared_between_instruction_sets():
    for name in ("avx2", "avx512", "avx2_direct", "avx512_direct"):
        (path,) = BUILD.glob(f"src/**/kernels/{name}.cpp.o")
        assert not re.search(r" [TW] ", output_of("nm", path))


@pytest.mark.skipif(
    not (shutil.which(ARM_COMPILER) and shutil.which("qemu-aarch64")), reason="it needs qemu-user and g++ for Arm"
)
def test_neon_under_qemu(tmp_path):
    folders = ("support", "problem", "backend", "cpu")
    sources = [path for name in folders for path in (ROOT / "src" / name).rglob("*.cpp") if "kernels" not in path.parts]
    flags = ["-std=c++20", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/src", f"-I{ROOT}/include"]
    flags += ["-idirafter", "/usr/include"]  # For fmt, whose headers suit any target.
    together, program = tmp_path / "together.cpp", tmp_path / "check"
    sources += [Path(__file__).with_name("check_arm.cpp")]
    together.write_text("#define FMT_HEADER_ONLY 1\n" + "".join(f'#include "{source}"\n' for source in sources))
    kernels = ROOT / "src/cpu/kernels"
    by_hand = ["-fno-math-errno", "-fno-trapping-math", "-fno-thread-jumps", "-fno-ivopts"]  # As in sources.cmake.
    units = {
        kernels / "neon.cpp": ["-O3", *by_hand],
        kernels / "neon_direct.cpp": ["-O2", "-fno-tree-coalesce-vars", *by_hand],
        kernels / "portable.cpp": [],
        together: [],
    }

    def compiled(source):
        output_of(ARM_COMPILER, *flags, *units[source], "-c", source, "-o", path := tmp_path / f"{source.stem}.o")
        return path

    with ThreadPoolExecutor(2) as pool:
        output_of(ARM_COMPILER, *pool.map(compiled, units), "-o", program)
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu"]
    assert output_of(*qemu, "neoverse-n1", program) == "neon, 4 bytes at a time\n"
    assert output_of(*qemu, "cortex-a53", program) == "neon, 2 bytes at a time\n"
