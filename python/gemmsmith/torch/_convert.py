"""Replaces a model's linear layers."""

import fnmatch
from collections.abc import Collection
from typing import Any

from torch import Tensor, nn

from gemmsmith.torch._epilogue import Activation
from gemmsmith.torch._fused import FusedLinear
from gemmsmith.torch._quantized import QuantizedLinear, Weights, check_scheme

# The classes of Hugging Face's transformers that compute down_proj(act_fn(gate_proj(x)) * up_proj(x)), and no more.
_GATED_MLPS = {"LlamaMLP", "MistralMLP", "Qwen2MLP", "Qwen3MLP", "GemmaMLP", "Gemma2MLP"}
_ACTIVATIONS: dict[str, Activation] = {
    "ReLU": "relu",
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
}


class GatedMlp(nn.Module):
    """What convert() makes of a Llama-style MLP. `gate_proj` is one of our layers, and fuses the product."""

    def __init__(self, gate_proj: nn.Module, up_proj: nn.Module, down_proj: nn.Module) -> None:
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = gate_proj, up_proj, down_proj

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.down_proj(self.gate_proj(x, gate=self.up_proj(x)))
        return out


def _stock_name(module: nn.Module | None) -> str:
    """The class of a module whose behaviour is known: PyTorch's, Hugging Face's or ours, with no hooks."""
    if module is None or not type(module).__module__.startswith(("torch.nn.modules.", "transformers.", "gemmsmith.")):
        return ""
    hooks = (module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks)
    return "" if any(hooks) or "forward" in vars(module) else type(module).__name__


def _activation_of(module: Any) -> Activation | None:
    if _stock_name(module) == "GELU":
        return "gelu_tanh" if module.approximate == "tanh" else "gelu"
    return _ACTIVATIONS.get(_stock_name(module))


class _Converter:
    def __init__(self, weights: Weights | None, group_size: int, skip: Collection[str]) -> None:
        self._weights, self._group_size, self._skip = weights, group_size, skip
        # Nothing is replaced until every layer has been made, so a failure leaves the model as it was.
        self.replacements: list[tuple[nn.Module, str, nn.Module]] = []
        self._made: dict[tuple[nn.Module, str | None], nn.Module] = {}

    def _layer(self, module: Any, path: str, activation: Activation | None) -> nn.Module | None:
        kind = _stock_name(module)
        if kind not in (("Linear", "Conv1D", "FusedLinear") if self._weights else ("Linear",)) or self._skips(path):
            return None
        if kind == "FusedLinear" and module.activation and activation:  # A layer has room for one.
            return None
        if type(module.weight) is not nn.Parameter or not module.weight.is_floating_point():
            return None
        if (module, activation) not in self._made:
            linear = module
            if kind == "Conv1D":  # GPT-2's linear layer, whose weight is transposed.
                linear = nn.Linear(module.nx, module.nf, device="meta")
                linear.weight, linear.bias = nn.Parameter(module.weight.detach().t()), module.bias
            self._made[module, activation] = (
                QuantizedLinear.from_linear(linear, self._weights, group_size=self._group_size, activation=activation)
                if self._weights
                else FusedLinear.from_linear(linear, activation=activation)
            ).train(module.training)
        return self._made[module, activation]

    def _skips(self, path: str) -> bool:
        return any(fnmatch.fnmatchcase(path, pattern) for pattern in self._skip)

    def _absorbable(self, prefix: str, name: str, module: nn.Module) -> Activation | None:
        return None if self._skips(prefix + name) else _activation_of(module)

    def converted(self, module: Any, path: str) -> Any:
        if layer := self._layer(module, path, None):
            return layer
        if self._skips(path):
            return module
        prefix = f"{path}." if path else ""
        is_gated = _stock_name(module) in _GATED_MLPS
        activation = self._absorbable(prefix, "act_fn", module.act_fn) if is_gated else None
        if activation and (gate := self._layer(module.gate_proj, f"{prefix}gate_proj", activation)):
            up, down = (self.converted(getattr(module, name), prefix + name) for name in ("up_proj", "down_proj"))
            return GatedMlp(gate, up, down).train(module.training)

        children = [(name, child) for name, child in module._modules.items() if child is not None]
        while children:
            name, child = children.pop(0)
            activation = self._absorbable(prefix, *children[0]) if children and type(module) is nn.Sequential else None
            if activation and (layer := self._layer(child, prefix + name, activation)):
                self.replacements += [(module, name, layer), (module, children.pop(0)[0], nn.Identity())]
            elif (new := self.converted(child, prefix + name)) is not child:
                self.replacements.append((module, name, new))
        return module


def convert(
    model: nn.Module, weights: Weights | None = None, *, group_size: int = 128, skip: Collection[str] = ()
) -> nn.Module:
    """Replaces each nn.Linear of the model, in place, by a FusedLinear, or with `weights` by a QuantizedLinear.

    A layer takes in the activation that follows it in an nn.Sequential, and the activation and gate of a Llama-like
    MLP. `skip` has patterns of modules to leave, such as "lm_head" or "*.self_attn". Returns the model, or its
    replacement if it is itself such a layer.
    """
    if weights is not None:
        check_scheme(weights, group_size)
    if isinstance(skip, str):
        raise TypeError(f"skip is a string, but must be a list, such as [{skip!r}]")
    converter = _Converter(weights, group_size, skip)
    converted: nn.Module = converter.converted(model, "")
    for parent, name, new in converter.replacements:
        setattr(parent, name, new)
    return converted
