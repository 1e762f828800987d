"""LoRA, added before or after convert()."""

import copy

import pytest
import torch
from gemmsmith.torch import convert
from models import TOKENS, dequantized_twin, kinds, language_model, logits, relative_error

peft = pytest.importorskip("peft")
pytestmark = pytest.mark.filterwarnings("ignore:fan_in_fan_out")


def adapted(model, size=1.0, **options):
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear", **options))
    generator = torch.Generator().manual_seed(1)
    for name, parameter in model.named_parameters():
        if "lora_A" in name or "lora_B" in name:
            parameter.data.copy_(torch.randn(parameter.shape, generator=generator) * size / 16)
    return model


def pair(family, weights, order, device="cpu", **options):
    """A converted model with adapters, and the stock model that it stands for, with the same."""
    stock = language_model(family).to(device)
    base = convert(copy.deepcopy(stock), weights, group_size=32)
    twin = adapted(dequantized_twin(stock, base), **options)
    if order == "convert first":
        return adapted(base, **options), twin
    return convert(adapted(stock, **options), weights, group_size=32), twin


def gradients(model):
    tokens = TOKENS.to(model.device)
    model(tokens, labels=tokens, use_cache=False).loss.backward()
    return {name: parameter.grad for name, parameter in model.named_parameters() if parameter.requires_grad}


CASES = pytest.mark.parametrize(
    ("family", "weights", "order"),
    [
        (family, weights, order)
        for family, weights in (("llama", None), ("llama", "int4"), ("gpt2", "int4"))
        for order in ("convert first", "adapt first")
    ],
)


@CASES
@pytest.mark.parametrize("checkpointing", [None, "reentrant", "not reentrant"])
def test_gradients(device, dequantizations, family, weights, order, checkpointing):
    model, twin = pair(family, weights, order, device)
    if checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": checkpointing == "reentrant"})
        model.enable_input_require_grads()
        for module in model.modules():
            module.training = hasattr(module, "gradient_checkpointing")  # But no dropout.
    dequantizations.clear()
    actual, expected = gradients(model), gradients(twin)
    assert not dequantizations
    assert len(actual) >= 16 and actual.keys() == expected.keys()
    assert max(relative_error(actual[name], expected[name]) for name in expected) < 1e-4


def check_merge(model, twin, **options):
    """Quantising adds noise, which is that of 8 bits for a small adapter. It must not shrink the adapter's effect."""
    tuned = logits(twin)
    with twin.disable_adapter():
        base = logits(twin)
    before = kinds(model)
    merged = model.merge_and_unload(**options)
    assert list(kinds(merged).values()) == ["int8"] * len(before)
    assert relative_error(logits(merged), tuned) < (0.02 if before else 1e-5)
    assert 0.9 < ((logits(merged) - base) * (tuned - base)).sum() / (tuned - base).square().sum() < 1.1


@CASES
@pytest.mark.parametrize("size", [1.0, 0.3])
@pytest.mark.parametrize("safe_merge", [False, True])
def test_merging_keeps_even_a_small_adapter(family, weights, order, size, safe_merge):
    check_merge(*pair(family, weights, order, size=size), safe_merge=safe_merge)


def test_dora_merges():
    model, twin = pair("llama", "int4", "convert first", size=0.3, use_dora=True)
    assert relative_error(logits(model), logits(twin)) < 1e-5
    check_merge(model, twin)


def test_adapters_and_merged_models_are_saved(tmp_path):
    model, _ = pair("llama", "int4", "convert first")
    model.save_pretrained(tmp_path / "adapter")
    base = convert(language_model(), "int4", group_size=32)
    assert torch.equal(logits(peft.PeftModel.from_pretrained(base, tmp_path / "adapter")), logits(model))
    merged = model.merge_and_unload()
    merged.save_pretrained(tmp_path / "merged")
    assert torch.equal(logits(type(merged).from_pretrained(tmp_path / "merged")), logits(merged))


def test_preparing_for_training_keeps_the_values():
    model = convert(language_model().bfloat16(), "int4", group_size=32)
    before = model.model.layers[0].mlp.up_proj.dequantize()
    model = peft.prepare_model_for_kbit_training(model)
    layer = model.model.layers[0].mlp.up_proj
    assert (layer.kind(), layer.weight.dtype) == ("int4", torch.float32)
    assert torch.equal(layer.dequantize(), before)
    assert all(gradient.any() for gradient in gradients(adapted(model)).values())
