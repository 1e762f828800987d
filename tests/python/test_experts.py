"""Mixtures of experts in transformers, against their eager forms."""

import copy
import gc
import io

import gemmsmith
import pytest
import torch
from gemmsmith.torch import convert, report
from models import SCHEMES, TOKENS, Operators, language_model, logits, relative_error
from torch.utils.flop_counter import FlopCounterMode

pytest.importorskip("transformers")

FAMILIES = {
    "mixtral": {"num_local_experts": 4},
    "qwen3_moe": {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 48},
    "deepseek_v3": {
        **{"n_routed_experts": 8, "num_experts_per_tok": 2, "n_group": 2, "topk_group": 1, "first_k_dense_replace": 0},
        **{"moe_intermediate_size": 32, "q_lora_rank": 16, "kv_lora_rank": 16},
        **{"qk_rope_head_dim": 16, "qk_nope_head_dim": 16, "v_head_dim": 32},
    },
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, "head_dim": 32},
}
LAYOUTS = pytest.mark.parametrize("family", ["qwen3_moe", "gpt_oss"])


def eager_model(family, seed=0, **changes):
    model = language_model(family, seed, **FAMILIES[family] | {"num_hidden_layers": 1} | changes)
    model.set_experts_implementation("eager")
    experts = model.model.layers[0].mlp.experts
    if experts.has_bias:
        experts.gate_up_proj_bias.data.normal_(0, 4)  # So that some reach the limit.
        experts.down_proj_bias.data.normal_()
    return model


def layers(family, device, weights=None, dtype=torch.float32, **keywords):
    """A converted layer of experts, and an eager one in float64 with the weights that it stands for."""
    stock = eager_model(family, hidden_size=128, intermediate_size=160, moe_intermediate_size=160)
    stock = stock.model.layers[0].mlp.experts.to(device, dtype)
    ours = convert(copy.deepcopy(stock), weights, group_size=32, **keywords)
    with torch.no_grad():
        for name, parameter in stock.double().named_parameters():
            parameter.copy_(getattr(ours, name))
    return ours, stock


def lift_limit(*layers):
    """A rounded pre-activation may cross gpt-oss's limit, where the gradient jumps."""
    for layer in layers:
        layer.limit = 100.0


def inputs(layer, tokens=21, dtype=torch.float32):
    device = layer.down_proj.device
    weights, choices = (1 + torch.rand(tokens, layer.num_experts, device=device)).topk(2)
    x = torch.randn(tokens, 128, device=device, dtype=dtype)
    return x.requires_grad_(), choices, weights.to(dtype).requires_grad_()


def largest_error(ours, stock, x, choices, weights, run=None):
    """Of the result and of each gradient."""
    names = [name for name, parameter in ours.named_parameters() if parameter.requires_grad]
    actual, expected = (ours if run is None else run)(x, choices, weights), stock(x.double(), choices, weights.double())
    g = actual.detach() * torch.rand_like(actual)  # A routing weight's gradient is then no sum that cancels.
    own = torch.autograd.grad(actual, [x, weights, *(getattr(ours, name) for name in names)], g)
    theirs = torch.autograd.grad(expected, [x, weights, *(getattr(stock, name) for name in names)], g.double())
    return max(relative_error(*pair) for pair in zip((actual, *own), (expected, *theirs), strict=True))


@pytest.mark.parametrize("family", FAMILIES)
def test_models_and_their_gradients(device, family):
    stock, tokens = eager_model(family).to(device), TOKENS.to(device)
    ours = copy.deepcopy(stock)
    ours.set_experts_implementation("gemmsmith")
    with Operators() as operators:
        assert relative_error(logits(ours), logits(stock)) < 1e-5
    assert operators.counts["experts"] == 1
    for model in (stock, ours):
        model(tokens, labels=tokens).loss.backward()
    for (name, own), theirs in zip(ours.named_parameters(), stock.parameters(), strict=True):
        assert relative_error(own.grad, theirs.grad) < 2e-5, name


@LAYOUTS
@pytest.mark.parametrize("weights", [None, *SCHEMES])
@pytest.mark.parametrize("tokens", [1, 300])
def test_a_layer_in_bfloat16(device, dequantizations, family, weights, tokens):
    ours, stock = layers(family, device, weights, torch.bfloat16)
    lift_limit(ours, stock)
    dequantizations.clear()
    for _ in range(2):  # The second call is replayed.
        error = largest_error(ours, stock, *inputs(ours, tokens, torch.bfloat16))
        assert error < (2**-3 if weights == "fp8" else 2**-6)
    assert not dequantizations


@LAYOUTS
@pytest.mark.parametrize("weights", [None, "int4", "nvfp4"])
def test_a_layer_in_float32(device, family, weights):
    ours, stock = layers(family, device, weights)
    for _ in range(2):
        assert largest_error(ours, stock, *inputs(ours)) < 1e-5


@LAYOUTS
@pytest.mark.parametrize("training", [None, "fp8"])
def test_another_ranks_expert_adds_nothing(device, family, training):
    ours, _ = layers(family, device, training=training, include=["*"])
    x, choices, weights = inputs(ours)
    is_elsewhere = torch.rand_like(weights) < 0.4
    is_elsewhere[0] = True
    leaves = [x, weights, *ours.parameters()]
    away = ours(x, torch.where(is_elsewhere, ours.num_experts + choices, choices), weights)
    muted = ours(x, choices, weights * ~is_elsewhere)
    assert relative_error(away, muted) < 1e-5
    assert not away[0].any()
    for own, theirs in zip(*(torch.autograd.grad(y.square().sum(), leaves) for y in (away, muted)), strict=True):
        assert relative_error(own, theirs) < (2**-3 if training else 1e-5)


@LAYOUTS
def test_training_in_fp8(device, family):
    ours, stock = layers(family, device, training="fp8", include=["*"])
    lift_limit(ours, stock)
    assert report(ours).layers[0].state == "fp8 training"
    for _ in range(2):
        assert 2**-7 < largest_error(ours, stock, *inputs(ours, 200)) < 0.1


def test_autocast(device):
    ours, stock = layers("qwen3_moe", device)

    def run(*arguments):
        with torch.autocast(device, torch.bfloat16):
            return ours(*arguments)

    assert run(*inputs(ours)).dtype is torch.float32
    assert 1e-4 < largest_error(ours, stock, *inputs(ours), run) < 2**-6


@LAYOUTS
def test_gradients_of_gradients(family):
    ours, stock = layers(family, "cpu", dtype=torch.float64)
    x, choices, weights = inputs(ours, 5, torch.float64)

    def second(layer):
        (first,) = torch.autograd.grad(layer(x, choices, weights).square().sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), [x, weights, *layer.parameters()])

    torch.testing.assert_close(second(ours), second(stock))


@pytest.mark.parametrize(("family", "weights"), [("gpt_oss", None), ("qwen3_moe", "int4")])
def test_compiles_as_one_graph(device, family, weights):
    ours, stock = layers(family, device, weights)
    compiled = torch.compile(
        ours, fullgraph=True, dynamic=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    for tokens in (21, 9):
        assert largest_error(ours, stock, *inputs(ours, tokens), compiled) < 1e-5


@torch.no_grad()
@pytest.mark.parametrize("weights", [None, "mxfp4"])
def test_a_cuda_graph_follows_the_routing(gpu, weights):
    ours, _ = layers("gpt_oss", gpu, weights, torch.bfloat16)
    arguments = inputs(ours, 40, torch.bfloat16)
    ours(*arguments)
    gc.collect()  # PyTorch's capture fails if the graphs of an earlier test are destroyed during it.
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = ours(*arguments)
    for old, new in zip(arguments, inputs(ours, 40, torch.bfloat16), strict=True):
        old.copy_(new)
    graph.replay()
    assert torch.equal(captured, ours(*arguments))


def test_the_flop_counter():
    counts = []
    for layer in layers("qwen3_moe", "cpu", dtype=torch.float64):
        with FlopCounterMode(display=False) as counter:
            layer(*inputs(layer, dtype=torch.float64)).sum().backward()
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


@LAYOUTS
def test_a_gate_that_is_not_recognised_still_reads_narrow_weights(device, dequantizations, family):
    ours, stock = layers(family, device, "int4")
    for layer in (ours, stock):
        layer._apply_gate = lambda both: both[..., ::2].tanh() * both[..., 1::2]
    stock.config._experts_implementation = "batched_mm"
    dequantizations.clear()
    assert largest_error(ours, stock, *inputs(ours)) < 1e-5
    assert not dequantizations


def test_the_default_implementation_under_enable(device, enabled):
    ours, stock = layers("qwen3_moe", device, dtype=torch.bfloat16)
    ours.config._experts_implementation = "grouped_mm"
    assert largest_error(ours, stock, *inputs(ours, dtype=torch.bfloat16)) < 2**-6
    assert gemmsmith.torch.counters().gemmsmith["_grouped_mm"] == 6


@LAYOUTS
@pytest.mark.parametrize("weights", ["int4", "nvfp4"])
def test_quantised_experts_are_saved(device, tmp_path, family, weights):
    def converted(seed):
        return convert(eager_model(family, seed).to(device), weights, group_size=32)

    model = converted(0)
    expected, state = logits(model), model.state_dict()
    assert report(model).bytes_saved > 0.7 * sum(one.nbytes for one in model.model.layers[0].mlp.parameters())
    with pytest.raises(RuntimeError, match=r"size mismatch for \S*experts.down_proj"):
        eager_model(family).load_state_dict(state)

    loaded, written = converted(1), converted(2)
    loaded.load_state_dict(state)
    for key, tensor in written.state_dict().items():
        tensor.copy_(state[key])
    with pytest.importorskip("accelerate").init_empty_weights():
        skeleton = convert(eager_model(family), weights)
    skeleton.load_state_dict(state, assign=True)
    torch.save(model, file := io.BytesIO())
    assert b"gemmsmith.torch._" not in file.getvalue()
    unpickled = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    from_floats = converted(3)
    from_floats.load_state_dict(eager_model(family).state_dict())
    for one in (loaded, written, skeleton.to(device), unpickled, copy.deepcopy(model).cpu().to(device)):
        assert torch.equal(logits(one), expected)
    assert (
        relative_error(from_floats.model.layers[0].mlp.experts.down_proj, model.model.layers[0].mlp.experts.down_proj)
        < 0.15
    )
    with pytest.raises(RuntimeError, match=r"Missing key.*experts.down_proj_scale"):
        loaded.load_state_dict({key: one for key, one in state.items() if not key.endswith("down_proj_scale")})


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint(tmp_path):
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict

    model, target = (convert(eager_model("mixtral", seed), "int8") for seed in (0, 1))
    checkpoint.save(get_model_state_dict(model), checkpoint_id=tmp_path / "saved")
    checkpoint.load(state := get_model_state_dict(target), checkpoint_id=tmp_path / "saved")
    set_model_state_dict(target, state)
    assert torch.equal(logits(target), logits(model))


def test_float_experts_beside_quantised_layers_stay_float():
    saved, model = convert(eager_model("mixtral"), "int4", skip=["experts"]), convert(eager_model("mixtral", 1), "int4")
    model.load_state_dict(saved.state_dict())
    assert relative_error(logits(model), logits(saved)) < 1e-5


def test_skipped_experts_are_left_as_they_are():
    model = convert(eager_model("mixtral", num_hidden_layers=2), "int8", skip=["0.mlp.experts"])
    assert [entry.state for entry in report(model).layers if entry.name.endswith("experts")] == ["left", "int8"]
    with Operators() as operators:
        logits(model)
    assert operators.counts["experts"] == 1
