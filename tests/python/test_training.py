"""Fused MLPs in the backward pass, gradients in float32, and training in FP8."""

import copy

import pytest
import torch
from gemmsmith import _gemmsmith
from gemmsmith._frameworks.torch_replay import Recorder
from gemmsmith.torch import convert, report
from models import TOKENS, Operators, language_model, relative_error
from torch import Tensor, nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.checkpoint import checkpoint
from transformers.models.mixtral.modeling_mixtral import MixtralConfig, MixtralExperts


class Gated(nn.Module):
    def __init__(self, activation, bias, width=144, hidden=272):
        super().__init__()
        self.gate, self.up = nn.Linear(width, hidden, bias), nn.Linear(width, hidden, bias)
        self.down, self.activation = nn.Linear(hidden, width, bias), activation

    def forward(self, x):
        return self.down(self.activation(self.gate(x)) * self.up(x))


MODELS = {
    "swiglu": lambda: Gated(nn.SiLU(), False),
    "geglu": lambda: Gated(nn.GELU("tanh"), True),
    "gelu": lambda: nn.Sequential(nn.Linear(144, 272), nn.GELU(), nn.Linear(272, 144)),
    "linear": lambda: nn.Sequential(nn.Linear(144, 144)),
}
KINDS = pytest.mark.parametrize("kind", MODELS)


def pair(kind, device, dtype=torch.float32, **keywords):
    stock = MODELS[kind]().to(device, dtype)
    return convert(copy.deepcopy(stock), **keywords), stock.double()


def inputs(device, dtype=torch.float32, rows=75):
    return torch.randn(2, rows, 144, device=device, dtype=dtype, requires_grad=True)


def errors(ours, stock, x):
    """Of the result and of each gradient."""
    actual, expected = ours(x), stock(x.double())
    g = torch.randn_like(actual)
    wanted = [one.requires_grad for one in (x, *ours.parameters())]
    own, theirs = (
        torch.autograd.grad(
            y, [one for one, is_wanted in zip((x, *model.parameters()), wanted, strict=True) if is_wanted], g.to(y)
        )
        for y, model in ((actual, ours), (expected, stock))
    )
    return [relative_error(*both) for both in zip((actual, *own), (expected, *theirs), strict=True)]


@KINDS
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_values_and_gradients(device, kind, dtype):
    ours, stock = pair(kind, device, dtype)
    for _ in range(2):  # The second call is replayed.
        assert max(errors(ours, stock, inputs(device, dtype))) < (1e-5 if dtype is torch.float32 else 2**-7)


@pytest.mark.parametrize("kind", ["geglu", "gelu"])
def test_each_gradient_alone(kind):
    ours, stock = pair(kind, "cpu")
    x = inputs("cpu", rows=3)
    for only in (leaves := [x, *ours.parameters()]):
        for leaf in leaves:
            leaf.requires_grad_(leaf is only)
        assert max(errors(ours, stock, x)) < 1e-5


@pytest.mark.parametrize("kind", ["swiglu", "gelu"])
def test_no_other_operator_touches_the_wide_activations(device, kind):
    ours, _ = pair(kind, device)
    x, g = inputs(device), torch.randn(2, 75, 144, device=device)
    with Operators() as operators:
        torch.autograd.grad(ours(x), [x, *ours.parameters()], g)
    assert operators.counts.keys() - {"detach"} == {"mlp", "mlp_backward"}


@pytest.mark.parametrize("kind", ["geglu", "gelu"])
def test_gradients_of_gradients(kind):
    x = inputs("cpu", torch.float64, 3)

    def second(model):
        (first,) = torch.autograd.grad(model(model(x)).square().sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), [x, *model.parameters()])

    torch.testing.assert_close(*map(second, pair(kind, "cpu", torch.float64)))


@pytest.mark.parametrize("kind", ["swiglu", "linear"])
@pytest.mark.parametrize("training", [None, "fp8"])
def test_gradients_accumulate_in_float32(device, kind, training):
    ours, _ = pair(kind, device, torch.bfloat16, training=training, include=["*"])
    weights = [parameter for parameter in ours.parameters() if parameter.dim() == 2]
    for weight in weights:
        weight.grad_dtype = torch.float32
    x = inputs(device, torch.bfloat16)
    ours(x).square().sum().backward()
    once, addresses = [one.grad.clone() for one in weights], [one.grad.data_ptr() for one in weights]
    assert not any(torch.equal(one, one.bfloat16().float()) for one in once)
    returned = torch.autograd.grad(ours(x).square().sum(), weights)
    torch.testing.assert_close(list(returned), once, rtol=0, atol=0)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
        checkpoint(ours, x, use_reentrant=False).square().sum().backward()
    assert not [event for event in profile.events() if event.name == "aten::add_" and len(event.input_shapes[0]) == 2]
    seen = []
    weights[0].register_hook(seen.append)
    ours(x).square().sum().backward()
    assert torch.equal(seen[0], once[0])
    assert [one.grad.data_ptr() for one in weights] == addresses
    assert max(relative_error(weight.grad, 3 * first) for weight, first in zip(weights, once, strict=True)) < 1e-6


@pytest.mark.parametrize(
    ("kind", "dtype"), [*((kind, torch.bfloat16) for kind in MODELS), ("swiglu", torch.float16)], ids=str
)
def test_all_three_products_are_in_fp8(device, kind, dtype):
    ours, stock = pair(kind, device, dtype, training="fp8", include=["*"])
    assert all(map(torch.equal, ours.state_dict().values(), copy.deepcopy(stock).to(dtype).state_dict().values()))
    is_product = [True, True, *(parameter.dim() == 2 for parameter in ours.parameters())]
    for _ in range(2):
        found = errors(ours, stock, inputs(device, dtype))
        assert max(found) < 0.09  # Each factor is off by 0.027, and a result has passed through up to six.
        assert min(error for error, is_narrow in zip(found, is_product, strict=True) if is_narrow) > 0.02
    with torch.no_grad():
        x = inputs(device, dtype)
        assert relative_error(ours.eval()(x), stock(x.double())) < 2**-7


def test_outliers_spoil_no_line_of_a_weight_gradient_in_fp8(device):
    ours, stock = pair("linear", device, training="fp8", include=["*"])
    x, g = torch.randn(2, 300, 144, device=device)
    x[:, 5] *= 1e3
    g *= torch.logspace(0, -12, 144, device=device)
    (actual,), (expected,) = (
        torch.autograd.grad(model(x.to(dtype)), model[0].weight, g.to(dtype))
        for model, dtype in ((ours, torch.float32), (stock, torch.float64))
    )
    typical = g.norm(dim=0)[:, None] * x.square().mean(0).sqrt()
    squares = ((actual - expected) / typical).square()
    assert max(squares.mean(0).max(), squares.mean(1).max()) < 0.06**2  # Two factors that are off by 0.027 give 0.038.


@pytest.mark.parametrize(("kind", "training"), [("geglu", None), ("swiglu", "fp8"), ("linear", "fp8")])
def test_compiled_and_checkpointed_steps_are_the_eager_ones(device, kind, training):
    ours, _ = pair(kind, device, training=training, include=["*"])

    def step(x):
        with torch.autocast(device, torch.bfloat16):
            return ours(x)

    compiled = torch.compile(
        step, fullgraph=True, dynamic=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    for rows in (75, 20):
        x = inputs(device, rows=rows)
        results = (step(x), compiled(x), checkpoint(step, x, use_reentrant=False))
        expected, *others = (torch.autograd.grad(y.float().square().sum(), [x, *ours.parameters()]) for y in results)
        for gradients in others:
            assert max(map(relative_error, gradients, expected)) < 2**-8


@pytest.mark.parametrize("kind", ["swiglu", "linear"])
def test_a_loss_scaler_sees_float16_overflow(device, kind):
    ours, _ = pair(kind, device, training="fp8", include=["*"])
    with torch.autocast(device, torch.float16):
        y = ours(inputs(device))
    (y.float().sum() * 2.0**17).backward()
    assert not any(parameter.grad.isfinite().all() for parameter in ours.parameters())


@pytest.mark.parametrize("order", [1, -1])
def test_models_that_differ_share_no_compiled_graph(order):
    torch.compiler.reset()
    stock, x = Gated(nn.SiLU(), False).bfloat16(), inputs("cpu", torch.bfloat16)
    models = [convert(copy.deepcopy(stock), training=training, include=["*"]) for training in (None, "fp8", None)]
    models[2].up.forward = lambda x, forward=models[2].up.forward: -forward(x)
    compiled = torch.compile(lambda model: model(x), fullgraph=True, backend="aot_eager")
    for model in models[::order]:
        assert torch.equal(compiled(model), model(x))


def test_only_large_layers_train_in_fp8():
    with torch.device("meta"):
        model = language_model(hidden_size=1024, intermediate_size=2048, num_attention_heads=8, vocab_size=4096)
    found = {
        one.name.rpartition(".")[2]: (one.state, one.reason) for one in report(convert(model, training="fp8")).layers
    }
    assert found["q_proj"] == found["down_proj"] == ("fp8 training", None)
    assert found["k_proj"] == ("float", "it would not gain from FP8")
    assert found["lm_head"] == ("float", "it is the output head")
    with pytest.raises(ValueError, match="cannot come with weights"):
        convert(model, "int4", training="fp8")


@pytest.mark.parametrize(("width", "hidden", "state"), [(2048, 768, "float"), (4096, 14336, "fp8 training")])
def test_only_large_experts_train_in_fp8(width, hidden, state):
    with torch.device("meta"):
        experts = MixtralExperts(MixtralConfig(hidden_size=width, intermediate_size=hidden))
    assert report(convert(experts, training="fp8")).layers[0].state == state


def test_a_model_learns_in_fp8(device):
    losses, tokens = [], TOKENS.to(device)
    for training in (None, "fp8"):
        model = convert(language_model().to(device).train(), training=training, include=["layers"])
        optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
        for _ in range(10):
            optimizer.zero_grad()
            (loss := model(tokens, labels=tokens).loss).backward()
            optimizer.step()
        losses.append(loss.item())
    assert losses[0] < 2
    assert 0 < abs(losses[1] / losses[0] - 1) < 0.1


class Attention(nn.Module):
    """Its projections take an x that is large enough to share, which a residual takes too."""

    def __init__(self):
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj = nn.Linear(256, 32), nn.Linear(256, 16, False), nn.Linear(256, 16)

    def forward(self, x, between=lambda x: None):
        x = x + 1
        query = self.q_proj(x)
        between(x)
        return torch.cat((query, self.k_proj(x), self.v_proj(x), x[..., :8].to(query.dtype)), -1)


def attention(device, training=None):
    stock = Attention().to(device)
    ours = convert(copy.deepcopy(stock), training=training, include=["*"])
    return ours, stock.double(), torch.randn(2, 2048, 256, device=device, requires_grad=True)


@pytest.fixture
def quantized_shapes(monkeypatch):
    """Of each matrix that is read to be quantised. No call is replayed."""
    shapes, quantize = [], Recorder.quantize

    def noting(self, x, *copies):
        shapes.append(tuple(x.shape))
        self.discard()
        quantize(self, x, *copies)

    _gemmsmith.forget_recordings()
    monkeypatch.setattr(Recorder, "quantize", noting)
    return shapes


@pytest.mark.parametrize(
    ("training", "dtype"), [(None, torch.float32), (None, torch.bfloat16), ("fp8", torch.bfloat16)]
)
def test_projections_add_up_their_inputs_gradient(device, training, dtype):
    ours, stock, x = attention(device, training)
    bound = 0.05 if training else 1e-5 if dtype is torch.float32 else 2**-7
    step = torch.autocast(device, torch.bfloat16, enabled=dtype is torch.bfloat16)(ours.forward)
    g = torch.randn(2, 2048, 72, device=device, dtype=dtype)
    expected = torch.autograd.grad(stock(x.double()), [x, *stock.parameters()], g.double())
    for y in (step(x), step(x), checkpoint(step, x, use_reentrant=False)):
        torch.autograd.grad(y, ours.v_proj.weight, g, retain_graph=True)  # It passes through one layer only.
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
            actual = torch.autograd.grad(y, [x, *ours.parameters()], g)
        assert max(map(relative_error, actual, expected)) < bound
        sums = [one for one in profile.events() if one.name in ("aten::add", "aten::add_")]
        assert sum(one.input_shapes[:2] == [list(x.shape)] * 2 for one in sums) == 1  # That of the residual.


def test_projections_see_a_change_of_their_input(device):
    ours, stock, x = attention(device, "fp8")
    assert relative_error(*(model(x.to(model.q_proj.weight), Tensor.neg_) for model in (ours, stock))) < 0.05


def test_projections_have_gradients_of_gradients():
    ours, stock, x = attention("cpu")

    def second(model, x):
        (first,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), [x, *model.parameters()])

    assert max(map(relative_error, second(ours, x), second(stock, x.double()))) < 1e-5


def test_projections_keep_no_input_in_fp8(device):
    ours, _, x = attention(device, "fp8")
    inputs = []
    y = ours(x, lambda x: inputs.append(StorageWeakRef(x.untyped_storage())))
    assert y.requires_grad
    assert inputs[0].expired()


@pytest.mark.parametrize("is_compiled", [False, True])
def test_each_matrix_is_read_once_to_be_quantised(device, quantized_shapes, is_compiled):
    ours, _, x = attention(device, "fp8")
    (torch.compile(ours, fullgraph=True, backend="aot_eager") if is_compiled else ours)(x).sum().backward()
    weights, gradients = [(32, 256), (16, 256), (16, 256)], [(4096, 32), (4096, 16), (4096, 16)]
    assert sorted(quantized_shapes) == sorted([(4096, 256), *weights, *gradients])
