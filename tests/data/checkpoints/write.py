"""Writes the checkpoints in this folder with each format's own package, and what that package reads back from them.

It needs auto-gptq 0.7.1, autoawq 0.2.7, compressed-tensors 0.21 and nvidia-modelopt 0.49, without their dependencies.
`write.py FOLDER MODEL CASE...` writes a real model instead, which the tests read if GEMMSMITH_TEST_CHECKPOINTS names
that folder.
"""

import functools
import importlib
import importlib.util
import json
import sys
import tempfile
import types
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn


def bare_import(name):
    """Without the package's __init__ files, which import models that transformers no longer has."""
    parts = name.split(".")
    root = Path(importlib.util.find_spec(parts[0]).origin).parent if parts[0] not in sys.modules else None
    for count in range(1, len(parts)):
        package = sys.modules.setdefault(".".join(parts[:count]), types.ModuleType(".".join(parts[:count])))
        package.__path__ = [str(Path(root or sys.modules[parts[0]].__path__[0], *parts[1:count]))]
    return importlib.import_module(name)


def linear_of(weight):
    layer = nn.Linear(*weight.shape[::-1], bias=False, dtype=weight.dtype)
    layer.weight.data = weight.clone()
    return layer


def ranges(weight, g_idx, bits):
    """A scale and a zero point for each output and group. No zero point is 0, which AutoGPTQ cannot write."""
    groups = [weight[:, g_idx == group].float() for group in range(int(g_idx.max()) + 1)]
    low, high = (torch.stack([extreme(group, 1) for group in groups], 1) for extreme in (torch.amin, torch.amax))
    scales = ((high.clamp(min=0) - low.clamp(max=0)) / (2**bits - 3)).half()
    return scales, (-low.clamp(max=0) / scales).round() + 1


def each_layer(write, configuration):
    def write_all(weights):
        results = {name: write(weight) for name, weight in weights.items()}
        saved = {f"{name}.{part}": tensor for name, (parts, _) in results.items() for part, tensor in parts.items()}
        return saved, {name: read for name, (_, read) in results.items()}, configuration

    return write_all


def gptq(bits, group_size, is_reordered=False):
    def write(weight):
        n, k = weight.shape
        g_idx = ((torch.randperm(k) if is_reordered else torch.arange(k)) // group_size).int()
        layer = bare_import("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear(bits, group_size, k, n, True)
        layer.pack(linear_of(weight.half()), *ranges(weight, g_idx, bits), g_idx)
        layer.autogptq_cuda_available = False
        return layer.state_dict(), layer(torch.eye(k, dtype=torch.float16)).t()

    return each_layer(write, {"quant_method": "gptq", "bits": bits, "group_size": group_size, "desc_act": is_reordered})


def awq(group_size):
    def write(weight):
        scales, zeros = (
            table.t().contiguous() for table in ranges(weight, torch.arange(weight.shape[1]) // group_size, 4)
        )
        kind = bare_import("awq.modules.linear.gemm").WQLinear_GEMM
        layer = kind.from_linear(linear_of(weight.half()), 4, group_size, scales=scales, zeros=zeros)
        read = bare_import("awq.utils.packing_utils").dequantize_gemm
        return layer.state_dict(), read(layer.qweight, layer.qzeros, layer.scales, 4, group_size).t()

    return each_layer(write, {"quant_method": "awq", "bits": 4, "group_size": group_size, "version": "gemm"})


def block_fp8(block):
    from transformers.integrations import finegrained_fp8

    configuration = transformers.FineGrainedFP8Config(weight_block_size=block)
    quantizer = types.SimpleNamespace(quantization_config=configuration)

    def write(weight):
        saved = finegrained_fp8.Fp8Quantize(quantizer).convert({"layer.weight": [weight]})
        parts = {key.removeprefix("layer."): tensor for key, tensor in saved.items()}
        read = finegrained_fp8.Fp8Dequantize(quantizer)._dequantize_one
        return parts, read(parts["weight"], parts["weight_scale_inv"], torch.float32)

    return each_layer(write, json.loads(configuration.to_json_string(use_diff=False)))


def modelopt():
    from modelopt.torch.export.convert_hf_config import convert_hf_quant_config_format
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    def write(weight):
        narrow, scale, second = NVFP4QTensor.quantize(weight.float(), 16)
        parts = {"weight": narrow._quantized_data, "weight_scale": scale, "weight_scale_2": second}
        read = narrow.dequantize(torch.float32, scale=scale, double_scale=second, block_sizes={-1: 16})
        return parts | {"input_scale": torch.ones(())}, read

    return each_layer(write, convert_hf_quant_config_format({"quantization": {"quant_algo": "NVFP4"}}))


def mxfp4_experts(stacks):
    """gpt-oss's layout. Its own writer needs a GPU, so ModelOpt chooses the codes, and transformers reads them."""
    from modelopt.torch.quantization.qtensor import MXFP4QTensor
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    saved, read = {}, {}
    for name, stack in stacks.items():
        experts, _, n = stack.shape
        narrow, scales = MXFP4QTensor.quantize(stack.mT.contiguous(), 32)
        blocks, scales = narrow._quantized_data.view(experts, n, -1, 16), scales.view(experts, n, -1)
        saved |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        read[name] = convert_moe_packed_tensors(blocks, scales)
    return saved, read, {"quant_method": "mxfp4"}


def compressed(preset, **changes):
    from compressed_tensors import ModelCompressor, quantization
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    def calibrate(layer):
        arguments, weight = layer.quantization_scheme.weights, layer.weight.data
        n, k = weight.shape
        rows, columns = arguments.block_structure or (
            n if arguments.strategy == "tensor" else 1,
            arguments.group_size or k,
        )
        blocks = nn.functional.pad(weight, (0, -k % columns, 0, -n % rows)).unflatten(1, (-1, columns))
        low, high = (extreme(blocks.unflatten(0, (-1, rows)), (1, 3)) for extreme in (torch.amin, torch.amax))
        for name, parameter in layer.named_parameters():
            if name.startswith("input_"):
                parameter.data.fill_(name.endswith("scale"))
        if hasattr(layer, "weight_global_scale"):
            layer.weight_global_scale.data = generate_gparam(weight.min(), weight.max())
        tables = calculate_qparams(low, high, arguments, getattr(layer, "weight_global_scale", None))
        for name, table in zip(("weight_scale", "weight_zero_point"), tables, strict=True):
            if hasattr(layer, name):
                getattr(layer, name).data.copy_(table.view(getattr(layer, name).shape))

    def write_all(weights):
        scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
        scheme.weights = scheme.weights.model_copy(update=changes)
        layers = nn.ModuleList(map(linear_of, weights.values()))
        quantization.apply_quantization_config(layers, quantization.QuantizationConfig(config_groups={"0": scheme}))
        for layer in layers:
            calibrate(layer)
        compressor = ModelCompressor.from_pretrained_model(layers)
        compressor.compress_model(layers)
        pairs = list(zip(weights, layers, strict=True))
        saved = {f"{name}.{part}": one.clone() for name, layer in pairs for part, one in layer.state_dict().items()}
        with tempfile.TemporaryDirectory() as folder:
            compressor.update_config(folder)
            configuration = json.loads(Path(folder, "config.json").read_text())["quantization_config"]
        compressor.decompress_model(layers)
        return saved, {name: layer.weight.data for name, layer in pairs}, configuration

    return write_all


def tiny(family, **changes):
    sizes = {"hidden_size": 32, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"num_key_value_heads": 2, "head_dim": 16, "vocab_size": 96, "initializer_range": 0.2}
    sizes |= {"bos_token_id": 0, "eos_token_id": 0, "tie_word_embeddings": True}
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(family, **sizes | changes))


LLAMA = functools.partial(tiny, "llama")
EXPERTS = {"intermediate_size": 32, "num_local_experts": 3, "num_experts_per_tok": 2}
MIXTRAL = functools.partial(tiny, "mixtral", **EXPERTS)
QWEN = functools.partial(tiny, "qwen3_moe", moe_intermediate_size=32, num_experts=3, num_experts_per_tok=2)
#: The model, its dtype, and what makes the writer.
CASES = {
    "gptq-4-reordered": (functools.partial(tiny, "qwen2"), torch.float16, lambda: gptq(4, 64, True)),
    "gptq-8": (LLAMA, torch.float16, lambda: gptq(8, 32)),
    "gptq-4-experts": (QWEN, torch.float16, lambda: gptq(4, 32)),
    "awq": (functools.partial(LLAMA, tie_word_embeddings=False), torch.float16, lambda: awq(32)),
    "fp8-block-experts": (QWEN, torch.bfloat16, lambda: block_fp8((16, 16))),
    "compressed-w4a16": (LLAMA, torch.bfloat16, lambda: compressed("W4A16", group_size=32)),
    "compressed-w4a16-asymmetric": (LLAMA, torch.bfloat16, lambda: compressed("W4A16_ASYM", group_size=32)),
    "compressed-w8a16": (LLAMA, torch.bfloat16, lambda: compressed("W8A16", group_size=32)),
    "compressed-w8a8": (LLAMA, torch.bfloat16, lambda: compressed("W8A8")),
    "compressed-fp8-tensor-experts": (MIXTRAL, torch.bfloat16, lambda: compressed("FP8")),
    "compressed-fp8-channel": (LLAMA, torch.bfloat16, lambda: compressed("FP8_DYNAMIC")),
    "compressed-fp8-block": (
        functools.partial(LLAMA, intermediate_size=144),
        torch.bfloat16,
        lambda: compressed("FP8_BLOCK"),
    ),
    "compressed-nvfp4": (LLAMA, torch.bfloat16, lambda: compressed("NVFP4")),
    "compressed-mxfp4": (LLAMA, torch.bfloat16, lambda: compressed("MXFP4A16")),
    "modelopt-nvfp4-experts": (MIXTRAL, torch.bfloat16, modelopt),
    "mxfp4-experts": (functools.partial(tiny, "gpt_oss", **EXPERTS), torch.bfloat16, lambda: mxfp4_experts),
}


@torch.no_grad()
def write_case(folder, model, write):
    """In two shards, whose boundary cuts through the layers."""
    with tempfile.TemporaryDirectory() as floats:
        model.save_pretrained(floats)
        state = {key: tensor.clone() for key, tensor in load_file(Path(floats, "model.safetensors")).items()}
        configuration = json.loads(Path(floats, "config.json").read_text())
    is_stacked = write is mxfp4_experts
    ends = ("_proj",) if is_stacked else ("_proj.weight", "w1.weight", "w2.weight", "w3.weight")
    weights = {key.removesuffix(".weight"): state.pop(key) for key in list(state) if key.endswith(ends)}
    saved, read, configuration["quantization_config"] = write(weights)
    state = {key: tensor.contiguous() for key, tensor in sorted((saved | state).items())}
    folder.mkdir(parents=True, exist_ok=True)
    files = {key: f"model-{place % 2}.safetensors" for place, key in enumerate(state)}
    for file in set(files.values()):
        save_file({key: state[key] for key in state if files[key] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}) + "\n")
    (folder / "config.json").write_text(json.dumps(configuration) + "\n")
    read = {name if is_stacked else f"{name}.weight": one.to(model.dtype).contiguous() for name, one in read.items()}
    save_file(read, folder / "read_back.safetensors")


if __name__ == "__main__":
    folder, real, *names = sys.argv[1:] or (Path(__file__).parent, None)
    for name in names or CASES:
        torch.manual_seed(0)
        make, dtype, writer = CASES[name]
        model = transformers.AutoModelForCausalLM.from_pretrained(real) if real else make()
        write_case(Path(folder, name), model.to(dtype), writer())
