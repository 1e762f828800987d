"""Netlib's test programs with the library preloaded. They exit with 0 whatever happens, so their reports are read."""

import re
import sysconfig
from pathlib import Path

import pytest

SYSTEM = Path("/usr/lib") / (sysconfig.get_config_var("MULTIARCH") or "")
BLAS, LAPACK = SYSTEM / "blas", SYSTEM / "lapack"
FAILURE = re.compile(r"FAIL|FATAL|SUSPECT|ILLEGAL|NOT DETECTED|failed|\*\*\*")

pytestmark = pytest.mark.skipif(
    not all(
        map(Path.exists, (BLAS / "libblas.so.3", BLAS / "xblat3d", LAPACK / "liblapack.so.3", LAPACK / "xlintstd"))
    ),
    reason="they need Debian's libblas3, libblas-test, liblapack3 and liblapack-test",
)


@pytest.fixture
def netlib(run, library):
    # Netlib's own libraries serve the other routines: OpenBLAS's LAPACK would bypass the symbols under test.
    return lambda program, *stdin: run([program], *stdin, LD_PRELOAD=library, LD_LIBRARY_PATH=f"{BLAS}:{LAPACK}")


@pytest.mark.parametrize("letter", "sdcz")
@pytest.mark.parametrize(("program", "symbol"), [("xblat1{}", "{}{}_"), ("x{}cblat1", "cblas_{}{}")])
def test_level_1(netlib, letter, program, symbol):
    report, served = netlib(BLAS / program.format(letter))
    assert not FAILURE.search(report), report
    for routine in ("axpy", "copy"):
        assert re.search(rf"{letter}{routine}\s+-+ PASS", report, re.IGNORECASE), report
        assert served[symbol.format(letter, routine)][0] >= 16


def level_3_routines(letter):
    return [letter + name for name in ("gemm", "syrk", "syr2k", *(("herk", "her2k") if letter in "cz" else ()))]


@pytest.mark.parametrize("letter", "sdcz")
def test_level_3(netlib, letter):
    report, served = netlib(BLAS / f"xblat3{letter}", BLAS / f"{letter}blat3.in")
    assert not FAILURE.search(report), report
    for name in level_3_routines(letter):
        assert re.search(rf"{name.upper()} +PASSED THE TESTS OF ERROR-EXITS", report)
        calls = re.search(rf"{name.upper()} +PASSED THE COMPUTATIONAL TESTS \( *(\d+) CALLS", report)
        assert served[f"{name}_"][0] >= int(calls[1]) > 1000


@pytest.mark.parametrize("letter", "sdcz")
def test_level_3_of_cblas(netlib, letter):
    report, served = netlib(BLAS / f"x{letter}cblat3", BLAS / f"{letter}in3")
    assert not FAILURE.search(report), report
    for name in level_3_routines(letter):
        assert re.search(rf"cblas_{name} +PASSED THE TESTS OF ERROR-EXITS", report)
        calls = re.findall(rf"cblas_{name} +PASSED THE (?:ROW|COLUMN)-MAJOR +COMPUTATIONAL TESTS \( *(\d+)", report)
        assert len(calls) == 2
        assert served[f"cblas_{name}"][0] >= sum(map(int, calls)) > 1000


@pytest.mark.parametrize("letter", "sdcz")
def test_lapacks_linear_equations(netlib, letter):
    report, served = netlib(LAPACK / f"xlintst{letter}", LAPACK / f"{letter}test.in")
    assert not FAILURE.search(report), report
    assert report.count("passed the threshold") > 40
    assert served[f"{letter}gemm_"][0] > 1000000
