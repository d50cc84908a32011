"""The loops behind the notebooks: every start, on every seed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from mlpinit_lab.comparison.stats import diverged_last
from mlpinit_lab.comparison.trainers import Trial, error
from mlpinit_lab.comparison.tuning import tune
from mlpinit_lab.sweeps import sweep
from mlpinit_lab.training import Group, train_groups
from mlpinit_lab.training.descent import Recipe

from .networks import Start, started
from .protocol import Protocol
from .rivals.regressors import HALVES, REGRESSORS, Check, insist, require_interior, squared_error
from .tasks import paper_split, paper_task, split_task
from .tasks.paper import TRAINING_ROWS

_PAPER_RATE = 0.01  # RMSprop's default in PyTorch
_RACE_RATES = (0.03, 0.1, 0.3)  # where its search starts
_FIGURES = ("test", "rate", "model")
_CASE_COLUMNS = ["task", "seed", "method"]

#: A task, a seed and a method.
Case = tuple[str, int, str]
#: Methods by name; or labels, each with a method's name or a function.
Starts = Sequence[str] | Mapping[str, str | Start]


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
    log: list[pd.DataFrame] = field(default_factory=list)  # a table for each experiment so far

    def race(
        self, task: str, widths: Sequence[int], starts: Starts, seeds: Sequence[int], recipe: Recipe
    ) -> Race:
        """Train every start at the paper's one rate, on the paper's raw rows."""
        labelled = by_label(starts)
        models: dict[str, list[nn.Module]] = {name: [] for name in labelled}
        groups = []
        held_out_rows = []
        for seed in seeds:
            training, held_out = paper_task(task, seed)
            for name, start in labelled.items():
                models[name].append(started(start, widths, seed, training))
            groups.append(Group([each[-1] for each in models.values()], *training, _PAPER_RATE))
            held_out_rows.append(held_out)

        by_seed = train_groups(groups, recipe, self.device, self.cache)
        by_start = diverged_last(torch.stack(by_seed, dim=1))
        losses = dict(zip(models, by_start, strict=True))
        errors = {
            name: np.array(list(map(error, each, held_out_rows))) for name, each in models.items()
        }
        race = Race(losses, errors, models)
        loop = "gradients zeroed" if recipe.zero_grad else "as published"
        self.keep(
            list(product([task], seeds, models)),
            _paper_terms(f"RMSprop, {loop}", widths, recipe.steps),
            test=np.transpose([*errors.values()]).ravel(),
            final_loss=np.transpose([*race.final.values()]).ravel(),
            rate=_PAPER_RATE,
            device=self.device.type,
        )
        return race

    def tuned_race(
        self, task: str, widths: Sequence[int], methods: Sequence[str], seeds: range, steps: int
    ) -> pd.DataFrame:
        """Train by RMSprop on the paper's raw rows, and `test` at each run's best rate."""
        splits = {seed: paper_split(task, seed) for seed in seeds}
        cases = list(product([task], seeds, methods))
        trials = [
            (started(method, widths, seed, splits[seed].train), splits[seed])
            for _, seed, method in cases
        ]
        terms = _paper_terms("RMSprop, tuned", widths, steps)
        return self._tune(cases, trials, terms, _RACE_RATES, steps, optimizer="rmsprop")

    def tuned(
        self, tasks: Sequence[str], methods: Starts, seeds: Sequence[int], protocol: Protocol
    ) -> pd.DataFrame:
        """Train by Adam, and give the `test` error at the `rate` that validation rows choose."""
        cases, trials = self._trials(tasks, methods, seeds, protocol)
        terms, size = protocol.terms("Adam, tuned"), protocol.batch_size
        return self._tune(cases, trials, terms, protocol.rates, protocol.steps, batch_size=size)

    def at_rate(
        self,
        tasks: Sequence[str],
        methods: Starts,
        seeds: Sequence[int],
        protocol: Protocol,
        rate: float,
    ) -> pd.DataFrame:
        """Return the `test` loss after Adam at one constant rate, as most people would run it."""
        cases, trials = self._trials(tasks, methods, seeds, protocol)
        outcomes = tune(trials, [rate], protocol.steps, self.device, self.cache, schedule=None)
        terms, errors = protocol.terms("Adam, one rate"), [each.test for each in outcomes]
        return self.keep(cases, terms, test=errors, rate=rate, device=self.device.type)

    def stopped_early(
        self, tasks: Sequence[str], methods: Sequence[str], seeds: Sequence[int], protocol: Protocol
    ) -> pd.DataFrame:
        """Train by mini-batch AdamW, and `test` at the epoch that validation rows choose."""
        terms = protocol.terms("AdamW, stopped early")
        return self._errors(_stopped_early, product(tasks, seeds, methods), terms, protocol)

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
        """Fit these `REGRESSORS` or `HALVES` to all training rows or so many, and `test` them."""
        terms = {"training": "its own", "rows": rows}
        return self._errors(regressor_error, product(tasks, seeds, regressors), terms, rows)

    def keep(self, cases: list[Case], terms: Mapping[str, Any], **columns: Any) -> pd.DataFrame:
        """Log an experiment, as a table with a row for each task, seed and method."""
        table = pd.DataFrame(cases, columns=_CASE_COLUMNS).assign(**terms, **columns)
        self.log.append(table.drop(columns="model", errors="ignore"))
        return table

    def _tune(
        self,
        cases: list[Case],
        trials: Sequence[Trial],
        terms: Mapping[str, Any],
        rates: Sequence[float],
        steps: int,
        **settings: Any,
    ) -> pd.DataFrame:
        """Search each trial's learning rate, and log the best one's test error."""
        outcomes = tune(trials, rates, steps, self.device, self.cache, search=True, **settings)
        require_interior(outcomes, self.check)
        figures = {name: [getattr(each, name) for each in outcomes] for name in _FIGURES}
        return self.keep(cases, terms, **figures, device=self.device.type)

    def _trials(
        self, tasks: Sequence[str], methods: Starts, seeds: Sequence[int], protocol: Protocol
    ) -> tuple[list[Case], list[Trial]]:
        """Initialize every network. A function is never cached, since its reader may edit it."""
        labelled = by_label(methods)
        jobs = {
            (task, seed, label): (protocol, task, seed, labelled[label])
            for task, seed, label in product(tasks, seeds, labelled)
        }
        named = {case: job for case, job in jobs.items() if isinstance(job[-1], str)}
        built = dict(zip(named, self._sweep(Protocol.start, [*named.values()]), strict=True))
        # One object for each split, so that its starts can share a batch.
        splits = {key: protocol.split(*key) for key in product(tasks, seeds)}
        starts = {case: built.get(case) or Protocol.start(*job) for case, job in jobs.items()}
        return [*starts], [(start, splits[case[:2]]) for case, start in starts.items()]

    def _errors(
        self, job: Callable, cases: Iterable[Case], terms: Mapping[str, Any], *arguments: Any
    ) -> pd.DataFrame:
        """Return a table of `job(task, seed, method, *arguments)`, as the column `test`."""
        cases = list(cases)
        errors = self._sweep(job, [(*case, *arguments) for case in cases])
        return self.keep(cases, terms, test=errors, device="cpu")

    def _sweep(self, job: Callable, arguments: Sequence[tuple]) -> list:
        # A job that runs here must leave the notebook's random numbers as one in a worker does.
        with torch.random.fork_rng(devices=[]):
            return sweep(job, arguments, cache=self.cache)


def by_label(starts: Starts) -> dict[str, str | Start]:
    pairs = starts.items() if isinstance(starts, Mapping) else zip(starts, starts, strict=True)
    return dict(pairs)


def regressor_error(task: str, seed: int, regressor: str, rows: int | None = None) -> float:
    split = split_task(task, seed, training_rows=rows)
    return squared_error((REGRESSORS | HALVES)[regressor](split, seed), split.test)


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


def _paper_terms(training: str, widths: Sequence[int], steps: int) -> dict[str, object]:
    protocol = Protocol(tuple(widths[1:-1]), scaling="raw", steps=steps, rows=TRAINING_ROWS)
    return protocol.terms(training) | {"targets": "raw"}


def _stopped_early(task: str, seed: int, method: str, protocol: Protocol) -> float:
    """Return the test loss after AdamW at its usual rate."""
    return protocol.stopped_early(protocol.start(task, seed, method), task, seed, rate=1e-3)[1]
