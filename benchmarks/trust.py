"""Whether `fit` can be trusted: its error bars, its own estimate, failed runs, several outputs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from companion.networks import seeded, seeded_mlp
from companion.rivals.regressors import DEEP
from companion.tasks import PHYSICS_HELD_BACK, TABLES, TABLES_HELD_BACK
from mlpinit_lab import fit
from mlpinit_lab.comparison.stats import geometric_mean, ratio
from mlpinit_lab.sweeps import sweep

from .markdown import heading, row
from .scoring import LEAST_ERROR, Condition, scores, task_means

SEEDS = 5
CASES = {
    "Formulas, 600 rows": (PHYSICS_HELD_BACK, Condition()),
    "Formulas with noise, 600 rows": (PHYSICS_HELD_BACK, Condition(noise=0.1)),
    "Formulas, 150 rows": (PHYSICS_HELD_BACK, Condition(rows=150)),
    "Formulas, 40 rows": (PHYSICS_HELD_BACK, Condition(rows=40)),
    "Held-back tables": (TABLES_HELD_BACK, Condition()),
    "Tuning tables": (TABLES, Condition()),
}
SPOILT = {
    "None": Condition(),
    "12 stored as −5 deviations": Condition(failed=12),
    "12 with another row's target": Condition(swapped=12),
}
OUTPUTS = ["x₀x₁/x₂", "sin(3x₀)·x₃", "exp(−x₁x₃)"]
OUTPUT_ROWS = 300


def bars_table() -> Iterator[str]:
    title = f"Error bars, {SEEDS} seeds: the median task, and the range over the tasks"
    columns = [
        "Coverage of `fit`, %",
        "Coverage of the process, %",
        "Log score: `fit` minus the process",
    ]
    yield heading(
        title,
        "Tasks",
        *columns,
        "Expected error, divided by the true one",
        "The process's error, divided by `fit`'s",
    )
    for label, (tasks, condition) in CASES.items():
        ours = scores("fitted", tasks, SEEDS, condition)
        theirs = scores("Gaussian process", tasks, SEEDS, condition)
        yield row(
            label,
            *(_range(100 * s["coverage"].groupby("task").mean(), ".1f") for s in (ours, theirs)),
            _range((ours - theirs)["log_score"].groupby("task").mean(), "+.2f"),
            _range(task_means(ours["expected"] / ours["error"]), ".2g"),
            _range(task_means(theirs["error"] / ours["error"]), ".3g"),
        )


def failed_runs_table() -> Iterator[str]:
    title = f"Spoilt rows among 600, on the held-back formulas, {SEEDS} seeds"
    yield heading(title, "Spoilt", "Error over the clean fit's", "Named", "Sound rows named")
    clean = scores("fitted", PHYSICS_HELD_BACK, SEEDS)
    for label, condition in SPOILT.items():
        found = scores("fitted", PHYSICS_HELD_BACK, SEEDS, condition)
        spoilt = len(found) * (condition.failed + condition.swapped)
        yield row(
            label,
            ratio(found["error"].to_numpy(), clean["error"].to_numpy()),
            f"{found['found'].sum()} of {spoilt}",
            f"{found['blamed'].sum()} in {len(found)} fits",
        )


def outputs_table() -> Iterator[str]:
    title = f"Three outputs on {OUTPUT_ROWS} rows, against the true function, {SEEDS} seeds"
    yield heading(title, "Output", "Noise on the third", "Together", "Alone", "Ratio")
    for noise in (0.0, 0.2):
        sets = [[0, 1, 2], [0], [1], [2]]
        found = sweep(_errors, [(each, noise, seed) for seed in range(SEEDS) for each in sets])
        together, alone = np.concatenate(found).reshape(SEEDS, 2, -1).transpose(1, 2, 0)
        for name, joint, single in zip(OUTPUTS, together, alone, strict=True):
            means = [f"{geometric_mean(each).value:.1e}" for each in (joint, single)]
            yield row(name, noise, *means, ratio(joint, single))


def _errors(outputs: list[int], noise: float, seed: int) -> np.ndarray:
    generator = seeded(seed)
    x, fresh = (1 + torch.rand(rows, 4, generator=generator) for rows in (OUTPUT_ROWS, 2000))
    y = _targets(x)
    y[:, 2] += noise * y[:, 2].std() * torch.randn(OUTPUT_ROWS, generator=generator)
    model = seeded_mlp([4, *DEEP, len(outputs)], "pytorch", seed, "gelu")
    fit(model, x, y[:, outputs], generator=generator)
    truth = _targets(fresh)[:, outputs]
    errors = (model(fresh).detach() - truth).square().mean(0) / truth.var(0)
    return errors.clamp(min=LEAST_ERROR).numpy()


def _targets(x: Tensor) -> Tensor:
    a, b, c, d = x.T
    return torch.stack([a * b / c, (3 * a).sin() * d, (-b * d).exp()], 1)


def _range(values: pd.Series, style: str) -> str:
    return f"{values.median():{style}} ({values.min():{style}} to {values.max():{style}})"
