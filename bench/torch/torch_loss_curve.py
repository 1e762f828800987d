"""Trains a small Llama on the bytes of real text, in bf16 and in FP8, and writes each run's loss as CSV.

The text is the source of Python's standard library unless you give another. No byte is seen twice, so the loss is
also that on unseen text. `--plot` draws a CSV that was written before, and needs matplotlib.
"""

import argparse
import csv
import statistics
import sysconfig
from pathlib import Path

import gemmsmith
import torch
import transformers
from torch import Tensor
from torch_timing import default_device

LENGTH = 256


def windows_of(text: Path | None, count: int) -> Tensor:
    library = Path(sysconfig.get_path("stdlib"))
    files = (
        [text]
        if text
        else [path for path in sorted(library.rglob("*.py")) if "-packages" not in str(path.relative_to(library))]
    )
    data = bytearray().join(path.read_bytes() for path in files)
    if len(data) < count * LENGTH:
        raise SystemExit(f"the text has {len(data)} bytes, but these steps take {count * LENGTH}")
    return torch.frombuffer(data, dtype=torch.uint8).unfold(0, LENGTH, LENGTH)


def train(windows: Tensor, seed: int, is_fp8: bool, options: argparse.Namespace) -> list[float]:
    torch.manual_seed(seed)
    width, steps = options.width, options.steps
    sizes = {"hidden_size": width, "intermediate_size": 3 * width, "num_attention_heads": width // 64}
    with windows.device:
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=256, num_hidden_layers=2, **sizes))
        batches = torch.randperm(len(windows))[: steps * options.batch].view(steps, -1)
    if is_fp8:
        gemmsmith.torch.convert(model, training="fp8", include=["layers"])
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 50, 1 - 0.9 * step / steps))
    losses = []
    for batch in batches:
        tokens = windows[batch].long()
        with torch.autocast(windows.device.type, torch.bfloat16):
            loss = model(tokens, labels=tokens, use_cache=False).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        losses.append(loss.detach())
    return torch.stack(losses).tolist()


def measure(options: argparse.Namespace) -> None:
    windows = windows_of(options.text, options.steps * options.batch).to(default_device())
    curves = {}
    for seed in range(options.seeds):
        for kind in ("bf16", "fp8"):
            curves[f"{kind} seed {seed}"] = losses = train(windows, seed, kind == "fp8", options)
            print(f"{kind:<4} seed {seed}: {statistics.mean(losses[-50:]):.4f} over the last 50 steps", flush=True)
    with options.csv.open("w", newline="") as file:
        rows = ([f"{loss:.4f}" for loss in row] for row in zip(*curves.values(), strict=True))
        csv.writer(file, lineterminator="\n").writerows([list(curves), *rows])


def plot(source: Path, picture: Path) -> None:
    from matplotlib import pyplot

    with source.open(newline="") as file:
        columns = list(zip(*csv.reader(file), strict=True))
    figure, axes = pyplot.subplots(figsize=(7, 3.5), layout="constrained")
    for name, *losses in columns:
        means = torch.tensor(list(map(float, losses))).unfold(0, 10, 10).mean(1)
        style = {"color": "C1", "linestyle": "--"} if name.startswith("fp8") else {"color": "C0"}
        axes.plot(range(10, 10 * len(means) + 1, 10), means, linewidth=1, label=name, **style)
    axes.set(xlabel="step", ylabel="loss for each byte, mean of 10 steps", ylim=(None, 3.5))
    axes.legend(ncols=len(columns) // 2)
    with pyplot.rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--plot", type=Path, help="the picture to write")
    parser.add_argument("--text", type=Path)
    for name, default in (("steps", 500), ("seeds", 3), ("batch", 32), ("width", 512)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    plot(options.csv, options.plot) if options.plot else measure(options)
