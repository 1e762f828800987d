"""Eager calls of 64 x 64 x 64, whose time on a GPU is all on the host."""

import gemmsmith
import torch
from torch_timing import Contender, default_device, race


def measure(device: str, dtype: torch.dtype) -> None:
    a, b, bias = (torch.randn(shape, device=device, dtype=dtype) for shape in ((64, 64), (64, 64), (64,)))
    products = {
        "torch.mm": Contender(lambda: torch.mm(a, b)),
        "with enable()": Contender(lambda: torch.mm(a, b), gemmsmith.torch.enable),
        "gemmsmith.matmul": Contender(lambda: gemmsmith.matmul(a, b)),
    }
    race(f"{device} {dtype}", products, device, runs=2000, rounds=9)
    with_bias = {
        "torch.addmm": Contender(lambda: torch.addmm(bias, a, b)),
        "with enable()": Contender(lambda: torch.addmm(bias, a, b), gemmsmith.torch.enable),
        "gemmsmith.matmul": Contender(lambda: gemmsmith.matmul(a, b, bias=bias)),
    }
    race(f"{device} {dtype}", with_bias, device, runs=1000, rounds=5)


if __name__ == "__main__":
    for dtype in (torch.bfloat16, torch.float32):
        measure(default_device(), dtype)
