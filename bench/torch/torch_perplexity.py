"""The perplexity of a small language model with each kind of weights, beside GGUF's Q4_0. The head stays float."""

import argparse
import copy
from pathlib import Path
from pydoc_data.topics import topics

import gemmsmith
import torch
import transformers
from torch import Tensor, nn

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 512


def with_q4_0(model: nn.Module) -> nn.Module:
    """In each 32 weights, the one of the largest magnitude becomes -8 steps of an f16 scale."""
    for layer in model.model.modules():
        if isinstance(layer, nn.Linear):
            blocks = layer.weight.view(-1, 32)
            step = blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -8
            blocks.copy_((blocks / step).nan_to_num().round().clamp(-8, 7) * step.half())
    return model


def perplexity(model: nn.Module, windows: Tensor) -> float:
    return torch.stack([model(window[None], labels=window[None]).loss for window in windows]).mean().exp().item()


@torch.no_grad()
def main(text: str, count: int, only: list[str]) -> None:
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids[0]
    windows = tokens.unfold(0, WINDOW, WINDOW)
    windows = windows[:: max(len(windows) // count, 1)][:count]
    stock = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for name, change in {
        "float": lambda model: model,
        "int8": lambda model: gemmsmith.torch.convert(model, "int8"),
        "fp8": lambda model: gemmsmith.torch.convert(model, "fp8"),
        "int4, groups of 128": lambda model: gemmsmith.torch.convert(model, "int4"),
        "int4, groups of 32": lambda model: gemmsmith.torch.convert(model, "int4", group_size=32),
        "mxfp4": lambda model: gemmsmith.torch.convert(model, "mxfp4"),
        "nvfp4": lambda model: gemmsmith.torch.convert(model, "nvfp4"),
        "int8 by int8": lambda model: gemmsmith.torch.convert(model, "int8", activations="int8"),
        "int4, groups of 32, by int8": lambda model: gemmsmith.torch.convert(
            model, "int4", group_size=32, activations="int8"
        ),
        "Q4_0": with_q4_0,
    }.items():
        if any(word in name for word in only):
            print(f"{name:<28} {perplexity(change(copy.deepcopy(stock)), windows):6.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="by default Python's language reference, as pydoc holds it")
    parser.add_argument("--windows", type=int, default=8, help=f"of {WINDOW} tokens, spread over the text")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of the kinds to measure")
    options = parser.parse_args()
    main(
        options.text.read_text() if options.text else " ".join(" ".join(topics.values()).split()),
        options.windows,
        options.only,
    )
