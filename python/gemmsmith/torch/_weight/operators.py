"""What aten's operators do with a QuantizedWeight."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, distributed
from torch.utils import _pytree as pytree

from gemmsmith.torch._formats import packed
from gemmsmith.torch._formats.rounding import rounded_like, rounded_to_8_bits, rounded_to_keep
from gemmsmith.torch._formats.stored import Stored
from gemmsmith.torch._operators.grouped import grouped_linear
from gemmsmith.torch._weight.callers import is_called_by
from gemmsmith.torch._weight.storage import Storage, cut
from gemmsmith.torch._weight.tensor import QuantizedWeight, orientation

_aten = torch.ops.aten
_ADDITIONS = {_aten.add_, _aten.sub_, _aten.addmm_, _aten.addcmul_, _aten.addcdiv_}


def _product(x: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor | None:
    """x @ matrix + bias on the narrow values, if `matrix` is a whole weight or a batch that repeats one."""
    if not isinstance(matrix, QuantizedWeight) or isinstance(x, QuantizedWeight) or x.dtype is not matrix.dtype:
        return None
    if matrix.dim() == 3 and (x.shape[0] != matrix.shape[0] or (matrix.shape[0] > 1 and matrix.stride(0) != 0)):
        return None
    storage = matrix._storage
    is_backward = orientation(storage, matrix.shape[-2:], matrix.stride()[-2:], int(matrix.storage_offset()))
    if is_backward is None:
        return None
    format = packed.transposed(storage.format) if is_backward else storage.format
    fused = None if is_backward else bias
    out: Tensor = torch.ops.gemmsmith.linear.default(x, storage.data, fused, None, None, format, None, False)[0]
    return out if fused is bias else out + bias  # type: ignore[operator]


def _multiply(a: Tensor, b: Tensor) -> Any:
    if a.dim() < 2:
        return NotImplemented
    if b.dim() >= 2 and (out := _product(a, b)) is not None:
        return out
    if not isinstance(a, QuantizedWeight) or isinstance(b, QuantizedWeight):
        return NotImplemented
    if (out := _product(b.mT if b.dim() > 1 else b, _view(_aten.transpose.int, a, -1, -2))) is None:
        return NotImplemented
    return out.mT.contiguous() if b.dim() > 1 else out


def _multiply_and_add(c: Tensor, a: Tensor, b: Tensor, *, beta: complex = 1, alpha: complex = 1) -> Any:
    if isinstance(c, QuantizedWeight):
        return NotImplemented
    if c.dim() == 1 and b.dim() > 1 and alpha == beta == 1 and (out := _product(a, b, c)) is not None:
        return out
    if (out := _multiply(a, b)) is NotImplemented:
        return NotImplemented
    return out * alpha if beta == 0 else torch.add(c * beta, out, alpha=alpha)


def _multiply_groups(a: Tensor, b: Tensor, offs: Tensor | None = None, *others: Any, **named: Any) -> Any:
    if not isinstance(b, QuantizedWeight) or b._rows_of_experts_are_outputs is None or offs is None:
        return NotImplemented
    if isinstance(a, QuantizedWeight) or a.dim() != 2 or any(one is not None for one in (*others, *named.values())):
        return NotImplemented
    format = b._storage.format
    return grouped_linear(a, b._data, packed.transposed(format) if b._rows_of_experts_are_outputs else format, offs)


def _view(operator: Any, weight: QuantizedWeight, *arguments: Any, **keywords: Any) -> Any:
    def wrapped(view: Tensor) -> Any:
        if view.dtype is not weight.dtype:
            raise NotImplementedError(
                "a quantised weight has no bits to view as another dtype; call dequantize() first"
            )
        return QuantizedWeight.over(
            weight._storage, weight.dtype, (view.shape, view.stride(), int(view.storage_offset()))
        )

    with torch.inference_mode(weight.is_inference()):  # A view must be of its base's kind.
        with torch.utils._python_dispatch._disable_current_modes():
            model = weight.within(torch.empty(weight._storage.shape, dtype=weight.dtype, device="meta"))
            views = operator(model, *arguments, **keywords)
        return pytree.tree_map_only(Tensor, wrapped, views)


def _block_start(weight: QuantizedWeight) -> tuple[int, int] | None:
    """Where a view starts, if it is a block of the matrix."""
    rows, columns = weight._storage.shape
    if weight.dim() != 2 or weight.stride() != (columns, 1) or weight.numel() == 0 or weight._storage.stack:
        return None
    row, column = divmod(int(weight.storage_offset()), columns)
    return (row, column) if row + weight.shape[0] <= rows and column + weight.shape[1] <= columns else None


def _is_kept_whole(weight: QuantizedWeight) -> bool:
    """FSDP's shards are views of padded ones, which every rank must keep."""
    if weight._rows_of_experts_are_outputs is not None:
        return True
    return weight._rows_are_outputs is not None or (weight._storage.gathered is not None and weight.dim() == 2)


def _clone(weight: QuantizedWeight, *, memory_format: Any = None) -> Any:
    if _is_kept_whole(weight) and (weight.is_contiguous() or memory_format is not torch.contiguous_format):
        return weight.view_of(weight._storage.copy())
    if (start := _block_start(weight)) is not None and is_called_by("torch.distributed"):
        return QuantizedWeight.over(weight._storage.shard(start, weight.shape), weight.dtype)
    return NotImplemented


def _to_copy(weight: QuantizedWeight, *, dtype: Any = None, device: Any = None, **others: Any) -> Any:
    if not _is_kept_whole(weight) or not ((dtype := dtype or weight.dtype).is_floating_point and dtype.itemsize > 1):
        return NotImplemented
    stays = device is None or device == weight.device
    return weight.view_of(weight._storage.copy() if stays else weight._storage.moved(device), dtype)


# DTensor and FSDP make room for a shard with the next three. Everyone else wants floats from them.
def _empty_like(weight: QuantizedWeight, **options: Any) -> Any:
    return _clone(weight) if is_called_by("torch.distributed.tensor") else NotImplemented


def _pad(weight: QuantizedWeight, padding: Sequence[int], value: float = 0) -> Any:
    if (start := _block_start(weight)) is None or not is_called_by("torch.distributed.tensor"):
        return NotImplemented
    columns, rows = (*padding[1::2], 0)[:2]
    shape = (weight.shape[0] + rows, weight.shape[1] + columns)
    return QuantizedWeight.over(weight._storage.shard(start, shape), weight.dtype)


def _new_zeros(weight: QuantizedWeight, shape: Sequence[int], **options: Any) -> Any:
    storage = weight._storage
    if tuple(shape[1:]) != storage.shape[1:] or not is_called_by("torch.distributed.fsdp"):
        return NotImplemented
    if storage.gathered is not None:
        return QuantizedWeight.over(storage.copy(), weight.dtype)
    format = packed.parse(storage.format)
    gathered = (storage.shape[0], storage.oriented((format.n_group, format.k_group))[0])
    return QuantizedWeight.over(dataclasses.replace(storage.shard((0, 0), shape), gathered=gathered), weight.dtype)


def _scatter(outputs: Sequence[Any], inputs: Sequence[Sequence[Any]], group: Any, root: int, *rest: Any) -> Any:
    """DTensor's way from a whole weight to its shards. Their formats may differ, so they travel as objects."""
    if not is_called_by("torch.distributed") or not isinstance(output := outputs[0], QuantizedWeight):
        return NotImplemented
    shards = [block._storage.shard(_block_start(block), block.shape) for block in (inputs[0] if inputs else ())]
    received: list[Any] = [None]
    sent = [shard.moved(torch.device("cpu")) for shard in shards] or None
    distributed.scatter_object_list(received, sent, group=distributed.ProcessGroup.unbox(group), group_src=root)
    vars(output._storage).update(vars(received[0].moved(output.device)))
    # The caller waits for a collective of its own kind.
    token = output._storage.data.new_zeros(1)
    _, work = torch.ops.c10d.scatter_([token], [[token.clone() for _ in one] for one in inputs], group, root, *rest)
    return outputs, work


def _copy(weight: Tensor, source: Tensor, non_blocking: bool = False) -> Any:
    """From one quantised weight to another, exactly: a whole one in its own format, or a shard's share of one."""
    if not isinstance(weight, QuantizedWeight) or not isinstance(source, QuantizedWeight):
        return NotImplemented
    own, theirs = weight._storage, source._storage
    if weight.shape != source.shape or own.is_transposed != theirs.is_transposed or not _is_kept_whole(weight):
        return NotImplemented
    if own.stack != theirs.stack or source._rows_of_experts_are_outputs is not weight._rows_of_experts_are_outputs:
        return NotImplemented
    if own.whole_group is None:
        if source._rows_are_outputs is not weight._rows_are_outputs or theirs.whole_group is not None:
            return NotImplemented
        if own is not theirs:
            own.replace(theirs.stored())
        return weight
    old, new = own.stored(), theirs.stored()
    if (start := _block_start(source)) is None or _block_start(weight) != (0, 0):
        return NotImplemented
    if (old.type, own.whole_group) != (new.type, theirs.whole_group or new.group):
        raise ValueError("a sharded layer takes only its own kind of quantised weights; load these before sharding")
    own.replace(cut(new, own.oriented(start), old.shape, old.group))
    return weight


_OPERATORS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((_aten.mm.default, _aten.bmm.default, _aten.mv.default), _multiply),
    **dict.fromkeys((_aten.addmm.default, _aten.baddbmm.default, _aten.addmv.default), _multiply_and_add),
    _aten._grouped_mm.default: _multiply_groups,
    _aten._unsafe_view.default: functools.partial(_view, _aten.view.default),
    _aten.clone.default: _clone,
    _aten._to_copy.default: _to_copy,
    _aten.copy_.default: _copy,
    _aten.empty_like.default: _empty_like,
    _aten.new_zeros.default: _new_zeros,
    _aten.constant_pad_nd.default: _pad,
}
if distributed.is_available():
    _OPERATORS[torch.ops.c10d.scatter_.default] = _scatter
#: They read nothing but their first argument's shape, dtype and device.
_FACTORIES = {
    *(_aten.new_empty, _aten.new_empty_strided, _aten.new_zeros, _aten.new_ones, _aten.new_full),
    *(_aten.empty_like, _aten.zeros_like, _aten.ones_like, _aten.full_like, _aten.rand_like, _aten.randn_like),
}


def _written(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    if operator.namespace == "c10d":  # Their schemas do not say.
        return pytree.tree_leaves(args[0])
    named = dict(zip((argument.name for argument in operator._schema.arguments), args, strict=False)) | kwargs
    written = (one for one in operator._schema.arguments if one.alias_info is not None and one.alias_info.is_write)
    return pytree.tree_leaves([named.get(one.name) for one in written])


def _rounding_for(operator: Any) -> Callable[[Stored, Tensor], Stored]:
    if is_called_by("peft"):  # It merges an adapter, by adding or by copying.
        return rounded_to_8_bits
    return rounded_to_keep if operator.overloadpacket in _ADDITIONS else rounded_like


def _on_floats(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Runs it on dequantised copies, and quantises those that it wrote."""
    wholes: dict[tuple[Storage, torch.dtype], Tensor] = {}

    def floats(weight: QuantizedWeight) -> Tensor:
        if (key := (weight._storage, weight.dtype)) not in wholes:
            wholes[key] = weight._storage.dequantize(weight.dtype)
        return weight.within(wholes[key])

    plain_args, plain_kwargs = pytree.tree_map_only(QuantizedWeight, floats, (args, kwargs))
    pairs = zip(_written(operator, args, kwargs), _written(operator, plain_args, plain_kwargs), strict=True)
    originals = {id(plain): weight for weight, plain in pairs if isinstance(weight, QuantizedWeight)}
    if originals and torch.Tag.inplace_view in operator.tags:
        raise NotImplementedError(f"{operator} would change the shape of a quantised weight in place")
    result = operator(*plain_args, **plain_kwargs)
    if originals and operator.namespace == "c10d":
        work = result[-1] if isinstance(result, tuple) else result
        if work is not None:
            work.wait()
    for storage, dtype in {(weight._storage, weight.dtype) for weight in originals.values()}:
        storage.write(wholes[storage, dtype], _rounding_for(operator))
    return pytree.tree_map_only(Tensor, lambda tensor: originals.get(id(tensor), tensor), result)


def _dispatch(operator: Any, types: Sequence[type], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if any(hasattr(kind, "__tensor_flatten__") and kind is not QuantizedWeight for kind in types):
        return NotImplemented  # A wrapper such as DTensor goes first, and comes back with what it holds.
    if operator in _OPERATORS and (result := _OPERATORS[operator](*args, **kwargs)) is not NotImplemented:
        return result
    # Without autograd, as in inference mode, composite operators arrive whole.
    if (result := operator.decompose(*args, **kwargs)) is not NotImplemented:
        return result
    if isinstance(first := args[0] if args else None, QuantizedWeight):
        if operator.is_view:
            return _view(operator, *args, **kwargs)
        if operator.overloadpacket in _FACTORIES:
            like = first._storage.data.new_empty((), dtype=first.dtype).expand(first.shape)
            return operator(like, *args[1:], **kwargs)
    return _on_floats(operator, args, kwargs)


QuantizedWeight._dispatch = staticmethod(_dispatch)
