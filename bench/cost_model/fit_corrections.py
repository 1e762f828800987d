"""Fits the corrections of the CUDA cost models to the traits that fit_cost_model wrote, and writes their weights.

Every fifth problem is held out, to show how the fit does on others. With --only, the other corrections keep their
weights, so the timings need cover only some kernels.
"""

import argparse
import itertools
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

KERNELS = 5
WIDTHS = (48, 24, 1)


@dataclass
class Contests:
    """A row for each problem and a column for each of its timings, in microseconds."""

    numbers: Tensor
    measured: Tensor  # Zero past a problem's last timing.
    estimated: Tensor
    corrected_part: Tensor
    kernels: Tensor  # The correction's number, or -1.
    traits: Tensor

    def __getitem__(self, rows: Tensor) -> "Contests":
        return Contests(*(field[rows] for field in vars(self).values()))

    def losses(self) -> Tensor:
        """The logarithm of each timing's time over the fastest one's."""
        times = self.measured.where(self.measured > 0, self.measured.amax(1, keepdim=True))
        return (times / times.amin(1, keepdim=True)).log()


def read_contests(path: Path) -> Contests:
    lines = (line.split() for line in path.read_text().splitlines())
    problems = {
        int(number): torch.tensor([[float(word) for word in words[2:]] for words in timings])
        for number, timings in itertools.groupby(lines, lambda words: words[0])
    }
    table = nn.utils.rnn.pad_sequence(list(problems.values()), batch_first=True)
    measured, estimated, corrected_part, kernels = table[..., :4].unbind(2)
    kernels = kernels.where(measured > 0, -1)
    return Contests(torch.tensor(list(problems)), measured, estimated, corrected_part, kernels, table[..., 4:])


class Correction(nn.Module):
    """The network of src/cuda/common/correction.hpp, which here takes standardised traits."""

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.mean = mean
        self.scale = scale
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise((len(mean), *WIDTHS)))

    @classmethod
    def untrained(cls, traits: Tensor) -> "Correction":
        return cls(traits.mean(0), (traits.std(0) > 0) / traits.std(0).clamp(min=0.5))

    @classmethod
    def frozen(cls, numbers: Tensor, trait_count: int) -> "Correction":
        """From what numbers() gave."""
        correction = cls(torch.zeros(trait_count), torch.ones(trait_count)).requires_grad_(False)
        parts = [parameter.t() for parameter in correction.parameters()]
        for part, values in zip(parts, numbers.split([part.numel() for part in parts]), strict=True):
            part.copy_(values.view(part.shape))
        return correction

    def forward(self, traits: Tensor) -> Tensor:
        first, second, last = self.layers
        unbounded = last(second(first((traits - self.mean) * self.scale).relu()).relu()).squeeze(1)
        return torch.exp2(unbounded / (1 + unbounded.abs()))

    def numbers(self) -> list[float]:
        """Each layer's weights by input, and then its biases. The first layer takes over the standardising."""
        weights, biases, *later = self.parameters()
        weights = weights * self.scale
        return torch.cat([part.t().flatten() for part in (weights, biases - weights @ self.mean, *later)]).tolist()


def corrected(contests: Contests, corrections: list[Correction]) -> Tensor:
    factors = torch.ones_like(contests.estimated)
    for number, correction in enumerate(corrections):
        own = contests.kernels == number
        factors = factors.masked_scatter(own, correction(contests.traits[own]))
    return contests.estimated + (factors - 1) * contests.corrected_part


def loss_of(contests: Contests, estimates: Tensor) -> Tensor:
    """What a choice by slightly noisy estimates loses, and how far the estimates are off."""
    exists = contests.measured > 0
    logarithms = estimates.where(exists, 1).log()
    lost = contests.losses()
    chances = (-24 * logarithms).where(exists, -torch.inf).softmax(1)
    misses = logarithms - contests.measured.where(exists, 1).log()
    error = ((misses**2 + 0.0004).sqrt() * exists).sum(1) / exists.sum(1)
    return ((chances * (lost + 4 * lost**2)).sum(1) + error).mean()


def fit(contests: Contests, corrections: list[Correction], steps: int) -> None:
    optimizer = torch.optim.AdamW(nn.ModuleList(corrections).parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=steps)
    for _ in range(steps):
        batch = contests[torch.randint(len(contests.numbers), (96,))]
        optimizer.zero_grad()
        loss_of(batch, corrected(batch, corrections)).backward()
        optimizer.step()
        schedule.step()


def report(title: str, contests: Contests, estimates: Tensor) -> None:
    choices = estimates.where(contests.measured > 0, torch.inf).argmin(1, keepdim=True)
    lost = contests.losses().gather(1, choices)
    shares = (-lost).exp()
    print(
        f"{title}: on {len(shares)} problems the choice has {(-lost.mean()).exp():.3f} of the best kernel's speed;"
        f" {(shares < 0.9).sum()} are under 0.9, and {(shares < 0.8).sum()} under 0.8"
    )


def read_weights(path: Path) -> tuple[Tensor, ...]:
    return torch.tensor([float(number) for number in re.findall(r"(\S+)F,", path.read_text())]).chunk(KERNELS)


def write_weights(path: Path, corrections: list[Correction]) -> None:
    numbers = " ".join(f"{number:#.4g}F," for correction in corrections for number in correction.numbers())
    path.write_text(f"// Written by bench/cost_model/{Path(__file__).name}.\n{textwrap.fill(numbers, 120)}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traits", type=Path)
    parser.add_argument("weights", type=Path, help="src/cuda/common/corrections.inc")
    parser.add_argument("--steps", type=int, default=80000)
    parser.add_argument(
        "--only", type=int, nargs="+", default=range(KERNELS), choices=range(KERNELS), help="CorrectedKernel numbers"
    )
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    everything = read_contests(options.traits)
    fitted, held_out = everything[everything.numbers % 5 != 0], everything[everything.numbers % 5 == 0]
    report("before", held_out, held_out.estimated)
    found = [
        Correction.untrained(fitted.traits[fitted.kernels == number])
        if number in options.only
        else Correction.frozen(kept, fitted.traits.shape[2])
        for number, kept in enumerate(read_weights(options.weights))
    ]
    fit(fitted, found, options.steps)
    report("fitted", fitted, corrected(fitted, found))
    report("held out", held_out, corrected(held_out, found))
    write_weights(options.weights, found)
