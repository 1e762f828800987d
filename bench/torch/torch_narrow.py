"""Narrow types through gemmsmith's own functions, as CUDA graphs whose operands do not fit in the cache."""

import argparse
import functools
from typing import Any

import gemmsmith
import torch
from torch import Tensor
from torch_timing import default_device, race, replayed

DEVICE = default_device()
FP8 = torch.float8_e4m3fn
#: The arguments of quantize() for each kind of weights.
WEIGHTS: dict[str, dict[str, Any]] = {
    "int4, groups of 128": {"dtype": "uint4", "group": (128, 1), "scale_dtype": "bfloat16"},
    "fp8 by channel": {"dtype": FP8, "group": (None, 1)},
    "fp8 by block": {"dtype": FP8, "group": (128, 128)},
    "mxfp4": {"dtype": "mxfp4"},
    "nvfp4": {"dtype": "nvfp4"},
}
#: The n and k of DeepSeek-V3's layers, as DeepGEMM's benchmark has them.
DEEPSEEK = ((2112, 7168), (24576, 1536), (32768, 512), (7168, 16384), (4096, 7168), (7168, 2048))


def randoms(*shape: int, most: int = 8) -> list[Tensor]:
    """Enough matrices to exceed an H100's L2 several times, if `most` are."""
    count = min(300_000_000 // (2 * torch.Size(shape).numel()) + 1, most)
    return [torch.randn(shape, dtype=torch.bfloat16, device=DEVICE) for _ in range(count)]


def compare(title: str, calls: dict[str, list[Any]]) -> None:
    contenders = {name: replayed(one, DEVICE) for name, one in calls.items()}
    race(title, contenders, DEVICE, runs=5, rounds=5, calls=len(next(iter(calls.values()))))


def quantizing(scale: int) -> None:
    for m, k in ((16, 4096), (8192 // scale, 4096), (8192 // scale, 14336)):
        xs = randoms(m, k, most=32)
        functions = {
            "a cast": lambda x: x.to(FP8),
            "by tensor": functools.partial(gemmsmith.quantize, dtype=FP8, group=(None, None)),
            "by row": functools.partial(gemmsmith.quantize, dtype=FP8, group=(1, None)),
            "by 1x128": functools.partial(gemmsmith.quantize, dtype=FP8, group=(1, 128)),
            "by 128x128": functools.partial(gemmsmith.quantize, dtype=FP8, group=(128, 128)),
            "with its transpose": functools.partial(gemmsmith.quantize_with_transpose, dtype=FP8, group=(1, 128)),
        }
        compare(f"quantize {m}x{k}", {name: [functools.partial(f, x) for x in xs] for name, f in functions.items()})


def weights(scale: int) -> None:
    """bf16 by packed weights, over PyTorch's bf16."""
    for n, k in ((14336 // scale, 4096), (4096 // scale, 14336), (5760 // scale, 2880)):
        floats = [w.t() for w in randoms(n, k)] * 2
        packed = {
            name: [gemmsmith.pack(gemmsmith.quantize(w, **keywords), torch.bfloat16) for w in floats]
            for name, keywords in WEIGHTS.items()
        }
        for m in (1, 16, 2048 // scale):
            (x,) = randoms(m, k, most=1)
            calls = {"PyTorch bf16": [functools.partial(torch.mm, x, w) for w in floats]}
            for name, narrow in packed.items():
                calls[name] = [functools.partial(gemmsmith.matmul, x, w, b_is_constant=True) for w in narrow]
            compare(f"{m}x{n}x{k}", calls)


def backward(scale: int) -> None:
    """The gradient of a layer's input, which multiplies by the transpose of its weights."""
    stock = torch.nn.Linear(4096, 14336 // scale, bias=False, device=DEVICE, dtype=torch.bfloat16).requires_grad_(False)
    layers = {
        kind: gemmsmith.torch.QuantizedLinear.from_linear(stock, kind) for kind in ("int4", "int8", "fp8", "nvfp4")
    }
    for m in (16, 4096 // scale):
        (g,) = randoms(m, stock.out_features, most=1)
        layers = {"PyTorch bf16": stock} | layers
        compare(
            f"g @ W, {m} rows", {name: [functools.partial(torch.mm, g, one.weight)] for name, one in layers.items()}
        )


def in_blocks(a: Tensor, b: Tensor) -> tuple[Any, Any]:
    """Both with k contiguous, and with the scales of neighbouring rows of a next to each other."""
    a, b = gemmsmith.quantize(a, FP8, group=(1, 128)), gemmsmith.quantize(b, FP8, group=(128, 128))
    by_columns = gemmsmith.Quantized(a.values, a.scale.t().contiguous().t(), group=a.group)
    return by_columns, gemmsmith.Quantized(b.values.mT, b.scale.mT, group=b.group)


def blocks(scale: int) -> None:
    """FP8 with scales for 1x128 and 128x128, dense and in 32 groups."""
    for m in (64, 128, 4096 // scale):
        for n, k in DEEPSEEK:
            (a,) = randoms(m, k, most=1)
            pairs = [in_blocks(a, b) for b in randoms(n // scale, k, most=16)]
            calls = [functools.partial(gemmsmith.matmul, *pair, dtype=torch.bfloat16) for pair in pairs]
            compare(f"{m}x{n // scale}x{k}", {"fp8 by block": calls})
    m = 65536 // scale**2
    shares = {"even": torch.ones(32), "uneven": 0.7 + 0.6 * torch.rand(32)}
    for n, k in DEEPSEEK[-2:]:
        (a,), (b,) = randoms(m, k, most=1), randoms(32, n // scale**2, k, most=1)
        for name, share in shares.items():
            step = min(128, m // 32)  # As DeepGEMM needs its groups.
            offsets = ((share.cumsum(0) / share.sum() * m / step).round() * step).int().to(DEVICE)
            calls = {
                "PyTorch bf16": functools.partial(torch._grouped_mm, a, b.mT, offsets),
                "bf16": functools.partial(gemmsmith.grouped_matmul, a, b.mT, offsets),
                "fp8 by block": functools.partial(gemmsmith.grouped_matmul, *in_blocks(a, b), offsets, dtype=a.dtype),
            }
            compare(f"{m}x{b.shape[1]}x{k}, {name}", {name: [call] for name, call in calls.items()})


if __name__ == "__main__":
    cases = {case.__name__: case for case in (quantizing, weights, backward, blocks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--scale", type=int, default=1, help="divides the large extents, for a quick trial")
    options = parser.parse_args()
    for name in options.cases:
        cases[name](options.scale)
