"""Other programs' quantised layers, rearranged into ours. No value changes."""

import torch
from torch import Tensor

from gemmsmith._types import FP8, type_of
from gemmsmith.torch._formats.stored import Stored, expect, groups_in, join_nibbles, split_nibbles

_BLOCK = 128


def _fields(words: Tensor, bits: int) -> Tensor:
    """Splits each int32 of the last dimension, lowest bits first."""
    fields = words.contiguous().view(torch.uint8)
    return fields if bits == 8 else split_nibbles(fields)


def _format_1_zero_points(qzeros: Tensor, bits: int) -> Tensor:
    """GPTQ's format 1 stores one less than each zero point, so 0 becomes all ones. Its writers differ in the rest.

    GPTQModel subtracts from the whole word, so a 0 borrows from the next field. AutoGPTQ lets the ones of -1 flood the
    rest of the word, and reads each such field as 0. Ones that stop short of a word's end rule AutoGPTQ out.
    """
    ones = (1 << bits) - 1
    fields = _fields(qzeros, bits)
    is_full = (fields == ones).unflatten(1, (-1, 32 // bits))
    if (is_full[..., :-1] & ~is_full[..., 1:]).any():
        return _fields((qzeros.long() + 0xFFFFFFFF // ones).int(), bits)
    return (fields + 1) & ones


def _matrix_shape(name: str, tensor: Tensor) -> tuple[int, int]:
    if tensor.dim() != 2 or tensor.numel() == 0:
        raise ValueError(f"{name} has the shape {tuple(tensor.shape)}, but must be a matrix")
    return tensor.shape[0], tensor.shape[1]


def group_along(k: int, group_size: int) -> int:
    if group_size < 1 and group_size != -1:
        raise ValueError(f"group_size is {group_size}, but must be positive, or -1 for one group")
    return max(k, 1) if group_size == -1 else group_size


def _order_by_group(g_idx: Tensor, k: int, group: int) -> Tensor | None:
    """The order of the inputs in which each group's are neighbours, or None if they are already."""
    if g_idx.shape != (k,) or g_idx.is_floating_point():
        raise ValueError(f"g_idx is {g_idx.dtype} of the shape {tuple(g_idx.shape)}, but must be {k} integers")
    groups, order = g_idx.long().sort(stable=True)
    places = torch.arange(k, device=g_idx.device)
    if not torch.equal(groups, places // group):
        raise ValueError(f"g_idx must name each group but the last exactly group_size = {group} times")
    return None if torch.equal(order, places) else order.int()


def read_gptq(
    qweight: Tensor,
    qzeros: Tensor,
    scales: Tensor,
    g_idx: Tensor | None,
    bits: int,
    group_size: int,
    checkpoint_format: str,
) -> Stored:
    if bits not in (4, 8):
        raise ValueError(f"bits is {bits}, but must be 4 or 8")
    if checkpoint_format not in ("gptq", "gptq_v2"):
        raise ValueError(f"checkpoint_format is {checkpoint_format!r}, but must be 'gptq' or 'gptq_v2'")
    words, n = _matrix_shape("qweight", qweight)
    k = words * 32 // bits
    group = group_along(k, group_size)
    expect("qweight", qweight, (words, n), torch.int32)
    expect("scales", scales, (groups_in(k, group), n))
    expect("qzeros", qzeros, (groups_in(k, group), groups_in(n * bits, 32)), torch.int32)
    zero_points = (_format_1_zero_points if checkpoint_format == "gptq" else _fields)(qzeros, bits)[:, :n]
    codes = _fields(qweight.t(), bits)
    order = None if g_idx is None else _order_by_group(g_idx, k, group)
    if order is not None:
        codes = codes[:, order.to(codes.device)]
    return Stored(
        k, bits, (1, group), codes if bits == 8 else join_nibbles(codes), scales.t(), zero_points.t(), input_order=order
    )


def read_awq(qweight: Tensor, qzeros: Tensor, scales: Tensor, group_size: int) -> Stored:
    k, words = _matrix_shape("qweight", qweight)
    group = group_along(k, group_size)
    expect("qweight", qweight, (k, words), torch.int32)
    expect("scales", scales, (groups_in(k, group), 8 * words))
    expect("qzeros", qzeros, (groups_in(k, group), words), torch.int32)

    def by_output(packed: Tensor) -> Tensor:
        # A word holds the outputs 0, 2, 4, 6, 1, 3, 5, 7.
        return _fields(packed, 4).view(-1, words, 2, 4).transpose(2, 3).flatten(1).t()

    return Stored(k, 4, (1, group), join_nibbles(by_output(qweight)), scales.t(), by_output(qzeros))


def read_fp8(weight: Tensor, weight_scale: Tensor) -> Stored:
    n, k = _matrix_shape("weight", weight)
    if type_of("weight", weight.dtype) not in FP8:
        raise ValueError(f"weight is {weight.dtype}, but must be FP8")
    if weight_scale.dtype is torch.float8_e8m0fnu:
        weight_scale = weight_scale.float()
    blocks = (groups_in(n, _BLOCK), groups_in(k, _BLOCK))
    table: tuple[int, ...]
    if weight_scale.numel() == 1:
        group, table = (n, k), (1, 1)
    elif weight_scale.shape in ((n,), (n, 1)):
        group, table = (1, k), (n, 1)
    elif weight_scale.shape == blocks:
        group, table = (_BLOCK, _BLOCK), blocks
    else:
        raise ValueError(
            f"weight_scale has the shape {tuple(weight_scale.shape)}, but must have one entry, {n} for the channels, "
            f"or {blocks} for blocks of {_BLOCK}"
        )
    return Stored(k, 8, group, weight, weight_scale.reshape(table))
