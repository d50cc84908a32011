"""The speed and memory of `train`, beside the other trainers and the machine's limit."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from operator import matmul
from typing import NamedTuple

import numpy as np
import torch

from .markdown import heading, row
from .measuring import MIB, in_new_process, seconds, seconds_and_peak_mib
from .trainers import EVERY_TRAINER, OURS, STOCK, Work, speedometer

_NETWORKS = {"cpu": 32, "cuda": 1024}
_ROWS = 1000
_ROUNDS = 5
_SHORT_STEPS = 100
_SGEMM_SIDE = 2048
_SGEMM_REPEATS = 5
# For a value and its slope, in the kernel's formulas. Each takes the place of one multiply-add.
_ACTIVATION_INSTRUCTIONS = {"sigmoid": 17, "gelu": 32}
_LIMIT = "*the limit*"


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
            if name == _LIMIT:
                flops = np.median(rates) * operations(case.widths, case.units)
                label, peak = f"{name}, at {flops / 1e9:.0f} GFLOP a second", ""
            else:
                _, mib = in_new_process(time_and_peak, name, work._replace(steps=_SHORT_STEPS))
                label, peak = name, f"{mib:,.0f}"
            lead = "1" if name == STOCK else _median_and_range(rates / speeds[STOCK])
            yield row(case.name, label, f"{np.median(rates):,.0f}", lead, peak)


def _median_and_range(values: np.ndarray) -> str:
    return f"{np.median(values):.1f} ({values.min():.1f} to {values.max():.1f})"


def race(trainers: tuple[str, ...], work: Work) -> dict[str, np.ndarray]:
    """Measure model-steps a second, by round. Trainers take turns, since a host's speed drifts."""
    meters = {name: speedometer(name, work) for name in trainers}
    meters[_LIMIT] = lambda: sgemm_flops(work.device) / operations(work.widths, work.units)
    rounds = [[meter() for meter in meters.values()] for _ in range(_ROUNDS)]
    return dict(zip(meters, np.transpose(rounds), strict=True))


def operations(widths: list[int], units: str) -> int:
    """Count one model-step's: three products a layer, less the first's one, and activations."""
    first, *others = (outputs * (inputs + 1) for inputs, outputs in pairwise(widths))
    multiplications = 2 * first + 3 * sum(others)
    return _ROWS * 2 * (multiplications + _ACTIVATION_INSTRUCTIONS[units] * sum(widths[1:-1]))


def sgemm_flops(device: str) -> float:
    """Return floating-point operations a second, in a large float32 product on every core."""
    tensor = torch.rand(_SGEMM_SIDE, _SGEMM_SIDE, device=device)
    # PyTorch and NumPy bring a BLAS each, and which is faster depends on the processor's maker.
    matrices = [tensor, tensor.numpy()] if device == "cpu" else [tensor]
    took = min(seconds(partial(matmul, each, each), _SGEMM_REPEATS) for each in matrices)
    return 2 * _SGEMM_SIDE**3 / took


def time_and_peak(trainer: str, work: Work) -> tuple[float, float]:
    """Return seconds, and the MiB of the device's memory."""
    took, peak = seconds_and_peak_mib(speedometer(trainer, work))
    return took, torch.cuda.max_memory_allocated() / MIB if work.device == "cuda" else peak
