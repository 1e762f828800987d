"""The linear layer with weights of 4 or 8 bits."""

import abc
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from gemmsmith.torch._formats import foreign
from gemmsmith.torch._formats.rounding import Scheme, Weights, rounded
from gemmsmith.torch._formats.stored import ALWAYS, NEVER, Stored
from gemmsmith.torch._layers.layer import Layer, activation_after
from gemmsmith.torch._layers.quantized_saving import QuantizedSaving
from gemmsmith.torch._operators.activations import Activation
from gemmsmith.torch._weight.tensor import kind_of


def check_linear(linear: object) -> None:
    if not isinstance(linear, nn.Linear | Layer) or isinstance(linear, QuantizedSaving):
        raise TypeError(f"linear is a {type(linear).__name__}, but must be an nn.Linear with float weights")


class Quantized(QuantizedSaving):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        activation: Activation | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        nn.Module.__init__(self)
        self.in_features, self.out_features = in_features, out_features
        self._parameters["bias"] = None
        self._await(torch.empty(0, device=device).device, dtype)
        self._set_activation(activation)

    def _quantize(self, weight: Tensor, scheme: Scheme) -> None:
        """`weight` is n x k."""
        stored = rounded(weight.detach(), scheme)
        if weight.is_meta:
            self._scheme = tuple(scheme)
            self._await(weight.device, weight.dtype, stored)
        else:
            self._hold(stored, weight.device, weight.dtype)

    def _copy_bias(self, bias: Tensor | None, device: torch.device) -> None:
        if bias is not None:
            self._parameters["bias"] = nn.Parameter(bias.detach().to(device, copy=True), requires_grad=False)

    def dequantize(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """A new out_features x in_features tensor of the weights that the layer stands for."""
        weight, format, _ = self.operands()
        if format is None:
            return weight.detach().to(dtype, copy=True)
        return torch.ops.gemmsmith.dequantize.default(weight, format, dtype)  # type: ignore[no-any-return]

    def kind(self) -> str | None:
        """The name that convert() has for its weights, such as "int4", or None if it holds no quantised weight."""
        return kind_of(self.weight)

    reset_parameters = nn.Linear.reset_parameters

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, weights={self.kind()}, bias={self.bias is not None}, activation={self.activation}"


class QuantizedLinear(Quantized, nn.Linear, metaclass=abc.ABCMeta):
    """activation(x W^T + bias) * gate + residual in one kernel, with constant weights of 4 or 8 bits.

    The constructor makes a layer without weights, for load_state_dict() to fill. The from_* functions make whole ones.
    It is an instance of nn.Linear only if it has no activation.
    """

    # For each layer of a compiled model, Dynamo guards every base class that it passes on its way to these.
    forward, operands, _rows_are_outputs = Layer.forward, Layer.operands, True  # type: ignore[assignment]

    @classmethod
    def from_linear(
        cls,
        linear: nn.Linear,
        weights: Weights,
        *,
        group_size: int = 128,
        activation: Activation | None = None,
        activations: Literal["int8"] | None = None,
    ) -> Self:
        """Quantises without calibration. A FusedLinear keeps its activation.

        "int4" has a scale and a zero point for each `group_size` inputs, and "mxfp4" and "nvfp4" a scale for each 32
        and 16, all chosen for the least error. "int8" and "fp8" have a scale for each output. "fp8" also quantises the
        input, and so may integer weights with `activations="int8"`.
        """
        check_linear(linear)
        n, k = linear.weight.shape
        layer = cls(k, n, activation=activation_after(linear, activation), device=linear.weight.device)
        layer._quantize(linear.weight, Scheme(weights, group_size, activations))
        layer._copy_bias(linear.bias, linear.weight.device)
        return layer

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
        stored = foreign.read_gptq(qweight, qzeros, scales, g_idx, bits, group_size, checkpoint_format)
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
        stored = foreign.read_awq(qweight, qzeros, scales, group_size)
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
        weights have blocks. Without `quantize_input` they keep their precision.
        """
        if input_scale is not None and input_scale.numel() == 1:
            input_scale = input_scale.reshape(())
        stored = foreign.read_fp8(weight, weight_scale)
        stored = stored._replace(
            bias=bias, quantizes_input=ALWAYS if quantize_input else NEVER, input_scale=input_scale
        )
        return cls._holding(stored, activation)

    @classmethod
    def _holding(cls, stored: Stored, activation: Activation | None) -> Self:
        (n, k), device = stored.shape, stored.values.device
        stored.check(n)
        layer = cls(k, n, activation=activation, device=device)
        layer._hold(stored.within_float16(), device, (stored.scale if stored.bias is None else stored.bias).dtype)
        layer._copy_bias(stored.bias, device)
        return layer


@QuantizedLinear.register
class ActivatedQuantizedLinear(Quantized):
    """A QuantizedLinear with an activation."""


Quantized._classes = (QuantizedLinear, ActivatedQuantizedLinear)
