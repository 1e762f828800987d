"""Llama-3-8B's MLP in bf16, stock beside converted: its first half, and a whole training step."""

import argparse
import copy
import functools

import gemmsmith
import torch
import transformers
from torch import nn
from torch.nn import functional
from torch_timing import Contender, default_device, race, replayed
from transformers.models.llama.modeling_llama import LlamaMLP


def main(rows: int, width: int, hidden: int) -> None:
    device = default_device()
    with torch.device(device):
        stock = LlamaMLP(transformers.LlamaConfig(hidden_size=width, intermediate_size=hidden)).bfloat16()
        x, g = (torch.randn(rows, width, dtype=torch.bfloat16, requires_grad=True) for _ in range(2))

    def converted(*arguments: str, **keywords: str) -> nn.Module:
        return gemmsmith.torch.convert(copy.deepcopy(stock), *arguments, **keywords)

    with torch.no_grad():
        both = torch.cat((stock.gate_proj.weight, stock.up_proj.weight)).t()

        def swiglu() -> torch.Tensor:
            gates, values = (x @ both).chunk(2, -1)
            return functional.silu(gates) * values

        calls = {
            "stock": swiglu,
            "gated product": lambda: gemmsmith.matmul(x, both[:, hidden:], gate=gemmsmith.Gate(both[:, :hidden])),
        }
        race(
            f"SwiGLU, {rows}",
            {name: replayed([call], device) for name, call in calls.items()},
            device,
            runs=3,
            rounds=5,
        )
        models = {"stock": stock, "float": converted(), "fp8": converted("fp8")}
        contenders = {name: replayed([functools.partial(model, x)], device) for name, model in models.items()}
        race(f"MLP forward, {rows}", contenders, device, runs=3, rounds=5)

    def step(model: nn.Module) -> None:
        torch.autograd.grad(model(x), [x, *model.parameters()], g)

    models["fp8"] = converted(training="fp8")
    contenders = {name: Contender(functools.partial(step, model)) for name, model in models.items()}
    race(f"MLP both ways, {rows}", contenders, device, runs=3, rounds=5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8192)
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--hidden", type=int, default=14336)
    main(**vars(parser.parse_args()))
