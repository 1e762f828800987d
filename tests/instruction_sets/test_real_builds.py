"""The kernels that this CPU cannot run, as the compilers really build them."""

import os
import platform
import re
import shutil
import subprocess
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


@pytest.mark.parametrize(("name", "vectors", "register"), [("avx2", 2, "ymm"), ("avx512", 4, "zmm")])
def test_whole_tiles_keep_their_sums_in_registers(name, vectors, register):
    tiles = [code for title, code in functions_of(name).items() if f", {vectors}, 6, {vectors}, false>" in title]
    assert len(tiles) >= 3
    for code in tiles:
        assert not re.search(rf"%{register}\d+,[-0-9a-fx]*\(%rsp\)", code)


@pytest.mark.parametrize("name", ["avx2_direct", "avx512_direct"])
def test_direct_tiles_keep_their_accumulators_in_registers(name):
    loops = 0
    for title, code in functions_of(name).items():
        if "multiply_outer_product_tiles<" not in title:
            continue
        instructions = [(int(place, 16), text) for place, text in re.findall(r"([0-9a-f]+):\t(.*)", code)]
        for end, text in instructions:
            if (jump := re.match(r"j\w+ +([0-9a-f]+)", text)) and int(jump[1], 16) < end:
                body = [text for place, text in instructions if int(jump[1], 16) <= place < end]
                if any("vfmadd" in text for text in body) and not any(text.startswith("j") for text in body):
                    loops += 1
                    assert not any(re.search(r"mm\d+,[-0-9a-fx]*\(%rsp\)", text) for text in body), title
    assert loops > 100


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
    portable = ROOT / "src/cpu/kernels/portable.cpp"
    flags = ["-std=c++20", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/src", f"-I{ROOT}/include"]
    flags += ["-idirafter", "/usr/include"]  # For fmt, whose headers suit any target.
    neon, program = tmp_path / "neon.o", tmp_path / "check"
    output_of(ARM_COMPILER, *flags, "-O3", "-c", ROOT / "src/cpu/kernels/neon.cpp", "-o", neon)
    together = tmp_path / "together.cpp"
    together.write_text("#define FMT_HEADER_ONLY 1\n" + "".join(f'#include "{source}"\n' for source in sources))
    output_of(ARM_COMPILER, *flags, Path(__file__).with_name("check_arm.cpp"), together, portable, neon, "-o", program)
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu"]
    assert output_of(*qemu, "neoverse-n1", program) == "neon, 4 bytes at a time\n"
    assert output_of(*qemu, "cortex-a53", program) == "neon, 2 bytes at a time\n"
