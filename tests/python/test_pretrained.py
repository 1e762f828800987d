"""from_pretrained(), on checkpoints that each format's own package wrote. tests/data/checkpoints/write.py made them."""

import gc
import json
import os
import shutil
from pathlib import Path

import gemmsmith
import pytest
import torch
from gemmsmith.torch import convert, report
from models import SCHEMES, TOKENS, language_model, logits, relative_error

transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

DATA = Path(os.environ.get("GEMMSMITH_TEST_CHECKPOINTS", Path(__file__).parents[1] / "data" / "checkpoints"))
CASES = sorted(path.parent.name for path in DATA.glob("*/config.json"))


def tensors_in(folder):
    return {key: one for path in folder.glob("model-*.safetensors") for key, one in safetensors.load_file(path).items()}


def rewritten(case, folder, change=None, **settings):
    """A copy of a checkpoint in one file. `change` edits its tensors, and the settings its quantization_config."""
    tensors, configuration = tensors_in(DATA / case), json.loads((DATA / case / "config.json").read_text())
    if change is not None:
        change(tensors)
    configuration["quantization_config"] |= settings
    safetensors.save_file({key: one.contiguous() for key, one in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(configuration))
    return folder


def stock_twin(case, folder, change=lambda key, tensor: tensor):
    """The float model of the weights that the format's own reader gives."""
    tensors = tensors_in(DATA / case) | safetensors.load_file(DATA / case / "read_back.safetensors")
    config = transformers.AutoConfig.from_pretrained(DATA / case)
    del config.quantization_config
    floats = {
        key: change(key, one) for key, one in tensors.items() if key.endswith(("weight", "bias", "sinks", "_proj"))
    }
    floats = {key: one for key, one in floats.items() if (not key.endswith("qweight") and one.any()) or "_bias" in key}
    safetensors.save_file(floats, folder / "model.safetensors")
    config.save_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, experts_implementation="eager")


@pytest.mark.parametrize("case", CASES)
def test_weights_and_logits_are_those_of_the_formats_own_reader(device, tmp_path, dequantizations, case):
    model, notes = gemmsmith.torch.from_pretrained(DATA / case, device_map=device, output_loading_info=True)
    actual = logits(model)
    assert not dequantizations
    assert not any(notes.values())
    twin = stock_twin(case, tmp_path).to(device)
    assert type(model) is type(twin)
    assert model.dtype is twin.dtype
    assert device == "cuda" or report(model).bytes_saved > 0  # A GPU pads layers so small to whole tiles.
    own, theirs = dict(model.named_parameters()), dict(twin.named_parameters())
    assert own.keys() == theirs.keys()
    for name, parameter in own.items():
        assert torch.equal(parameter, theirs[name]), name
    # FP8 rounds each product's input by up to 2^-4. The reader has rounded each weight to the model's dtype.
    bound = 0.1 if "fp8" in case or "w8a8" in case else 2 * torch.finfo(model.dtype).eps
    expected = logits(twin.float())
    assert relative_error(logits(model.float()), expected) < bound
    # In 16 bits, a token may choose another expert.
    assert ((actual - expected).norm(dim=-1) / expected.norm(dim=-1)).median() < bound


@pytest.mark.parametrize("case", ["gptq-4-reordered", "modelopt-nvfp4-experts", "mxfp4-experts"])
def test_the_model_generates_saves_and_takes_adapters(device, tmp_path, case):
    model = gemmsmith.torch.from_pretrained(DATA / case, device_map=device, dtype=torch.float32)
    expected, tokens = logits(model), TOKENS.to(device)
    generated = model.generate(tokens[:1], max_new_tokens=2, min_new_tokens=2, do_sample=False, suppress_tokens=[0])
    assert generated[0, -2] == 1 + expected[0, -1, 1:].argmax()
    model.save_pretrained(tmp_path, max_shard_size="8KB")
    for load in (gemmsmith.torch.from_pretrained, type(model).from_pretrained):
        assert torch.equal(logits(load(tmp_path, device_map=device)), expected)
    peft = pytest.importorskip("peft")
    tuned = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False))
    tuned(tokens, labels=tokens).loss.backward()
    assert all(one.grad.any() for one in tuned.parameters() if one.requires_grad)


@pytest.mark.parametrize(
    ("family", "weights"), [*(("llama", weights) for weights in SCHEMES), ("gpt2", "int4"), ("mixtral", "nvfp4")]
)
def test_a_float_checkpoint_is_quantised_as_convert_would(device, tmp_path, family, weights):
    model = language_model(family, tie_word_embeddings=True).to(device)
    model.save_pretrained(tmp_path)
    keywords = {"group_size": 32, "skip": ["1.mlp"]}
    loaded = gemmsmith.torch.from_pretrained(tmp_path, weights, device_map=device, **keywords)
    convert(model, weights, **keywords)
    assert report(loaded) == report(model)
    assert torch.equal(logits(loaded), logits(model))


def test_the_float_model_never_exists(tmp_path, monkeypatch):
    """The size of every tensor that the model holds is noted whenever a layer is read."""
    from gemmsmith.torch._transformers import quantizer

    sizes, read = [], quantizer._Quantizer._stored

    def noting(self, *arguments):
        tensors = [*self._model.parameters(), *self._model.buffers()]
        sizes.append(sum(one.nbytes for one in tensors if not one.is_meta))
        return read(self, *arguments)

    monkeypatch.setattr(quantizer._Quantizer, "_stored", noting)
    gemmsmith.torch.from_pretrained(DATA / "awq")
    assert len(sizes) == 7
    assert max(sizes) <= sum(one.nbytes for one in tensors_in(DATA / "awq").values())


def test_a_checkpoint_takes_little_more_memory_than_its_files(device, tmp_path):
    """AWQ's tensors are drawn at random, for layers of whole tiles."""
    stock = language_model(hidden_size=512, intermediate_size=1024, num_hidden_layers=4).half()
    tensors = stock.state_dict()
    for key in [key for key in tensors if key.endswith("_proj.weight")]:
        (n, k), layer = tensors.pop(key).shape, key.removesuffix(".weight")
        for name, rows in (("qweight", k), ("qzeros", k // 128)):
            tensors[f"{layer}.{name}"] = torch.randint(-(2**31), 2**31, (rows, n // 8), dtype=torch.int32)
        tensors[f"{layer}.scales"] = torch.rand(k // 128, n).half() / 64
    safetensors.save_file(tensors, tmp_path / "model.safetensors")
    stock.config.quantization_config = {"quant_method": "awq", "bits": 4, "group_size": 128}
    stock.config.save_pretrained(tmp_path)
    of_files, of_floats = (sum(one.nbytes for one in each) for each in (tensors.values(), stock.parameters()))
    if device == "cuda":
        gc.collect()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
    model = gemmsmith.torch.from_pretrained(tmp_path, device_map=device, dtype=torch.float16)
    assert report(model).bytes_saved > of_floats - 1.1 * of_files
    if device == "cuda":
        gc.collect()
        assert torch.cuda.memory_allocated() - before < 1.1 * of_files
        assert torch.cuda.max_memory_allocated() - before < of_files + of_floats / 4


def test_configurations_in_files_of_their_own(tmp_path):
    for case, file, content in (
        ("gptq-8", "quantize_config.json", {"bits": 8, "group_size": 32}),
        ("modelopt-nvfp4-experts", "hf_quant_config.json", {"quantization": {"quant_algo": "NVFP4"}}),
    ):
        folder = shutil.copytree(DATA / case, tmp_path / case)
        configuration = json.loads((folder / "config.json").read_text())
        del configuration["quantization_config"]
        (folder / "config.json").write_text(json.dumps(configuration))
        (folder / file).write_text(json.dumps(content))
        assert torch.equal(*(logits(gemmsmith.torch.from_pretrained(one)) for one in (folder, DATA / case)))


def test_compressed_tensors_that_reorder_their_inputs(tmp_path):
    """Only its older versions wrote weight_g_idx, which names each input's group."""
    layer, order = "model.layers.0.mlp.down_proj", torch.randperm(96)

    def reorder(tensors):
        words = tensors[f"{layer}.weight_packed"]
        codes = (words[..., None] >> torch.arange(0, 32, 4) & 15).flatten(1)[:, order]
        tensors[f"{layer}.weight_packed"] = (codes.view(32, -1, 8) << torch.arange(0, 32, 4)).sum(2).int()
        tensors[f"{layer}.weight_g_idx"] = (order // 32).int()

    model = gemmsmith.torch.from_pretrained(rewritten("compressed-w4a16", tmp_path, reorder))
    expected = safetensors.load_file(DATA / "compressed-w4a16" / "read_back.safetensors")[f"{layer}.weight"]
    assert torch.equal(model.get_submodule(layer).weight, expected[:, order])


def test_experts_that_reorder_their_inputs(device, tmp_path, dequantizations):
    case, orders = "gptq-4-experts", {}

    def reorder(tensors):
        """As desc_act does, each matrix but one in an order of its own."""
        for key in [key for key in tensors if ".experts." in key and key.endswith(".qweight")][1:]:
            layer, shifts = key.removesuffix(".qweight"), torch.arange(0, 32, 4)[:, None]
            codes = (tensors[key][:, None] >> shifts & 15).flatten(0, 1)
            orders[f"{layer}.weight"] = order = torch.randperm(len(codes))
            tensors[key] = (codes[order].unflatten(0, (-1, 8)) << shifts).sum(1).int()
            tensors[f"{layer}.g_idx"] = tensors[f"{layer}.g_idx"][order]

    def step(model):
        x = torch.randn(2, 9, model.config.hidden_size, generator=torch.Generator().manual_seed(0)).to(device)
        y = model(inputs_embeds=x.requires_grad_()).logits
        return y, torch.autograd.grad(y.square().sum(), x)[0]

    model = gemmsmith.torch.from_pretrained(rewritten(case, tmp_path, reorder, desc_act=True), device_map=device)
    twin = stock_twin(case, tmp_path, lambda key, weight: weight[:, orders[key]] if key in orders else weight)
    for name, parameter in twin.to(device).named_parameters():
        assert torch.equal(model.get_parameter(name), parameter), name
    bound, expected = 4 * torch.finfo(model.dtype).eps, step(twin.float())
    dequantizations.clear()
    for _ in range(2):  # The second call is replayed.
        assert max(map(relative_error, step(model.float()), expected)) < bound
    assert not dequantizations
    model.save_pretrained(tmp_path / "saved")
    assert torch.equal(logits(gemmsmith.torch.from_pretrained(tmp_path / "saved", device_map=device)), logits(model))
    weight = model.model.layers[0].mlp.experts.gate_up_proj
    halved = weight / 2
    with torch.no_grad():
        assert relative_error(weight.copy_(halved), halved) < 0.05


@pytest.mark.parametrize(
    ("case", "inputs"),
    [("compressed-fp8-channel", {}), ("compressed-w8a8", {}), ("compressed-w8a8", {"symmetric": False})],
)
def test_activations_are_as_accurate_as_with_static_scales(device, tmp_path, case, inputs):
    """The static scale is the best that calibration could find: that of this very input."""
    groups = json.loads((DATA / case / "config.json").read_text())["quantization_config"]["config_groups"]
    for scheme in groups.values():
        scheme["input_activations"] |= {"dynamic": False, "strategy": "tensor"} | inputs
    x = torch.rand(512, 32, device=device) if inputs else torch.randn(512, 32, device=device)
    x = x.bfloat16().float()
    if "fp8" in case:
        scale = x.abs().max() / 448
        rounded = (x / scale).to(torch.float8_e4m3fn).float() * scale
    else:
        scale = x.abs().max() / (255 if inputs else 127)
        rounded = (x / scale).round() * scale
    folder = rewritten(case, tmp_path, changed(f"{UP}.input_scale", lambda _: scale.cpu()[None]), config_groups=groups)
    layer = gemmsmith.torch.from_pretrained(folder, device_map=device, dtype=torch.float32).get_submodule(UP)
    weight = layer.dequantize(torch.float64).t()
    expected = x.double() @ weight
    assert relative_error(layer(x), expected) <= relative_error(rounded.double() @ weight, expected)


UP, EXPERT = "model.layers.0.mlp.up_proj", "model.layers.0.mlp.experts.1.up_proj"


def without(*starts):
    return lambda tensors: [tensors.pop(key) for key in list(tensors) if key.startswith(starts)]


def changed(key, change):
    return lambda tensors: tensors.update({key: change(tensors.get(key))})


@pytest.mark.parametrize(
    ("case", "change", "settings", "message"),
    [
        ("awq", None, {"quant_method": "bitsandbytes"}, "quant_method 'bitsandbytes'"),
        ("awq", None, {"version": "gemv"}, "version 'gemv'"),
        ("gptq-8", None, {"bits": 3}, "bits 3"),
        ("gptq-8", None, {"checkpoint_format": "marlin"}, "'marlin'"),
        ("compressed-w4a16", None, {"transform_config": {"config_groups": {}}}, "transform_config"),
        ("modelopt-nvfp4-experts", None, {"quant_algo": "NVFP4_AWQ"}, "'NVFP4_AWQ'"),
        ("awq", without(f"{UP}.qzeros"), {}, f"{UP} cannot be loaded: qzeros is missing"),
        ("awq", without(UP), {}, f"lacks {UP}.weight"),
        ("awq", without("model.norm"), {}, "lacks model.norm.weight"),
        ("awq", changed("model.norm.weight", lambda one: one[:1]), {}, r"norm.weight has the shape|mismatched"),
        ("awq", changed(f"{UP}.scales", lambda one: one[:, :8]), {}, f"{UP} cannot be loaded: scales is"),
        ("awq", changed("model.layers.0.mlp.act_fn.scales", lambda _: torch.ones(96)), {}, "act_fn is quantised"),
        ("awq", changed(f"{UP}.pre_quant_scale", lambda _: torch.ones(32)), {}, "it has pre_quant_scale"),
        ("gptq-8", changed(f"{UP}.bias", lambda one: one + 1), {}, "it has a bias"),
        ("compressed-fp8-channel", without(f"{UP}.weight_scale"), {}, "weight_scale is missing"),
        ("compressed-w8a8", changed("model.embed_tokens.weight", lambda one: one.char()), {}, "embed_tokens is quant"),
        (
            "compressed-w4a16-asymmetric",
            changed(f"{UP}.weight_zero_point", lambda _: torch.full((96, 1), 8, dtype=torch.int8)),
            {},
            "weight_zero_point has an entry outside -8 to 7",
        ),
        ("gptq-4-experts", without(EXPERT), {}, "number 1 is missing"),
        ("mxfp4-experts", changed("model.layers.0.mlp.experts.down_proj_scales", lambda one: one[:2]), {}, "3 experts"),
    ],
)
def test_what_cannot_be_loaded_is_named(tmp_path, case, change, settings, message):
    with pytest.raises((ValueError, RuntimeError), match=message):  # A newer transformers checks shapes itself.
        gemmsmith.torch.from_pretrained(rewritten(case, tmp_path, change, **settings))


def test_a_quantised_checkpoint_is_not_quantised_again():
    with pytest.raises(ValueError, match="already quantised, with awq"):
        gemmsmith.torch.from_pretrained(DATA / "awq", "int4")
