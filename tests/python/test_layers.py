"""The fused and the quantised layer, and convert()."""

import copy
import gc
import io

import gemmsmith
import pytest
import torch
from gemmsmith.torch import FusedLinear, QuantizedLinear, convert
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional

FUNCTIONS = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}
SCHEMES = ["int4", "int8", "fp8"]


def relative_error(actual, expected):
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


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


@pytest.mark.parametrize(("scheme", "weight_error"), [("int4", 0.07), ("int8", 0.005), ("fp8", 0.03)])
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
    with pytest.raises(RuntimeError, match="input_order is missing"):
        layer.load_state_dict({key: tensor for key, tensor in state.items() if key != "input_order"})
    assert layer.dequantize().tolist() == [[3, 5, 1], [4, 6, 2]]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_state_does_not_depend_on_the_device(device, scheme):
    original = quantized(scheme, "cpu")
    moved = copy.deepcopy(original).to(device)
    torch.save(moved.state_dict(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), map_location="cpu")
    for key, tensor in original.state_dict().items():
        assert torch.equal(state[key].view(torch.uint8), tensor.view(torch.uint8)), key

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
    if scheme is None:
        layer = FusedLinear(256, 72, device=device, dtype=torch.bfloat16)
        operator, weights = torch.ops.gemmsmith.linear, (layer.weight,)
    else:
        layer = quantized(scheme, device)
        operator, weights = torch.ops.gemmsmith.quantized_linear, (*layer._weights(), scheme == "fp8", None)
        torch.library.opcheck(torch.ops.gemmsmith.dequantize, (*layer._weights(), torch.bfloat16))
    for epilogue in ((layer.bias, gate, residual, "silu", True), (None, None, None, None, False)):
        assert set(torch.library.opcheck(operator, (x, *epilogue, *weights)).values()) == {"SUCCESS"}


def test_convert_fuses_activations_and_shares_parameters():
    shared, hooked = nn.Linear(8, 8), nn.Linear(8, 8)
    hooked.register_forward_hook(lambda module, x, y: 2 * y)
    model = nn.Sequential(shared, nn.GELU("tanh"), shared, nn.Tanh(), hooked, nn.ReLU(), nn.Sequential(nn.Linear(8, 2)))
    x, keys = torch.randn(3, 8), list(model.state_dict())
    expected = model(x)
    assert convert(model, skip=["6"]) is model
    kinds = [FusedLinear, nn.Identity, FusedLinear, nn.Tanh, nn.Linear, nn.ReLU, nn.Sequential]
    assert [type(module) for module in model] == kinds
    assert type(model[6][0]) is nn.Linear
    assert model[0].weight is shared.weight
    assert list(model.state_dict()) == keys
    torch.testing.assert_close(model(x), expected)


@torch.no_grad()
def test_convert_serves_a_module_that_reads_its_layers_weights():
    model = nn.TransformerEncoderLayer(64, 2, 128, batch_first=True, dtype=torch.bfloat16).eval()
    x = inputs("cpu", 64)
    expected = model(x)
    assert relative_error(convert(model, "int8")(x), expected) < 0.01


@torch.no_grad()
def test_a_fused_layer_keeps_its_activation_when_it_is_quantised():
    model = convert(nn.Sequential(nn.Linear(64, 64), nn.ReLU(), FusedLinear(64, 64, activation="silu"), nn.SiLU()))
    x = torch.randn(5, 64)
    expected = model(x)
    assert FusedLinear.from_linear(model[0]).activation == "relu"
    with pytest.raises(ValueError, match="linear already has 'relu'"):
        QuantizedLinear.from_linear(model[0], "int8", activation="gelu")
    convert(model, "int8")
    assert [type(module) for module in model] == [QuantizedLinear, nn.Identity, QuantizedLinear, nn.SiLU]
    assert relative_error(model(x), expected) < 0.02
    with pytest.raises(TypeError, match="linear is a QuantizedLinear"):
        QuantizedLinear.from_linear(model[0], "int4")


def test_a_skipped_activation_stays():
    model = convert(nn.Sequential(nn.Linear(4, 4), nn.ReLU()), skip=["1"])
    assert (model[0].activation, type(model[1])) == (None, nn.ReLU)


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


def test_a_failed_conversion_leaves_the_model_as_it_was():
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8))
    model[2].weight.data[0, 0] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        convert(model, "int8")
    assert [type(module) for module in model] == [nn.Linear, nn.ReLU, nn.Linear]


@pytest.mark.parametrize(("family", "weights"), [("llama", None), ("llama", "int8"), ("gpt2", "int8")])
@torch.no_grad()
def test_convert_takes_hugging_face_models(family, weights):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(family, vocab_size=100, bos_token_id=0, eos_token_id=0, **sizes)
    model, tokens = transformers.AutoModelForCausalLM.from_config(config).eval(), torch.arange(12)[None]
    expected = model(tokens).logits
    convert(model, weights)
    kinds = [type(module).__name__ for module in model.modules()]
    assert not {"Linear", "Conv1D", "LlamaMLP"} & set(kinds)
    assert relative_error(model(tokens).logits, expected) < (0.02 if weights else 1e-5)
