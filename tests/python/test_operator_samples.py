"""PyTorch's own samples of each operator give the same results and gradients under enable()."""

import pytest
import torch
from gemmsmith.torch import counters, enable

NAMES = ["mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "matmul", "nn.functional.linear"]
DTYPES = [torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.complex64]


def operators(name):
    from torch.testing._internal.common_methods_invocations import op_db  # It takes ten seconds.

    found = [operator for operator in op_db if operator.name == name]
    assert found
    return found


def run(operator, operands, keywords):
    """The result, and the gradient of each operand."""
    operands = [operand.detach().requires_grad_() for operand in operands]
    result = operator(*operands, **keywords)
    weights = torch.arange(result.numel(), device=result.device).reshape(result.shape) % 5 - 2
    return result, *torch.autograd.grad(result, operands, weights.to(result.dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_samples_agree(device, name, dtype):
    wide = torch.complex128 if dtype.is_complex else torch.float64
    for operator in operators(name):
        counters(reset=True)
        for sample in operator.sample_inputs(device, dtype):
            for variant in (sample, sample.noncontiguous()):
                operands = [variant.input, *variant.args]
                with enable():
                    actual = run(operator, operands, variant.kwargs)
                # Stock PyTorch rounds a narrow type's partial results, so it gives the reference in double precision.
                exact = run(operator, [operand.to(wide) for operand in operands], variant.kwargs)
                for ours, theirs in zip(actual, exact, strict=True):
                    assert ours.dtype is dtype
                    scale = max([1, *theirs.abs().flatten().tolist()])
                    torch.testing.assert_close(ours.to(wide), theirs, rtol=0, atol=8 * torch.finfo(dtype).eps * scale)
        assert counters().gemmsmith
        assert not counters().pytorch, operator.name


def test_scaled_mm_samples_agree(device):
    (operator,) = operators("torch._scaled_mm")
    counters(reset=True)
    for sample in operator.sample_inputs(device, torch.float8_e4m3fn):
        for out_dtype in (torch.bfloat16, None):
            expected = operator(sample.input, *sample.args, out_dtype=out_dtype)
            with enable():
                actual = operator(sample.input, *sample.args, out_dtype=out_dtype)
            assert actual.dtype is expected.dtype
            largest = expected.float().nan_to_num(0, 0, 0).abs().max().item()
            tolerances = {"rtol": torch.finfo(actual.dtype).eps, "atol": largest * 2**-10}
            torch.testing.assert_close(actual.float(), expected.float(), equal_nan=True, **tolerances)
    assert counters().gemmsmith["_scaled_mm"] > 0
    assert not counters().pytorch
