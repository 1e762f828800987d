"""Tiny random models of many architectures compute after convert() what their weights stand for."""

import copy

import pytest
import torch
from gemmsmith.torch import FusedLinear, convert, report
from models import dequantized_twin, kinds, relative_error
from torch import nn
from torch.utils import _pytree as pytree

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 48}
TEXT = SIZES | {"vocab_size": 64, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 16}
T5 = {"d_model": 32, "d_ff": 48, "d_kv": 16, "num_layers": 1, "num_heads": 2, "vocab_size": 64}
BART = {"d_model": 32, "vocab_size": 64, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 48))
}
VISION = SIZES | {"image_size": 16, "patch_size": 4}
WAVES = SIZES | {"conv_dim": (16, 16), "conv_kernel": (4, 2), "conv_stride": (2, 2), "num_conv_pos_embedding_groups": 2}
WHISPER = BART | {"num_mel_bins": 8, "max_source_positions": 6, "decoder_start_token_id": 1}

#: Each model's kind of head and its sizes.
ARCHITECTURES = {
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text"), ("ForCausalLM", DECODER)),
    **dict.fromkeys(
        ("phi", "phi3", "olmo2", "gpt_neox", "gpt2", "starcoder2", "bloom"),
        ("ForCausalLM", TEXT | {"num_key_value_heads": 2}),
    ),
    "opt": ("ForCausalLM", TEXT | {"ffn_dim": 48, "word_embed_proj_dim": 32}),
    "mixtral": ("ForCausalLM", DECODER | {"num_local_experts": 2}),
    "mamba": ("ForCausalLM", TEXT | {"state_size": 4}),
    **dict.fromkeys(("bert", "roberta", "albert", "electra", "modernbert"), ("ForMaskedLM", TEXT)),
    "deberta-v2": ("ForSequenceClassification", TEXT | {"pooler_hidden_size": 32}),
    "distilbert": ("ForSequenceClassification", TEXT | {"hidden_dim": 48}),
    "t5": ("ForSeq2SeqLM", T5),
    "mt5": ("ForSeq2SeqLM", T5),
    "bart": ("ForSeq2SeqLM", BART),
    **dict.fromkeys(("vit", "dinov2", "beit"), ("ForImageClassification", VISION)),
    "clip_vision_model": ("", VISION),
    "siglip_vision_model": ("", VISION),
    "swin": (
        "",
        {"image_size": 16, "patch_size": 2, "embed_dim": 16, "depths": [1, 1], "num_heads": [1, 2], "window_size": 4},
    ),
    "convnext": (
        "ForImageClassification",
        {"num_stages": 2, "hidden_sizes": [16, 32], "depths": [1, 1], "layer_scale_init_value": 1.0},
    ),
    "whisper": ("ForSpeechSeq2Seq", WHISPER),
    "wav2vec2": ("ForCTC", WAVES),
    "wavlm": ("ForCTC", WAVES),
}


def inputs_of(model, device):
    tokens = torch.arange(3, 17, device=device).view(2, 7)
    shapes = {"pixel_values": (2, 3, 16, 16), "input_features": (2, 8, 12), "input_values": (2, 64)}
    name = model.main_input_name
    inputs = {name: torch.randn(shapes[name], device=device) if name in shapes else tokens}
    return inputs | ({"decoder_input_ids": tokens[:, :4]} if model.config.is_encoder_decoder else {})


def first_output(model, *arguments, **keywords):
    return next(one for one in pytree.tree_leaves(model(*arguments, **keywords)) if isinstance(one, torch.Tensor))


def check(stock, dequantizations, *arguments, **keywords):
    """Returns the model with 4-bit weights."""
    fused = convert(copy.deepcopy(stock))
    assert any(isinstance(module, FusedLinear) for module in fused.modules()) or "Conv1D" in str(stock)
    gradients = []
    for model in (fused, stock):
        out = first_output(model, *arguments, **keywords)
        weights = torch.arange(out.numel(), device=out.device).view(out.shape).cos()
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        parts = torch.autograd.grad(out, trained, weights, materialize_grads=True)
        gradients.append(torch.cat([part.flatten() for part in parts]))
    assert relative_error(*gradients) < 1e-4

    narrow = convert(copy.deepcopy(stock), "int4", group_size=32)
    assert kinds(narrow)
    assert [(name, p.shape, p.dtype) for name, p in narrow.named_parameters()] == [
        (name, p.shape, p.dtype) for name, p in stock.named_parameters()
    ]
    twin = dequantized_twin(stock, narrow)
    dequantizations.clear()
    for mode in (torch.enable_grad, torch.inference_mode):
        with mode():
            for model, reference in ((fused, stock), (narrow, twin)):
                assert relative_error(*(first_output(one, *arguments, **keywords) for one in (model, reference))) < 2e-5
    assert not dequantizations
    return narrow


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_transformers(device, dequantizations, tmp_path, name):
    transformers = pytest.importorskip("transformers")
    head, sizes = ARCHITECTURES[name]
    auto = getattr(transformers, f"AutoModel{head}")
    config = transformers.AutoConfig.for_model(name, **sizes, initializer_range=0.1)
    stock = auto.from_config(config).eval().to(device)
    inputs = inputs_of(stock, device)
    with torch.backends.cudnn.flags(enabled=False):  # It would round to TF32.
        narrow = check(stock, dequantizations, **inputs)
        if name in ("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "phi", "bert", "gpt2"):
            assert report(narrow).fused
        narrow.save_pretrained(tmp_path)
        loaded = auto.from_pretrained(tmp_path).to(device)
        assert kinds(loaded) == kinds(narrow)
        with torch.no_grad():
            assert torch.equal(first_output(loaded, **inputs), first_output(narrow, **inputs))


@pytest.mark.parametrize("name", ["encoder layer", "encoder", "decoder layer", "transformer"])
def test_torch_nn(device, dequantizations, name):
    sizes = {"d_model": 32, "nhead": 2, "dim_feedforward": 48, "batch_first": True, "device": device}
    x, padding = (
        torch.randn(2, 5, 32, device=device),
        torch.arange(5, device=device) > torch.tensor([[4], [2]], device=device),
    )
    stock, arguments, keywords = {
        "encoder layer": lambda: (nn.TransformerEncoderLayer(**sizes), (x,), {}),
        "encoder": lambda: (
            nn.TransformerEncoder(nn.TransformerEncoderLayer(**sizes), 2, enable_nested_tensor=False),
            (x,),
            {"src_key_padding_mask": padding},
        ),
        "decoder layer": lambda: (nn.TransformerDecoderLayer(**sizes, activation="gelu"), (x, x), {}),
        "transformer": lambda: (
            nn.Transformer(**sizes, num_encoder_layers=2, num_decoder_layers=1),
            (x, x),
            {"src_key_padding_mask": padding, "memory_key_padding_mask": padding},
        ),
    }[name]()
    check(stock.eval(), dequantizations, *arguments, **keywords)
