"""JAX's arrays. They are immutable and their stream is XLA's, so the library runs in a callback that XLA makes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.experimental.buffer_callback import Buffer, buffer_callback

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import CPU, Framework, Result, Viewer
from gemmsmith._frameworks.jax_gradients import differentiable
from gemmsmith._frameworks.numpy import dtype_of
from gemmsmith._operands import Packed, Quantized
from gemmsmith._types import FOUR_BITS, type_of

jax.tree_util.register_dataclass(Packed, ["data"], ["dtype", "shape", "strides", "packing"])
jax.tree_util.register_dataclass(Quantized, ["values", "scale", "zero_point", "tensor_scale"], ["group"])


class _Descriptions(Viewer):
    """Arrays without their data, which a traced one lacks."""

    array_type = jax.Array

    def __init__(self, device: int) -> None:
        self._device = device

    def view_array(self, name: str, array: Any, is_written: bool) -> object:
        if (type := type_of(name, array.dtype)) in FOUR_BITS:
            raise ValueError(
                f"{name} is {array.dtype}, whose layout is XLA's own; give its bytes as a gemmsmith.Packed"
            )
        return _gemmsmith.Array(0, type, array.shape, None, self._device)


class _Buffers(Viewer):
    """What a callback receives."""

    array_type = Buffer

    def __init__(self, context: Any, workspace: Any) -> None:
        self._context = context
        if workspace is not None:
            self.allocate = lambda device, size: self.view("the workspace", workspace)

    def view_array(self, name: str, array: Any, is_written: bool) -> object:
        is_on_cpu = array.__dlpack_device__()[0] == 1
        return _gemmsmith.from_capsule(name, array.__dlpack__(), 0 if is_on_cpu else self._context.stream)


@functools.partial(jax.jit, static_argnums=range(1, 7))
def _call(
    arrays: list[Any],
    constants: tuple[tuple[Any, str], ...],
    structure: Any,
    results: tuple[Any, ...],
    fill: Callable[..., None],
    check: Callable[..., None] | None,
    workspace_bytes: int,
) -> Any:
    def arguments(arrays: Sequence[Any]) -> Any:
        pairs = zip(arrays, constants, strict=True)
        return jax.tree.unflatten(structure, [constant if array is None else array for array, (constant, _) in pairs])

    def callback(context: Any, outputs: Any, *buffers: Any) -> None:
        fill(_Buffers(context, outputs[1]), outputs[0], *arguments(buffers))

    workspace = jax.ShapeDtypeStruct((workspace_bytes,), dtype_of("u8")) if workspace_bytes else None
    outputs = buffer_callback(callback, (results, workspace), vmap_method="sequential")(*arrays)[0]
    if check is not None:
        check(_Descriptions(CPU), outputs, *arguments(arrays))
    return outputs


class Jax(Framework):
    array_type = jax.Array

    def view_array(self, name: str, array: Any, is_written: bool) -> object:
        raise ValueError(f"{name} is read-only, as every JAX array is")

    def device_of(self, array: Any) -> int:
        # Where a traced array will lie is not known yet.
        device = jax.local_devices()[0] if isinstance(array, jax.core.Tracer) else next(iter(array.devices()))
        return CPU if device.platform == "cpu" else int(device.local_hardware_id)

    def empty(self, like: Any, shape: Sequence[int], type: str) -> Any:
        return jax.ShapeDtypeStruct(tuple(shape), dtype_of(self.nearest_type(type)))

    def nearest_type(self, type: str) -> str:
        return type_of("dtype", jax.dtypes.canonicalize_dtype(dtype_of(type)))

    def differentiable(self, compute: Callable[..., Any], a: Any, b: Any, keywords: dict[str, Any]) -> Any:
        return differentiable(compute, a, b, keywords)

    def planning_viewer(self, like: Any) -> Viewer:
        return _Descriptions(self.device_of(like))

    def produce(
        self,
        like: Any,
        results: Sequence[Result],
        fill: Callable[..., None],
        arguments: tuple[Any, ...],
        check: Callable[..., None] | None = None,
        workspace_bytes: int = 0,
    ) -> Sequence[Any]:
        leaves, structure = jax.tree.flatten(arguments)
        arrays = [leaf if isinstance(leaf, jax.Array) else None for leaf in leaves]
        # jit takes equal constants for the same, so their spelling must tell 1 from 1.0, and 0.0 from -0.0.
        constants = tuple((None, "") if isinstance(leaf, jax.Array) else (leaf, repr(leaf)) for leaf in leaves)
        described = tuple(self.empty(like, *result) for result in results)
        return list(_call(arrays, constants, structure, described, fill, check, workspace_bytes))


FRAMEWORK = Jax()
