"""What Netlib's programs do not reach: the extensions, the 64-bit forms, the list of symbols, and other runtimes."""

import ctypes
import re
import shutil
import subprocess
import sys
from ctypes import byref, c_double, c_float, c_int, c_int64, c_void_p
from pathlib import Path

import numpy as np
import pytest

ROW_MAJOR, AS_IS, TRANSPOSE, CONJUGATE_TRANSPOSE = 101, 111, 112, 113
WIDTHS = [("_", "", c_int), ("_64_", "64_", c_int64), ("_64", "_64", c_int64)]
ROOT = Path(__file__).parents[2]


@pytest.fixture
def blas(library):
    return ctypes.CDLL(str(library))


def integers(*shape, dtype=np.float64):
    values = np.random.default_rng(sum(shape)).integers(-3, 4, (2, *shape))
    return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)


def at(array):
    return c_void_p(array.ctypes.data)


def test_exports_nothing_else(library):
    routines = ("gemm", "gemm_batch", "gemm_batch_strided", "gemmt", "gemmtr", "syrk", "syr2k", "axpy", "copy")
    names = [letter + name for letter in "sdcz" for name in routines]
    names += ["cherk", "zherk", "cher2k", "zher2k", "sbgemm", "gemm_bf16bf16f32"]
    expected = {symbol for name in names for f, c, _ in WIDTHS for symbol in (name + f, f"cblas_{name}{c}")}
    listing = subprocess.run(["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True)
    assert {line.split()[-1] for line in listing.stdout.splitlines()} == expected


@pytest.mark.parametrize(("fortran", "cblas", "integer"), WIDTHS)
@pytest.mark.parametrize("side", [5, 150])
def test_each_width_of_integers(blas, fortran, cblas, integer, side):
    a, b, c = integers(side, side + 1), integers(side + 1, side + 2), integers(side, side + 2)
    m, k, n, two, one = integer(side), integer(side + 1), integer(side + 2), c_double(2), c_double(1)
    expected = c + 4 * a @ b
    blas[f"cblas_dgemm{cblas}"](ROW_MAJOR, AS_IS, AS_IS, m, n, k, two, at(a), k, at(b), n, one, at(c), n)
    blas[f"dgemm{fortran}"](
        b"n", b"N", *map(byref, (n, m, k, two)), at(b), byref(n), at(a), byref(k), byref(one), at(c), byref(n)
    )
    np.testing.assert_array_equal(c, expected)
    blas[f"cblas_daxpy{cblas}"](n, two, at(b), integer(-1), at(c), integer(1))
    np.testing.assert_array_equal(c[0], expected[0] + 2 * b[0, ::-1])


def test_both_widths_serve_beside_another_blas(blas, library):
    other = ctypes.CDLL(str(library.with_name("libtest_blas_wrong.so")), ctypes.RTLD_GLOBAL)
    a, one, zero = np.ones((70, 70), np.float32), c_float(1), c_float(0)
    for routine, integer, sum_ in [(blas.sgemm_, c_int, 70), (other.sgemm_, c_int, 69), (blas.sgemm_64_, c_int64, 70)]:
        c, side = np.zeros_like(a), byref(integer(70))
        routine(b"N", b"N", side, side, side, byref(one), at(a), side, at(a), side, byref(zero), at(c), side)
        np.testing.assert_array_equal(c, sum_)


@pytest.mark.parametrize(("fortran", "cblas", "integer"), WIDTHS)
def test_strided_batches(blas, fortran, cblas, integer):
    a, b, c = (integers(*shape, dtype=np.complex64) for shape in ((7, 4, 3), (4, 5), (7, 3, 5)))
    scalars = np.array([1j, 1], np.complex64)
    expected = c + 2j * a.conj().swapaxes(1, 2) @ b
    m, n, k, a_stride, zero, c_stride, count = map(integer, (3, 5, 4, 12, 0, 15, 7))
    blas[f"cblas_cgemm_batch_strided{cblas}"](
        *(ROW_MAJOR, CONJUGATE_TRANSPOSE, AS_IS, m, n, k, at(scalars)),
        *(at(a), m, a_stride, at(b), n, zero, at(scalars[1:]), at(c), n, c_stride, count),
    )
    blas[f"cgemm_batch_strided{fortran}"](
        *(b"N", b"C", byref(n), byref(m), byref(k), at(scalars), at(b), byref(n), byref(zero)),
        *(at(a), byref(m), byref(a_stride), at(scalars[1:]), at(c), byref(n), byref(c_stride), byref(count)),
    )
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(("cblas", "integer"), [width[1:] for width in WIDTHS])
def test_batches_in_groups(blas, cblas, integer):
    sides = [3, 3, 20]
    a, b, c = ([integers(side, side) + offset + index for index, side in enumerate(sides)] for offset in range(3))
    expected = [a[0] @ b[0], a[1] @ b[1], 2 * a[2].T @ b[2] + c[2]]
    pointers = [(c_void_p * 3)(*map(at, matrices)) for matrices in (a, b, c)]
    side = (integer * 2)(3, 20)
    blas[f"cblas_dgemm_batch{cblas}"](
        *(ROW_MAJOR, (c_int * 2)(AS_IS, TRANSPOSE), (c_int * 2)(AS_IS, AS_IS), side, side, side, (c_double * 2)(1, 2)),
        *(
            pointers[0],
            side,
            pointers[1],
            side,
            (c_double * 2)(0, 1),
            pointers[2],
            side,
            integer(2),
            (integer * 2)(2, 1),
        ),
    )
    for found, wanted in zip(c, expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("name", ["cblas_sbgemm", "cblas_gemm_bf16bf16f32"])
@pytest.mark.parametrize("k", [33, 30001])
def test_bf16_sums_in_f32(blas, name, k):
    a, b = abs(integers(4, k, dtype=np.float32)), abs(integers(k, 6, dtype=np.float32))
    narrow_a, narrow_b = ((matrix.view(np.uint32) >> 16).astype(np.uint16) for matrix in (a, b))
    c = np.full((4, 6), np.nan, np.float32)
    blas[name](ROW_MAJOR, AS_IS, AS_IS, 4, 6, k, c_float(1), at(narrow_a), k, at(narrow_b), 6, c_float(0), at(c), 6)
    np.testing.assert_array_equal(c, a @ b)


def test_a_bad_argument_is_named_even_without_xerbla(run, library):
    call = f"import ctypes; ctypes.CDLL('{library}').cblas_dgemm(101, 111, 111, 1, -1, 1, 0, 1, 0, 1, 0, 1)"
    assert "argument 5 of cblas_dgemm has an illegal value" in run([sys.executable, "-c", call])[0]


@pytest.mark.skipif(not shutil.which("gcc"), reason="it needs gcc for OpenMP")
def test_threads_follow_openmp(run, library, tmp_path):
    link = [library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run(
        ["gcc", "-fopenmp", Path(__file__).with_name("openmp.c"), *link, "-o", tmp_path / "openmp"], check=True
    )
    assert "inside 2, outside 3" in run(["./openmp"], GEMMSMITH_NUM_THREADS=2)[0]
    assert "inside 2, outside 2" in run(["./openmp"], GEMMSMITH_NUM_THREADS="", OMP_NUM_THREADS="1,4")[0]
    # OpenMP binds the main thread to one core before the program starts.
    settings = {"GEMMSMITH_NUM_THREADS": "", "OMP_NUM_THREADS": 2}
    assert run(["./openmp"], OMP_PROC_BIND="true", **settings)[0] == run(["./openmp"], **settings)[0]
    for _ in range(100):  # The threads race to find the runtime, once in each process.
        run(["./openmp", "inside"], GEMMSMITH_NUM_THREADS=2, GEMMSMITH_TUNE=1)
        assert not (tmp_path / "gemmsmith-tuning.txt").exists()
    run(["./openmp"], GEMMSMITH_NUM_THREADS=2, GEMMSMITH_TUNE=1)
    assert "processors=2" in (tmp_path / "gemmsmith-tuning.txt").read_text()


@pytest.mark.skipif(
    not (
        shutil.which("gfortran") and shutil.which("mpirun") and list(Path("/usr/lib").glob("*/libscalapack-openmpi.so"))
    ),
    reason="gfortran, Open MPI and ScaLAPACK are not all installed",
)
def test_is_the_local_gemm_of_scalapack(run, library, tmp_path):
    link = ["-Wl,--no-as-needed", library, f"-Wl,-rpath,{library.parent}", "-lscalapack-openmpi"]
    subprocess.run(["gfortran", ROOT / "examples" / "scalapack.f90", *link, "-o", tmp_path / "product"], check=True)
    # All four ranks are on this host, and talk through shared memory.
    line = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", "4", "./product"]
    report, served = run(line, GEMMSMITH_NUM_THREADS=1, OMPI_MCA_plm_rsh_agent="", OMPI_MCA_pml="ob1")
    assert re.search(r"4 ranks, total error 0?\.0\n", report), report
    assert len(served["dgemm_"]) == 4
