"""The linear layer with weights of 4 or 8 bits."""

from collections.abc import Callable
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from gemmsmith import _gemmsmith
from gemmsmith._operands import Packed
from gemmsmith._weights import quantize
from gemmsmith.torch import _checkpoints, _epilogue
from gemmsmith.torch._epilogue import Activation
from gemmsmith.torch._fused import activation_after
from gemmsmith.torch._quantized_ops import Layout, unpack, view_packed, view_rows
from gemmsmith.torch._stored import OPTIONAL_KEYS, REQUIRED_KEYS, Stored

Weights = Literal["fp8", "int8", "int4"]

_TYPES = {"fp8": "e4m3", "int8": "s8", "int4": "u4"}
_BUFFERS = ("packed", "scale", *OPTIONAL_KEYS)


def check_scheme(weights: str, group_size: int) -> None:
    if weights not in _TYPES:
        raise ValueError(f"weights is {weights!r}; use one of {', '.join(_TYPES)}")
    _checkpoints.group_along(1, group_size)


class QuantizedLinear(nn.Module):
    """activation(x W^T + bias) * gate + residual in one kernel, with constant weights of 4 or 8 bits.

    The constructor makes a layer without weights, for load_state_dict() to fill. The from_* functions make whole ones.
    """

    # The weights lie as suits the device, so state_dict() converts them, and none of these is saved as it is.
    packed: Tensor
    scale: Tensor | None
    zero_point: Tensor | None
    bias: Tensor | None
    input_order: Tensor | None
    input_scale: Tensor | None

    def __init__(
        self, in_features: int, out_features: int, *, activation: Activation | None = None, device: Any = None
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.activation = _epilogue.checked_activation(activation)
        self._type = ""
        self._layout: tuple[int, ...] = ()
        self._quantizes_input = False
        for name in _BUFFERS:
            self.register_buffer(name, None, persistent=False)
        self.packed = torch.empty(0, dtype=torch.uint8, device=device)

    @classmethod
    def from_linear(
        cls, linear: nn.Linear, weights: Weights, *, group_size: int = 128, activation: Activation | None = None
    ) -> Self:
        """Rounds each weight to the nearest step. A FusedLinear keeps its activation.

        "int4" has a scale and a zero point for each `group_size` inputs. "int8" and "fp8" have a scale for each output,
        and "fp8" also quantises each row of the input.
        """
        check_scheme(weights, group_size)
        activation = activation_after(linear, activation)
        weight = linear.weight.detach()
        n, k = weight.shape
        if weight.is_meta:
            return cls(k, n, activation=activation, device="meta")
        if not weight.isfinite().all():
            raise ValueError("linear has weights that are infinite or NaN")
        group = (1, _checkpoints.group_along(k, group_size if weights == "int4" else -1))
        # A GPU applies the scales of groups fastest in the activations' own type.
        scale_dtype = weight.dtype if weights == "int4" and weight.itemsize == 2 else torch.float32
        narrow = quantize(weight, _TYPES[weights], group=group, scale_dtype=scale_dtype)
        values = narrow.values.data if isinstance(narrow.values, Packed) else narrow.values
        stored = Stored(k, 4 if weights == "int4" else 8, group, values, narrow.scale, narrow.zero_point)
        return cls._holding(stored._replace(bias=linear.bias, quantizes_input=weights == "fp8"), activation)

    @classmethod
    def from_gptq(
        cls,
        qweight: Tensor,
        qzeros: Tensor,
        scales: Tensor,
        g_idx: Tensor | None = None,
        bias: Tensor | None = None,
        *,
        group_size: int,
        bits: int = 4,
        checkpoint_format: Literal["gptq", "gptq_v2"] = "gptq",
        activation: Activation | None = None,
    ) -> Self:
        """The tensors and the keywords have the names that the checkpoint and its quantization_config give them."""
        stored = _checkpoints.read_gptq(qweight, qzeros, scales, g_idx, bits, group_size, checkpoint_format)
        return cls._holding(stored._replace(bias=bias), activation)

    @classmethod
    def from_awq(
        cls,
        qweight: Tensor,
        qzeros: Tensor,
        scales: Tensor,
        bias: Tensor | None = None,
        *,
        group_size: int,
        activation: Activation | None = None,
    ) -> Self:
        """For checkpoints of 4 bits whose version is "gemm"."""
        stored = _checkpoints.read_awq(qweight, qzeros, scales, group_size)
        return cls._holding(stored._replace(bias=bias), activation)

    @classmethod
    def from_fp8(
        cls,
        weight: Tensor,
        weight_scale: Tensor,
        bias: Tensor | None = None,
        *,
        input_scale: Tensor | None = None,
        quantize_input: bool = True,
        activation: Activation | None = None,
    ) -> Self:
        """`weight_scale` multiplies, as `weight_scale_inv` also does. Its shape tells tensor, channel or 128-block.

        Inputs become FP8 too: by `input_scale`, or else with a scale for each row, or for each 128 of a row if the
        weights have blocks. Without `quantize_input` they keep their precision, which is much slower on a GPU.
        """
        if input_scale is not None and input_scale.numel() == 1:
            input_scale = input_scale.reshape(())
        stored = _checkpoints.read_fp8(weight, weight_scale)
        stored = stored._replace(bias=bias, quantizes_input=quantize_input, input_scale=input_scale)
        return cls._holding(stored, activation)

    @classmethod
    def _holding(cls, stored: Stored, activation: Activation | None) -> Self:
        layer = cls(stored.in_features, stored.values.shape[0], activation=activation)
        layer._adopt(stored, stored.values.device)
        return layer

    @torch.no_grad()
    def _adopt(self, stored: Stored, device: torch.device) -> None:
        """Buffers are reused where they fit, so that captured graphs see the new weights."""
        k, n, type = self.in_features, self.out_features, stored.type
        if stored.in_features != k:
            raise ValueError(f"format has {stored.in_features} input features, but the layer has {k}")
        stored.check(n)
        values = stored.values.to(device).contiguous()
        strides, packing, size = _gemmsmith.best_layout(
            values.get_device(), type if stored.quantizes_input else "bf16", type, k, n
        )
        layout = Layout(k, n, strides[0], strides[1], packing, stored.group[1], stored.group[0])
        packed = torch.empty(size, dtype=torch.uint8, device=device)
        _gemmsmith.repack(view_rows(values, type, k), view_packed(packed, type, layout))

        sources = {name: getattr(stored, name) for name in _BUFFERS[1:]}
        sources.update(packed=packed, scale=stored.scale.t())
        sources["zero_point"] = None if stored.zero_point is None else stored.zero_point.t()
        for name, new in sources.items():
            old = getattr(self, name)
            if new is None:
                setattr(self, name, None)
            elif old is not None and (old.shape, old.dtype, old.device) == (new.shape, new.dtype, packed.device):
                old.copy_(new)
            else:
                setattr(self, name, new.to(device, copy=name != "packed", memory_format=torch.contiguous_format))
        self._type, self._layout, self._quantizes_input = type, tuple(layout), stored.quantizes_input
        if packed.is_cuda:
            torch.cuda.current_stream(device).synchronize()

    def _weights(self) -> tuple[Tensor, Tensor, Tensor | None, str, tuple[int, ...]]:
        if self.scale is None:
            raise RuntimeError("this QuantizedLinear has no weights yet; load a state_dict into it")
        return self.packed, self.scale, self.zero_point, self._type, self._layout

    def _stored(self) -> Stored:
        packed, scale, zero_point, type, _ = self._weights()
        layout = Layout(*self._layout)
        return Stored(
            in_features=layout.k,
            bits=4 if type == "u4" else 8,
            group=(layout.n_group, layout.k_group),
            values=unpack(packed, type, layout),
            scale=scale.t(),
            zero_point=None if zero_point is None else zero_point.t(),
            bias=self.bias,
            input_order=self.input_order,
            quantizes_input=self._quantizes_input,
            input_scale=self.input_scale,
        )

    def dequantize(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """A new out_features x in_features tensor of the weights that the layer stands for."""
        weight: Tensor = torch.ops.gemmsmith.dequantize(*self._weights(), dtype)
        return weight if self.input_order is None else weight[:, self.input_order.argsort()]

    @property
    def weight(self) -> Tensor:
        """Keeps modules correct, though slow, that reach into their linear layers. It has the bias's dtype."""
        return self.dequantize(torch.float32 if self.bias is None else self.bias.dtype)

    def forward(self, x: Tensor, *, gate: Tensor | None = None, residual: Tensor | None = None) -> Tensor:
        """`gate` and `residual` have the shape of the result."""
        x = _epilogue.autocast(x)
        if _epilogue.is_transformed():
            return _epilogue.unfused(x, self.dequantize(x.dtype), self.bias, gate, residual, self.activation)
        if self.input_order is not None and x.shape[-1:] == (self.in_features,):
            x = x.index_select(-1, self.input_order)
        keeps = _epilogue.needs_pre_activation(self.activation, gate, x)
        out: Tensor = torch.ops.gemmsmith.quantized_linear.default(
            x,
            self.bias,
            gate,
            residual,
            self.activation,
            keeps,
            *self._weights(),
            self._quantizes_input,
            self.input_scale,
        )[0]
        return out

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, weights={self._type or None}, bias={self.bias is not None}, activation={self.activation}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """A change of dtype reaches only the bias, and a change of device packs the weights anew."""
        before = {name: getattr(self, name) for name in _BUFFERS if name != "bias"}
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        device = self.packed.device
        for name, old in before.items():
            if old is not None and getattr(self, name).dtype is not old.dtype:
                setattr(self, name, old.to(device))
        if device.type == "meta":
            for name in _BUFFERS[1:]:
                setattr(self, name, None)
        elif self.scale is not None and device != before["packed"].device:
            self._adopt(self._stored(), device)
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        if self.scale is not None:
            destination.update({prefix + key: tensor for key, tensor in self._stored().state().items()})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Takes any saved layer of the same size, whatever its kind of weights."""
        own = {key.removeprefix(prefix): tensor for key, tensor in state_dict.items() if key.startswith(prefix)}
        state = {key: tensor for key, tensor in own.items() if key in REQUIRED_KEYS + OPTIONAL_KEYS}
        unexpected_keys.extend(prefix + key for key in own if key not in state)
        if missing := [prefix + key for key in REQUIRED_KEYS if key not in state]:
            missing_keys.extend(missing)
            return
        stays_put = not self.packed.is_meta and not local_metadata.get("assign_to_params_buffers")
        try:
            self._adopt(Stored.from_state(state), (self.packed if stays_put else state["values"]).device)
        except ValueError as error:
            error_msgs.append(f"{prefix}{error}")
