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

from . import peers
from .descent import Recipe
from .networks import parameters, start
from .stats import diverged_last
from .sweeps import sweep
from .tasks import Part, Split, paper_task, split_task
from .training import Group, train_groups
from .tuning import RATES, error, tune

#: Builds a network from its widths, a seed and the training rows.
Starter = Callable[[Sequence[int], int, Part], nn.Module]


@dataclass(frozen=True)
class Race:
    """Several starts on one of the paper's tasks. Each seed draws its own rows and weights."""

    losses: dict[str, np.ndarray]  # [seeds, steps]
    held_out: dict[str, np.ndarray]  # [seeds]
    models: dict[str, list[nn.Module]]

    @property
    def final(self) -> dict[str, np.ndarray]:
        """The training loss averaged over the last tenth of the steps, since RMSprop never settles."""
        return {name: loss[:, -max(1, loss.shape[1] // 10) :].mean(1) for name, loss in self.losses.items()}


@dataclass(frozen=True)
class Bench:
    """Where experiments run, and where they keep their results."""

    device: torch.device
    cache: Path | None

    def race(
        self,
        task: str,
        widths: Sequence[int],
        starts: Sequence[str] | Mapping[str, Starter],
        seeds: Sequence[int],
        recipe: Recipe,
        lr: float = 0.01,
    ) -> Race:
        starters = starts if isinstance(starts, Mapping) else {name: partial(by_name, name) for name in starts}
        rows = {seed: paper_task(task, seed) for seed in seeds}
        models = {name: [make(widths, seed, rows[seed][0]) for seed in seeds] for name, make in starters.items()}
        groups = [Group([each[n] for each in models.values()], *rows[seed][0], lr) for n, seed in enumerate(seeds)]
        losses = diverged_last(torch.stack(train_groups(groups, recipe, self.device, self.cache), 1))
        held_out = {
            name: np.array([error(model, rows[seed][1]) for model, seed in zip(each, seeds, strict=True)])
            for name, each in models.items()
        }
        return Race(dict(zip(models, losses, strict=True)), held_out, models)

    def tuned(
        self,
        tasks: Sequence[str],
        methods: Sequence[str],
        seeds: Sequence[int],
        *,
        steps: int,
        hidden: Sequence[int] = (100,),
        rates: Sequence[float] = RATES,
        unit_cube: bool = False,
    ) -> pd.DataFrame:
        """Test error `before` training, and `test` after Adam at the rate that the validation rows choose."""
        splits = {(task, seed): split_task(task, seed, unit_cube=unit_cube) for task in tasks for seed in seeds}
        keys = list(product(tasks, seeds, methods))
        models = sweep(_prepared, [(*key, tuple(hidden), unit_cube) for key in keys], cache=self.cache)
        trials = [(model, splits[task, seed]) for model, (task, seed, _) in zip(models, keys, strict=True)]
        table = pd.DataFrame(keys, columns=["task", "seed", "method"])
        table["before"] = [error(model, split.test) for model, split in trials]
        return table.join(pd.DataFrame(map(asdict, tune(trials, rates, steps, self.device, self.cache))))

    def finished(
        self, tasks: Sequence[str], methods: Sequence[str], seeds: Sequence[int], finish: Callable, **budget: int
    ) -> pd.DataFrame:
        """Test error after one of the optimisers in `peers`, and no Adam."""
        keys = list(product(tasks, seeds, methods))
        errors = sweep(_finished, [(*key, finish, budget) for key in keys], cache=self.cache)
        return pd.DataFrame(keys, columns=["task", "seed", "method"]).assign(test=errors)


def errors_by(table: pd.DataFrame, outer: str, inner: str, column: str = "test") -> dict[Any, dict[Any, np.ndarray]]:
    """A column's values over the seeds, looked up by two other columns."""
    return {
        key: {name: rows[column].to_numpy() for name, rows in group.groupby(inner, sort=False)}
        for key, group in table.groupby(outer, sort=False)
    }


def by_name(method: str, widths: Sequence[int], seed: int, rows: Part) -> nn.Module:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the notebooks discuss the pole
        return start(widths, method, seed, x=rows.x, y=rows.y)


def with_length(length: float) -> Starter:
    """`paper`'s hyperplanes and output layer, with hidden weights of this length."""

    def starter(widths: Sequence[int], seed: int, rows: Part) -> nn.Module:
        model = start(widths, "paper", seed)
        weight, bias = (tensor.detach() for tensor in parameters(model)[:2])
        factor = length / weight[0].norm()
        weight *= factor
        bias *= factor
        return model

    return starter


def _widths(split: Split, hidden: Sequence[int]) -> list[int]:
    return [split.train.x.shape[1], *hidden, split.train.y.shape[1]]


def _prepared(task: str, seed: int, method: str, hidden: Sequence[int], unit_cube: bool) -> nn.Sequential:
    split = split_task(task, seed, unit_cube=unit_cube)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return peers.begin(_widths(split, hidden), method, seed, split)


def _finished(task: str, seed: int, method: str, finish: Callable, budget: dict[str, int]) -> float:
    model, split = _prepared(task, seed, method, (100,), False), split_task(task, seed)
    finish(model, split.train, **budget)
    return error(model, split.test)
