"""Introduces the library to the Python environment around it."""

import contextlib
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

import threadpoolctl

from gemmsmith import _gemmsmith


def nvrtc_folders() -> list[Path]:
    """Those of NVIDIA's pip packages, which are not on the loader's path."""
    places = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib")
    return [
        path for folder in sys.path for place in places if os.access(path := Path(folder, place).absolute(), os.R_OK)
    ]


def point_to_nvrtc() -> None:
    """Without such a package, the library looks for a toolkit."""
    for folder in nvrtc_folders():
        _gemmsmith.look_for_nvrtc_in(os.fsencode(folder))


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


_QUANTIZERS = "transformers.quantizers.auto"


def _register_quantizer() -> None:
    with contextlib.suppress(ImportError):  # A PyTorch that is too old for us must not stop transformers.
        importlib.import_module("gemmsmith.torch._transformers.quantizer")


class _AfterQuantizers:
    """A finder that registers our quantiser once transformers has imported its own."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != _QUANTIZERS or (spec := PathFinder.find_spec(name, path)) is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            _register_quantizer()

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def introduce_to_transformers() -> None:
    """Lets from_pretrained() load quantised models, without importing transformers or PyTorch, which takes seconds."""
    if _QUANTIZERS in sys.modules:
        _register_quantizer()
    else:
        sys.meta_path.insert(0, _AfterQuantizers())
