"""The keywords of matmul(), quantised and packed weights, plans and tuning."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import gemmsmith
import ml_dtypes
import numpy as np
import pytest
import torch
from kits import integers, spread


def test_alpha_beta_bias_and_post_ops(kit):
    a, b, c = integers(2, 6, 8), integers(8, 5), integers(6, 1)
    bias, gate, mask = integers(5), integers(2, 6, 5), integers(2, 1, 5) > 0
    steps = [("relu", 0.5), ("mul", kit.put(gate)), ("add", 3), ("select", -1, kit.put(mask)), ("clip", -20, 20)]
    result = gemmsmith.matmul(
        kit.put(a), kit.put(b), alpha=2, beta=-3, c=kit.put(c), bias=kit.put(bias), post_ops=steps
    )
    x = 2 * a @ b - 3 * c + bias
    kit.check(result, np.where(mask, np.where(x > 0, x, x / 2) * gate + 3, -1).clip(-20, 20))


def test_tables_follow_a_batch_that_becomes_rows(kit):
    for shape in ((3, 1, 8), (3, 4, 8)):
        a, b, scale, gate = integers(*shape), integers(8, 5), integers(*shape[:2], 1), integers(*shape[:2], 5)
        arguments, keywords = (
            (kit.put(a), kit.put(b)),
            {"a_scale": kit.put(scale), "post_ops": [("mul", kit.put(gate))]},
        )
        kit.check(gemmsmith.matmul(*arguments, **keywords), (a * scale) @ b * gate)
        assert gemmsmith.explain(*arguments, **keywords).problem.startswith(f"{shape[0] * shape[1]}x5x8 f32")


def test_beta_scales_c_or_else_out(mutable_kit):
    a, b, c = integers(4, 4), integers(4, 4), integers(4, 4)
    own_a, own_b, own_c = map(mutable_kit.put, (a, b, c))
    mutable_kit.check(gemmsmith.matmul(own_a, own_b, c=own_c), a @ b + c)
    mutable_kit.check(gemmsmith.matmul(own_a, own_b, c=own_c * float("nan"), beta=0), a @ b)
    mutable_kit.check(gemmsmith.matmul(own_a, own_b, own_c, beta=2), a @ b + 2 * c)


def test_scales_zero_points_and_groups(kit):
    a, b = integers(6, 40, dtype=np.int8), integers(40, 5, dtype=np.uint8, low=0)
    a_scale, b_scale, b_zero_point = integers(6, 1), integers(3, 5), integers(3, 5, dtype=np.uint8, low=0)
    result = gemmsmith.matmul(
        kit.put(a),
        kit.put(b),
        a_scale=kit.put(a_scale),
        a_zero_point=1,
        b_scale=kit.put(b_scale),
        b_zero_point=kit.put(b_zero_point),
        b_group=(16, 1),
        out_scale=np.float32(4),
        out_zero_point=-2,
        dtype="int8",
    )
    weights = (b.astype(int) - spread(b_zero_point, (16, 1), b.shape)) * spread(b_scale, (16, 1), b.shape)
    kit.check(result, (((a - 1) * a_scale) @ weights * 4 - 2).clip(-128, 127))


def test_group_sums_stand_in_for_the_zero_points(kit):
    a, b, zeros = integers(6, 32, dtype=np.int8), integers(32, 5, dtype=np.int8), integers(2, 5, dtype=np.int8)
    sums = a.reshape(6, 2, 16).sum(-1).astype(np.int32)
    keywords = {"b_zero_point": kit.put(zeros), "b_group": (16, 1), "a_group_sums": kit.put(sums)}
    kit.check(
        gemmsmith.matmul(kit.put(a), kit.put(b), **keywords), a @ (b - spread(zeros, (16, 1), b.shape)).astype(int)
    )


def test_further_outputs(mutable_kit):
    a, b = integers(2, 6, 8), integers(8, 5)
    shapes = {"pre_activation": (2, 6, 5), "amax": (), "a_row_sums": (2, 6), "b_column_sums": (2, 5)}
    outputs = {name: mutable_kit.put(np.full(shape, 99, np.float32)) for name, shape in shapes.items()}
    result = gemmsmith.matmul(mutable_kit.put(a), mutable_kit.put(b), post_ops=["relu"], **outputs)
    mutable_kit.check(result, np.maximum(a @ b, 0))
    for name, expected in zip(shapes, (a @ b, (a @ b).max(), a.sum(-1), np.tile(b.sum(0), (2, 1))), strict=True):
        mutable_kit.check(outputs[name], expected)


def test_a_float_step_makes_a_product_of_integers_a_float():
    a = np.ones((3, 3), np.int8)
    for keywords in ({"alpha": 0.5}, {"a_scale": 0.5}, {"bias": np.full(3, -1.5, np.float32)}):
        assert (gemmsmith.matmul(a, a, **keywords) == 1.5).all()


def test_overflow_and_rounding():
    a = np.full((64, 64), 2, np.int8)
    assert (gemmsmith.matmul(a, a, dtype="int8") == 127).all()
    assert (gemmsmith.matmul(a, a, dtype="int8", overflow="wrap") == 0).all()
    first, again, other = (
        gemmsmith.matmul(a, a, out_scale=1 / 1024, dtype="int8", rounding="stochastic", seed=seed) for seed in (1, 1, 2)
    )
    assert abs(first.mean() - 0.25) < 0.03
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_stochastic_rounding_does_not_depend_on_the_strides():
    a, b = integers(3, 20, 40) / 8, integers(40, 50)
    keywords = {"dtype": "int8", "rounding": "stochastic", "seed": 5}
    first, second = (gemmsmith.matmul(x, b, **keywords) for x in (a, np.asfortranarray(a)))
    np.testing.assert_array_equal(first, second)


def test_numbers_that_are_only_equal_are_told_apart(kit):
    a = np.full((1, 2000), 127, np.int8)
    a, b = kit.put(a), kit.put(a.T.copy())
    sums = [kit.get(gemmsmith.matmul(a, b, bias=bias)).item() for bias in (1.0, 1)]
    assert sums == [32258000, 32258001]  # In float32 and in int32.
    quotients = [kit.get(gemmsmith.matmul(a, b, post_ops=[("div", zero)])).item() for zero in (0.0, -0.0)]
    assert quotients == [np.inf, -np.inf]


def test_a_parameter_of_minus_zero_counts_as_zero():
    one = np.ones((1, 1), np.float32)
    for zero in (-0.0, 0.0):
        assert gemmsmith.matmul(one, one, post_ops=[("linear", zero, zero), ("pow", 1, -1)]).item() == np.inf


def test_a_whole_alpha_is_never_rounded():
    one = np.ones((1, 1), np.int64)
    assert gemmsmith.matmul(one, one, alpha=2**53 - 1).item() == 2**53 - 1
    with pytest.raises(ValueError, match=r"alpha .* must be a whole number of 54 bits"):
        gemmsmith.matmul(one, one, alpha=2**53 + 1)


def test_options_reach_the_problem(tmp_path):
    a = integers(31, 31)
    gemmsmith.configure(record_file=tmp_path / "record.txt")
    options = {"math": "tf32", "accumulation": "relaxed", "reproducibility": "invariant"}
    gemmsmith.matmul(a, a, **options, b_is_constant=True, max_processors=1, max_workspace_bytes=4096)
    gemmsmith.configure(record_file="")
    recorded = (tmp_path / "record.txt").read_text()
    for part in (*(f"{name}={value}" for name, value in options.items()), "constant=b", "processors=1", "4096"):
        assert part in recorded


@pytest.mark.parametrize(
    ("dtype", "group", "steps"),
    [("uint4", (32, 1), 15), ("int8", (None, 1), 254), ("float8_e4m3fn", (None, None), 28)],
)
def test_quantize_and_pack(kit, dtype, group, steps):
    if dtype.startswith("float8"):
        kit.put(np.zeros(1, ml_dtypes.float8_e4m3fn))  # This skips a framework that lacks the type.
    weights = np.random.default_rng(1).uniform(-1, 1, (96, 41)).astype(np.float32)
    identity = kit.put(np.eye(96, dtype=np.float16))
    quantized = gemmsmith.quantize(kit.put(weights), dtype, group=group)
    assert kit.get(quantized.scale).shape == (3 if group[0] else 1, 41 if group[1] else 1)
    for b in (quantized, gemmsmith.pack(quantized, "float16")):
        error = np.abs(kit.get(gemmsmith.matmul(identity, b)) - weights).max()
        assert 0.1 / steps < error < 1 / steps + 2**-10


def test_packed_floats_serve_every_m_and_survive_pickling(mutable_kit):
    b = integers(70, 50)
    packed = pickle.loads(pickle.dumps(gemmsmith.pack(mutable_kit.put(b))))
    for shape in ((70,), (1, 70), (2, 33, 70)):
        a = integers(*shape)
        mutable_kit.check(gemmsmith.matmul(mutable_kit.put(a), packed), a @ b)


def test_packed_describes_a_checkpoints_nibbles(kit):
    a, codes = integers(3, 8), integers(5, 8, dtype=np.uint8, low=0, high=16)
    data = kit.put(codes[:, 0::2] | codes[:, 1::2] << 4)
    kit.check(gemmsmith.matmul(kit.put(a), gemmsmith.Packed(data, "uint4", (8, 5), (1, 8))), a @ codes.T)
    with pytest.raises(ValueError, match="b needs 24 bytes, but its data has 20"):
        gemmsmith.matmul(kit.put(a), gemmsmith.Packed(data, "uint4", (8, 6), (1, 8)))


@pytest.mark.parametrize("dtype", ["uint4", "float4_e2m1fn"])
def test_pack_for_activations_of_four_bits(dtype):
    a, b = integers(3, 9), gemmsmith.quantize(integers(9, 7), dtype)
    np.testing.assert_allclose(gemmsmith.matmul(a, gemmsmith.pack(b, dtype)), gemmsmith.matmul(a, b), rtol=1e-6)


def test_empty_weights():
    weights = gemmsmith.pack(gemmsmith.quantize(integers(0, 4), "uint4"))
    np.testing.assert_array_equal(gemmsmith.matmul(integers(3, 0), weights), np.zeros((3, 4)))


def test_quantize_and_pack_refuse_bad_input():
    x = integers(4, 4)
    for message, call in {
        "x is int8": lambda: gemmsmith.quantize(x.astype(np.int8), "int4"),
        "dtype is float16": lambda: gemmsmith.quantize(x, "float16"),
        "group is 128": lambda: gemmsmith.quantize(x, "int4", group=128),
        "b has the shape": lambda: gemmsmith.pack(x[0]),
        "b_scale is given": lambda: gemmsmith.matmul(x, gemmsmith.quantize(x, "int8"), b_scale=2),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_a_plan_takes_new_data_and_fewer_rows(kit):
    b, bias = integers(16, 8), integers(8)
    plan = gemmsmith.Plan(kit.put(integers(12, 16)), kit.put(b), bias=kit.put(bias), c=kit.put(integers(12, 8)))
    for m in (12, 5, 1, 0):
        a, c = integers(m, 16), integers(m, 8)
        kit.check(plan(kit.put(a), kit.put(b), c=kit.put(c), alpha=2), 2 * a @ b + c + bias)


def test_a_batched_plan_takes_fewer_rows(mutable_kit):
    a, b = integers(3, 5, 16), integers(3, 16, 8)
    plan = gemmsmith.Plan(mutable_kit.put(integers(3, 12, 16)), mutable_kit.put(b))
    mutable_kit.check(plan(mutable_kit.put(a), mutable_kit.put(b)), a @ b)


def test_a_plan_for_a_stack_with_gaps_takes_one_row_of_each():
    a, b = integers(4, 8, 16), integers(16, 6)
    np.testing.assert_array_equal(gemmsmith.Plan(a[:, :5], b)(a[:, :1], b), a[:, :1] @ b)
    with pytest.raises(ValueError, match="only if it has no gaps"):
        gemmsmith.Plan(a, b)(a[:, :5], b)


def test_a_plan_refuses_another_problem():
    a = integers(8, 8)
    plan = gemmsmith.Plan(a, a, post_ops=["relu"])
    for message, call in {
        "the plan is for m <= 8": lambda: plan(integers(9, 8), a),
        "b has another dtype, or other strides": lambda: plan(a, a.T),
        "a has another dtype": lambda: plan(a.astype(np.float16), a),
        "another problem": lambda: plan(a, a, post_ops=["tanh"]),
        "keywords describe": lambda: plan(a, a, bias=a[0]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_a_plan_with_workspace_in_several_threads(kit):
    a, b = integers(8, 65536, dtype=np.float16), integers(65536, 8, dtype=np.float16)
    own_a, own_b, keywords = kit.put(a), kit.put(b), {"dtype": "float32", "max_processors": 16}
    split = next(name for name in gemmsmith.explain(own_a, own_b, **keywords).candidates if "split" in name)
    plan = gemmsmith.Plan(own_a, own_b, kernel=split, **keywords)
    assert plan.kernel == split
    assert plan.workspace_bytes > 0
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda _: plan(own_a, own_b), range(6)))
    for result in (*results, gemmsmith.matmul(own_a, own_b, kernel=split, **keywords)):
        kit.check(result, a.astype(np.float32) @ b.astype(np.float32))


def test_tuning_a_problem(device, tuning_file):
    a, b = (torch.ones(shape, dtype=torch.float16, device=device) for shape in ((40, 72), (72, 48)))
    out = torch.zeros(40, 48, dtype=torch.float16, device=device)
    assert gemmsmith.explain(a, b).seconds is None
    tuned = gemmsmith.tune(a, b, out)
    assert 0 < tuned.seconds <= tuned.untuned_seconds
    assert tuned.kernel == gemmsmith.Plan(a, b).kernel
    assert f"kernel={tuned.kernel} " in tuning_file.read_text()
    assert not out.any()


def test_matmul_takes_what_was_tuned(device, tuning_file, capfd):
    a, b = (torch.ones(shape, device=device) for shape in ((24, 72), (72, 48)))
    gemmsmith.tune(a, b)
    gemmsmith.configure(verbose=1)
    gemmsmith.matmul(a, b)
    gemmsmith.configure(verbose=0)
    assert "; tuned, at" in capfd.readouterr().err


def test_only_a_product_counts_as_a_write(device):
    a, out, amax = torch.ones(4, 4, device=device), torch.ones(4, 4, device=device), torch.ones(1, device=device)
    gemmsmith.explain(a, a, out, amax=amax)
    with pytest.raises(ValueError, match="shape"):
        gemmsmith.matmul(a, a[:3], out)
    assert (out._version, amax._version) == (0, 0)
    gemmsmith.matmul(a, a, out, amax=amax)
    assert (out._version, amax._version) == (1, 1)


def test_a_whole_bias_keeps_integers_exact(kit):
    a, b = np.full((3, 2001), 127, np.int8), np.full((2001, 2), 127, np.int8)
    result = gemmsmith.matmul(kit.put(a), kit.put(b), bias=2)
    assert "int32" in str(result.dtype)
    assert result.tolist() == [[2001 * 127 * 127 + 2] * 2] * 3


def test_a_plan_keeps_the_type_of_its_result(kit):
    a = np.full((2, 2), 3, np.int8)
    plan = gemmsmith.Plan(kit.put(a), kit.put(a), alpha=0.5, bias=0.5)
    kit.check(plan(kit.put(a), kit.put(a), alpha=1, bias=2), np.full((2, 2), 20, np.float32))


def test_pickles_name_no_private_module():
    weights = gemmsmith.pack(gemmsmith.quantize(integers(32, 8), "uint4"))
    assert b"gemmsmith._" not in pickle.dumps((weights, gemmsmith.torch.FusedLinear(4, 4)))


def test_tuning_a_workload_serves_later_calls(tmp_path, tuning_file):
    workload = tmp_path / "shapes.csv"
    workload.write_text("m,n,k,a\n24,32,40,f32\n")
    (tuned,) = gemmsmith.tune(workload, device="cpu")
    assert tuned.seconds is not None
    assert gemmsmith.explain(integers(24, 40), integers(40, 32)).seconds == tuned.seconds
    workload.write_bytes(b"m,n,k\n1,2,\xe9\n")
    with pytest.raises(ValueError, match=r"shapes\.csv:2"):
        gemmsmith.tune(workload, device="cpu")


def test_info_lists_the_device(device):
    facts = gemmsmith.info()
    assert facts["version"] == gemmsmith.__version__
    assert facts["devices"]["cuda:0" if device == "cuda" else "cpu"]["model"]


@pytest.mark.parametrize("rows", [1, 2, 3, 16, 40])
def test_every_fp8_weight_widens_exactly(device, rows):
    codes = torch.arange(256, dtype=torch.uint8).view(torch.float8_e4m3fn)
    for k in (77, 128):
        for step in (0, 13, k - 1):
            weights, a = torch.zeros(256, k, dtype=codes.dtype), torch.zeros(rows, k)
            weights[:, step], a[:, step] = codes, 1
            product = gemmsmith.matmul(a.to(device), weights.to(device).t()).cpu()
            torch.testing.assert_close(product, codes.float().expand(rows, 256), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", ["uint4", "int4"])
@pytest.mark.parametrize(("k", "n"), [(64, 4), (352, 263), (16384 + 96, 7)])
def test_one_row_times_groups_of_32(dtype, k, n):
    codes, a = torch.randint(16, (n, k)), torch.randint(-2, 3, (1, k)).float()
    offset = 8 * (dtype == "int4")
    zeros, scales = torch.randint(16, (k // 32, n)) - offset, 2.0 ** torch.randint(-1, 2, (k // 32, n))
    b = gemmsmith.Packed((codes[:, ::2] | codes[:, 1::2] << 4).byte(), dtype, (k, n), (1, k))
    values = (codes.t() ^ offset) - offset
    expected = a @ ((values - zeros.repeat_interleave(32, 0)) * scales.repeat_interleave(32, 0))
    assert torch.equal(gemmsmith.matmul(a, b, b_scale=scales, b_zero_point=zeros.char(), b_group=(32, 1)), expected)
