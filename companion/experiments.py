"""The loops behind notebooks 05 to 09: every start, on every seed."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from mlpinit_core.lab.descent import Recipe
from mlpinit_core.lab.stats import diverged_last
from mlpinit_core.lab.sweeps import sweep
from mlpinit_core.lab.training import Group, train_groups
from mlpinit_core.lab.tuning import RATES, error, tune

from .networks import Builder, seeded_mlp_for_rows
from .rivals import seeded_contestant
from .tasks import paper_task, split_task

#: The benchmark's network, unless an experiment names another.
_HIDDEN = (100,)
_CASE_COLUMNS = ["task", "seed", "method"]


@dataclass(frozen=True)
class Race:
    """Several starts on one of the paper's tasks. Each seed draws its own rows and weights."""

    losses: dict[str, np.ndarray]  # [seeds, steps]
    held_out: dict[str, np.ndarray]  # [seeds]
    models: dict[str, list[nn.Module]]

    @property
    def final(self) -> dict[str, np.ndarray]:
        """The training loss over the last tenth of the steps, since RMSprop never settles."""
        return {name: _mean_of_last_tenth(losses) for name, losses in self.losses.items()}


@dataclass(frozen=True)
class Bench:
    """Where experiments run, and where they keep their results."""

    device: torch.device
    cache: Path | None

    def race(
        self,
        task: str,
        widths: Sequence[int],
        starts: Sequence[str] | Mapping[str, Builder],
        seeds: Sequence[int],
        recipe: Recipe,
        lr: float = 0.01,
    ) -> Race:
        """Train every start at one rate, on the paper's raw rows."""
        builders = _as_builders(starts)
        models: dict[str, list[nn.Module]] = {name: [] for name in builders}
        groups = []
        held_out_rows = []
        for seed in seeds:
            training, held_out = paper_task(task, seed)
            for name, build in builders.items():
                models[name].append(build(widths, seed, training))
            newest = [each[-1] for each in models.values()]
            groups.append(Group(newest, training.x, training.y, lr))
            held_out_rows.append(held_out)

        by_seed = train_groups(groups, recipe, self.device, self.cache)
        by_start = diverged_last(torch.stack(by_seed, dim=1))
        losses = dict(zip(models, by_start, strict=True))
        errors = {
            name: np.array(list(map(error, each, held_out_rows))) for name, each in models.items()
        }
        return Race(losses, errors, models)

    def tuned(
        self,
        tasks: Sequence[str],
        methods: Sequence[str],
        seeds: Sequence[int],
        *,
        steps: int,
        hidden: Sequence[int] = _HIDDEN,
        rates: Sequence[float] = RATES,
        unit_cube: bool = False,
    ) -> pd.DataFrame:
        """Test error `before` training, and `test` after Adam at the best rate on validation."""
        cases = list(product(tasks, seeds, methods))
        jobs = [(*case, tuple(hidden), unit_cube) for case in cases]
        models = sweep(_untrained_model, jobs, cache=self.cache)
        # One object for each split, so that `tune` trains its starts as one group.
        splits = {key: split_task(*key, unit_cube=unit_cube) for key in product(tasks, seeds)}
        trials = [
            (model, splits[task, seed])
            for model, (task, seed, _) in zip(models, cases, strict=True)
        ]

        table = pd.DataFrame(cases, columns=_CASE_COLUMNS)
        table["before"] = [error(model, split.test) for model, split in trials]
        outcomes = tune(trials, rates, steps, self.device, self.cache)
        return table.join(pd.DataFrame(map(asdict, outcomes)))

    def finished(
        self,
        tasks: Sequence[str],
        methods: Sequence[str],
        seeds: Sequence[int],
        finish: Callable[..., None],
        **budget: int,
    ) -> pd.DataFrame:
        """Test error after one of the optimisers in `rivals`, and no Adam."""
        cases = list(product(tasks, seeds, methods))
        jobs = [(*case, finish, budget) for case in cases]
        errors = sweep(_error_after, jobs, cache=self.cache)
        return pd.DataFrame(cases, columns=_CASE_COLUMNS).assign(test=errors)


def errors_by(
    table: pd.DataFrame, outer: str, inner: str, column: str = "test"
) -> dict[Any, dict[Any, np.ndarray]]:
    """A column's values over the seeds, looked up by two other columns."""
    return {
        key: {name: rows[column].to_numpy() for name, rows in group.groupby(inner, sort=False)}
        for key, group in table.groupby(outer, sort=False)
    }


def _mean_of_last_tenth(losses: np.ndarray) -> np.ndarray:
    steps = max(1, losses.shape[1] // 10)
    return losses[:, -steps:].mean(1)


def _as_builders(starts: Sequence[str] | Mapping[str, Builder]) -> Mapping[str, Builder]:
    if isinstance(starts, Mapping):
        return starts
    return {method: partial(seeded_mlp_for_rows, method) for method in starts}


def _untrained_model(
    task: str, seed: int, method: str, hidden: Sequence[int], unit_cube: bool
) -> nn.Sequential:
    split = split_task(task, seed, unit_cube=unit_cube)
    widths = [split.train.x.shape[1], *hidden, split.train.y.shape[1]]
    # `paper_data` warns near its pole, which the notebooks discuss.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return seeded_contestant(widths, method, seed, split)


def _error_after(
    task: str, seed: int, method: str, finish: Callable[..., None], budget: dict[str, int]
) -> float:
    model = _untrained_model(task, seed, method, _HIDDEN, unit_cube=False)
    split = split_task(task, seed)
    finish(model, split.train, **budget)
    return error(model, split.test)
