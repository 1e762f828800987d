"""experts_implementation="gemmsmith"."""

from typing import Any

import torch
from torch import Tensor
from transformers.integrations import moe

from gemmsmith.torch._conversion.fusion import plain_activation
from gemmsmith.torch._layers.experts import IMPLEMENTATION
from gemmsmith.torch._layers.layer import has_own, is_in_fp8
from gemmsmith.torch._operators.experts import EXPERTS
from gemmsmith.torch._operators.linear import autocast, needs_stock_operators
from gemmsmith.torch._operators.products import is_dense
from gemmsmith.torch._operators.routes import DISPATCHER, route_for
from gemmsmith.torch._operators.training import suits_fp8
from gemmsmith.torch._weight.tensor import QuantizedWeight

_GPT_OSS = ("transformers.models.gpt_oss.modeling_gpt_oss", "GptOssExperts._apply_gate")


def _is_gpt_oss_gate(function: Any) -> bool:
    return (function.__module__, function.__qualname__) == _GPT_OSS


# Dynamo cannot read those names. This is assume_constant_result(), without the seconds that importing Dynamo takes.
_is_gpt_oss_gate._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _gate_of(module: Any) -> tuple[bool, str, float | None, float | None, float] | None:
    """Whether gates and values alternate, the activation, its alpha, the limit and the offset. None if in doubt."""
    if not module.has_gate or has_own(module, "_apply_gate"):
        return None
    if has_own(module, "has_post_expert_norm") and module.has_post_expert_norm:
        return None
    # Anything else that it holds may be for a step that a later transformers has added.
    if module._buffers or len(module._parameters) > 2 + 2 * module.has_bias or len(module._modules) > 1:
        return None
    function = type(module)._apply_gate
    if function is moe._default_apply_gate and module.is_concatenated:
        activation = plain_activation(module.act_fn)
        return None if activation is None else (False, activation, None, None, 0.0)
    if _is_gpt_oss_gate(function) and not module.is_concatenated:
        return True, "silu", module.alpha, module.limit, 1.0
    return None


def _operands(weight: Any, is_transposed: bool) -> tuple[Tensor, str | None]:
    """A quantised weight that is returned as it is, such as one with reordered inputs, is not fused."""
    is_whole = type(weight) is QuantizedWeight and weight._rows_of_experts_are_outputs is (not is_transposed)
    return (
        (weight._data, weight._storage.format) if is_whole and not weight._storage.has_input_order else (weight, None)
    )


def _forward(module: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Any:
    """What it cannot fuse goes to transformers' grouped products, which take quantised weights too."""
    if (gate := _gate_of(module)) is not None and hidden_states.dim() == 2 and top_k_index.numel() != 0:
        x, is_transposed = hidden_states, module.is_transposed
        gate_up, gate_up_format = _operands(module.gate_up_proj, is_transposed)
        down, down_format = _operands(module.down_proj, is_transposed)
        is_autocast = torch._C._is_any_autocast_enabled()
        x = autocast(x) if is_autocast else x
        is_fp8 = gate_up_format is None and down_format is None and is_in_fp8(module) and suits_fp8(x)
        if is_autocast and not is_fp8:
            gate_up, down = autocast(gate_up), autocast(down)
        if gate_up_format is None and not is_fp8 and x.dtype is not gate_up.dtype:
            x = x.to(gate_up.dtype)
        biases = (module.gate_up_proj_bias, module.down_proj_bias) if module.has_bias else (None, None)
        tensors = (x, top_k_index, top_k_weights, gate_up, biases[0], down, biases[1])
        route = route_for(tensors)
        if not (route is DISPATCHER and needs_stock_operators(tensors, None)) and is_dense(x):
            out = EXPERTS(tensors, (gate_up_format, down_format, is_transposed, *gate, is_fp8), route)
            return out if out.dtype is hidden_states.dtype else out.to(hidden_states.dtype)
    return moe.grouped_mm_experts_forward(module, hidden_states, top_k_index, top_k_weights)


moe.ALL_EXPERTS_FUNCTIONS.register(IMPLEMENTATION, _forward)
