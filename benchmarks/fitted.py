"""`fitted` against a Gaussian process and against Adam, and what it costs."""

import copy
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import nn

from companion.cache import cache_folder
from companion.experiments import regressor_error
from companion.networks import mlp, seeded_mlp
from companion.rivals.regressors import DEEP
from companion.tasks import (
    PHYSICS_HELD_BACK,
    PHYSICS_TUNING,
    TABLES,
    TABLES_HELD_BACK,
    Scaling,
    split_task,
)
from mlpinit_core import initialize
from mlpinit_core.internal import isolated
from mlpinit_lab.comparison.splits import Part
from mlpinit_lab.comparison.stats import geometric_mean, ratio
from mlpinit_lab.comparison.trainers import error
from mlpinit_lab.sweeps import sweep

from .markdown import heading, row
from .measuring import in_new_process, seconds_and_peak_mib
from .scoring import scores
from .trainers import stock_loop

SEEDS = 5
TABLE_SEEDS = 10
TABLE_RIVALS = ["default + Adam", "default + early stopping"]
STOCK_STEPS = 2000
FORMULAS = {
    "tuning": [*PHYSICS_TUNING, "Franke", "Ackley", "piston", "robot arm"],
    "held back": [*PHYSICS_HELD_BACK],
}
SIZES = [  # rows, hidden widths, outputs
    (600, DEEP, 1),
    (2500, DEEP, 1),
    (10_000, DEEP, 1),
    (10_000, (100,), 1),
    (600, (1000,), 1),
    (600, (1000, 1000), 1),
    (600, DEEP, 10),
    (600, (32,) * 10, 1),
    (10_000, (1000,), 10),
    (10_000, (4096,), 1),
    (600, (4096, 4096), 1),
]
SIZE_INPUTS = 8
FRESH_ROWS = 2000
FURTHER_TRAINING = [  # the optimiser, and its rate
    (torch.optim.Adam, 1e-3),
    (torch.optim.Adam, 1e-5),
    (torch.optim.Adam, 1e-7),
    (torch.optim.SGD, 1e-2),
    (torch.optim.SGD, 1e-4),
    (torch.optim.SGD, 1e-6),
]
FURTHER_TASK = "wing weight"  # a close fit, which has much to lose
FURTHER_STEPS = 200


def process_table(seeds: int = SEEDS) -> Iterator[str]:
    columns = [
        "Task",
        "Inputs",
        "Set",
        "Gaussian process",
        "fitted",
        "The process's error, divided by `fit`'s",
    ]
    yield heading(f"Test error without noise: three GELU layers of 32, {seeds} seeds", *columns)
    for label, tasks in FORMULAS.items():
        gains = []
        errors = [scores(name, tasks, seeds)["error"] for name in ("Gaussian process", "fitted")]
        for task in tasks:
            theirs, ours = (each[task].to_numpy() for each in errors)
            gains.append(ratio(theirs, ours))
            inputs = split_task(task, 0).train.x.shape[1]
            means = [f"{geometric_mean(each).value:.1e}" for each in (theirs, ours)]
            yield row(task, inputs, label, *means, gains[-1])
        values = [gain.value for gain in gains]
        yield row(
            "**median; least**", "", label, "", "", f"{np.median(values):.3g}; {min(values):.3g}"
        )


def noise_table(seeds: int = TABLE_SEEDS) -> Iterator[str]:
    columns = ["Table", "Set", "fitted", *(f"Over {rival}" for rival in TABLE_RIVALS)]
    yield heading(f"Test error on noisy tables: three GELU layers of 32, {seeds} seeds", *columns)
    for label, tables in {"tuning": TABLES, "held back": TABLES_HELD_BACK}.items():
        errors = scores("fitted", tables, seeds)["error"]
        logs = []
        for task in tables:
            ours = errors[task].to_numpy()
            jobs = [(task, seed, rival) for rival in TABLE_RIVALS for seed in range(seeds)]
            theirs = np.reshape(sweep(regressor_error, jobs, cache=cache_folder()), (-1, seeds))
            logs.append(np.log(ours / theirs))
            ratios = [ratio(ours, each) for each in theirs]
            yield row(task, label, f"{geometric_mean(ours).value:.3f}", *ratios)
        yield row("**together**", label, "", *map(geometric_mean, np.exp(np.mean(logs, axis=0))))


def time_table(seeds: int = SEEDS) -> Iterator[str]:
    columns = ["Task", "Network", "fitted", f"{STOCK_STEPS} stock steps", "Ratio"]
    yield heading(f"Processor seconds on one thread, {seeds} seeds", *columns)
    networks = {"3 × 32 GELU": (DEEP, "gelu"), "100 sigmoid": ((100,), "sigmoid")}
    for label, task in product(networks, ["Franke", "wing weight", "anes96"]):
        jobs = [(task, *networks[label], seed) for seed in range(seeds)]
        ours, stock = np.array(sweep(_times, jobs, parallel=False)).T
        yield row(task, label, f"{ours.mean():.2f}", f"{stock.mean():.2f}", ratio(ours, stock))


def size_table() -> Iterator[str]:
    columns = ["Rows", "Hidden layers", "Outputs", "Seconds", "Peak MiB", "Test error", "Left out"]
    yield heading(f"`fitted` at size: {SIZE_INPUTS} inputs, GELU, one thread, one seed", *columns)
    for rows, hidden, outputs in SIZES:
        took, peak, test_error, left_out = in_new_process(_fit_at_size, rows, hidden, outputs)
        figures = [f"{took:.0f}", f"{peak:,.0f}", f"{test_error:.1e}", left_out or "Nothing"]
        yield row(f"{rows:,}", f"{len(hidden)} × {hidden[0]}", outputs, *figures)


def further_training_table(seeds: int = SEEDS) -> Iterator[str]:
    title = f"{FURTHER_STEPS} more steps on {FURTHER_TASK}: three GELU layers of 32, {seeds} seeds"
    yield heading(title, "Optimiser", "Rate", "Standardised inputs", "Raw inputs")
    columns = []
    for scaling in ("standard", "raw"):
        jobs = [(seed, scaling) for seed in range(seeds)]
        before, *after = np.array(sweep(_trained_further, jobs)).T
        columns.append([ratio(e, before) if np.isfinite(e).all() else "diverges" for e in after])
    for (kind, rate), *ratios in zip(FURTHER_TRAINING, *columns, strict=True):
        yield row(kind.__name__, f"{rate:.0e}", *ratios)


def _fitted(part: Part, seed: int, hidden: Sequence[int] = DEEP, units: str = "gelu") -> nn.Module:
    return seeded_mlp([part.x.shape[1], *hidden, 1], "fitted", seed, units, x=part.x, y=part.y)


def _times(task: str, hidden: Sequence[int], units: str, seed: int) -> tuple[float, float]:
    part = split_task(task, seed).train
    default = seeded_mlp([part.x.shape[1], *hidden, 1], "pytorch", seed, units)
    stock_loop(default, *part, 1, torch.optim.Adam)  # the first step loads much of PyTorch
    began = time.process_time()
    _fitted(part, seed, hidden, units)
    between = time.process_time()
    stock_loop(default, *part, STOCK_STEPS, torch.optim.Adam)
    return between - began, time.process_time() - between


def _fit_at_size(rows: int, hidden: Sequence[int], outputs: int) -> tuple[float, float, float, str]:
    """Fit a smooth target. Return the seconds, peak MiB, test error, and what was left out."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    directions = torch.randn(SIZE_INPUTS, outputs) * 3 / SIZE_INPUTS**0.5
    x = torch.rand(FRESH_ROWS + rows, SIZE_INPUTS)
    y = (x @ directions).sin() * x[:, :1] / (1 + x[:, 1:2] * x[:, 2:3])
    y = y / y[:FRESH_ROWS].std(0)
    fresh = Part(x[:FRESH_ROWS], y[:FRESH_ROWS])
    train = Part(x[FRESH_ROWS:], y[FRESH_ROWS:])
    with isolated(0):
        model = mlp([SIZE_INPUTS, *hidden, outputs], "gelu")
    notes: list[str] = []
    took, peak = seconds_and_peak_mib(
        lambda: notes.extend(initialize(model, "fitted", x=train.x, y=train.y).notes)
    )
    left_out = [note for note in notes if "refined on" in note or "left out" in note]
    return took, peak, error(model, fresh), " ".join(left_out)


def _trained_further(seed: int, scaling: Scaling) -> list[float]:
    split = split_task(FURTHER_TASK, seed, scaling)
    models = [_fitted(split.train, seed)]
    for kind, rate in FURTHER_TRAINING:
        models.append(copy.deepcopy(models[0]))
        stock_loop(models[-1], *split.train, FURTHER_STEPS, partial(kind, lr=rate))
    return [error(model, split.test) for model in models]
