"""Groups, gathered rows, gates, routing and the newer ways to quantise, in every framework."""

import gemmsmith
import ml_dtypes
import numpy as np
import pytest
from gemmsmith import Gate, GateGradient, grouped_matmul, matmul
from kits import RANDOM, integers, spread

ENDS = np.array([5, 5, 6, 23], np.int32)
SLICES = [slice(start, end) for start, end in zip([0, *ENDS], ENDS, strict=False)]


def test_groups_along_each_extent(kit):
    ends, stack, bias = kit.put(ENDS), integers(4, 7, 9), integers(4, 1, 9)
    a = integers(23, 7)
    expected = np.concatenate([a[rows] @ stack[group] + bias[group] for group, rows in enumerate(SLICES)])
    kit.check(grouped_matmul(kit.put(a), kit.put(stack), ends, bias=kit.put(bias)), expected)
    b = integers(23, 9)
    kit.check(grouped_matmul(kit.put(a.T), kit.put(b), ends), np.stack([a[rows].T @ b[rows] for rows in SLICES]))
    expected = np.concatenate([stack[group] @ b.T[:, columns] for group, columns in enumerate(SLICES)], 1)
    kit.check(grouped_matmul(kit.put(stack), kit.put(b.T), ends), expected)


def test_rows_past_the_last_offset_are_not_written(mutable_kit):
    kit, a, b = mutable_kit, integers(30, 7), integers(4, 7, 9)
    out = grouped_matmul(kit.put(a), kit.put(b), kit.put(ENDS), out=kit.put(np.full((30, 9), 99, np.float32)))
    kit.check(out[6:], np.concatenate([a[6:23] @ b[3], np.full((7, 9), 99)]))


def test_a_layer_of_experts_with_packed_weights(kit):
    x, choices, weights = integers(11, 64), RANDOM.integers(0, 5, (11, 2)), integers(11, 2)
    gates, values = (integers(4, 64, 24, low=-7, high=8) for _ in range(2))
    gates[:, 0] = values[:, 0] = 7  # Each scale is then 1.
    packed = [gemmsmith.pack(gemmsmith.quantize(kit.put(one), "int4", group=(None, 1))) for one in (gates, values)]
    routes = gemmsmith.route(kit.put(choices), 4)
    kit.check(routes.offsets, np.bincount(choices.ravel(), minlength=5).cumsum()[:4])
    order = np.argsort(choices.ravel(), kind="stable")
    kit.check(routes.row_choices, np.where(choices.ravel()[order] < 4, order, -1))
    gate = Gate(packed[0], activation="relu", limit=20, offset=1)
    rows = grouped_matmul(kit.put(x), packed[1], routes.offsets, a_rows=routes.row_tokens, gate=gate)
    by_expert = (x @ gates).clip(0, 20) * ((x @ values).clip(-20, 20) + 1)
    chosen = np.concatenate([by_expert, np.zeros((1, 11, 24))])[choices, np.arange(11)[:, None]]
    kit.check(gemmsmith.combine(rows, routes.choice_rows, kit.put(weights)), (chosen * weights[..., None]).sum(1))


@pytest.mark.parametrize(
    "halves", [(slice(0, 8), slice(8, 16)), (slice(0, 16, 2), slice(1, 16, 2))], ids=["apart", "interleaved"]
)
def test_a_gate_and_its_gradient(mutable_kit, halves):
    kit, x, w, bias, g = (
        mutable_kit,
        *(integers(*shape, dtype=np.float16) for shape in ((5, 16), (16, 16), (16,), (5, 8))),
    )
    both = x @ w + bias
    gates, values = (both[:, half] for half in halves)
    own_w, own_bias, saved, gradients = (kit.put(one) for one in (w, bias, np.zeros_like(both), np.zeros_like(both)))
    first, second = halves
    gate = Gate(own_w[:, first], own_bias[first], saved[:, first], activation="relu")
    keywords = {"bias": own_bias[second], "pre_activation": saved[:, second], "gate": gate}
    plan = gemmsmith.Plan(kit.put(x), own_w[:, second], **keywords)
    for result in (plan(kit.put(x), own_w[:, second]), matmul(kit.put(x), own_w[:, second], **keywords)):
        kit.check(result, gates.clip(0) * values)
    kit.check(saved, both)
    gradient = GateGradient(saved[:, second], saved[:, first], gradients[:, first], activation="relu")
    matmul(kit.put(g), kit.put(np.eye(8, dtype=np.float16)), gradients[:, second], gate_gradient=gradient)
    kit.check(gradients[:, first], g * values * (gates > 0))
    kit.check(gradients[:, second], g * gates.clip(0))


def test_only_the_saved_gates_may_be_unaligned(mutable_kit):
    x, w = integers(256, 64, dtype=np.float16), integers(64, 512, dtype=np.float16)
    own_w, saved = mutable_kit.put(w), mutable_kit.put(np.zeros((256, 520), np.float16))
    gate = Gate(own_w[:, 256:], pre_activation=saved[:, 257:513])
    matmul(mutable_kit.put(x), own_w[:, :256], pre_activation=saved[:, :256], gate=gate)
    mutable_kit.check(saved, np.insert(x @ w, [256] + [512] * 7, 0, axis=1))


def test_a_product_chooses_its_scales():
    a, b, scale = integers(5, 16), integers(16, 200), np.zeros((5, 2), np.float32)
    narrow = matmul(a, b, dtype="float8_e4m3fn", chosen_scale=scale, out_group=(1, 128), power_of_two=True)
    expected = gemmsmith.quantize(a @ b, "float8_e4m3fn", group=(1, 128), power_of_two=True)
    np.testing.assert_array_equal(scale, expected.scale)
    np.testing.assert_array_equal(np.frexp(scale)[0], 0.5)
    np.testing.assert_array_equal(narrow, expected.values)


@pytest.mark.parametrize("dtype", ["int8", "uint4"])
def test_quantising_a_matrix_and_its_transpose(kit, dtype):
    x = RANDOM.normal(size=(130, 201)).astype(np.float32)
    pair = gemmsmith.quantize_with_transpose(kit.put(x), dtype, group=(1, 128))
    for actual, matrix in zip(pair, (x, x.T), strict=True):
        expected, identity = (
            gemmsmith.quantize(kit.put(matrix), dtype, group=(1, 128)),
            kit.put(np.eye(matrix.shape[1], dtype=np.float32)),
        )
        kit.check(actual.scale, kit.get(expected.scale))
        kit.check(matmul(actual, identity), kit.get(matmul(expected, identity)))


@pytest.mark.parametrize(("format", "block"), [("mxfp4", 32), ("nvfp4", 16)])
def test_fp4_formats(kit, format, block):
    if type(kit).__name__ == "CuPyKit":
        pytest.skip("CuPy has no FP8")
    w = (RANDOM.normal(size=(80, 24)) * 1e-4).astype(np.float32)
    narrow = gemmsmith.quantize(kit.put(w), format)
    octets = kit.get(narrow.values.data)
    codes = np.stack([octets & 15, octets >> 4], -1).reshape(w.shape).view(ml_dtypes.float4_e2m1fn)
    stands_for = codes.astype(np.float32) * spread(kit.get(narrow.scale).astype(np.float32), (block, 1), w.shape)
    stands_for *= 1 if format == "mxfp4" else kit.get(narrow.tensor_scale)
    assert np.linalg.norm(stands_for - w) < 0.125 * np.linalg.norm(w)
    product = matmul(kit.put(np.eye(80, dtype=np.float32)), gemmsmith.pack(narrow))
    np.testing.assert_allclose(kit.get(product), stands_for, rtol=1e-6)


def test_bad_arguments_are_named():
    a, b = integers(23, 7), integers(4, 7, 9)
    for call, message in (
        (lambda: grouped_matmul(a, b, ENDS.astype(np.int64)), "offsets is s64 .* vector of int32"),
        (lambda: grouped_matmul(a, b, ENDS[:3]), "with 3 offsets"),
        (lambda: grouped_matmul(a, b, [5, 5, 6, 23]), "offsets is a list|offsets must be a vector"),
        (lambda: matmul(a, b[0], gate=Gate(np.asfortranarray(b[1]))), "gate.b must have the dtype, the shape and the"),
        (lambda: matmul(a, b[0], gate=Gate(b[1], b[1, 0])), "gate.bias is given, so bias must be too"),
        (lambda: matmul(a, b[0], gate=Gate(b[1]), bias=b[1, 0]), "bias"),
        (lambda: matmul(a, b[0], gate=b[1]), "must be a gemmsmith.Gate"),
        (lambda: gemmsmith.route(a, 4), "matrix of int32 or int64"),
        (lambda: gemmsmith.quantize(a, "nvfp4", group=(32, 1)), r"that of nvfp4 is \(16, 1\)"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call()
