"""One eager training step of Hugging Face's GPT-2, under bf16 autocast, with its vocabulary of 50,257."""

import argparse
import functools

import gemmsmith
import torch
import transformers
from torch import Tensor, nn
from torch_timing import Contender, default_device, race


def make_model(vocabulary: int, layers: int, activation: str) -> nn.Module:
    config = transformers.GPT2Config(vocab_size=vocabulary, n_layer=layers, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    config.activation_function = activation
    return transformers.GPT2LMHeadModel(config).train()


def backward(model: nn.Module, tokens: Tensor, *, is_narrow: bool = True) -> None:
    model.zero_grad()
    with torch.autocast(tokens.device.type, torch.bfloat16, enabled=is_narrow):
        loss = model(tokens, labels=tokens, use_cache=False).loss
    loss.backward()


def step(model: nn.Module, optimizer: torch.optim.Optimizer, tokens: Tensor) -> None:
    backward(model, tokens)
    optimizer.step()


def compare_gradients(model: nn.Module, tokens: Tensor) -> None:
    backward(model, tokens, is_narrow=False)
    exact = [parameter.grad for parameter in model.parameters()]
    for name, context in (("stock", gemmsmith.torch.disable), ("enable()", gemmsmith.torch.enable)):
        with context():
            backward(model, tokens)
        errors = torch.stack([(p.grad - g).norm() / g.norm() for p, g in zip(model.parameters(), exact, strict=True)])
        print(f"{name}: a gradient differs from float32's by {errors.median():.4f}, and at most {errors.max():.4f}")
    print(gemmsmith.torch.counters(), flush=True)


def main(batches: list[int], length: int, layers: int, activation: str) -> None:
    device = default_device()
    with torch.device(device):
        model, padded = (make_model(vocabulary, layers, activation) for vocabulary in (50257, 50304))
    optimizers = {one: torch.optim.AdamW(one.parameters(), 1e-5, fused=True) for one in (model, padded)}
    compare_gradients(model, torch.randint(50257, (batches[0], length), device=device))
    for batch in batches:
        tokens = torch.randint(50257, (batch, length), device=device)
        steps = {one: functools.partial(step, one, optimizer, tokens) for one, optimizer in optimizers.items()}
        contenders = {
            "stock": Contender(steps[model]),
            "enable()": Contender(steps[model], gemmsmith.torch.enable),
            "stock, padded by hand": Contender(steps[padded]),
        }
        race(f"{batch} x {length} tokens", contenders, device, runs=3, rounds=5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[8, 16])
    parser.add_argument("--length", type=int, default=1024)
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument(
        "--activation",
        default="gelu_pytorch_tanh",
        help="Hugging Face's own default, gelu_new, is the same function in eight kernels, which dilutes every gain",
    )
    parser.add_argument("--tune", action="store_true", help="tune each product when it is first met")
    options = parser.parse_args()
    gemmsmith.configure(online_tuning=options.tune)
    main(options.batches, options.length, options.layers, options.activation)
