"""One layer of experts with random weights and routing, beside PyTorch's grouped products and transformers' default."""

import argparse
import copy
import functools
from collections.abc import Callable, Iterator

import gemmsmith
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from torch_timing import Contender, default_device, race, replayed
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts
from transformers.models.mixtral.modeling_mixtral import MixtralExperts

DEVICE = default_device()
#: The experts, how many each token takes, the model's width, and each expert's.
SIZES = {
    "Qwen3-30B-A3B": (128, 8, 2048, 768),
    "Mixtral-8x7B": (8, 2, 4096, 14336),
    "gpt-oss-20b": (32, 4, 2880, 2880),
    "DeepSeek-V3/8": (32, 8, 7168, 2048),
    "OLMoE-1B-7B": (64, 8, 2048, 1024),
    "Granite-1B-A400M": (32, 8, 1024, 512),
}
Inputs = tuple[Tensor, Tensor, Tensor]


@torch.no_grad()
def stock_layer(name: str, dtype: torch.dtype) -> nn.Module:
    experts, _, width, hidden = SIZES[name]
    kind, settings = (
        (GptOssExperts, transformers.GptOssConfig) if "oss" in name else (MixtralExperts, transformers.MixtralConfig)
    )
    config = settings(num_local_experts=experts, hidden_size=width, intermediate_size=hidden)
    config._experts_implementation = "grouped_mm"
    with torch.device("meta"):
        layer = kind(config).to(dtype)
    for parameter in layer.to_empty(device=DEVICE).parameters():
        parameter.uniform_(-0.03, 0.03)
    return layer


def inputs(name: str, tokens: int, dtype: torch.dtype, skew: float) -> Inputs:
    experts, top, width, _ = SIZES[name]
    with torch.device(DEVICE):
        choices = (torch.randn(tokens, experts) + skew * torch.randn(experts)).topk(top).indices
        return torch.randn(tokens, width, dtype=dtype), choices, torch.rand(tokens, top, dtype=dtype)


def presorted(gate_up: Tensor, down: Tensor, x: Tensor, choices: Tensor, weights: Tensor) -> Callable[[], Tensor]:
    """PyTorch's best: plain SwiGLU without biases, and the routing is not timed."""
    order = choices.flatten().argsort()
    ends = torch.bincount(choices.flatten(), minlength=len(down)).cumsum(0).int()
    tokens, back, factors = order // choices.shape[1], order.argsort(), weights.view(-1, 1)[order]

    def run() -> Tensor:
        gates, values = torch._grouped_mm(x[tokens], gate_up.mT, ends).chunk(2, -1)
        results = torch._grouped_mm(functional.silu(gates) * values, down.mT, ends) * factors
        return results[back].view(*choices.shape, -1).sum(1)

    return run


def converted(stock: nn.Module, *arguments: str | None, **keywords: object) -> nn.Module:
    return gemmsmith.torch.convert(copy.deepcopy(stock), *arguments, **keywords)


def difference(actual: Tensor, expected: Tensor) -> float:
    return ((actual.float() - expected.float()).norm() / expected.float().norm()).item()


@torch.no_grad()
def forward(name: str, options: argparse.Namespace) -> None:
    """As CUDA graphs. With few tokens a graph takes several routings, so that no weights stay in the cache."""
    stock = stock_layer(name, torch.bfloat16)
    weights = [(one.mT if stock.is_transposed else one).contiguous() for one in (stock.gate_up_proj, stock.down_proj)]
    kinds = options.weights or ["float", "mxfp4" if "oss" in name else "int4"]
    layers = {kind: converted(stock, None if kind == "float" else kind) for kind in kinds}
    for tokens in options.tokens or (1, 32, 8192):
        sets = [inputs(name, tokens, torch.bfloat16, options.skew) for _ in range(8 if tokens < 1000 else 1)]
        contenders = {"PyTorch, presorted": replayed([presorted(*weights, *one) for one in sets], DEVICE)}
        for kind, layer in layers.items():
            label = f"{kind}, off by {difference(layer(*sets[0]), stock(*sets[0])):.3f}"
            contenders[label] = replayed([functools.partial(layer, *one) for one in sets], DEVICE)
        race(f"{name}, {tokens}", contenders, DEVICE, runs=2, rounds=5, calls=len(sets))


def held_bytes(layer: nn.Module, arguments: Inputs) -> int:
    """What the forward pass keeps for the backward pass, beside its inputs and parameters."""
    kept: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        layer(*arguments)
    given = {one.untyped_storage().data_ptr() for one in (*arguments, *layer.parameters())}
    return sum(size for address, size in kept.items() if address not in given)


def backward(name: str, options: argparse.Namespace) -> None:
    stock = stock_layer(name, torch.bfloat16)
    layers = {"transformers": stock, "float": converted(stock), "fp8": converted(stock, training="fp8", include=["*"])}
    for tokens in options.tokens or (8192,):
        x, _, weights = arguments = inputs(name, tokens, torch.bfloat16, options.skew)
        leaves, g = [x.requires_grad_(), weights.requires_grad_()], torch.randn_like(x)

        def step(
            layer: nn.Module, arguments: Inputs = arguments, leaves: list[Tensor] = leaves, g: Tensor = g
        ) -> tuple[Tensor, ...]:
            return torch.autograd.grad(layer(*arguments), [*leaves, *layer.parameters()], g)

        expected, contenders = step(stock), {}
        for kind, layer in layers.items():
            if kind in (options.weights or layers) or layer is stock:
                error = max(map(difference, step(layer), expected))
                label = f"{kind}, {held_bytes(layer, arguments) >> 20} MiB, off by {error:.3f}"
                contenders[label] = Contender(functools.partial(step, layer))
        race(f"{name}, {tokens}, both ways", contenders, DEVICE, runs=2, rounds=3)


@torch.no_grad()
def eager(name: str, options: argparse.Namespace) -> None:
    """With the host's time, beside transformers' default. It suits one CPU thread."""
    stock = stock_layer(name, options.dtype)
    layers = {"transformers": stock} | {
        kind: converted(stock, None if kind == "float" else kind) for kind in options.weights or ["float"]
    }
    for tokens in options.tokens or (1, 256):
        sets = [inputs(name, tokens, options.dtype, options.skew) for _ in range(4 if tokens == 1 else 1)]

        def run(layer: nn.Module, sets: list[Inputs] = sets) -> list[Tensor]:
            return [layer(*one) for one in sets]

        contenders = {kind: Contender(functools.partial(run, layer)) for kind, layer in layers.items()}
        race(f"{name}, {tokens}, eager", contenders, DEVICE, runs=1, rounds=3, calls=len(sets))


def names(options: argparse.Namespace) -> Iterator[str]:
    return (name for name in SIZES if any(word.lower() in name.lower() for word in options.models))


if __name__ == "__main__":
    cases = {case.__name__: case for case in (forward, backward, eager)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--models", nargs="+", default=list(SIZES)[:4], help=f"parts of the names {', '.join(SIZES)}")
    parser.add_argument("--tokens", type=int, nargs="+")
    parser.add_argument("--weights", nargs="+", help="float, or what convert() takes")
    parser.add_argument("--skew", type=float, default=0.3, help="the spread of the experts' popularity")
    parser.add_argument("--dtype", type=functools.partial(getattr, torch), default=torch.float32, help="of eager")
    options = parser.parse_args()
    for case in options.cases:
        for name in names(options):
            cases[case](name, options)
            torch.cuda.empty_cache()
