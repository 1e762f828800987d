"""Small models, and ways to compare them."""

import collections
import contextlib
import copy

import pytest
import torch
from gemmsmith.torch import QuantizedLinear, QuantizedWeight
from torch.utils._python_dispatch import TorchDispatchMode

SCHEMES = ["int4", "int8", "fp8", "mxfp4", "nvfp4"]
TOKENS = torch.arange(38).view(2, 19) * 7 % 96


def relative_error(actual, expected):
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


@contextlib.contextmanager
def precision(name):
    torch.set_float32_matmul_precision(name)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


def language_model(family="llama", seed=0, **changes):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"vocab_size": 96, "bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.1}
    sizes |= {"num_key_value_heads": 2}
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, **sizes | changes)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@torch.no_grad()
def logits(model):
    return model(TOKENS.to(next(model.parameters()).device)).logits


@torch.no_grad()
def dequantized_twin(stock, converted):
    """A copy of the stock model, with the weights that the converted one stands for."""
    twin = copy.deepcopy(stock)
    for name, parameter in converted.named_parameters():
        if isinstance(parameter, QuantizedWeight):
            twin.get_parameter(name).copy_(parameter)
    return twin


def kinds(model):
    return {name: layer.kind() for name, layer in model.named_modules() if isinstance(layer, QuantizedLinear)}


class Operators(TorchDispatchMode):
    """Counts the operators that reach the dispatcher."""

    def __init__(self):
        super().__init__()
        self.counts = collections.Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if any(hasattr(kind, "__tensor_flatten__") for kind in types):
            return NotImplemented  # What a subclass makes of it comes back here.
        self.counts[func.overloadpacket.__name__] += 1
        return func(*args, **kwargs or {})
