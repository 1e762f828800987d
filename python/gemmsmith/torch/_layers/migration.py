"""Quantised layers as version 0.1 pickled them: the packed values and the k x n tables were buffers."""

from typing import Any

import torch
from torch import Tensor, nn

from gemmsmith import _gemmsmith
from gemmsmith._frameworks.torch import DTYPES
from gemmsmith.torch._formats.stored import Stored, groups_in


def take_first_release_weights(layer: nn.Module) -> tuple[torch.device, Stored | None]:
    """Strips the layer of all but its bias. Returns its device, and its weights if it had any."""
    buffers: Any = dict(layer._buffers)
    layer._buffers.clear()
    layer._non_persistent_buffers_set.clear()
    type, layout, quantizes_input = (vars(layer).pop(name) for name in ("_type", "_layout", "_quantizes_input"))
    packed, bias = buffers.pop("packed"), buffers["bias"]
    layer._parameters["bias"] = None if bias is None else nn.Parameter(bias, requires_grad=False)
    if buffers["scale"] is None:
        return packed.device, None
    k, n, k_stride, n_stride, packing, k_group, n_group = layout
    bits = 4 if type == "u4" else 8
    values = packed.new_zeros(n, groups_in(k * bits, 8))
    _gemmsmith.repack(
        _gemmsmith.reinterpret("packed", packed, type, (k, n), (k_stride, n_stride), packing),
        _gemmsmith.reinterpret("values", values, type, (k, n), (1, values.shape[1] * 8 // bits), 0),
    )
    values = values.view(DTYPES.get(type, torch.uint8))
    stored = Stored(k, bits, (n_group, k_group), values, quantizes_input=quantizes_input, **buffers)
    return packed.device, stored.with_tables(Tensor.t)
