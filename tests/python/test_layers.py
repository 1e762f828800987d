"""The fused and the quantised layer."""

import copy
import gc
import io
import pickle

import gemmsmith
import pytest
import torch
from gemmsmith import _gemmsmith
from gemmsmith.torch import FusedLinear, QuantizedLinear, convert
from models import SCHEMES, relative_error
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

FUNCTIONS = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}


def reference(layer, x, gate=1, residual=0):
    bias = 0 if layer.bias is None else layer.bias.double()
    weight = layer.weight if isinstance(layer, FusedLinear) else layer.dequantize()
    return FUNCTIONS[layer.activation](x.double() @ weight.double().t() + bias) * gate + residual


def quantized(scheme, device, **keywords):
    linear = nn.Linear(256, 72, device=device, dtype=torch.bfloat16)
    return QuantizedLinear.from_linear(linear, scheme, **keywords)


def inputs(device, width=256):
    return torch.randn(2, 8, width, device=device, dtype=torch.bfloat16)


@pytest.mark.parametrize("activation", FUNCTIONS)
def test_fused_values_and_gradients(device, activation):
    layer = FusedLinear(32, 24, device=device, activation=activation)
    x, gate, residual, weights = (torch.randn(2, 8, n, device=device, requires_grad=True) for n in (32, 24, 24, 24))
    for extras in ({}, {"gate": gate, "residual": residual}):
        leaves = [x, *layer.parameters(), *extras.values()]
        actual, expected = layer(x, **extras), reference(layer, x, **extras).float()
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y, leaves, weights) for y in (actual, expected)))


@pytest.mark.parametrize("shape", [(5,), (3, 5), (0, 5)], ids=str)
def test_fused_gradients_of_gradients(shape):
    layer = FusedLinear(5, 4, dtype=torch.float64, activation="silu")
    x, gate = (torch.randn(*shape[:-1], n, dtype=torch.float64, requires_grad=True) for n in (5, 4))

    def function(x, gate, weight, bias):
        return torch.func.functional_call(layer, {"weight": weight, "bias": bias}, x, {"gate": gate})

    assert torch.autograd.gradcheck(function, (x, gate, layer.weight, layer.bias))
    assert torch.autograd.gradgradcheck(function, (x, gate, layer.weight, layer.bias))


def test_autocast(device):
    layer = FusedLinear(32, 24, device=device, activation="gelu")
    x, residual = torch.randn(8, 32, device=device), torch.randn(8, 24, device=device)
    with torch.autocast(device, torch.bfloat16):
        plain, summed = layer(x), layer(x, residual=residual)
        assert quantized("int8", device)(inputs(device).float()).dtype is torch.bfloat16
    assert (plain.dtype, summed.dtype) == (torch.bfloat16, torch.float32)
    actual, expected = (torch.autograd.grad(y.sum(), layer.weight)[0] for y in (summed, reference(layer, x)))
    assert 1e-4 < relative_error(actual, expected) < 1e-2


def test_bad_input_is_named(device):
    for layer in (FusedLinear(256, 72, device=device, dtype=torch.bfloat16), quantized("int4", device)):
        x = inputs(device)
        with pytest.raises(ValueError, match=r"x is .* rows of 256"):
            layer(x[..., :100])
        with pytest.raises(ValueError, match="gate has the shape"):
            layer(x, gate=x)
    with pytest.raises(ValueError, match="activation is 'swiglu'"):
        FusedLinear(2, 2, activation="swiglu")
    with pytest.raises(ValueError, match="weights is 'int3'"):
        convert(nn.Identity(), "int3")
    with pytest.raises(RuntimeError, match="no weights yet"):
        QuantizedLinear(256, 72)(inputs("cpu"))


@pytest.mark.parametrize(
    ("scheme", "weight_error"), [("int4", 0.065), ("int8", 0.005), ("fp8", 0.03), ("mxfp4", 0.12), ("nvfp4", 0.1)]
)
def test_quantized_values(device, scheme, weight_error):
    linear = nn.Linear(256, 72, device=device, dtype=torch.bfloat16)
    layer = QuantizedLinear.from_linear(linear, scheme, activation="silu")
    assert weight_error / 2 < relative_error(layer.dequantize(), linear.weight) < weight_error
    # FP8 holds these inputs exactly, once each row is scaled.
    x = torch.randint(-2, 3, (2, 8, 256)).to(device, torch.bfloat16).requires_grad_()
    gate, residual = inputs(device, 72), inputs(device, 72)
    actual, expected = layer(x, gate=gate, residual=residual), reference(layer, x, gate, residual)
    assert actual.dtype is torch.bfloat16
    assert relative_error(actual, expected) < 2**-8
    assert relative_error(*(torch.autograd.grad(y.sum(), x)[0] for y in (actual, expected))) < 2**-7
    assert layer(x[:0]).shape == (0, 8, 72)


def test_the_saved_layout(device):
    """Files that users keep have this layout, so it must stay readable."""
    state = {
        "format": torch.tensor([1, 3, 4, 1, 2, 0, 7]),
        "values": torch.tensor([[0xB9, 0x0A], [0x54, 0x03]], dtype=torch.uint8),
        "scale": torch.tensor([[1, 0.5], [2, 3]]),
        "zero_point": torch.tensor([[8, 0], [3, 1]], dtype=torch.uint8),
        "bias": torch.tensor([100.0, 200.0]),
        "input_order": torch.tensor([2, 0, 1], dtype=torch.int32),
    }
    layer = QuantizedLinear(3, 2, device=device)
    layer.load_state_dict(state)
    assert layer.dequantize().tolist() == [[3, 5, 1], [4, 6, 2]]
    assert layer(torch.tensor([2.0, 3, 1], device=device)).tolist() == [122, 228]
    state["weight"] = torch.zeros(1, 1, 1)
    torch.testing.assert_close(dict(layer.state_dict()), state, rtol=0, atol=0, check_device=False)

    for key, value, message in (
        ("format", torch.tensor([2, 3, 4, 1, 2, 0, 0]), r"version \[2\], but this gemmsmith reads version 1"),
        ("format", torch.tensor([1, 4, 4, 1, 2, 0, 7]), "4 input features"),
        ("values", state["values"][:1], "values is"),
        ("scale", state["scale"][:, :1], "scale is"),
        ("zero_point", state["zero_point"] + 16, "above 15"),
        ("input_order", state["input_order"] + 1, "no permutation"),
    ):
        with pytest.raises(RuntimeError, match=message):
            layer.load_state_dict(state | {key: value})
    with pytest.raises(RuntimeError, match=r'Missing key.*"input_order"'):
        layer.load_state_dict({key: tensor for key, tensor in state.items() if key != "input_order"})
    assert layer.dequantize().tolist() == [[3, 5, 1], [4, 6, 2]]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_state_does_not_depend_on_the_device(device, scheme):
    original = quantized(scheme, "cpu")
    moved = copy.deepcopy(original).to(device)
    torch.save(moved.state_dict(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), map_location="cpu")
    for key, tensor in original.state_dict().items():
        assert torch.equal(state[key].flatten().view(torch.uint8), tensor.flatten().view(torch.uint8)), key

    x = inputs(device)
    for skeleton in (quantized("int8", device), quantized(scheme, "meta")):
        skeleton.load_state_dict(state)
        assert torch.equal(skeleton.to(device)(x), moved(x))
    assert relative_error(moved(x).cpu(), original(x.cpu())) < 2**-7
    assert torch.equal(moved.half().cpu().dequantize(), original.dequantize())


def model_of_both(device):
    layers = [FusedLinear(256, 256, device=device, dtype=torch.bfloat16, activation="gelu")]
    layers += [quantized("int4", device, activation="silu"), nn.Linear(72, 256, device=device, dtype=torch.bfloat16)]
    return nn.Sequential(*layers[:2], convert(layers[2]), quantized("fp8", device))


def test_compiles_as_one_graph(device):
    model = model_of_both(device)
    # On the CPU, Inductor's own kernels would take half a minute to build.
    compiled = torch.compile(
        model, fullgraph=True, dynamic=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    for x in (inputs(device), inputs(device)[:, :5]):
        actual, expected = compiled(x), model(x)
        assert torch.equal(actual, expected)
        assert relative_error(*(torch.autograd.grad(y.sum(), model[0].weight)[0] for y in (actual, expected))) < 2**-7


@torch.no_grad()
def test_inductor_in_inference(device):
    model, x = model_of_both(device), inputs(device)
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead" if device == "cuda" else None)
    for _ in range(3):
        assert torch.equal(compiled(x.normal_()), model(x))


@torch.no_grad()
def test_a_cuda_graph_sees_new_inputs_and_weights(gpu):
    model, x = model_of_both(gpu), inputs(gpu)
    gc.collect()  # PyTorch's capture fails if the graphs of an earlier test are destroyed during it.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = model(x)
    x.normal_()
    model.load_state_dict(model_of_both("cpu").state_dict())
    graph.replay()
    assert torch.equal(captured, model(x))


@pytest.mark.parametrize("scheme", [None, "int4", "fp8"])
def test_opcheck(device, scheme):
    x, gate, residual = (inputs(device, width).requires_grad_() for width in (256, 72, 72))
    layer = quantized(scheme, device) if scheme else FusedLinear(256, 72, device=device, dtype=torch.bfloat16)
    weight, format, bias = layer.operands()
    if scheme:
        torch.library.opcheck(torch.ops.gemmsmith.dequantize, (weight, format, torch.bfloat16))
    for rest in ((bias, gate, residual, format, "silu", True), (None, None, None, format, None, False)):
        assert set(torch.library.opcheck(torch.ops.gemmsmith.linear, (x, weight, *rest)).values()) == {"SUCCESS"}


@torch.no_grad()
def test_a_fused_layer_keeps_its_activation_when_it_is_quantised():
    model = convert(nn.Sequential(nn.Linear(64, 64), nn.ReLU(), FusedLinear(64, 64, activation="silu"), nn.SiLU()))
    x = torch.randn(5, 64)
    expected = model(x)
    assert FusedLinear.from_linear(model[2]).activation == "silu"
    with pytest.raises(ValueError, match="linear already has 'silu'"):
        QuantizedLinear.from_linear(model[2], "int8", activation="gelu")
    convert(model, "int8")
    assert [layer.activation for layer in model if isinstance(layer, QuantizedLinear)] == [None, "silu"]
    assert relative_error(model(x), expected) < 0.02
    with pytest.raises(TypeError, match="linear is a QuantizedLinear"):
        QuantizedLinear.from_linear(model[0], "int4")


@pytest.mark.parametrize("scheme", [None, *SCHEMES])
def test_forward_mode_and_torch_func(device, scheme):
    layer = FusedLinear(32, 8, device=device, activation="silu")
    layer = QuantizedLinear.from_linear(layer, scheme) if scheme else layer
    x, tangent, gate = (torch.randn(3, width, device=device) for width in (32, 32, 8))
    ours, theirs = (lambda x: layer(x, gate=gate, residual=gate)), (lambda x: reference(layer, x, gate, gate).float())
    expected = torch.func.jvp(theirs, (x,), (tangent,))
    torch.testing.assert_close(torch.func.jvp(ours, (x,), (tangent,)), expected)
    torch.testing.assert_close(torch.func.jacrev(ours)(x), torch.func.jacrev(theirs)(x))
    with torch.no_grad(), forward_ad.dual_level():
        dual = forward_ad.make_dual(x, tangent)
        torch.testing.assert_close(forward_ad.unpack_dual(ours(dual)).tangent, expected[1])
        with pytest.raises(ValueError, match="a has a tangent"):
            gemmsmith.matmul(dual, x.t())


def test_only_a_layer_without_an_activation_passes_for_linear():
    for plain in (FusedLinear(8, 8), quantized("int8", "cpu")):
        assert isinstance(plain, nn.Linear)
    for kind, layer in (
        (FusedLinear, FusedLinear(256, 8, activation="relu")),
        (QuantizedLinear, quantized("int8", "cpu", activation="relu")),
    ):
        for one in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
            assert isinstance(one, kind)
            assert not isinstance(one, nn.Linear)
            assert one(torch.randn(4, 256)).min() == 0


@torch.no_grad()
def test_inputs_that_nn_linear_takes():
    stock = nn.Linear(8, 6)
    layer, x = FusedLinear.from_linear(stock), torch.randn(3, 8)
    for one in (x[0], x[:0], x.t().contiguous().t(), x[:1].expand(4, 8), torch._neg_view(x), (x * 1j).conj().imag):
        for _ in range(2):
            torch.testing.assert_close(layer(one), stock(one))
    torch.testing.assert_close(layer(input=x), stock(x))
    torch.testing.assert_close(layer(x.to_sparse()), stock(x))
    nested = torch.nested.nested_tensor([x, x[:2]], layout=torch.jagged)
    torch.testing.assert_close(layer(nested).values(), stock(nested).values())
    assert layer.to("meta")(x.to("meta")).shape == (3, 6)


@pytest.mark.parametrize("scheme", [None, *SCHEMES])
def test_a_repeated_call_follows_its_tensors(device, scheme):
    """The second call of a signature is replayed. It must not keep anything of the first but the plan."""
    make = (
        (lambda: quantized(scheme, device, activation="relu"))
        if scheme
        else (lambda: FusedLinear(256, 72, device=device, dtype=torch.bfloat16))
    )
    with torch.no_grad(), torch.device(device):
        for offset in (0, 0, 1, 1, 0):
            layer, x = make(), torch.randint(-2, 3, (1 + 4 * 256,)).bfloat16()[offset:][: 4 * 256].view(4, 256)
            gate = torch.randn(4, 72, dtype=torch.bfloat16)
            for residual in (gate, torch.randn_like(gate)):
                assert relative_error(layer(x, gate, residual), reference(layer, x, gate, residual)) < 2**-8


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("scheme", "group_size", "k"),
    [
        ("int4", 128, 576),
        ("int4", 32, 300),
        ("int4", 256, 1024),
        ("int4", 48, 500),
        ("int8", 1, 333),
        ("fp8", 1, 400),
        ("int4", 128, 40),
    ],
)
def test_the_backward_pass_reads_the_narrow_weights(
    device, monkeypatch, dequantizations, is_packed, scheme, group_size, k
):
    if is_packed:  # As for a GPU.
        monkeypatch.setattr(_gemmsmith, "best_layout", tiled_layout)
    linear = nn.Linear(k, 200, device=device, dtype=torch.bfloat16)
    layer = QuantizedLinear.from_linear(linear, scheme, group_size=group_size)
    for _ in range(2):
        x, g = inputs(device, k).requires_grad_(), inputs(device, 200)
        layer(x).backward(g)
        assert not dequantizations
        assert relative_error(x.grad, g.double() @ layer.dequantize().double()) < 2**-8
        dequantizations.clear()


def tiled_layout(device, a_type, b_type, k, n, *tables):
    bits, tile, depth = 4 if b_type == "u4" else 8, 64 * 128, -(-k // 128)
    packing = 0x7EDBA9326514C if bits == 4 else 0x76EDBA932541C
    return [tile, depth * tile], packing, depth * -(-n // 64) * tile * bits // 8


def test_four_bit_scales_give_less_error_than_the_range(device):
    linear = nn.Linear(512, 64, device=device)
    linear.weight.data.normal_()
    for group in (32, 128):
        by_range = gemmsmith.quantize(linear.weight.detach().t(), "uint4", group=(group, 1))
        range_error = relative_error(gemmsmith.matmul(torch.eye(512, device=device), by_range).t(), linear.weight)
        layer = QuantizedLinear.from_linear(linear, "int4", group_size=group)
        assert relative_error(layer.dequantize(), linear.weight) < 0.96 * range_error


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_weights_at_the_ends_of_their_range(device, scheme, dtype):
    facts, linear = torch.finfo(dtype), nn.Linear(128, 64, bias=False, device=device, dtype=dtype)
    unit = torch.rand(64, 128, device=device) * 2 - 1
    unit[:16], unit[16:32] = unit[:16].abs(), -unit[16:32].abs()
    unit[::2, 0], unit[32:, 1], unit[-1] = unit[::2, 0].sign(), -1, 0
    for magnitude in (facts.max, facts.tiny * 2**10):
        linear.weight.data.copy_(unit * magnitude)
        layer = QuantizedLinear.from_linear(linear, scheme)
        for weight in (layer.dequantize(dtype), 2 * layer(torch.eye(128, device=device, dtype=dtype) / 2).t().double()):
            # The largest MXFP4 number that a type holds is three quarters of that type's own.
            bound = 0.16 if scheme == "mxfp4" and magnitude > 1 else 0.125 if scheme == "mxfp4" else 0.1
            assert relative_error(weight.double() / magnitude, unit) < bound


@pytest.mark.parametrize("scheme", [None, "int4"])
def test_the_flop_counter_counts(scheme):
    def count(model):
        with FlopCounterMode(display=False) as counter:
            model(torch.randn(3, 5, 32, requires_grad=True)).sum().backward()
        return counter.get_total_flops()

    stock = nn.Sequential(nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 8)).requires_grad_(scheme is None)
    assert count(convert(copy.deepcopy(stock), scheme)) == count(stock) > 0


@pytest.mark.parametrize("dynamo", [True, False])
def test_float_layers_export_to_onnx(tmp_path, dynamo):
    pytest.importorskip("onnxscript")
    from onnx.reference import ReferenceEvaluator

    model = convert(nn.Sequential(nn.Linear(8, 8), nn.ReLU(), FusedLinear(8, 4, activation="silu"))).eval()
    torch.onnx.export(
        model,
        (torch.randn(2, 8),),
        tmp_path / "m.onnx",
        input_names=["x"],
        dynamo=dynamo,
        external_data=False,
        verbose=False,
    )
    x = torch.randn(2, 8)
    (result,) = ReferenceEvaluator(str(tmp_path / "m.onnx")).run(None, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(result), model(x))


@pytest.mark.parametrize("scheme", [None, "int4"])
def test_export_and_tracing(scheme):
    model, x = convert(nn.Sequential(nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 8)), scheme), torch.randn(3, 32)
    traces = [torch.export.export(model, (x,)).module(), torch.fx.symbolic_trace(model)]
    for traced in traces + ([torch.jit.trace(model, x)] if hasattr(torch.jit, "trace") else []):
        torch.testing.assert_close(traced(x.normal_()), model(x))


@pytest.mark.skipif(not hasattr(torch.Tensor, "has_names"), reason="this PyTorch has no named tensors")
@pytest.mark.parametrize("scheme", [None, "int8"])
def test_named_inputs_keep_their_names(scheme):
    stock, x = nn.Linear(8, 4), torch.randn(3, 8, names=("batch", None))
    y = convert(copy.deepcopy(stock), scheme)(x)
    assert y.names == stock(x).names == ("batch", None)
    assert relative_error(y.rename(None), stock(x).rename(None)) < 0.01


def test_a_quantised_backward_pass_in_inductors_cuda_graphs(gpu):
    model = nn.Sequential(
        quantized("int4", gpu), nn.Linear(72, 256, device=gpu, dtype=torch.bfloat16), quantized("fp8", gpu)
    )
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    for _ in range(3):
        x = inputs(gpu).requires_grad_()
        actual, expected = (torch.autograd.grad(one(x).sum(), x)[0].clone() for one in (compiled, model))
        assert relative_error(actual, expected) < 2**-7
