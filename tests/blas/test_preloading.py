"""A program that worked with another BLAS must work as it did with this one in front."""

import ctypes
import fcntl
import re
import shutil
import subprocess
import sys
from ctypes import byref, c_int, c_void_p
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
LIMITS = ("GEMMSMITH", "OMP", "OPENBLAS", "GOTO", "MKL", "BLIS")
NO_LIMITS = {f"{name}_NUM_THREADS": "" for name in LIMITS}
needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="it needs gcc")

# Without NumPy, whose own BLAS would start threads. It defines product(), which returns the last element.
PRELUDE = """
import ctypes, os, sys
blas = ctypes.CDLL(sys.argv[1])
def product(side, routine="dgemm_"):
    a, c = (ctypes.c_double * side**2)(*[1] * side**2), (ctypes.c_double * side**2)()
    n, one = ctypes.byref(ctypes.c_int(side)), ctypes.byref(ctypes.c_double(1))
    blas[routine](b"T", b"N", n, n, n, one, a, n, a, n, one, c, n)
    return c[-1]
def threads():
    return len(os.listdir("/proc/self/task"))
"""


@pytest.fixture
def script(run, library):
    return lambda text, **variables: run([sys.executable, "-c", PRELUDE + text, library], **variables)[0]


@needs_gcc
def test_the_example_of_the_guide(run, library, tmp_path):
    subprocess.run(
        ["gcc", HERE.parents[1] / "examples" / "dgemm.c", "-l:libblas.so.3", "-o", tmp_path / "dgemm"], check=True
    )
    assert run([tmp_path / "dgemm"]) == ("22 28 49 64\n", {})
    output, served = run([tmp_path / "dgemm"], LD_PRELOAD=library)
    assert output.startswith("22 28 49 64\n")
    assert served == {"dgemm_": [1]}


def gemm(library, operations, a, b, c, beta=1, leading=None):
    """On column-major arrays, or views of them."""
    (m, n), k = c.shape, a.shape[operations[0].upper() in "NR"]
    scalars = np.array([1, beta], c.dtype)
    lda, ldb, ldc = (byref(c_int(size)) for size in leading or (x.strides[1] // x.itemsize for x in (a, b, c)))
    alpha, beta, a, b, out = (c_void_p(x.ctypes.data) for x in (scalars, scalars[1:], a, b, c))
    routine = ctypes.CDLL(str(library))["zgemm_" if c.dtype.kind == "c" else "dgemm_"]
    letters = (letter.encode() for letter in operations)
    routine(*letters, *(byref(c_int(size)) for size in (m, n, k)), alpha, a, lda, b, ldb, beta, out, ldc)


def integers(rows, columns, seed=0):
    return np.asfortranarray(np.random.default_rng(seed).integers(-3, 4, (rows, columns)), np.float64)


def test_it_brings_no_cpp_runtime(library):
    listing = subprocess.run(["readelf", "-d", library], capture_output=True, text=True, check=True).stdout
    needed = re.findall(r"NEEDED.*\[(.*)\]", listing)
    assert "libc.so.6" in needed
    assert all(re.match(r"ld-|lib(c|m|dl|pthread)\.so", name) for name in needed), needed


@needs_gcc
@pytest.mark.parametrize("arguments", [[], ["warm"]])
def test_it_computes_without_memory(run, library, tmp_path, arguments):
    link = [library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["gcc", HERE / "shortage.c", *link, "-o", tmp_path / "shortage"], check=True)
    assert run(["./shortage", *arguments], GEMMSMITH_BLAS_REPORT=0)[0] == "right\n" * 4


@pytest.mark.parametrize("side", [3, 8, 40, 300])
def test_c_may_be_an_input(library, side):
    c, other = integers(side, side), integers(side, side, 1)
    for inputs in [(c, other), (other, c), (c, c)]:
        c[:] = integers(side, side)
        expected = c + inputs[0] @ inputs[1]
        gemm(library, "NN", *inputs, c)
        np.testing.assert_array_equal(c, expected)


def test_c_may_overlap_an_input_in_any_way(library):
    for row, column in np.ndindex(13, 13):
        whole = integers(18, 18)
        a, b, c = whole[6:11, 6:10], integers(4, 6), whole[row : row + 5, column : column + 6]
        expected = c + a @ b
        gemm(library, "NN", a, b, c)
        np.testing.assert_array_equal(c, expected)


def test_an_empty_k_needs_no_leading_dimension(library):
    c = integers(3, 3)
    gemm(library, "TN", np.empty((0, 3)), np.empty((0, 3)), c, beta=2, leading=(0, 0, 3))
    np.testing.assert_array_equal(c, 2 * integers(3, 3))


@pytest.mark.parametrize("side", [4, 90])
def test_the_letter_r_conjugates(library, side):
    a, b = (integers(side, side, seed) + 1j * integers(side, side, seed + 2) for seed in (0, 1))
    c = np.zeros_like(a)
    gemm(library, "Rr", a, b, c)
    np.testing.assert_array_equal(c, a.conj() @ b.conj())


@pytest.mark.parametrize("side", [1, 30, 300])
def test_a_complex_beta_of_one_keeps_an_infinity(library, side):
    ones = np.ones((side, side), complex, "F")
    c = np.full_like(ones, np.inf)
    gemm(library, "NN", ones, ones, c)
    np.testing.assert_array_equal(c, np.inf)


@pytest.mark.parametrize("name", ["OPENBLAS", "MKL", "BLIS"])
def test_it_follows_the_variables_of_other_libraries(script, name):
    text = "product(400); print('threads', threads())"
    assert "threads 1" in script(text, **{**NO_LIMITS, f"{name}_NUM_THREADS": 1})
    assert "threads 2" in script(text, **{**NO_LIMITS, f"{name}_NUM_THREADS": 1, "GEMMSMITH_NUM_THREADS": 2})


@needs_gcc
@pytest.mark.parametrize("query", ["openblas_get_num_threads", "MKL_Get_Max_Threads"])
def test_it_follows_a_limit_set_in_the_other_library(script, tmp_path, query):
    source = f"int limit = 1; int {query}(void) {{ return limit; }}"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libblas.so"], input=source, text=True, check=True
    )
    text = """
limit = ctypes.c_int.in_dll(ctypes.CDLL("./libblas.so"), "limit")
product(400)
limited = threads()
limit.value = 2
product(400)
print("threads", limited, threads() == min(len(os.sched_getaffinity(0)), 2))
"""
    assert "threads 1 True" in script(text, **NO_LIMITS)


def test_it_follows_the_settings_of_a_program_that_links_the_library(script):
    text = """
ctypes.CDLL(sys.argv[1].replace("_blas", ""), ctypes.RTLD_GLOBAL).gemmsmith_set_num_threads(3)
product(400)
print("threads", threads())
"""
    assert "threads 3" in script(text, GEMMSMITH_NUM_THREADS=1)


@pytest.mark.parametrize("routine", ["dgemm_", "sbgemm_"])
def test_threads_that_multiply_small_matrices_keep_little(script, routine):
    text = f"""
import threading
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
product(4, "{routine}")
before, barrier = resident(), threading.Barrier(33)
for _ in range(32):
    threading.Thread(target=lambda: (product(4, "{routine}"), barrier.wait(), barrier.wait())).start()
barrier.wait()
print("each", (resident() - before) // 32)
barrier.wait()
"""
    assert int(re.search(r"each (-?\d+)", script(text))[1]) < 256 << 10


@pytest.mark.parametrize("kind", ["tuning", "record"])
def test_a_lock_on_its_file_stops_no_product(script, tmp_path, kind):
    with (tmp_path / "file.txt").open("w") as file:
        print(f"# gemmsmith {kind} file, version 1", file=file, flush=True)
        fcntl.flock(file, fcntl.LOCK_EX)
        variables = {f"GEMMSMITH_{kind.upper()}_FILE": "file.txt", "GEMMSMITH_TUNE": int(kind == "tuning")}
        assert "sum 100" in script("import signal; signal.alarm(60); print('sum', product(100))", **variables)
    assert "m=100;n=100;k=100" in (tmp_path / "file.txt").read_text()


@pytest.mark.parametrize("variables", [{"GEMMSMITH_RECORD_FILE": "record.txt"}, {"GEMMSMITH_TUNE": 1}])
def test_a_limit_on_the_size_of_files_stops_no_product(script, variables):
    text = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
os.dup2(os.open("errors.txt", os.O_CREAT | os.O_WRONLY), 2)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
print("sum", product(100))
"""
    assert "sum 100" in script(text, GEMMSMITH_BLAS_REPORT=0, **variables)


@pytest.mark.parametrize("routine, dtype", [("scopy_", "f4"), ("dcopy_", "f8"), ("ccopy_", "c8"), ("zcopy_", "c16")])
@pytest.mark.parametrize("x_step, y_step", [(1, 1), (1, 3), (-2, 1), (2, -1), (0, 2), (-1, -1), (-1, -3)])
def test_short_copies_move_their_elements_and_no_others(library, routine, dtype, x_step, y_step):
    copy = getattr(ctypes.CDLL(str(library)), routine)
    x = np.arange(1, 111).astype(dtype)
    for count in range(1, 36):
        y = np.zeros_like(x)
        expected = y.copy()
        sources, targets = ((np.arange(count) - (count - 1) * (step < 0)) * step for step in (x_step, y_step))
        expected[targets] = x[sources]
        n, x_increment, y_increment = (ctypes.byref(ctypes.c_int(number)) for number in (count, x_step, y_step))
        copy(n, ctypes.c_void_p(x.ctypes.data), x_increment, ctypes.c_void_p(y.ctypes.data), y_increment)
        np.testing.assert_array_equal(y, expected)
