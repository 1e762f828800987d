from pathlib import Path

import numpy as np
import pytest


def integers(shape, dtype="f4", order="C"):
    generator = np.random.default_rng(sum(shape))
    values = generator.integers(-3, 4, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * generator.integers(-3, 4, shape)
    return np.asarray(values, dtype=dtype, order=order)


def product(gemmsmith, a, b, *options):
    np.save("a.npy", a)
    np.save("b.npy", b)
    gemmsmith("run", "a.npy", "b.npy", "-o", "d.npy", *options, device=None)
    return np.load("d.npy")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "c16", ">f4", ">c16"])
@pytest.mark.parametrize("orders", ["CF", "FC"])
def test_types_and_orders(gemmsmith, dtype, orders):
    a, b = integers((33, 17), dtype, orders[0]), integers((17, 9), dtype, orders[1])
    np.testing.assert_array_equal(product(gemmsmith, a, b), a @ b, strict=True)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 5), (4, 5, 2)),
        ((0, 5), (5, 3)),
        ((3, 0), (0, 2)),
    ],
)
def test_shapes_follow_numpy(gemmsmith, left, right):
    a, b = integers(left, order="F"), integers(right, "f8")
    np.testing.assert_array_equal(product(gemmsmith, a, b), a @ b, strict=True)


@pytest.mark.parametrize("types", [("u1", "i1"), ("i2", ">i4"), ("i8", "i8")])
def test_integers_are_exact_in_int64(gemmsmith, types):
    a, b = integers((5, 300), "i8") * 20 + 60, integers((300, 4), "i8") * 20 + 60
    np.testing.assert_array_equal(product(gemmsmith, a.astype(types[0]), b.astype(types[1])), a @ b, strict=True)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
def test_integers_beside_floats_are_promoted_as_in_numpy(gemmsmith, dtype):
    a, b = integers((5, 7), dtype), integers((7, 4), "f2") / 2
    np.testing.assert_array_equal(product(gemmsmith, a, b), a @ b, strict=True)


@pytest.mark.parametrize("types", [("i4", "f4"), ("i4", "f8"), ("f4", "f8"), ("f8", "f2")])
def test_c_takes_part_in_choosing_the_type(gemmsmith, types):
    a, b, c = np.array([[123456789]], types[0]), np.ones((1, 1), types[0]), np.array([[0.25]], types[1])
    np.save("c.npy", c)
    np.testing.assert_array_equal(product(gemmsmith, a, b, "-c", "c.npy"), a @ b + c, strict=True)


def test_batches_that_do_not_broadcast_are_named(gemmsmith):
    np.save("a.npy", integers((2, 3, 4)))
    np.save("b.npy", integers((3, 4, 5)))
    assert "(2, 3, 4) and (3, 4, 5) do not broadcast" in gemmsmith("run", "a.npy", "b.npy", "-o", "d.npy", status=2)


def test_alpha_beta_and_a_broadcast_c(gemmsmith):
    a, b, c = integers((4, 5)), integers((5, 6)), integers((6,))
    np.save("c.npy", c)
    d = product(gemmsmith, a, b, "-c", "c.npy", "--alpha", 2, "--beta", 3)
    np.testing.assert_array_equal(d, 2 * a @ b + 3 * c)


@pytest.mark.parametrize("shapes", [((3, 3, 5), (5,)), ((5,), (2, 3, 5, 4)), ((4, 5), (5,)), ((5,), (5,))])
def test_c_broadcasts_to_a_result_that_lacks_a_dimension(gemmsmith, shapes):
    a, b = map(integers, shapes)
    shape = (a @ b).shape or (1,)
    for c in (integers(shape), integers((*shape[:-1], 1)), integers(shape[-1:])):
        np.save("c.npy", c)
        np.testing.assert_array_equal(product(gemmsmith, a, b, "-c", "c.npy", "--beta", 1), a @ b + c)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions_of_the_format(gemmsmith, version):
    a = integers((3, 3))
    with Path("a.npy").open("wb") as file:
        np.lib.format.write_array(file, a, version)
    gemmsmith("run", "a.npy", "a.npy", "-o", "a.npy")
    np.testing.assert_array_equal(np.load("a.npy"), a @ a)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda good: good[:-1], "a.npy: the file is truncated"),
        (lambda good: good[:20], "truncated inside its header"),
        (lambda good: b"", "truncated inside its header"),
        (lambda good: b"1,2,3\n4,5,6\n", "no .npy file"),
        (lambda good: b"PK" + good, ".npz archive"),
        (lambda good: good.replace(b"<f4", b"|O8"), "its type is '|O8'"),
        (lambda good: good.replace(b"(3, 3)", b"(3,-3)"), "shape (3,-3) is not valid"),
        (lambda good: good.replace(b"(3, 3), }" + b" " * 18, b"(3, 9223372036854775807), }"), "overflows"),
        (lambda good: good.replace(b"(3, 3)", b"(3, 2)"), "A is 3x2 but B is 3x3"),
    ],
)
def test_bad_input_names_the_cause_and_keeps_the_output(gemmsmith, damage, cause):
    np.save("b.npy", integers((3, 3)))
    Path("a.npy").write_bytes(damage(Path("b.npy").read_bytes()))
    Path("d.npy").write_text("earlier")
    assert cause in gemmsmith("run", "a.npy", "b.npy", "-o", "d.npy", status=2)
    assert Path("d.npy").read_text() == "earlier"


def test_missing_files_and_folders(gemmsmith):
    assert "a.npy: No such file" in gemmsmith("run", "a.npy", "a.npy", "-o", "d.npy", status=2)
    assert "cannot write absent/d.npy" in gemmsmith("run", "a.npy", "a.npy", "-o", "absent/d.npy", status=2)
