"""Draws the README's picture from the results of measure.py: whole jobs, and drawn products. It needs matplotlib."""

from typing import NamedTuple

from matplotlib import pyplot, ticker
from matplotlib.axes import Axes
from measure import ROOT
from results import jobs_of, parsed, result_of

_GPU, _CPU = "tab:blue", "tab:orange"


class Job(NamedTuple):
    title: str
    run: str
    work: str
    way: str

    def speed(self) -> float:
        (speed,) = (float(row[3]) for row in jobs_of(self.run) if row[:2] == (self.work, self.way))
        return speed


_JOBS = (
    Job("Llama decoding, 4-bit weights", "gpu_torch_decode", "batch 1, merged", "4-bit weights"),
    Job("Llama prompt, FP8", "gpu_torch_models", "Llama x8, prefill 4096", "fp8"),
    Job("Llama prompt, bf16", "gpu_torch_models", "Llama x8, prefill 4096", "float"),
    Job("Llama training, FP8", "gpu_torch_models", "Llama x4, training 8192", "fp8 training"),
    Job("Llama training, bf16", "gpu_torch_models", "Llama x4, training 8192", "float"),
    Job("Qwen3 with experts, training", "gpu_torch_models", "Qwen3-MoE x3, training 8192", "float"),
    Job("ViT-B inference, f32", "gpu_torch_encoders", "ViT-B f32, 64 images", "enable()"),
    Job("BERT training, f32", "gpu_torch_encoders", "BERT f32, training 32 x 128", "enable()"),
    Job("SmolLM2 decoding, 4-bit weights", "cpu_torch_small", "SmolLM2-135M f32, one token", "int4"),
)


def draw_jobs(axes: Axes) -> None:
    colours = [_GPU if job.run.startswith("gpu") else _CPU for job in _JOBS]
    axes.bar_label(axes.barh([job.title for job in _JOBS], [job.speed() for job in _JOBS], color=colours), fmt=" %.2f")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_title("Whole jobs, over stock PyTorch")


def draw_products(axes: Axes) -> None:
    on_gpu = [row["peers"][0]["ratio"] for row in result_of("gpu_untuned_drawn_everyday")["rows"]]
    on_cpu = [float(ratio) for (ratio,) in parsed("cpu_blas_drawn_everyday", r"\S+ +([\d.]+) +us:.*")]
    for ratios, colour, label in ((on_gpu, _GPU, "H100, over cuBLAS"), (on_cpu, _CPU, "Zen 3, over the fastest BLAS")):
        axes.plot([rank / (len(ratios) - 1) for rank in range(len(ratios))], sorted(ratios), color=colour, label=label)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter(ticker.ScalarFormatter())
    axes.set(title="Everyday products, drawn at random", xlabel="each product, from our worst to our best", xticks=[])
    axes.legend(frameon=False)


if __name__ == "__main__":
    with pyplot.rc_context({"svg.fonttype": "none", "font.size": 9}):
        figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 2.9), layout="constrained")
        draw_jobs(left)
        draw_products(right)
        figure.savefig(ROOT / "docs" / "speed.svg", metadata={"Date": None, "Creator": None})
