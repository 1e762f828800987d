"""PyTorch's settings, as keywords of the compiled module."""

import ctypes
import os
from pathlib import Path
from typing import Any

import torch

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import CPU
from gemmsmith._frameworks.torch_replay import Recorder
from gemmsmith._settings import may_be_tuned

# The public properties take several times as long, which a small product would feel.
_precision_of = torch._C._get_fp32_precision_getter
_is_deterministic = torch._C._get_deterministic_algorithms

LIBTORCH = ctypes.PyDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"))
# at::NoTF32Guard, which linear algebra and its gradients hold on their thread, has no Python binding.
_forbids_narrowing = LIBTORCH["_ZN2at11NoTF32Guard19should_disable_tf32Ev"]
_forbids_narrowing.restype = ctypes.c_bool

# Thinner or smaller products gain nothing from narrow inputs, and PyTorch's libraries often keep their precision.
_LEAST_NARROWED_EXTENT = 8
_LEAST_NARROWED_MULTIPLY_ADDS = 2**24


def current_settings(device: int, is_f32: bool) -> tuple[int, bool, str | None]:
    """The CPU's threads or the current GPU, whether results must repeat, and how far float32 may be narrowed."""
    math = None
    if is_f32:
        precision = _precision_of("mkldnn" if device == CPU else "cuda", "matmul")
        if precision in ("tf32", "bf16") and not _forbids_narrowing():
            math = precision if device != CPU or torch._C._get_mkldnn_enabled() else None
    return torch.get_num_threads() if device == CPU else torch._C._cuda_getDevice(), _is_deterministic(), math


def keywords_for(recorder: Recorder, m: int, n: int, k: int, batch: int = 1) -> dict[str, Any]:
    threads, is_deterministic, math = recorder.settings
    keywords: dict[str, Any] = {}
    if recorder.device == CPU:
        keywords["max_processors"] = min(threads, _gemmsmith.num_threads())
    elif os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        math = None
    if math and min(m, n, k) >= _LEAST_NARROWED_EXTENT and m * n * k * batch >= _LEAST_NARROWED_MULTIPLY_ADDS:
        keywords["math"] = math
    # PyTorch promises the same bits from the same program, which a plan gives. Only timings can change the plan.
    if is_deterministic and may_be_tuned():
        keywords["reproducibility"] = "invariant"
    return keywords
