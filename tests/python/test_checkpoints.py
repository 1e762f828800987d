"""Layers from other programs' checkpoints. Each is written here, number by number, as its format defines it."""

import types

import numpy as np
import pytest
import torch
from gemmsmith.torch import QuantizedLinear
from models import relative_error

K, N = 384, 48
RANDOM = np.random.default_rng(0)
HALVES = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


def words(codes, bits, order=None):
    """Each int32 takes neighbouring columns. Field i, from the lowest bits up, has column order[i] of them."""
    count = 32 // bits
    packed = np.zeros((codes.shape[0], codes.shape[1] // count), np.uint32)
    for field, column in enumerate(order or range(count)):
        packed |= codes[:, column::count].astype(np.uint32) << np.uint32(bits * field)
    return torch.from_numpy(packed.view(np.int32))


def as_gptqmodel(zeros, bits):
    """Format 1: one is taken from every field of a word in a single subtraction."""
    return (words(zeros, bits).long() - {4: 0x11111111, 8: 0x01010101}[bits]).int()


def as_autogptq(zeros, bits):
    """Format 1: each zero point less one, as 32 bits, is shifted into its word."""
    return words(zeros - 1, bits)


def integer_layer(bits, g_idx):
    """Codes, zero points and scales as k x n matrices, and the weights that they stand for."""
    groups = g_idx.max() + 1
    codes, zeros = (RANDOM.integers(0, 2**bits, (rows, N)) for rows in (K, groups))
    zeros[0, :2] = 0, 2**bits - 1
    scales = RANDOM.uniform(0.002, 0.02, (groups, N)).astype(np.float16)
    weight = (codes - zeros[g_idx]) * scales[g_idx].astype(np.float64)
    return codes, zeros, torch.from_numpy(scales), torch.from_numpy(weight).t()


def check(layer, weight, bias, device, dtype, x=None, effective_x=None):
    layer = layer.to(device, dtype)
    assert torch.equal(layer.dequantize().cpu(), weight.float())
    x = torch.randn(5, weight.shape[1]).to(dtype) if x is None else x
    effective_x = x.double() if effective_x is None else effective_x
    actual, expected = layer(x.to(device)), effective_x @ weight.t() + bias.to(dtype).double()
    assert actual.dtype is dtype
    # A weight and the result are each rounded once to the activations' type. FP8's sums have 13 bits on a GPU.
    rounding = torch.finfo(dtype).eps / 2
    bound = rounding * (4 * (effective_x.square() @ weight.t().square()).sqrt() + expected.abs())
    assert ((actual.cpu() - expected).abs() <= bound).all()
    leaf, g = x.to(device, copy=True).requires_grad_(), torch.randn(actual.shape).to(dtype)
    (gradient,) = torch.autograd.grad(layer(leaf), leaf, g.to(device))
    assert relative_error(gradient.cpu(), g.double() @ weight) < 2 * rounding


@HALVES
@pytest.mark.parametrize(
    ("bits", "group_size", "checkpoint_format", "is_reordered"),
    [
        (4, 128, "gptq", False),
        (4, 32, "gptq_v2", True),
        (4, 64, "gptq", True),
        (4, 256, "gptq", True),
        (4, -1, "gptq_v2", False),
        (8, 128, "gptq", True),
    ],
)
def test_gptq(device, dtype, bits, group_size, checkpoint_format, is_reordered):
    g_idx = (RANDOM.permutation(K) if is_reordered else np.arange(K)) // (K if group_size == -1 else group_size)
    codes, zeros, scales, weight = integer_layer(bits, g_idx)
    qzeros = as_gptqmodel(zeros, bits) if checkpoint_format == "gptq" else words(zeros, bits)
    tensors = (
        words(codes.T, bits).t().contiguous(),
        qzeros,
        scales,
        torch.from_numpy(g_idx).int(),
        torch.randn(N).half(),
    )
    keywords = {"bits": bits, "group_size": group_size, "checkpoint_format": checkpoint_format}
    layer = QuantizedLinear.from_gptq(*(tensor.to(device) for tensor in tensors), **keywords)
    assert ("input_order" in layer.state_dict()) == is_reordered
    check(layer, weight, tensors[-1], device, dtype)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("writer", [as_gptqmodel, as_autogptq])
def test_gptq_zero_points_of_zero(writer, bits):
    count = 32 // bits
    for place in range(count):
        for run in range(1, count - place + 1):
            if writer is as_autogptq and place + run < count:
                continue  # It overwrites the zero points that follow a 0 in their word.
            codes, zeros = RANDOM.integers(0, 2**bits, (N, 128)), RANDOM.integers(2, 2**bits, (1, N))
            zeros[0, count + place : count + place + run] = 0
            tensors = words(codes, bits).t(), writer(zeros, bits), torch.ones(1, N)
            layer = QuantizedLinear.from_gptq(*tensors, group_size=128, bits=bits)
            assert layer.dequantize().tolist() == (codes - zeros.T).tolist()


def test_fp8_as_transformers_writes_it(device):
    writer = pytest.importorskip("transformers.integrations.finegrained_fp8")
    weight = torch.randn(256, 384) * torch.rand(256, 1)
    for scale_format in ("float", "ue8m0"):
        config = types.SimpleNamespace(weight_block_size=(128, 128), scale_fmt=scale_format)
        saved = writer.Fp8Quantize(types.SimpleNamespace(quantization_config=config)).convert({"l.weight": [weight]})
        layer = QuantizedLinear.from_fp8(saved["l.weight"], saved["l.weight_scale_inv"]).to(device)
        assert ((layer.dequantize().cpu() - weight).abs() <= weight.abs() / 16 + 1e-4).all()


@HALVES
@pytest.mark.parametrize("group_size", [32, 64, 128])
def test_awq(device, dtype, group_size):
    codes, zeros, scales, weight = integer_layer(4, np.arange(K) // group_size)
    order, bias = [0, 2, 4, 6, 1, 3, 5, 7], torch.randn(N).half()
    layer = QuantizedLinear.from_awq(
        words(codes, 4, order), words(zeros, 4, order), scales, bias, group_size=group_size
    )
    check(layer, weight, bias, device, dtype)


@HALVES
@pytest.mark.parametrize("inputs", ["dynamic", "static", "unquantized"])
@pytest.mark.parametrize("scales", ["tensor", "channel", "block"])
def test_fp8(device, dtype, scales, inputs):
    n, k, fp8 = 144, 320, torch.float8_e4m3fn
    codes, bias = (torch.randn(n, k) * 64).to(fp8), torch.randn(n).half()
    scale = torch.rand({"tensor": (), "channel": (n, 1), "block": (2, 3)}[scales]) / 256 + 0.001
    spread = scale.repeat_interleave(128, 0).repeat_interleave(128, 1)[:n, :k] if scales == "block" else scale
    x = torch.randn(5, k).to(dtype)
    input_scale = torch.tensor([1 / 200]) if inputs == "static" else None

    def rounded(part):
        step = part.abs().amax(1, keepdim=True) / 448 if input_scale is None else input_scale
        return (part / step).clamp(-448, 448).to(fp8).double() * step

    effective_x = torch.cat([rounded(part) for part in x.float().split(128 if scales == "block" else k, 1)], 1)
    layer = QuantizedLinear.from_fp8(
        codes, scale, bias, input_scale=input_scale, quantize_input=inputs != "unquantized"
    )
    check(layer, codes.double() * spread, bias, device, dtype, x, None if inputs == "unquantized" else effective_x)


@pytest.mark.parametrize("input_scale", [None, torch.tensor([1 / 200])], ids=["dynamic", "static"])
def test_fp8_does_not_hide_an_infinite_input(device, input_scale):
    codes = torch.randn(N, K).to(torch.float8_e4m3fn)
    layer = QuantizedLinear.from_fp8(codes, torch.ones(N, 1), None, input_scale=input_scale).to(device)
    x = torch.randn(100, K, dtype=torch.bfloat16, device=device)
    x[3, 5] = -torch.inf
    assert (~layer(x).isfinite()).sum(1).tolist() == [N * (row == 3) for row in range(100)]


def test_tensors_that_do_not_fit_are_named():
    g_idx = np.arange(K) // 128
    codes, zeros, scales, _ = integer_layer(4, g_idx)
    gptq = words(codes.T, 4).t(), words(zeros, 4), scales
    fp8 = torch.zeros(N, K).to(torch.float8_e4m3fn)
    for message, call in {
        "scales is": lambda: QuantizedLinear.from_gptq(*gptq, group_size=64),
        "bits is 3": lambda: QuantizedLinear.from_gptq(*gptq, group_size=128, bits=3),
        "g_idx must name": lambda: QuantizedLinear.from_gptq(*gptq, torch.zeros(K).int(), group_size=128),
        "bias is": lambda: QuantizedLinear.from_gptq(*gptq, bias=torch.zeros(3), group_size=128),
        r"scales is .* \(1, 384\)": lambda: QuantizedLinear.from_awq(*gptq, group_size=128),
        "weight_scale has the shape": lambda: QuantizedLinear.from_fp8(fp8, torch.ones(2, 2)),
        "weight is torch.float32": lambda: QuantizedLinear.from_fp8(fp8.float(), torch.ones(1)),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def assert_rows_of_weights(layer, weight, device):
    """Each row of x picks one input and shrinks it, so that float16 holds the result. Each of g picks an output."""
    x, g = (torch.eye(size, device=device, dtype=torch.float16) / 1024 for size in weight.shape[::-1])
    y = layer(x.requires_grad_())
    (gradient,) = torch.autograd.grad(layer(x[: len(g)]), x, g)
    for actual in (y.t(), gradient[: len(g)]):
        torch.testing.assert_close(actual.double().cpu() * 1024, weight, rtol=2**-10, atol=2**-14)


@pytest.mark.parametrize("format", ["gptq-4", "gptq-8", "fp8"])
def test_weights_beyond_float16_give_the_products_that_it_holds(device, format):
    if format == "fp8":
        codes, scale = (torch.randn(N, K) * 64).to(torch.float8_e4m3fn), torch.tensor([[0.5, 700.0, 3000.0]])
        weight = codes.double() * scale.repeat_interleave(128, 1)
        layer = QuantizedLinear.from_fp8(codes, scale, quantize_input=False)
    else:
        bits, g_idx = int(format[-1]), np.arange(K) // 128
        codes, zeros, scales, _ = integer_layer(bits, g_idx)
        scales = scales * 64
        scales[0], scales[1, 0] = 65504, 3 * 2.0**-24
        weight = torch.from_numpy((codes - zeros[g_idx]) * scales.double().numpy()[g_idx]).t()
        tensors = (words(codes.T, bits).t(), words(zeros, bits), scales)
        layer = QuantizedLinear.from_gptq(*tensors, group_size=128, bits=bits, checkpoint_format="gptq_v2")
    assert weight.abs().max() > 2**19
    assert torch.equal(layer.dequantize(torch.float64), weight)
    # That is what a GPU widens to float16.
    assert (weight / layer.state_dict()["tensor_scale"]).half().isfinite().all()
    assert_rows_of_weights(layer.to(device).half(), weight, device)
    with torch.no_grad():
        layer.float().weight.mul_(0.5)
    assert relative_error(layer.dequantize().cpu(), weight / 2) < 0.05
