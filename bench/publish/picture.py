"""Draws the README's picture: whole jobs on the left, and everyday products on the right, all untuned."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from results import jobs_of, parsed, result_of

_WIDTH, _TOP, _ROW = 900, 44, 24
_GPU, _CPU, _INK = "#1f6fb2", "#d9822b", "#444"


class Job(NamedTuple):
    title: str
    run: str
    work: str
    way: str


_JOBS = (
    Job("Llama decoding, 4-bit weights", "gpu_torch_decode", "batch 1, merged", "4-bit weights"),
    Job("Llama decoding, bf16", "gpu_torch_decode", "batch 1, merged", "enable()"),
    Job("Llama prompt, FP8", "gpu_torch_models", "Llama x8, prefill 4096", "fp8"),
    Job("Llama prompt, bf16", "gpu_torch_models", "Llama x8, prefill 4096", "enable()"),
    Job("ViT-B inference, f32", "gpu_torch_models", "ViT-B f32, 64 images", "enable()"),
    Job("BERT training, f32", "gpu_torch_models", "BERT f32, training 32 x 128", "enable()"),
    Job("GPT-2 training, bf16", "gpu_torch_training", "8 x 1024 tokens", "enable()"),
    Job("SmolLM2 decoding, 4-bit weights", "cpu_torch_small", "SmolLM2-135M f32, one token", "int4"),
)
_BOTTOM = _TOP + _ROW * len(_JOBS)


def _text(x: float, y: float, words: str, anchor: str = "start", colour: str = _INK) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="{colour}"/>'


def _bars(left: int = 215, pixels_per_unit: int = 90) -> Iterator[str]:
    yield _text(12, 24, "Whole jobs, over stock PyTorch")
    for index, job in enumerate(_JOBS):
        (speed,) = (float(row[3]) for row in jobs_of(job.run) if row[:2] == (job.work, job.way))
        y, width = _TOP + _ROW * index, speed * pixels_per_unit
        colour = _GPU if job.run.startswith("gpu") else _CPU
        yield _text(left - 8, y + 13, job.title, "end")
        yield f'<rect x="{left}" y="{y}" width="{width:.0f}" height="16" fill="{colour}"/>'
        yield _text(left + width + 6, y + 13, f"{speed:.2f}")
    yield _line(left + pixels_per_unit, _TOP - 6, left + pixels_per_unit, _BOTTOM, _INK)
    yield _text(left + pixels_per_unit, _BOTTOM + 16, "same speed", "middle")


def _curves(left: int = 520, right: int = _WIDTH - 16) -> Iterator[str]:
    on_gpu = [row["peers"][0]["ratio"] for row in result_of("gpu_untuned_everyday")["rows"]]
    on_cpu = [float(ratio) for (ratio,) in parsed("cpu_blas_everyday", r"\S+ +([\d.]+) +us:.*")]
    ratios = [*on_gpu, *on_cpu]
    octaves = range(math.floor(math.log2(min(ratios))), math.ceil(math.log2(max(ratios))) + 1)

    def height(ratio: float) -> float:
        return _BOTTOM - (math.log2(ratio) - octaves[0]) / (len(octaves) - 1) * (_BOTTOM - _TOP)

    yield _text(left - 30, 24, "Everyday products, over the vendor's library")
    yield _text((left + right) / 2, _BOTTOM + 16, "each product, from our worst to our best", "middle")
    for level in (2.0**octave for octave in octaves):
        yield _line(left, height(level), right, height(level), _INK if level == 1 else "#ddd")
        yield _text(left - 6, height(level) + 4, f"{level:g}", "end")
    series = ((on_gpu, _GPU, "H100, over cuBLAS"), (on_cpu, _CPU, "One Zen 3 thread, over the fastest BLAS"))
    for index, (values, colour, title) in enumerate(series):
        step = (right - left) / (len(values) - 1)
        points = " ".join(f"{left + step * rank:.1f},{height(value):.1f}" for rank, value in enumerate(sorted(values)))
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield _text(left + 8, height(2.0 ** octaves[-1 - index]) + 18, title, colour=colour)


def picture() -> str:
    size = f'width="{_WIDTH}" height="{_BOTTOM + 28}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *_bars(), *_curves(), "</svg>\n"])
