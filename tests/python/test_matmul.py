"""Shapes, types, views and errors of matmul()."""

import subprocess
import sys
import threading
import tracemalloc

import gemmsmith
import ml_dtypes
import numpy as np
import pytest
import threadpoolctl
import torch
from kits import integers

SHAPES = [
    ((5, 7), (7, 3)),
    ((7,), (7, 3)),
    ((5, 7), (7,)),
    ((7,), (7,)),
    ((2, 5, 7), (7, 3)),
    ((4, 1, 7), (7, 3)),
    ((5, 7), (2, 7, 3)),
    ((7,), (2, 4, 7, 3)),
    ((2, 4, 5, 7), (7,)),
    ((2, 1, 5, 7), (4, 7, 3)),
    ((2, 3, 2, 1, 2, 2, 5, 7), (2, 3, 2, 1, 2, 2, 7, 3)),
    ((0, 7), (7, 3)),
    ((5, 0), (0, 3)),
    ((5, 7), (7, 0)),
    ((2, 0, 5, 7), (1, 7, 3)),
]


def test_shapes_follow_numpy(kit):
    for a_shape, b_shape in SHAPES:
        a, b = integers(*a_shape), integers(*b_shape)
        kit.check(gemmsmith.matmul(kit.put(a), kit.put(b)), a @ b)


@pytest.mark.parametrize(
    ("a_type", "b_type", "result"),
    [
        (np.float16, np.float16, "float16"),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16, "bfloat16"),
        (np.float32, np.float64, "float64"),
        (np.float16, ml_dtypes.bfloat16, "float32"),
        (np.complex64, np.complex64, "complex64"),
        (np.uint8, np.int8, "int32"),
        (np.int32, np.int32, "int64"),
        (np.float16, np.int8, "float16"),
        (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, "float32"),
    ],
)
def test_types(kit, a_type, b_type, result):
    a, b = integers(24, 16, dtype=a_type, low=0), integers(16, 32, dtype=b_type)
    product = gemmsmith.matmul(kit.put(a), kit.put(b))
    assert kit.get(product).dtype.name == result
    kit.check(product, a.astype(complex) @ b.astype(complex))


def test_dtype_takes_the_frameworks_own_or_a_name(kit):
    a, b = kit.put(np.full((8, 16), 100, np.float16)), kit.put(np.full((16, 8), 100, np.float16))
    for dtype in (kit.put(np.zeros(1, np.float32)).dtype, "float32", "f32"):
        kit.check(gemmsmith.matmul(a, b, dtype=dtype), np.full((8, 8), 160000))


def test_strided_views_are_read_and_written_in_place(mutable_kit):
    a, b, out = integers(3, 12, 20), integers(9, 30), np.full((3, 8, 14), 99, np.float32)
    own = mutable_kit.put(out)
    view = own[:, 1:7, 2:11].swapaxes(1, 2).swapaxes(1, 2)
    assert gemmsmith.matmul(mutable_kit.put(a)[:, ::2, 1:11], mutable_kit.put(b)[:, ::3].T, view) is view
    out[:, 1:7, 2:11] = a[:, ::2, 1:11] @ b[:, ::3].T
    mutable_kit.check(own, out)


def test_negative_and_zero_strides(mutable_kit):
    a, b = integers(6, 7), integers(1, 5)
    own_a, own_b = mutable_kit.put(a), mutable_kit.put(b)
    library = sys.modules[type(own_a).__module__.split(".")[0]]
    if library is not torch:
        a, own_a = a[::-1, ::-1], own_a[::-1, ::-1]
    mutable_kit.check(gemmsmith.matmul(own_a, library.broadcast_to(own_b, (7, 5))), a @ np.broadcast_to(b, (7, 5)))


def test_numpy_views_are_not_copied():
    a, b, out = integers(600, 1200)[::-1, ::2], integers(8, 600).T, np.empty((600, 8), np.float32)
    tracemalloc.start()
    gemmsmith.matmul(a, b, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 10
    np.testing.assert_array_equal(out, a @ b)


def test_numpy_arrays_as_files_hold_them():
    a, b = integers(4, 5), integers(5, 3)
    unaligned = np.frombuffer(b"\0" + a.tobytes(), np.float32, offset=1).reshape(4, 5)
    records = np.zeros((4, 5), [("value", np.float32), ("flag", np.uint8)])
    records["value"] = a
    for odd in (a.astype(">f4"), unaligned, records["value"]):
        np.testing.assert_array_equal(gemmsmith.matmul(odd, b), a @ b)
    with pytest.raises(ValueError, match="out must have aligned"):
        gemmsmith.matmul(a, b, np.empty((4, 3), ">f4"))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float4_e2m1fn])
def test_numpy_arrays_of_four_bits(dtype):
    a, b = integers(4, 9), integers(9, 5, dtype=dtype, low=0 if dtype is ml_dtypes.uint4 else -3)
    np.testing.assert_array_equal(gemmsmith.matmul(a, b), a @ b.astype(np.float32))
    np.testing.assert_array_equal(gemmsmith.matmul(a, gemmsmith.pack(b)), a @ b.astype(np.float32))


def test_lazy_conjugates_and_negations(device):
    a, b = (torch.from_numpy(integers(6, 6, dtype=np.complex64)).to(device) for _ in range(2))
    negated = a.conj().imag
    assert negated.is_neg()
    for left, right in ((a.conj(), b), (a, b.mH), (negated, b.real), (b.real, negated)):
        expected = left.cpu().resolve_conj().resolve_neg() @ right.cpu().resolve_conj().resolve_neg()
        assert torch.equal(gemmsmith.matmul(left, right).cpu(), expected)
        assert torch.equal(gemmsmith.matmul(left, right, c=left, alpha=2).cpu(), 2 * expected + left.cpu())
    with pytest.raises(ValueError, match="out is a lazily"):
        gemmsmith.matmul(a, b, torch.empty_like(a).conj())


@pytest.mark.parametrize(
    ("shapes", "keywords", "message"),
    [
        (((4, 5), (6, 3)), {}, r"a has the shape \(4, 5\) and b has \(6, 3\)"),
        (((2, 4, 5), (3, 5, 3)), {}, "batch dimensions do not broadcast"),
        (((), (5, 3)), {}, "a has no dimensions"),
        (((2, 1, 2, 1, 2, 1, 4, 5), (1, 2, 1, 2, 1, 2, 5, 3)), {}, "the limit is 4"),
        (((4, 5), (5, 3)), {"bias": (4,)}, r"bias has the shape \(4,\)"),
        (((4, 5), (5, 3)), {"b_scale": (3, 3), "b_group": [4, 1]}, r"b_scale has the shape .* \(2, 3\)"),
        (((4, 5), (5, 3)), {"b_scale": (1, 3), "b_group": [0, 1]}, "b_group is"),
        (((4, 5), (5, 3)), {"beta": 2}, "beta is given"),
        (((4, 5), (5, 3)), {"alpha": "two"}, "alpha is 'two'"),
        (((4, 5), (5, 3)), {"math": "fast"}, "math: 'fast'"),
        (((4, 5), (5, 3)), {"overflow": "clamp"}, "overflow is 'clamp'"),
        (((4, 5), (5, 3)), {"dtype": "uint32"}, "dtype: gemmsmith does not take uint32"),
        (((4, 5), (5, 3)), {"post_ops": ["rellu"]}, "post_ops: 'rellu'"),
        (((4, 5), (5, 3)), {"post_ops": ["mul"]}, "post_ops: 'mul' takes 1"),
        (((4, 5), (5, 3)), {"post_ops": [("tanh", 2)]}, "post_ops: 'tanh' takes 0"),
    ],
)
def test_errors_name_the_argument(kit, shapes, keywords, message):
    arrays = {name: kit.put(integers(*value)) for name, value in keywords.items() if isinstance(value, tuple)}
    with pytest.raises(ValueError, match=message):
        gemmsmith.matmul(*(kit.put(integers(*shape)) for shape in shapes), **keywords | arrays)


def test_wrong_kinds_of_argument(kit):
    a = kit.put(integers(4, 4))
    foreign = torch.ones(4, 4) if isinstance(a, np.ndarray) else np.ones((4, 4), np.float32)
    for message, call in {
        "a is a list": lambda: gemmsmith.matmul([[1.0]], a),
        "b is a NoneType": lambda: gemmsmith.matmul(a, None),
        "b is an array of another": lambda: gemmsmith.matmul(a, foreign),
        "bias is an array of another": lambda: gemmsmith.matmul(a, a, bias=foreign),
        "c is a float": lambda: gemmsmith.matmul(a, a, c=1.0),
        "no keyword 'gamma'": lambda: gemmsmith.matmul(a, a, gamma=1),
        "post_ops is a string": lambda: gemmsmith.matmul(a, a, post_ops="relu"),
    }.items():
        with pytest.raises(TypeError, match=message):
            call()
    with pytest.raises(ValueError, match=r"^b\b.* not take"):
        gemmsmith.matmul(a, kit.put(integers(4, 4, dtype=np.uint32, low=0)))


def test_a_refused_out_is_untouched(mutable_kit):
    a, out = mutable_kit.put(integers(4, 4)), mutable_kit.put(np.full((4, 5), 7, np.float32))
    with pytest.raises(ValueError, match=r"out has the shape \(4, 5\), but must have \(4, 4\)"):
        gemmsmith.matmul(a, a, out)
    with pytest.raises(ValueError, match=r"D overlaps B.*a, b, c and out"):
        gemmsmith.matmul(a, out, out)
    mutable_kit.check(out, np.full((4, 5), 7))


def test_a_read_only_out():
    jax = pytest.importorskip("jax")
    a = integers(4, 4)
    with pytest.raises(ValueError, match="out is read-only"):
        gemmsmith.matmul(a, a, np.broadcast_to(np.float32(0), (4, 4)))
    with pytest.raises(ValueError, match="out is read-only"):
        gemmsmith.matmul(jax.numpy.array(a), jax.numpy.array(a), jax.numpy.zeros((4, 4)))


def test_tensors_that_it_cannot_take(device):
    a = torch.ones(4, 4, device=device)
    for b in (a.to("meta"), a.to_sparse(), a.clone().requires_grad_(), *([a.cpu()] if a.is_cuda else [])):
        with pytest.raises(ValueError, match=r"^b (is|requires)"):
            gemmsmith.matmul(a, b)
    with torch.no_grad():
        assert gemmsmith.matmul(a, torch.nn.Parameter(a)).eq(4).all()


def test_autograd_notices_that_out_was_written():
    x, saved = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2)
    y = (x * saved).sum()
    gemmsmith.matmul(torch.ones(2, 2), torch.ones(2, 2), saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_under_jax_transformations(kit):
    if not hasattr(kit, "jax"):
        pytest.skip("it is JAX's")
    a, b = integers(3, 8, 16), integers(16, 8)
    product = kit.jax.jit(kit.jax.vmap(lambda x, w: 2 * gemmsmith.matmul(x + 1, w), in_axes=(0, None)))
    kit.check(product(kit.put(a), kit.put(b)), 2 * ((a + 1) @ b))


def test_other_threads_run_during_a_product():
    a, out = np.ones((1500, 1500), np.float32), np.zeros((1500, 1500), np.float32)
    worker = threading.Thread(target=gemmsmith.matmul, args=(a, a, out), kwargs={"max_processors": 1})
    worker.start()
    saw_it_unfinished = False
    while worker.is_alive():
        corners = out[0, 0], out[-1, -1]
        saw_it_unfinished |= corners[0] != 0 and corners[1] != 1500
    assert saw_it_unfinished


def test_products_share_pytorchs_threads_and_survive_a_fork():
    program = """
import os, signal, torch, gemmsmith
torch.set_num_threads(2)
a = torch.ones(600, 600)
threads = len(os.listdir("/proc/self/task"))
gemmsmith.matmul(a, a, max_processors=2)
assert len(os.listdir("/proc/self/task")) == threads
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int((gemmsmith.matmul(a, a, max_processors=2).numpy() != 600).any()))
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_threadpoolctl_sees_and_limits_the_threads():
    def seen():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["internal_api"] == "gemmsmith"]

    gemmsmith.configure(num_threads=3)
    try:
        with threadpoolctl.threadpool_limits(1, user_api="blas"):
            assert (seen(), gemmsmith.info()["num_threads"]) == ([1], 1)
        assert seen() == [3]
    finally:
        gemmsmith.configure(num_threads=0)


@pytest.mark.parametrize(
    ("a", "b", "k", "keywords", "wide"),
    [
        (np.uint8(255), np.uint8(255), 33025, {}, False),
        (np.uint8(255), np.uint8(255), 33026, {}, True),
        (np.uint8(255), np.int8(-128), 65794, {}, True),
        (np.int8(-128), np.int8(-128), 131071, {}, False),
        (np.int8(-128), np.int8(-128), 131072, {}, True),
        (np.int8(-128), np.int8(-128), 40000, {"a_zero_point": 127, "b_zero_point": 127}, True),
        (np.uint8(255), np.uint8(255), 100, {"alpha": 1000}, True),
        (np.uint8(255), np.uint8(255), 100, {"bias": 2**31 - 1}, True),
    ],
)
def test_the_default_integer_type_holds_every_sum(mutable_kit, a, b, k, keywords, wide):
    result = gemmsmith.matmul(mutable_kit.put(np.full((2, k), a)), mutable_kit.put(np.full((k, 2), b)), **keywords)
    product = (int(a) - keywords.get("a_zero_point", 0)) * (int(b) - keywords.get("b_zero_point", 0))
    assert mutable_kit.get(result).dtype == (np.int64 if wide else np.int32)
    assert (mutable_kit.get(result) == keywords.get("alpha", 1) * k * product + keywords.get("bias", 0)).all()


def test_jax_without_int64_refuses_sums_that_need_it():
    jax = pytest.importorskip("jax")
    a = jax.numpy.full((1, 40000), 255, np.uint8)
    with jax.enable_x64(False), pytest.raises(ValueError, match="may not fit in int32"):
        gemmsmith.matmul(a, a.T)


def test_masked_arrays_are_refused():
    plain, masked = np.eye(2), np.ma.array(np.eye(2), mask=[[0, 1], [0, 0]])
    for call in (
        lambda: gemmsmith.matmul(masked, plain),
        lambda: gemmsmith.matmul(plain, masked),
        lambda: gemmsmith.matmul(plain, plain, masked),
        lambda: gemmsmith.matmul(plain, plain, bias=masked),
        lambda: gemmsmith.matmul(plain, plain, post_ops=[("mul", masked)]),
        lambda: gemmsmith.quantize(masked, "int8"),
        lambda: gemmsmith.pack(masked),
    ):
        with pytest.raises(TypeError, match="masked array"):
            call()
