"""Every test runs on each device present. `-k cuda` selects those of the GPU."""

import os
import sys
from pathlib import Path

# JAX would take most of the GPU's memory for itself.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Threads that spin take the cores from other tests.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# Without bytecode, each process that a test starts would compile PyTorch and transformers again, for up to 15 seconds.
if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
    sys.dont_write_bytecode = False
    sys.pycache_prefix = os.environ["PYTHONPYCACHEPREFIX"] = str(Path(__file__).parents[2] / "build" / "bytecode")

import gemmsmith
import pytest
import torch
from kits import KITS


def skip_unless_present(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    skip_unless_present(request.param)
    return request.param


@pytest.fixture(params=["cuda"])
def gpu(request):
    skip_unless_present(request.param)
    return request.param


def make_kit(name):
    library, device = name.split("-")
    skip_unless_present(device)
    return KITS[library](device)


@pytest.fixture(params=["numpy-cpu", "torch-cpu", "jax-cpu", "torch-cuda", "cupy-cuda", "jax-cuda"])
def kit(request):
    return make_kit(request.param)


@pytest.fixture(params=["numpy-cpu", "torch-cpu", "torch-cuda", "cupy-cuda"])
def mutable_kit(request):
    return make_kit(request.param)


@pytest.fixture
def enabled(monkeypatch):
    """Every GPU then takes the calls that an H100 does."""
    monkeypatch.setattr("gemmsmith.torch._enable.launch._is_measured", lambda device: True)
    gemmsmith.torch.counters(reset=True)
    with gemmsmith.torch.enable():
        yield


@pytest.fixture
def dequantizations(monkeypatch):
    """A list with an entry for each time that a weight has been made into floats."""
    from gemmsmith.torch._formats.stored import Stored

    calls, dequantize = [], Stored.dequantize
    monkeypatch.setattr(Stored, "dequantize", lambda self, dtype: calls.append(self.shape) or dequantize(self, dtype))
    return calls


@pytest.fixture
def tuning_file(tmp_path):
    path = tmp_path / "tuning.txt"
    gemmsmith.configure(tuning_file=path)
    yield path
    gemmsmith.configure(tuning_file="")
