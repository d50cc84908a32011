"""One fit by `fit` or by the Gaussian process, judged on test rows with its error bars."""

import math
from collections.abc import Collection
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from companion.cache import cache_folder
from companion.networks import seeded, seeded_mlp
from companion.rivals.process import gaussian_process, with_deviations
from companion.rivals.regressors import DEEP
from companion.tasks import split_task
from mlpinit_lab import fit
from mlpinit_lab.comparison.splits import Part
from mlpinit_lab.sweeps import sweep

LEAST_ERROR = 1e-9  # a smaller one counts as this
FAILED_RUN = -5.0  # the target that is stored for one, in deviations


class Condition(NamedTuple):
    rows: int | None = None  # to train on; by default up to 600
    noise: float = 0  # added to every target, in deviations
    failed: int = 0  # training rows that hold `FAILED_RUN`
    swapped: int = 0  # training rows that hold another row's target


class Score(NamedTuple):
    error: float
    coverage: float  # of the 95% intervals
    log_score: float  # the mean log density of the test targets; higher is better
    expected: float = math.nan  # the error that the fit foretold
    found: int = 0  # spoilt rows that were named
    blamed: int = 0  # sound rows that were named


def scores(
    method: str, tasks: Collection[str], seeds: int, condition: Condition | None = None
) -> pd.DataFrame:
    """Return a `Score` for each task and seed."""
    cases = list(product(tasks, range(seeds)))
    jobs = [(method, *case, condition or Condition()) for case in cases]
    found = sweep(_score, jobs, cache=cache_folder())
    return pd.DataFrame(found, pd.MultiIndex.from_tuples(cases, names=["task", "seed"]))


def task_means(values: pd.Series) -> pd.Series:
    """Return each task's geometric mean over the seeds."""
    return values.map(np.log).groupby("task", sort=False).mean().map(np.exp)


def _score(method: str, task: str, seed: int, condition: Condition) -> Score:
    generator = seeded(seed)
    train, validation, test = (
        Part(x, y + condition.noise * torch.randn(y.shape, generator=generator))
        for x, y in split_task(task, seed, training_rows=condition.rows)
    )
    train.y[: condition.failed] = FAILED_RUN
    train.y[: condition.swapped] = validation.y[: condition.swapped]
    if method == "Gaussian process":
        return _judged(*with_deviations(gaussian_process(train, validation), test.x), test.y)
    model = seeded_mlp([train.x.shape[1], *DEEP, 1], "pytorch", seed, "gelu")
    result = fit(model, *train, generator=seeded(seed))
    found = int((result.outliers < condition.failed + condition.swapped).sum())
    score = _judged(model(test.x).detach(), result.predict(test.x, return_std=True)[1], test.y)
    expected = max(result.error.item(), LEAST_ERROR)
    return score._replace(expected=expected, found=found, blamed=len(result.outliers) - found)


def _judged(mean: Tensor, deviation: Tensor, y: Tensor) -> Score:
    misses = y.double() - mean
    coverage = (misses.abs() < 1.96 * deviation).double().mean()
    log_score = torch.distributions.Normal(0, deviation).log_prob(misses).mean()
    return Score(max(misses.square().mean().item(), LEAST_ERROR), coverage.item(), log_score.item())
