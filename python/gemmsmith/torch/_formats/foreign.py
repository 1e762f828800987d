"""Other programs' quantised layers, rearranged into ours. No value changes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gemmsmith._types import FP8, type_of
from gemmsmith.torch._formats.stored import IF_FASTER, NEVER, Stored, expect, groups_in, join_nibbles, split_nibbles

_BLOCK = 128


class Parts(dict[str, Tensor]):
    """A layer's tensors, by the ends of their names. A reader removes those that it understands."""

    def take(self, name: str) -> Tensor:
        if name not in self:
            raise ValueError(f"{name} is missing")
        return self.pop(name)

    def drop(self, *names: str) -> None:
        for name in names:
            self.pop(name, None)


def fields(words: Tensor, bits: int) -> Tensor:
    """Splits each int32 of the last dimension, lowest bits first."""
    octets = words.contiguous().view(torch.uint8)
    return octets if bits == 8 else split_nibbles(octets)


def _format_1_zero_points(qzeros: Tensor, bits: int) -> Tensor:
    """GPTQ's format 1 stores one less than each zero point, so 0 becomes all ones. Its writers differ in the rest.

    GPTQModel subtracts from the whole word, so a 0 borrows from the next field. AutoGPTQ lets the ones of -1 flood the
    rest of the word, and reads each such field as 0. Ones that stop short of a word's end rule AutoGPTQ out.
    """
    ones = (1 << bits) - 1
    less_one = fields(qzeros, bits)
    is_full = (less_one == ones).unflatten(1, (-1, 32 // bits))
    if (is_full[..., :-1] & ~is_full[..., 1:]).any():
        return fields((qzeros.long() + 0xFFFFFFFF // ones).int(), bits)
    return (less_one + 1) & ones


def _matrix_shape(name: str, tensor: Tensor) -> tuple[int, int]:
    if tensor.dim() != 2 or tensor.numel() == 0:
        raise ValueError(f"{name} has the shape {tuple(tensor.shape)}, but must be a matrix")
    return tensor.shape[0], tensor.shape[1]


def group_along(k: int, group_size: int) -> int:
    if group_size < 1 and group_size != -1:
        raise ValueError(f"group_size is {group_size}, but must be positive, or -1 for one group")
    return max(k, 1) if group_size == -1 else group_size


def order_by_group(g_idx: Tensor, k: int, group: int) -> Tensor | None:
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
    k: int | None = None,
) -> Stored:
    if bits not in (4, 8):
        raise ValueError(f"bits is {bits}, but must be 4 or 8")
    if checkpoint_format not in ("gptq", "gptq_v2"):
        raise ValueError(f"checkpoint_format is {checkpoint_format!r}, but must be 'gptq' or 'gptq_v2'")
    words, n = _matrix_shape("qweight", qweight)
    k = words * 32 // bits if k is None else k
    group = group_along(k, group_size)
    expect("qweight", qweight, (groups_in(k * bits, 32), n), torch.int32)
    expect("scales", scales, (groups_in(k, group), n))
    expect("qzeros", qzeros, (groups_in(k, group), groups_in(n * bits, 32)), torch.int32)
    zero_points = (_format_1_zero_points if checkpoint_format == "gptq" else fields)(qzeros, bits)[:, :n]
    codes = fields(qweight.t(), bits)[:, :k]
    order = None if g_idx is None else order_by_group(g_idx, k, group)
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
        return fields(packed, 4).view(-1, words, 2, 4).transpose(2, 3).flatten(1).t()

    return Stored(k, 4, (1, group), join_nibbles(by_output(qweight)), scales.t(), by_output(qzeros))


def read_fp8(weight: Tensor, weight_scale: Tensor, block: tuple[int, int] = (_BLOCK, _BLOCK)) -> Stored:
    n, k = _matrix_shape("weight", weight)
    if type_of("weight", weight.dtype) not in FP8:
        raise ValueError(f"weight is {weight.dtype}, but must be FP8")
    if weight_scale.dtype in (torch.float8_e8m0fnu, torch.uint8):
        weight_scale = weight_scale.view(torch.float8_e8m0fnu).float()
    blocks = (groups_in(n, block[0]), groups_in(k, block[1]))
    table: tuple[int, ...]
    if weight_scale.numel() == 1:
        group, table = (n, k), (1, 1)
    elif weight_scale.shape in ((n,), (n, 1)):
        group, table = (1, k), (n, 1)
    elif weight_scale.shape == blocks:
        group, table = block, blocks
    else:
        raise ValueError(
            f"weight_scale has the shape {tuple(weight_scale.shape)}, but must have one entry, {n} for the channels, "
            f"or {blocks} for blocks of {block}"
        )
    return Stored(k, 8, group, weight, weight_scale.reshape(table))


def _read_fp4(values: Tensor, scale: Tensor, k: int, group: int, scale_dtype: torch.dtype) -> Stored:
    n, groups = _matrix_shape("the packed weight", values)[0], groups_in(k, group)
    is_padded = values.shape[1] == groups * group // 2
    expect("the packed weight", values, (n, groups * group // 2 if is_padded else groups_in(k, 2)), torch.uint8)
    scale = scale.view(scale_dtype) if scale.dtype is torch.uint8 else scale
    expect("the scale", scale, (n, groups), scale_dtype)
    return Stored(k, 4, (1, group), values[:, : groups_in(k, 2)], scale)


def read_mxfp4(values: Tensor, scale: Tensor, k: int) -> Stored:
    return _read_fp4(values, scale, k, 32, torch.float8_e8m0fnu)


def read_nvfp4(values: Tensor, scale: Tensor, tensor_scale: Tensor, k: int) -> Stored:
    """`tensor_scale` multiplies."""
    if tensor_scale.numel() != 1 or not tensor_scale.isfinite():
        raise ValueError(f"the scale of the whole tensor is {tensor_scale}, but must be one finite number")
    return _read_fp4(values, scale, k, 16, torch.float8_e4m3fn)._replace(tensor_scale=tensor_scale.float().reshape(()))


def join_experts(experts: Sequence[Sequence[Stored]]) -> Stored:
    """One matrix of all their rows. Each expert is one checked matrix, or those of its gates and of its values."""
    matrices = [matrix for expert in experts for matrix in expert]
    first = matrices[0]
    if len({(matrix.type, matrix.group, matrix.scale.dtype) for matrix in matrices}) != 1:
        raise ValueError("its experts are not all quantised in the same way")
    if first.group[0] != _BLOCK or first.shape[0] % _BLOCK != 0:
        matrices = [matrix if matrix.group[0] == 1 else matrix.with_group_rows(1) for matrix in matrices]
    tensor_scale = None
    if first.tensor_scale is not None:
        by_half = torch.stack([matrix.tensor_scale for matrix in matrices]).view(len(experts), -1)  # type: ignore[misc]
        if (by_half == by_half[:, :1]).all():
            tensor_scale = by_half[:, 0].contiguous()
        else:  # An expert has room for one, so they go into the scales of the groups.
            matrices = [matrix._replace(scale=matrix.wide_scale()) for matrix in matrices]
    input_order = None
    if any(matrix.input_order is not None for matrix in matrices):
        plain = torch.arange(first.in_features, dtype=torch.int32, device=first.values.device)
        orders = [plain if matrix.input_order is None else matrix.input_order for matrix in matrices]
        input_order = torch.stack(orders).unflatten(0, (len(experts), -1))

    def joined(name: str) -> Tensor | None:
        parts = [getattr(matrix, name) for matrix in matrices]
        return None if parts[0] is None else torch.cat(parts)

    return matrices[0]._replace(
        **{name: joined(name) for name in ("values", "scale", "zero_point")},  # type: ignore[arg-type]
        input_order=input_order,
        tensor_scale=tensor_scale,
        quantizes_input=IF_FASTER if first.quantizes_input else NEVER,
    )
