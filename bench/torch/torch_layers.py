"""One eager call of a layer that is too small to keep a GPU busy, so that its time is the host's."""

import gemmsmith
import torch
from torch import nn
from torch_timing import Contender, default_device, race


def main(device: str, width: int) -> None:
    stock = nn.Linear(width, width, device=device, dtype=torch.bfloat16)
    x = torch.randn(1, 8 if device == "cuda" else 1, width, device=device, dtype=torch.bfloat16)
    leaf = x.clone().requires_grad_()
    layers = {"float": gemmsmith.torch.FusedLinear.from_linear(stock)}
    layers |= {kind: gemmsmith.torch.QuantizedLinear.from_linear(stock, kind) for kind in ("int4", "int8", "fp8")}
    for title, mode, call in (
        ("forward", torch.no_grad, lambda layer: lambda: layer(x)),
        ("with backward", torch.enable_grad, lambda layer: lambda: layer(leaf).backward(x)),
    ):
        contenders = {"nn.Linear": Contender(call(stock)), "enable()": Contender(call(stock), gemmsmith.torch.enable)}
        contenders |= {name: Contender(call(layer)) for name, layer in layers.items()}
        with mode():
            race(title, contenders, device, runs=200, rounds=9)


if __name__ == "__main__":
    main(default_device(), 256 if default_device() == "cuda" else 16)
