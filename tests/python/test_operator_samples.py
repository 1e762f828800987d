"""PyTorch's own samples of each operator give the same results and gradients under enable()."""

import pytest
import torch
from gemmsmith.torch import counters, disable, enable
from models import precision, relative_error
from torch.utils import _pytree as pytree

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


# Every operator whose samples, or their gradients, reach a product.
COMPOSITES = [
    *("__rmatmul__", "addbmm", "cdist", "cholesky_inverse", "cholesky_solve", "corrcoef", "cov"),
    *("einsum", "inner", "matrix_exp", "nn.functional.bilinear", "ormqr", "pinverse", "tensordot", "triangular_solve"),
    *(f"linalg.{name}" for name in ("cholesky", "det", "eig", "eigh", "householder_product", "inv")),
    *(f"linalg.{name}" for name in ("lstsq", "lu", "lu_factor", "lu_solve", "matrix_power", "multi_dot")),
    *(f"linalg.{name}" for name in ("pinv", "qr", "slogdet", "solve", "solve_triangular", "svd")),
    *(f"linalg.{name}" for name in ("svdvals", "tensorinv", "tensorsolve")),
]


def outputs_and_gradients(operator, sample, dtype):
    def leaf(x):
        return x.detach().to(dtype).requires_grad_() if isinstance(x, torch.Tensor) and x.is_floating_point() else x

    operands = pytree.tree_map(leaf, (sample.input, *sample.args))
    results = pytree.tree_leaves(sample.output_process_fn_grad(operator(*operands, **sample.kwargs)))
    results = [one.abs() if one.is_complex() else one for one in results if one.requires_grad]
    leaves = [one for one in pytree.tree_leaves(operands) if isinstance(one, torch.Tensor) and one.requires_grad]
    # Squares do not depend on the signs that a decomposition is free to choose.
    loss = sum(
        (one.square() * (torch.arange(one.numel(), device=one.device) % 5).view(one.shape)).sum() for one in results
    )
    gradients = torch.autograd.grad(loss, leaves, materialize_grads=True) if results else []
    return torch.cat([one.detach().abs().flatten().double() for one in (*results, *gradients)] or [torch.zeros(0)])


@pytest.mark.parametrize("name", NAMES + COMPOSITES)
def test_errors_are_those_of_stock_under_each_precision(device, name):
    counters(reset=True)
    for operator in operators(name):
        if "singular" in operator.variant_test_name:
            continue
        samples = [sample for sample in operator.sample_inputs(device, torch.float32)]
        exact = [
            outputs_and_gradients(operator, sample, torch.float64) for sample in samples[:: len(samples) // 12 + 1]
        ]
        for setting in ("highest", "high", "medium"):
            errors = {disable: 0, enable: 0}
            for sample, wanted in zip(samples[:: len(samples) // 12 + 1], exact, strict=True):
                for context in errors if wanted.norm() > 0 else ():
                    with precision(setting), context():
                        errors[context] += relative_error(
                            outputs_and_gradients(operator, sample, torch.float32), wanted
                        )
            assert errors[enable] <= 4 * errors[disable] + torch.finfo().eps, (setting, operator.variant_test_name)
    assert not counters().pytorch
