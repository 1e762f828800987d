"""One decode step through random bf16 layers of Llama-3-8B's sizes, as a CUDA graph if there is a GPU."""

import argparse
import copy
from collections.abc import Callable

import gemmsmith
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_timing import Contender, default_device, race

WIDTH, HIDDEN, HEADS, KEY_HEADS, HEAD_WIDTH = 4096, 14336, 32, 8, 128
CONTEXT = 512


class Projections(nn.ModuleList):
    """Linear layers of one input: apart, as Hugging Face keeps them, or as one, as servers do."""

    def __init__(self, widths: list[int], are_apart: bool) -> None:
        super().__init__(nn.Linear(WIDTH, n, bias=False) for n in (widths if are_apart else [sum(widths)]))
        self.widths = widths

    def forward(self, x: Tensor) -> list[Tensor]:
        return [layer(x) for layer in self] if len(self) > 1 else self[0](x).split(self.widths, -1)


class Layer(nn.Module):
    def __init__(self, are_apart: bool) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.query_key_value = Projections([WIDTH, KEY_HEADS * HEAD_WIDTH, KEY_HEADS * HEAD_WIDTH], are_apart)
        self.gate_up = Projections([HIDDEN, HIDDEN], are_apart)
        self.output, self.down = nn.Linear(WIDTH, WIDTH, bias=False), nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x: Tensor, cache: Tensor, rotation: Tensor) -> Tensor:
        def rotated(heads: Tensor) -> Tensor:
            return torch.addcmul(heads * rotation[0], heads.roll(HEAD_WIDTH // 2, -1), rotation[1])

        query, key, value = (y.unflatten(-1, (-1, HEAD_WIDTH)) for y in self.query_key_value(self.attention_norm(x)))
        cache[0, :, :, -1], cache[1, :, :, -1] = rotated(key), value
        attended = functional.scaled_dot_product_attention(rotated(query)[:, :, None], *cache, enable_gqa=True)
        x = x + self.output(attended.flatten(1))
        gate, up = self.gate_up(self.mlp_norm(x))
        return x + self.down(functional.silu(gate) * up)


def make_step(model: nn.ModuleList, x: Tensor, caches: Tensor) -> tuple[Callable[[], object], Tensor]:
    """What runs one step, and that step's result."""
    angles = CONTEXT * 500000 ** -(torch.arange(HEAD_WIDTH // 2, dtype=torch.float32) / (HEAD_WIDTH // 2))
    rotation = torch.stack((angles.cos().repeat(2), torch.cat((-angles.sin(), angles.sin())))).to(x)

    def step() -> Tensor:
        y = x
        for layer, cache in zip(model, caches, strict=True):
            y = layer(y, cache, rotation)
        return y

    result = step()
    if not x.is_cuda:
        return step, result
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()
    graph.replay()
    return (lambda: (graph.replay(), step)), result  # The closure keeps the graph's inputs alive.


@torch.no_grad()
def main(layers: int, are_apart: bool) -> None:
    device = default_device()
    torch.set_default_device(device)
    torch.set_default_dtype(torch.bfloat16)
    model = nn.ModuleList(Layer(are_apart) for _ in range(layers))
    narrow = gemmsmith.torch.convert(copy.deepcopy(model), "int4")
    variants = {
        "stock": (model, gemmsmith.torch.disable),
        "enable()": (model, gemmsmith.torch.enable),
        "4-bit weights": (narrow, gemmsmith.torch.disable),
    }
    for batch in (1, 16):
        x, caches = torch.randn(batch, WIDTH), torch.randn(layers, 2, batch, KEY_HEADS, CONTEXT, HEAD_WIDTH)
        contenders, results = {}, {}
        for name, (variant, context) in variants.items():
            with context():
                run, results[name] = make_step(variant, x, caches)
            contenders[name] = Contender(run, context)
        title = f"batch {batch}, {'apart' if are_apart else 'merged'}"
        race(title, contenders, device, runs=20 if device == "cuda" else 1, rounds=9)
        stock = results.pop("stock").float()
        for name, result in results.items():
            print(f"{title:<28} {name:<22} differs from stock by {(result - stock).norm() / stock.norm():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--apart", action="store_true", help="keep query, key and value, and gate and up, apart")
    parser.add_argument("--tune", action="store_true", help="tune each product when it is first met")
    options = parser.parse_args()
    gemmsmith.configure(online_tuning=options.tune)
    main(options.layers, options.apart)
