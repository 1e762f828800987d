"""A quantised layer's `weight`."""

import copy
import io

import pytest
import torch
from gemmsmith.torch import QuantizedLinear, QuantizedWeight
from models import SCHEMES, relative_error
from torch import nn
from torch.nn import functional


def make(scheme, device="cpu", dtype=torch.float32):
    return QuantizedLinear.from_linear(nn.Linear(96, 40, False, device, dtype), scheme, group_size=32)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_it_describes_itself_without_dequantising(device, dequantizations, scheme):
    layer = make(scheme, device, torch.bfloat16)
    weight = layer.weight
    assert (weight.dtype, weight.shape, weight.device.type) == (torch.bfloat16, (40, 96), device)
    assert weight is layer.weight is next(layer.parameters())
    assert isinstance(weight, nn.Parameter) and not weight.requires_grad
    assert weight.to(torch.float16).t().shape == (96, 40)
    assert layer.half().weight.dtype is torch.float16
    zeros = weight.new_zeros(4, 96), torch.zeros_like(weight), torch.empty_like(weight).zero_()
    assert all(type(one) is torch.Tensor and one.dtype is torch.bfloat16 and not one.any() for one in zeros)
    assert not dequantizations


PRODUCTS = {
    "linear": lambda x, w, bias: functional.linear(x, w, bias),
    "linear by keywords": lambda x, w, bias: functional.linear(x, weight=w, bias=bias),
    "matmul": lambda x, w, bias: x @ w.T,
    "matmul with gaps": lambda x, w, bias: x.transpose(0, 1) @ w.t(),
    "addmm": lambda x, w, bias: torch.addmm(bias, x[0], w.t(), alpha=2, beta=3),
    "on the left": lambda x, w, bias: w @ x[0].t(),
    "vector": lambda x, w, bias: w @ x[0, 0],
    "einsum": lambda x, w, bias: torch.einsum("bsk,nk->bsn", x, w),
    "untransposed": lambda x, w, bias: x[..., :40] @ w,
    "detached": lambda x, w, bias: functional.linear(x, w.data.contiguous().to(x.dtype)),
}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("product", PRODUCTS)
def test_products_run_on_the_narrow_values(device, dequantizations, product, mode):
    layer, x, bias = make("int4", device), torch.randn(3, 5, 96, device=device), torch.randn(40, device=device)

    def results(weight):
        leaf = x.clone().requires_grad_()
        with mode():
            y = PRODUCTS[product](leaf, weight, bias)
        return y, *(torch.autograd.grad(y.square().sum(), leaf) if y.requires_grad else ())

    actual = results(layer.weight)
    assert not dequantizations
    torch.testing.assert_close(actual, results(layer.dequantize()), rtol=1e-4, atol=1e-4)


def test_other_operators_read_the_floats(device):
    layer = make("int4", device)
    weight, floats = layer.weight, layer.dequantize()
    for function in (
        lambda w: w * 2,
        lambda w: w[3:9, ::2].clone(),
        lambda w: w.t()[5] + 0,
        lambda w: w.norm(dim=1),
        lambda w: torch.cat(w.chunk(2), 1),
        lambda w: w.t().reshape(-1) + 0,
        lambda w: functional.embedding(torch.tensor([1, 7], device=device), w),
        lambda w: functional.linear(torch.ones(2, 96, device=device), w[8:16]),
        lambda w: torch.tensor(w.tolist()),
        lambda w: torch.tensor(w.cpu().numpy()),
        lambda w: torch.empty(40, 96, device=device).copy_(w),
    ):
        torch.testing.assert_close(function(weight), function(floats))


def assign_data(weight, new):
    weight.data = new


WRITES = {
    "copy_": lambda w, new: w.copy_(new),
    "data.copy_": lambda w, new: w.data.copy_(new),
    "data =": assign_data,
    "mul_": lambda w, new: w.mul_(-3),
    "+=": lambda w, new: w.data.__iadd__(new),
    "rows": lambda w, new: w.__setitem__(slice(4, 30), new[4:30]),
    "mask": lambda w, new: w.masked_fill_(new > 0, 0.1),
    "columns of the transpose": lambda w, new: w.t()[:50].zero_(),
    "flat": lambda w, new: w.view(-1)[::2].fill_(0.1),
    "out": lambda w, new: torch.add(new, new, out=w),
    "foreach": lambda w, new: torch._foreach_copy_([w], [new]),
    "init": lambda w, new: nn.init.constant_(w, 0.5),
}


@torch.no_grad()
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("write", WRITES)
def test_a_write_takes_effect(device, write, scheme):
    layer, new = make(scheme, device), torch.randn(40, 96, device=device) / 8
    identity = torch.eye(96, device=device)
    before, expected = layer(identity).t(), layer.dequantize()
    for weight in (layer.weight, expected):
        WRITES[write](weight, new)
    assert isinstance(layer.weight, QuantizedWeight)
    rounding = 0.125 if scheme.endswith("fp4") else 0.1
    assert relative_error(layer(identity).t(), expected) < rounding < relative_error(before, expected)


@torch.no_grad()
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_write_leaves_the_other_groups_as_they_were(device, scheme):
    layer = make(scheme, device, torch.bfloat16)
    before = layer.dequantize()
    layer.weight[7] = 0
    layer.weight.mul_(1)
    before[7] = 0
    assert torch.equal(layer.dequantize(), before)


@torch.no_grad()
@pytest.mark.parametrize("scheme", ["int4", "fp8"])
def test_an_addition_below_the_step_widens_the_weights(scheme):
    layer, change = make(scheme), torch.randn(40, 96) / 500
    before = layer.dequantize()
    layer.weight.add_(change)
    assert layer.kind() == "int8"
    assert relative_error(layer.dequantize() - before, change) < 0.2


@torch.no_grad()
def test_a_write_that_cannot_take_effect_raises():
    layer = make("int4")
    before = layer.dequantize()
    for error, write in (
        (ValueError, lambda w: w.fill_(torch.nan)),
        (ValueError, lambda w: assign_data(w, torch.zeros(3, 3))),
        (NotImplementedError, lambda w: w.t_()),
        (NotImplementedError, lambda w: w.view(torch.int32).zero_()),
        (ValueError, lambda w: w.numpy().fill(0)),
    ):
        with pytest.raises(error):
            write(layer.weight)
    assert torch.equal(layer.dequantize(), before)


@torch.no_grad()
def test_copies_are_exact_and_independent(device):
    layer, other = make("int4", device), make("int8", device)
    before, old = layer.dequantize(), layer.weight.data
    torch.save(layer, file := io.BytesIO())
    copies = [
        copy.deepcopy(layer).weight,
        layer.weight.clone(),
        torch.load(io.BytesIO(file.getvalue()), weights_only=False).weight,
    ]
    other.weight.copy_(layer.weight)
    layer.weight.data = torch.zeros_like(before)
    assert not layer.dequantize().any()
    layer.weight.data = old
    for weight in (*copies, other.weight, layer.weight):
        assert isinstance(weight, QuantizedWeight)
        assert torch.equal(weight.dequantize(), before)
        weight.zero_()


def test_a_float_parameter_can_take_its_place():
    layer, floats, x = make("int4"), nn.Parameter(torch.randn(40, 96)), torch.randn(2, 96)
    layer.weight = floats
    torch.testing.assert_close(layer(x), x @ floats.t())
    assert list(layer.state_dict()) == ["weight"]


@torch.no_grad()
def test_a_compiled_layer_follows_each_way_to_change_its_parameters():
    layer, x = copy.deepcopy(make("int4")), torch.randn(3, 96)
    inputs = []
    compiled = torch.compile(layer, fullgraph=True, backend=lambda graph, given: inputs.extend(given) or graph)
    for change in (
        lambda: None,
        lambda: layer.weight.mul_(2),
        lambda: layer.load_state_dict(make("int8").state_dict()),
        lambda: assign_data(layer.weight, torch.randn(40, 96)),
        lambda: setattr(layer, "bias", nn.Parameter(torch.randn(40))),
        lambda: layer._parameters.update(weight=make("int4").weight),
        lambda: setattr(layer, "weight", nn.Parameter(torch.randn(40, 96))),
    ):
        change()
        assert torch.equal(compiled(x), layer(x))
    assert not any(isinstance(one, QuantizedWeight) for one in inputs)


def test_a_compiled_functional_call_takes_the_weight_that_it_is_given():
    layer, other, x = make("int4"), make("int4"), torch.randn(3, 96)
    call = torch.compile(lambda weight: torch.func.functional_call(layer, {"weight": weight}, x), backend="eager")
    assert torch.equal(call(other.weight), other(x))
    torch.testing.assert_close(call(other.dequantize()), other(x))


def test_a_module_that_reads_the_weight_compiles(device):
    layer, x = make("int4", device), torch.randn(3, 96, device=device, requires_grad=True)

    def function(x):
        return functional.linear(x.to(layer.weight.dtype), layer.weight) + x @ layer.weight.t()

    results = [f(x) for f in (torch.compile(function, fullgraph=True, backend="aot_eager"), function)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in results))


def test_a_write_between_forward_and_backward_raises():
    layer = make("int4")
    y = layer(torch.randn(2, 96, requires_grad=True))
    with torch.no_grad():
        layer.weight.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.data, lambda x: x.detach()[...]])
def test_a_write_to_the_state_dict_takes_effect(scheme, view):
    layer, other = make(scheme), make(scheme)
    for key, tensor in layer.state_dict().items():
        view(tensor).copy_(other.state_dict()[key])
    assert torch.equal(layer.dequantize(), other.dequantize())


def test_reset_parameters_draws_new_weights():
    layer = make("int4")
    before = layer.dequantize()
    layer.reset_parameters()
    assert 1.2 < relative_error(layer.dequantize(), before) < 1.6
