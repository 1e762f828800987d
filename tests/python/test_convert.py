"""What convert() replaces, leaves and fuses."""

import copy
import pickle

import pytest
import torch
from gemmsmith.torch import FusedLinear, GatedMlp, QuantizedLinear, convert, report
from models import Operators, kinds, language_model, logits, relative_error
from torch import nn
from torch.nn import functional


def test_it_shares_parameters_and_keeps_the_structure():
    shared, hooked = nn.Linear(8, 8), nn.Linear(8, 8)
    hooked.register_forward_hook(lambda module, x, y: 2 * y)
    model = nn.Sequential(shared, nn.GELU("tanh"), shared, nn.Tanh(), hooked, nn.ReLU(), nn.Sequential(nn.Linear(8, 2)))
    x, keys = torch.randn(3, 8), list(model.state_dict())
    expected = model(x)
    assert convert(model, skip=["6"]) is model
    assert [type(module) for module in model[:6]] == [FusedLinear, nn.GELU, FusedLinear, nn.Tanh, nn.Linear, nn.ReLU]
    assert type(model[6][0]) is nn.Linear
    assert model[0] is model[2] and model[0].weight is shared.weight
    assert list(model.state_dict()) == keys
    with Operators() as seen:
        torch.testing.assert_close(model(x), expected)
    assert (seen.counts["mlp"], seen.counts["gelu"]) == (1, 0)
    torch.testing.assert_close(model[0](x), shared(x))


def test_a_failed_conversion_leaves_the_model_as_it_was():
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8))
    model[2].weight.data[0, 0] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        convert(model, "int8")
    assert [type(module) for module in model.modules()] == [nn.Sequential, nn.Linear, nn.ReLU, nn.Linear]


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.w1, self.w2, self.w3 = nn.Linear(16, 16), nn.Linear(16, 16), nn.Linear(16, 16)
        self.act, self.drop, self.factor = nn.SiLU(), nn.Dropout(0.5), 2

    def forward(self, hidden):
        return self.w2(self.act(self.w1(hidden)) * self.w3(hidden))


def mlp_with(forward):
    return type("Variant", (Mlp,), {"forward": forward})().eval()


LOG = []


@pytest.mark.parametrize(
    ("forward", "is_fused"),
    [
        (lambda self, x: self.w2(self.w3(x) * functional.silu(self.w1(x))), True),
        (lambda self, x: self.drop(self.w2(self.drop(torch.mul(self.act(self.w1(x)), self.w3(x))))), True),
        (lambda self, x: self.w2(nn.functional.gelu(self.w1(x), approximate="tanh")), True),
        (lambda self, x: self.act(self.w1(x)), True),
        (lambda self, x: self.w2(self.act(self.w1(x)) + self.w3(x)), False),
        (lambda self, x: self.w2(self.act(self.w1(x) * self.w3(x))), False),
        (lambda self, x: self.w2(self.act(self.w1(x)) * self.w3(x) * self.factor), False),
        (lambda self, x: self.w2(self.act(self.w1(x)) * self.w3(self.w2(x))), False),
        (lambda self, x: self.w2(self.act(self.w1(x)) * x), False),
        (lambda self, x: self.w2(self.drop(self.w1(x)) * self.w3(x)), False),
        (lambda self, x: self.w2(self.act(self.w1(x))) if self.training else x, False),
        (lambda self, x: self.w2(self.act(self.w1(x))) if torch.is_grad_enabled() else x, False),
        (lambda self, x: (LOG.append(1), self.w2(self.act(self.w1(x))))[1], False),
        (lambda self, x: (self.w3(x), self.w2(self.act(self.w1(x))))[1], False),
        (lambda self, x, scale=1: self.w2(self.act(self.w1(x))) * scale, False),
    ],
)
def test_an_mlp_is_recognised_by_what_it_computes(forward, is_fused):
    stock, x = mlp_with(forward), torch.randn(5, 16)
    LOG.clear()
    model = convert(copy.deepcopy(stock))
    assert not LOG
    assert report(model).fused == ("",) * is_fused
    for mode in (torch.enable_grad, torch.no_grad, torch.no_grad):
        with mode():
            torch.testing.assert_close(model(x), stock(x))


class Doubled(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return 2 * self.inner(x)


def patch_forward(parent, name):
    forward = getattr(parent, name).forward
    getattr(parent, name).forward = lambda x: forward(x) + 1


CHANGES = {
    "wrapped": lambda parent, name: setattr(parent, name, Doubled(getattr(parent, name))),
    "hooked": lambda parent, name: getattr(parent, name).register_forward_hook(lambda module, x, y: y - 1),
    "hooked before": lambda parent, name: getattr(parent, name).register_forward_pre_hook(lambda module, x: x[0] * 3),
    "hooked behind": lambda parent, name: getattr(parent, name).register_full_backward_hook(
        lambda module, g, _: (2 * g[0],)
    ),
    "patched": patch_forward,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["w1", "w2", "w3", "act", "0", "1"])
def test_a_parent_calls_a_child_that_is_watched(device, name, change):
    stock = (nn.Sequential(nn.Linear(16, 16), nn.ReLU()) if name.isdigit() else Mlp()).to(device)
    model, x = convert(copy.deepcopy(stock)), torch.randn(5, 16, device=device, requires_grad=True)
    model(x)
    results = []
    for one in (model, stock):
        CHANGES[change](one, name)
        with torch.no_grad():
            inferred = one(x)
        results.append((inferred, torch.autograd.grad(one(x).square().sum(), [x, *one.parameters()])))
    torch.testing.assert_close(*results)


def test_a_parent_follows_a_patch_of_its_class():
    model, x = convert(mlp_with(Mlp.forward)), torch.randn(5, 16)
    type(model).__mro__[2].forward = lambda self, x: self.w1(x)
    assert torch.equal(model(x), model.w1(x))


def test_global_hooks_parametrisations_and_pruning_see_linear_layers():
    from torch.nn.utils import parametrizations, prune

    stock, x, seen = Mlp(), torch.randn(5, 16), []
    model = convert(copy.deepcopy(stock))
    with nn.modules.module.register_module_forward_hook(lambda module, x, y: seen.append(y)):
        model(x), stock(x)
    torch.testing.assert_close(seen[:5], seen[5:])
    for one in (model, stock):
        parametrizations.weight_norm(one.w1).parametrizations.weight.original0.data *= 2
        prune.l1_unstructured(one.w3, "weight", 0.5)
    torch.testing.assert_close(model(x), stock(x))


@pytest.mark.parametrize("weights", [None, "int4"])
def test_a_fused_parent_is_still_itself(weights):
    model, x = convert(Mlp(), weights), torch.randn(5, 16)
    for one in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)), convert(copy.deepcopy(model), weights)):
        assert isinstance(one, Mlp) and isinstance(one, GatedMlp) and one.factor == 2
        torch.testing.assert_close(one(hidden=x), model(x))
        with Operators() as seen:
            one(x)
        assert seen.counts.keys() <= {"mlp", "linear", "detach"}


def test_the_head_and_tied_weights_stay_float_unless_included():
    for family, changes in (("llama", {}), ("llama", {"tie_word_embeddings": True}), ("gpt2", {})):
        model = convert(language_model(family, **changes), "int8")
        assert "lm_head" not in kinds(model) and len(kinds(model)) >= 8
        assert (model.lm_head.weight is model.get_input_embeddings().weight) == model.config.tie_word_embeddings
        expected, embedding = logits(model), model.get_input_embeddings().weight.clone()
        assert "lm_head" in kinds(convert(model, "int8", include=["lm_head"]))
        assert torch.equal(model.get_input_embeddings().weight, embedding)
        assert 0 < relative_error(logits(model), expected) < 0.02
    twins = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 8))
    twins[1].weight = twins[0].weight
    assert kinds(convert(twins, "int8")) == {"2": "int8"}


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("down_proj", 2),
        ("mlp", 6),
        ("*.self_attn", 8),
        ("layers.0", 7),
        ("model.layers.1.mlp.up_proj", 1),
        ("[kv]_proj", 4),
    ],
)
def test_skip_matches_the_ends_of_names(pattern, count):
    model = convert(language_model(), "int8", skip=[pattern])
    assert sum(type(module) is nn.Linear for module in model.modules()) == count == 14 - len(kinds(model))


def test_a_pattern_that_matches_nothing_is_an_error():
    model = Mlp()
    for keywords in ({"skip": ["w1", "w4"]}, {"include": ["w4"]}):
        with pytest.raises(ValueError, match="'w4', which matches no name"):
            convert(model, "int8", **keywords)
    with pytest.raises(TypeError, match="must be a list"):
        convert(model, skip="w1")
    assert type(model) is Mlp and type(model.w2) is nn.Linear


def test_the_report():
    model = language_model(hidden_size=256, intermediate_size=256, num_hidden_layers=1)
    model.model.layers[0].self_attn.k_proj.register_forward_hook(lambda *arguments: None)
    summary = report(convert(model, "int4", skip=["q_proj"]))
    found = {entry.name.rpartition(".")[2]: (entry.state, entry.reason) for entry in summary.layers}
    assert found == {
        "embed_tokens": ("left", "it is no linear layer"),
        "q_proj": ("left", "it matches skip"),
        "k_proj": ("left", "it has hooks"),
        **dict.fromkeys(("v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"), ("int4", None)),
        "lm_head": ("float", "it is the output head"),
    }
    assert summary.fused == ("model.layers.0.mlp",)
    assert summary.bytes_saved == 5 * (256 * 256 * 4 - 256 * 128 - 256 * 2 * 5)
    assert str(summary).endswith("1.13 of 2.03 MB saved; 1 parents fuse")


@pytest.mark.parametrize("weights", [None, "int4"])
def test_a_model_compiles_as_one_graph(device, weights):
    model = convert(language_model(num_hidden_layers=1).to(device, torch.bfloat16), weights)
    assert isinstance(model.model.layers[0].mlp.up_proj, QuantizedLinear if weights else FusedLinear)
    assert relative_error(logits(torch.compile(model, fullgraph=True, backend="aot_eager")), logits(model)) < 2**-7


def test_a_gate_that_is_broadcast():
    stock, x = Mlp(), torch.randn(5, 16)
    stock.w3 = nn.Linear(16, 1)
    model = convert(copy.deepcopy(stock))
    for mode in (torch.enable_grad, torch.no_grad):
        with mode():
            torch.testing.assert_close(model(x), stock(x))
