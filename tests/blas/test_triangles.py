"""The routines that write a triangle, beyond the sizes and the routines of Netlib's programs."""

import ctypes
from ctypes import byref, c_int, c_void_p

import numpy as np
import pytest

TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}


def integers(letter, seed, *shape):
    real, imaginary = np.random.default_rng(seed).integers(-3, 4, (2, *shape))
    return np.asfortranarray(real + 1j * imaginary if letter in "cz" else real, TYPES[letter])


def call(library, name, *arguments):
    def address(argument):
        if isinstance(argument, np.ndarray):
            return c_void_p(argument.ctypes.data)
        return argument.encode() if isinstance(argument, str) else byref(c_int(argument))

    ctypes.CDLL(str(library))[name](*map(address, arguments))


def inside(uplo, n):
    return np.tri(n, dtype=bool) if uplo == "L" else np.tri(n, dtype=bool).T


@pytest.mark.parametrize("letter", TYPES)
@pytest.mark.parametrize(("name", "uplo"), [("gemmt", "L"), ("gemmtr", "U")])
@pytest.mark.parametrize(("n", "k"), [(1, 1), (7, 30000), (40, 9), (333, 300)])
def test_gemmt(library, letter, name, uplo, n, k):
    a, b, c = integers(letter, 0, k, n), integers(letter, 1, k, n), integers(letter, 2, n, n)
    c[~inside(uplo, n)] = np.nan
    expected = 2 * a.conj().T @ b - c
    alpha, beta = np.array([[2], [-1]], c.dtype)
    call(library, f"{letter}{name}_", uplo, "C", "N", n, k, alpha, a, k, b, k, beta, c, n)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("uplo", "LU")
def test_syrk_of_rows_longer_than_a_block(library, uplo):
    n = 700
    a, c = integers("d", 0, 6, n), integers("d", 1, n, n)
    expected = np.where(inside(uplo, n), c - a.T @ a, c)
    call(library, "dsyrk_", uplo, "T", n, 6, np.array([-1.0]), a, 6, np.array([1.0]), c, n)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("uplo", "LU")
@pytest.mark.parametrize("n", [5, 40, 333])
def test_herk_ignores_and_clears_the_imaginary_diagonal(library, uplo, n):
    a, c = integers("z", 0, n, 70), integers("z", 1, n, n)
    expected = np.where(inside(uplo, n), 2 * c - a @ a.conj().T, c)
    np.fill_diagonal(expected.imag, 0)
    np.fill_diagonal(c.imag, np.nan)
    call(library, "zherk_", uplo, "N", n, 70, np.array([-1.0]), a, n, np.array([2.0]), c, n)
    np.testing.assert_array_equal(c, expected)
