"""Moves NumPy's arrays into each framework and back. Test data are small integers, so that results are exact."""

import ml_dtypes
import numpy as np
import pytest
import torch

RANDOM = np.random.default_rng(0)


def integers(*shape, dtype=np.float32, low=-3, high=4):
    values = RANDOM.integers(low, high, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * RANDOM.integers(low, high, shape)
    return np.asarray(values).astype(dtype)


def spread(table, group, shape):
    """A table with an entry for each group, as one with an entry for each element."""
    return table.repeat(group[0], -2).repeat(group[1], -1)[..., : shape[-2], : shape[-1]]


class Kit:
    def __init__(self, device):
        self.device = device

    def check(self, result, expected):
        assert isinstance(result, type(self.put(np.zeros(1, np.float32))))
        result = self.get(result)
        assert result.shape == np.shape(expected)
        np.testing.assert_array_equal(result.astype(complex), np.asarray(expected).astype(complex))


class NumPyKit(Kit):
    def put(self, array):
        return np.array(array)

    def get(self, array):
        return array


class TorchKit(Kit):
    def put(self, array):
        array = np.array(array, order="C")
        bits = torch.from_numpy(array.reshape(-1).view(np.uint8)) if array.size else torch.empty(0, dtype=torch.uint8)
        dtype = getattr(torch, array.dtype.name)
        return (bits.view(dtype) if array.size else bits.to(dtype)).reshape(array.shape).to(self.device)

    def get(self, tensor):
        assert tensor.device.type == self.device
        name = str(tensor.dtype).removeprefix("torch.")
        if hasattr(ml_dtypes, name):
            return tensor.cpu().float().numpy().astype(getattr(ml_dtypes, name))
        return tensor.cpu().numpy()


class CuPyKit(Kit):
    def __init__(self, device):
        super().__init__(device)
        self.cupy = pytest.importorskip("cupy")

    def put(self, array):
        if array.dtype.name.startswith("float8"):
            pytest.skip("CuPy has no FP8")
        return self.cupy.asarray(array)

    def get(self, array):
        return array.get()


class JaxKit(Kit):
    def __init__(self, device):
        super().__init__(device)
        self.jax = pytest.importorskip("jax")
        self.jax.config.update("jax_enable_x64", True)
        try:
            self.place = self.jax.devices(device)[0]
        except RuntimeError:
            pytest.skip("JAX has no plug-in for the GPU")

    def put(self, array):
        return self.jax.device_put(array, self.place)

    def get(self, array):
        assert array.devices() == {self.place}
        return np.asarray(array)


KITS = {"numpy": NumPyKit, "torch": TorchKit, "cupy": CuPyKit, "jax": JaxKit}
