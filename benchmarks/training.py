"""The speed and memory of `train`, beside the other trainers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from .markdown import heading, row
from .measuring import MIB, in_new_process, seconds_and_peak_mib
from .trainers import EVERY_TRAINER, OURS, STOCK, Work, speedometer

_NETWORKS = {"cpu": 32, "cuda": 1024}
_ROWS = 1000
_ROUNDS = 5
_SHORT_STEPS = 100


class Case(NamedTuple):
    name: str
    widths: list[int]
    steps: int
    trainers: tuple[str, ...] = EVERY_TRAINER
    units: str = "sigmoid"


_CASES = [
    Case("1-100-1", [1, 100, 1], steps=4000),
    Case("3-300-3", [3, 300, 3], steps=1000),
    Case("50 layers of 32", [2, *[32] * 50, 1], steps=100, trainers=OURS),
    Case("3 GELU layers of 32", [2, 32, 32, 32, 1], 2000, OURS, "gelu"),
]


def speed_table(device: str) -> Iterator[str]:
    networks = _NETWORKS[device]
    columns = ["Network", "Trainer", "Model-steps a second", "× stock", "Peak MiB"]
    yield heading(f"Training {networks} networks: the median of {_ROUNDS} rounds", *columns)
    for case in _CASES:
        work = Work(case.widths, networks, _ROWS, case.steps, device, case.units)
        speeds = in_new_process(race, case.trainers, work)
        for name, rates in speeds.items():
            mib = in_new_process(peak_mib, name, work._replace(steps=_SHORT_STEPS))
            lead = "1" if name == STOCK else _median_and_range(rates / speeds[STOCK])
            yield row(case.name, name, f"{np.median(rates):,.0f}", lead, f"{mib:,.0f}")


def _median_and_range(values: np.ndarray) -> str:
    return f"{np.median(values):.1f} ({values.min():.1f} to {values.max():.1f})"


def race(trainers: tuple[str, ...], work: Work) -> dict[str, np.ndarray]:
    """Measure model-steps a second, by round. Trainers take turns, since a host's speed drifts."""
    meters = {name: speedometer(name, work) for name in trainers}
    rounds = [[meter() for meter in meters.values()] for _ in range(_ROUNDS)]
    return dict(zip(meters, np.transpose(rounds), strict=True))


def peak_mib(trainer: str, work: Work) -> float:
    """Return the most of the device's memory that the trainer holds."""
    _, peak = seconds_and_peak_mib(speedometer(trainer, work))
    return torch.cuda.max_memory_allocated() / MIB if work.device == "cuda" else peak
