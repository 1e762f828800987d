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


@pytest.mark.parametrize("letter", "sdcz")
def test_level_3(netlib, letter):
    report, served = netlib(BLAS / f"xblat3{letter}", BLAS / f"{letter}blat3.in")
    assert not FAILURE.search(report), report
    assert f"{letter.upper()}GEMM  PASSED THE TESTS OF ERROR-EXITS" in report
    calls = re.search(rf"{letter.upper()}GEMM  PASSED THE COMPUTATIONAL TESTS \( *(\d+) CALLS", report)
    assert served[f"{letter}gemm_"][0] >= int(calls[1]) > 10000


@pytest.mark.parametrize("letter", "sdcz")
def test_level_3_of_cblas(netlib, letter):
    report, served = netlib(BLAS / f"x{letter}cblat3", BLAS / f"{letter}in3")
    assert not FAILURE.search(report), report
    assert re.search(rf"cblas_{letter}gemm +PASSED THE TESTS OF ERROR-EXITS", report)
    calls = re.findall(rf"cblas_{letter}gemm +PASSED THE (?:ROW|COLUMN)-MAJOR +COMPUTATIONAL TESTS \( *(\d+)", report)
    assert len(calls) == 2
    assert served[f"cblas_{letter}gemm"][0] >= sum(map(int, calls)) > 10000


@pytest.mark.parametrize("letter", "sdcz")
def test_lapacks_linear_equations(netlib, letter):
    report, served = netlib(LAPACK / f"xlintst{letter}", LAPACK / f"{letter}test.in")
    assert not FAILURE.search(report), report
    assert report.count("passed the threshold") > 40
    assert served[f"{letter}gemm_"][0] > 1000000
