"""Introduces the library to the Python environment around it."""

import os
import sys
from pathlib import Path

import threadpoolctl

from gemmsmith import _gemmsmith


def point_to_nvrtc() -> None:
    """NVIDIA's pip packages are not on the loader's path. Without one, the library looks for a toolkit."""
    for folder in sys.path:
        for place in ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"):
            if os.access(path := Path(folder, place).absolute(), os.R_OK):
                _gemmsmith.look_for_nvrtc_in(os.fsencode(path))


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = "blas"
    internal_api = "gemmsmith"
    filename_prefixes = ("_gemmsmith",)

    def get_num_threads(self) -> int:
        return _gemmsmith.num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        _gemmsmith.set_num_threads(num_threads)

    def get_version(self) -> str:
        return _gemmsmith.version()


def register_threads() -> None:
    threadpoolctl.register(_Controller)
