"""enable() narrows float32, and fixes the order of sums, only as far as PyTorch's settings say."""

import os
import subprocess
import sys

import gemmsmith
import pytest
import torch
from gemmsmith.torch import counters, disable, enable
from models import precision, relative_error

# PyTorch asks for it before it multiplies deterministically.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def planned(tmp_path):
    """Returns the problems that a function plans, as the record file spells them."""

    def problems(function):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.txt"
        gemmsmith.configure(record_file=path)
        function()
        lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
        assert lines
        return lines

    yield problems
    gemmsmith.configure(record_file="")


def test_settings_reach_the_plan(device, enabled, planned):
    a, identity = torch.full((256, 256), 1 + 2**-20, device=device), torch.eye(256, device=device)
    for _ in range(2):
        with precision("high"):
            assert device == "cpu" or (a @ identity).eq(1).all()
        assert torch.equal(a @ identity, a)
    with precision("high"):
        assert "math=tf32" in planned(lambda: a @ identity)[0]
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        assert device == "cuda" or "processors=1" in planned(lambda: a @ identity)[0]
    finally:
        torch.set_num_threads(threads)


def guarded_functions(device):
    """Each takes a dtype. PyTorch keeps float32's precision in them under every setting."""
    a, g, v = (torch.randn(shape, device=device) for shape in ((256, 256), (256, 256), (256,)))
    near = a / 32 + 2 * torch.eye(256, device=device)
    positive, linalg = near @ near.T, torch.linalg

    def gradient(function, x, dtype):
        x = x.to(dtype).detach().requires_grad_()
        return torch.autograd.grad(function(x), x, g.to(dtype))[0]

    return {
        "mv": lambda dtype: a.to(dtype) @ v.to(dtype),
        "addmv": lambda dtype: torch.addmv(v.to(dtype), a.to(dtype), v.to(dtype)),
        "matrix_exp": lambda dtype: linalg.matrix_exp(a.to(dtype) / 8),
        "matrix_power": lambda dtype: linalg.matrix_power(near.to(dtype), 5),
        "pinv": lambda dtype: linalg.pinv(near.to(dtype)),
        "cholesky": lambda dtype: gradient(linalg.cholesky, positive, dtype),
        "inv": lambda dtype: gradient(linalg.inv, near, dtype),
        "solve": lambda dtype: gradient(lambda x: linalg.solve(x, g.to(dtype)), near, dtype),
    }


@pytest.mark.parametrize("setting", ["high", "medium"])
def test_linear_algebra_keeps_its_precision(device, planned, setting):
    for name, function in guarded_functions(device).items():
        exact = function(torch.float64)
        with precision(setting):
            stock = relative_error(function(torch.float32), exact)
            with enable():
                assert relative_error(function(torch.float32), exact) < 4 * stock, name
                if name in (
                    "mv",
                    "matrix_exp",
                    "matrix_power",
                    "pinv",
                    "cholesky",
                ):  # Even where narrowing is no faster.
                    assert not any("math=" in line for line in planned(lambda f=function: f(torch.float32))), name


def test_nvidias_override_forbids_tf32(gpu):
    program = """if True:
        import gemmsmith, torch
        torch.set_float32_matmul_precision("high")
        gemmsmith.torch.enable()
        a = torch.full((512, 512), 1 + 2**-20, device="cuda")
        assert torch.equal(a @ torch.eye(512, device="cuda"), a) and gemmsmith.torch.counters().gemmsmith"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"NVIDIA_TF32_OVERRIDE": "0"}, check=True)


@pytest.mark.parametrize("is_tuned", [False, True])
def test_deterministic_mode_fixes_the_order_only_against_tuning(enabled, deterministic, planned, monkeypatch, is_tuned):
    monkeypatch.setattr(gemmsmith._settings, "_has_tuned", False)
    gemmsmith.configure(online_tuning=is_tuned)
    gemmsmith.configure(online_tuning=False)
    a = torch.ones(32, 32)
    assert ("invariant" in planned(lambda: a @ a)[0]) == is_tuned


@pytest.mark.parametrize("mode", ["deterministic", "invariant"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_long_sums_are_as_accurate_as_cublas(gpu, deterministic, mode, dtype):
    a, b = (torch.rand(1 << 20, 64, device=gpu).to(dtype) for _ in range(2))
    exact = a.double().t() @ b.double()
    with disable():
        stock = relative_error(torch.mm(a.t(), b, out_dtype=torch.float32), exact)
    assert relative_error(gemmsmith.matmul(a.t(), b, dtype="float32", reproducibility=mode), exact) <= 4 * stock
    counters(reset=True)
    with enable():
        first, second = (torch.mm(a.t(), b, out_dtype=torch.float32) for _ in range(2))
    assert counters().gemmsmith == {"mm": 2}
    assert torch.equal(first, second)
    assert relative_error(first, exact) <= 4 * stock
