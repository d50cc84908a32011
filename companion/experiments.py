"""The loops behind the notebooks: every start, on every seed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from mlpinit_core.internal import CROSS_ENTROPY, SQUARED_ERROR
from mlpinit_lab.comparison.splits import Part, Split
from mlpinit_lab.comparison.stats import diverged_last
from mlpinit_lab.comparison.trainers import is_batchable
from mlpinit_lab.comparison.tuning import Outcome, error, tune
from mlpinit_lab.training import Group, train_groups
from mlpinit_lab.training.descent import Recipe
from mlpinit_lab.training.sweeps import sweep

from .networks import Builder, seeded_mlp_for_rows
from .rivals import seeded_contestant
from .rivals.optimisers import shuffled, stop_early
from .rivals.regressors import CPU, DEEP, REGRESSORS, Check, insist, require_interior, squared_error
from .tasks import CLASSES, Scaling, paper_split, paper_task, split_task

_RACE_RATES = (0.03, 0.1, 0.3)  # where its search starts
_FIGURES = ("test", "accuracy", "rate", "tried", "diverged", "model")
_CASE_COLUMNS = ["task", "seed", "method"]


@dataclass(frozen=True)
class Protocol:
    """The network and the training that every start in one comparison gets."""

    hidden: tuple[int, ...] = (100,)
    units: str = "sigmoid"
    scaling: Scaling = "standard"
    steps: int = 2000
    rates: tuple[float, ...] = (0.0, 0.03, 0.1, 0.3)  # where the search starts; 0 is no training
    batch_size: int | None = None
    rows: int | None = None  # to train on; by default all of a task's
    targets: tuple[float, float] = (0, 1)  # their mean and deviation

    def split(self, task: str, seed: int) -> Split:
        mean, deviation = self.targets
        split = split_task(task, seed, self.scaling, self.rows)
        return Split(*(Part(x, mean + deviation * y) for x, y in split))

    def start(self, task: str, seed: int, method: str) -> nn.Sequential:
        split = self.split(task, seed)
        x, y = split.train
        outputs = int(y.max()) + 1 if task in CLASSES else y.shape[1]
        widths = [x.shape[1], *self.hidden, outputs]
        return seeded_contestant(widths, method, seed, split, self.units)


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
    check: Check = insist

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

    def tuned_race(
        self, task: str, widths: Sequence[int], starts: Sequence[str], seeds: range, steps: int
    ) -> dict[str, np.ndarray]:
        """Train by RMSprop on the paper's raw rows, and test at each run's best rate."""
        splits = [paper_split(task, seed) for seed in seeds]
        trials = [
            (seeded_mlp_for_rows(method, widths, seed, split.train), split)
            for method in starts
            for seed, split in zip(seeds, splits, strict=True)
        ]
        outcomes = tune(
            trials, _RACE_RATES, steps, self.device, self.cache, search=True, optimizer="rmsprop"
        )
        require_interior(outcomes, self.check)
        errors = np.reshape([outcome.test for outcome in outcomes], (len(starts), -1))
        return dict(zip(starts, errors, strict=True))

    def tuned(
        self, tasks: Sequence[str], methods: Sequence[str], seeds: Sequence[int], protocol: Protocol
    ) -> pd.DataFrame:
        """Train by Adam, and give the `test` loss at the `rate` that validation rows choose."""
        # One object for each split, so that its starts can share a batch.
        splits = {key: protocol.split(*key) for key in product(tasks, seeds)}
        cases = list(product(tasks, seeds, methods))
        starts = sweep(Protocol.start, [(protocol, *case) for case in cases], cache=self.cache)
        trials = {
            case: (start, splits[case[:2]]) for case, start in zip(cases, starts, strict=True)
        }
        together = [case for case in cases if _is_plain(*trials[case], protocol)]
        alone = [case for case in cases if case not in together]

        batch = [trials[case] for case in together]
        outcomes = tune(batch, protocol.rates, protocol.steps, self.device, self.cache, search=True)
        # One small network at a time would leave a GPU idle, so these go to the CPU's cores.
        outcomes += sweep(_tuned_alone, [(*case, protocol) for case in alone], cache=self.cache)
        require_interior(outcomes, self.check)

        found = dict(zip(together + alone, outcomes, strict=True))
        figures = {name: [getattr(found[case], name) for case in cases] for name in _FIGURES}
        return pd.DataFrame(cases, columns=_CASE_COLUMNS).assign(**figures)

    def at_rate(
        self,
        tasks: Sequence[str],
        methods: Sequence[str],
        seeds: Sequence[int],
        protocol: Protocol,
        rate: float,
    ) -> pd.DataFrame:
        """Return the `test` loss after Adam at one constant rate, as most people would run it."""
        cases = list(product(tasks, seeds, methods))
        starts = sweep(Protocol.start, [(protocol, *case) for case in cases], cache=self.cache)
        splits = [protocol.split(*case[:2]) for case in cases]
        groups = [Group([m], *split.train, rate) for m, split in zip(starts, splits, strict=True)]
        train_groups(groups, Recipe(protocol.steps, "adam"), self.device, self.cache)
        errors = list(map(error, starts, (split.test for split in splits)))
        return pd.DataFrame(cases, columns=_CASE_COLUMNS).assign(test=errors)

    def stopped_early(
        self, tasks: Sequence[str], methods: Sequence[str], seeds: Sequence[int], protocol: Protocol
    ) -> pd.DataFrame:
        """Train by mini-batch AdamW, and `test` at the epoch that validation rows choose."""
        return self._errors(_stopped_early, tasks, methods, seeds, protocol)

    def learning_curves(self, results: pd.DataFrame, protocol: Protocol) -> dict[str, np.ndarray]:
        """Return each method's losses, ``[seeds, steps]``, at the rates that `tuned` chose."""
        groups = []
        for task, seed, method, rate in results[[*_CASE_COLUMNS, "rate"]].itertuples(index=False):
            x, y = protocol.split(task, seed).train
            groups.append(Group([protocol.start(task, seed, method)], x, y, rate))
        recipe = Recipe(protocol.steps, "adam", "cosine")
        losses = torch.cat(train_groups(groups, recipe, self.device, self.cache)).numpy()
        return {name: losses[results["method"] == name] for name in results["method"].unique()}

    def scored(
        self,
        tasks: Sequence[str],
        regressors: Sequence[str],
        seeds: Sequence[int],
        rows: int | None = None,
    ) -> pd.DataFrame:
        """Fit these `REGRESSORS` to all the training rows or so many, and `test` them."""
        return self._errors(regressor_error, tasks, regressors, seeds, rows)

    def finished(
        self,
        tasks: Sequence[str],
        methods: Sequence[str],
        seeds: Sequence[int],
        finish: Callable[[nn.Sequential, Part], None],
        rows: int | None = None,
    ) -> pd.DataFrame:
        """Return the `test` error of `fitted`'s network after one of the finishes in `rivals`."""
        return self._errors(_error_after, tasks, methods, seeds, finish, rows)

    def _errors(
        self, job: Callable, tasks: Sequence, methods: Sequence, seeds: Sequence, *arguments: Any
    ) -> pd.DataFrame:
        """Return a table of `job(task, seed, method, *arguments)`, as the column `test`."""
        cases = list(product(tasks, seeds, methods))
        errors = sweep(job, [(*case, *arguments) for case in cases], cache=self.cache)
        return pd.DataFrame(cases, columns=_CASE_COLUMNS).assign(test=errors)


def regressor_error(task: str, seed: int, regressor: str, rows: int | None = None) -> float:
    split = split_task(task, seed, training_rows=rows)
    return squared_error(REGRESSORS[regressor](split, seed), split.test)


def errors_by(
    table: pd.DataFrame, outer: str, inner: str, column: str = "test"
) -> dict[Any, dict[Any, np.ndarray]]:
    """Return a column's values over the seeds, looked up by two other columns."""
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


def _is_plain(model: nn.Module, split: Split, protocol: Protocol) -> bool:
    is_regression = split.train.y.is_floating_point()
    return is_regression and not protocol.batch_size and is_batchable(model, split.train)


def _tuned_alone(task: str, seed: int, method: str, protocol: Protocol) -> Outcome:
    split = protocol.split(task, seed)
    (outcome,) = tune(
        [(protocol.start(task, seed, method), split)],
        protocol.rates,
        protocol.steps,
        CPU,
        loss=CROSS_ENTROPY if task in CLASSES else SQUARED_ERROR,
        batch_size=protocol.batch_size,
        search=True,
    )
    return outcome


def _stopped_early(task: str, seed: int, method: str, protocol: Protocol) -> float:
    """Train at AdamW's usual rate for at most `protocol.steps` epochs, and test."""
    split = protocol.split(task, seed)
    model = protocol.start(task, seed, method)
    loss = CROSS_ENTROPY if task in CLASSES else SQUARED_ERROR
    assert protocol.batch_size
    batches = shuffled(len(split.train.y), protocol.batch_size, protocol.steps, seed)
    stop_early(model, split, loss, batches, rate=1e-3)
    return error(model, split.test, loss)


def _error_after(
    task: str,
    seed: int,
    method: str,
    finish: Callable[[nn.Sequential, Part], None],
    rows: int | None,
) -> float:
    protocol = Protocol(DEEP, "gelu", rows=rows)
    split = protocol.split(task, seed)
    model = protocol.start(task, seed, method)
    finish(model, split.train)
    return error(model, split.test)
