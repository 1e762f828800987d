"""Whole Hugging Face models with random weights, as people run them: stock beside enable() and convert()."""

import argparse
import copy
import functools
from collections.abc import Callable

import gemmsmith
import torch
import transformers
from torch import Tensor, nn
from torch_timing import Contender, default_device, race

DEVICE = default_device()
Call = Callable[[nn.Module], object]
#: Of convert(), for the kinds that are no kind of weights.
KEYWORDS = {
    "float": {},
    "fp8 training": {"training": "fp8"},
    "int4 by int8": {"weights": "int4", "group_size": 32, "activations": "int8"},
    "int8 by int8": {"weights": "int8", "activations": "int8"},
}


def compare(title: str, call: Call, stock: nn.Module, converted: dict[str, nn.Module], runs: int = 1) -> None:
    contenders = {"stock": Contender(functools.partial(call, stock))}
    for name, model in converted.items():
        contenders[name] = Contender(functools.partial(call, model), gemmsmith.torch.enable)
    race(title, contenders, DEVICE, runs=runs, rounds=5)


def variants(model: nn.Module, *kinds: str) -> dict[str, nn.Module]:
    """ "enable()" is the model itself."""
    return {
        kind: model
        if kind == "enable()"
        else gemmsmith.torch.convert(copy.deepcopy(model), **KEYWORDS.get(kind, {"weights": kind}))
        for kind in kinds
    }


def llama(layers: int) -> nn.Module:
    """Of Llama-3-8B's sizes, but for its vocabulary."""
    config = transformers.LlamaConfig(
        hidden_size=4096,
        intermediate_size=14336,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=32000,
    )
    with torch.device(DEVICE):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def tokens(*shape: int) -> Tensor:
    return torch.randint(30000, shape, device=DEVICE)


def generating(count: int, **options: object) -> Call:
    prompt = tokens(1, 32)
    options |= {"max_new_tokens": count, "min_new_tokens": count, "do_sample": False, "pad_token_id": 0}
    return lambda model: model.generate(prompt, **options)


def training(x: Tensor, **options: object) -> Call:
    def step(model: nn.Module) -> None:
        model.zero_grad()
        model(x, labels=x, **options).loss.backward()

    return step


@torch.no_grad()
def serve() -> None:
    model, x = llama(8), tokens(2, 2048)
    converted = variants(model, "enable()", "float", "int4", "int8", "fp8")
    compare("Llama x8, generate() 16", generating(16), model, converted)
    compare("Llama x8, prefill 4096", lambda one: one(x, use_cache=False, logits_to_keep=1), model, converted)


@torch.no_grad()
def static() -> None:
    model = llama(32)
    compare(
        "Llama x32, static cache, 64", generating(64, cache_implementation="static"), model, variants(model, "int4")
    )


def train() -> None:
    model = llama(4).train()
    compare(
        "Llama x4, training 8192",
        training(tokens(4, 2048), use_cache=False),
        model,
        variants(model, "enable()", "float", "fp8 training"),
    )


def compiled() -> None:
    model = llama(2).train()
    converted = {kind: torch.compile(one) for kind, one in variants(model, "float", "fp8 training").items()}
    compare("Llama x2, compiled training", training(tokens(4, 2048), use_cache=False), torch.compile(model), converted)


def moe() -> None:
    """Of Qwen3-30B-A3B's sizes, but for its vocabulary."""
    sizes = {"hidden_size": 2048, "moe_intermediate_size": 768, "num_experts": 128, "num_experts_per_tok": 8}
    sizes |= {"num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128, "vocab_size": 32000}
    with torch.device(DEVICE):
        config = transformers.Qwen3MoeConfig(num_hidden_layers=3, **sizes)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).train()
    converted = variants(model, "enable()", "float")
    compare("Qwen3-MoE x3, training 8192", training(tokens(4, 2048), use_cache=False), model, converted)
    with torch.no_grad():
        compare("Qwen3-MoE x3, generate() 16", generating(16), model.eval(), variants(model, "float", "int4"))


def lora() -> None:
    import peft

    model = peft.get_peft_model(llama(4), peft.LoraConfig(target_modules="all-linear"), autocast_adapter_dtype=False)
    compare("Llama x4, LoRA 4096", training(tokens(2, 2048), use_cache=False), model, variants(model, "float", "int4"))


def encoders() -> None:
    with torch.device(DEVICE):
        masked = transformers.BertForMaskedLM(transformers.BertConfig())
        half = transformers.BertModel(transformers.BertConfig()).half().eval()
        vit, images = transformers.ViTModel(transformers.ViTConfig()).eval(), torch.randn(64, 3, 224, 224)
    compare("BERT f32, training 32 x 128", training(tokens(32, 128)), masked, variants(masked, "enable()"), runs=2)
    with torch.no_grad():
        converted = variants(half, "enable()", "float")
        for batch, length in ((1, 64), (64, 256)):
            x = tokens(batch, length)
            compare(f"BERT f16, {batch} x {length}", lambda one, x=x: one(x), half, converted, runs=5)
        compare("ViT-B f32, 64 images", lambda one: one(images), vit, variants(vit, "enable()"), runs=2)


def smollm2() -> nn.Module:
    config = transformers.AutoConfig.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    with torch.device(DEVICE):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()


@torch.no_grad()
def prompt() -> None:
    """For one CPU thread."""
    model, x = smollm2(), tokens(1, 256)
    converted = variants(model, "int8 by int8", "int4 by int8")
    compare("SmolLM2-135M f32, 256 tokens", lambda one: one(x, use_cache=False, logits_to_keep=1), model, converted)


@torch.no_grad()
def small() -> None:
    """For one CPU thread."""
    model = smollm2()
    x, caches = tokens(1, 32), {}

    def decode(one: nn.Module) -> None:
        if one not in caches:
            caches[one] = one(x).past_key_values
        one(x[:, :1], past_key_values=caches[one])
        caches[one].crop(-1)

    compare("SmolLM2-135M f32, one token", decode, model, variants(model, "int4", "int8", "fp8"), runs=4)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (serve, static, train, compiled, moe, lora, encoders, prompt, small)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    for name in parser.parse_args().cases:
        cases[name]()
        torch.cuda.empty_cache()
