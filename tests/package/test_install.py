"""What `cmake --install` gives, used as other projects would."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("GEMMSMITH_BUILD", ROOT / "build")).resolve()
PRODUCT = "22 28 49 64\n"


def output_of(*line, **variables):
    done = subprocess.run(line, capture_output=True, text=True, env={**os.environ, **variables}, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after installing, so that no path of the first place can serve."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def library(prefix):
    (path,) = prefix.rglob("libgemmsmith.so")
    return path


@pytest.mark.parametrize(("language", "example"), [("C", "matmul.c"), ("CXX", "plan.cpp")])
def test_the_cmake_package(prefix, tmp_path, language, example):
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DLANGUAGE={language}", f"-DEXAMPLE={ROOT / 'examples' / example}"]
    output_of("cmake", "-S", HERE, "-B", tmp_path, *options)
    output_of("cmake", "--build", tmp_path)
    assert output_of(tmp_path / "example") == PRODUCT


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="it needs pkg-config")
@pytest.mark.parametrize(
    ("compiler", "example"), [(["cc", "-std=c99"], "matmul.c"), (["c++", "-std=c++20"], "matmul.cpp")]
)
def test_pkg_config(library, tmp_path, compiler, example):
    flags = output_of("pkg-config", "--cflags", "--libs", "gemmsmith", PKG_CONFIG_PATH=library.parent / "pkgconfig")
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    output_of(*compiler, *warnings, ROOT / "examples" / example, *flags.split(), "-o", tmp_path / "example")
    assert output_of(tmp_path / "example", LD_LIBRARY_PATH=library.parent) == PRODUCT


def test_the_command_finds_the_library_beside_it(prefix):
    assert "instruction set" in output_of(prefix / "bin" / "gemmsmith", "info", "--device", "cpu")
    assert f"libgemmsmith.so.0 => {prefix}/" in output_of("ldd", prefix / "bin" / "gemmsmith")


def test_the_exported_symbols_are_the_listed_ones(library):
    listing = output_of("nm", "--dynamic", "--defined-only", "--demangle", "--without-symbol-versions", library)
    exported = {line.split(maxsplit=2)[2] for line in listing.splitlines() if " A " not in line}
    assert exported == set((ROOT / "src" / "api" / "exported_symbols.txt").read_text().splitlines())


def test_the_library_is_small_and_needs_only_the_runtimes(library):
    assert library.stat().st_size < 15_000_000
    needed = {line.split()[1] for line in output_of("objdump", "-p", library).splitlines() if "NEEDED" in line}
    assert all(name.startswith(("libstdc++.", "libm.", "libgcc_s.", "libc.", "ld-linux")) for name in needed), needed
