"""Train each start at several rates, choose on the validation rows, and score on the test rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from mlpinit_core.internal import SQUARED_ERROR, Loss, isolated

from ..training.descent import Recipe
from ..training.devices import CPU, pick_device
from .search import RateSearch, stages
from .splits import Part, Split
from .stats import diverged_last
from .trainers import InBatches, OneByOne, Trainer, is_batchable, output

#: Rate 0 stands for no training.
RATES = (0.0, 1e-3, 1e-2, 1e-1, 3e-1)

Trial = tuple[nn.Module, Split]


@dataclass(frozen=True)
class Outcome:
    model: nn.Module  # as the chosen rate left it
    rate: float
    test: float
    tried: int  # how many rates, other than 0
    diverged: int  # how many of those diverged
    on_edge: bool  # whether the chosen one is the lowest or the highest of them
    steps: int  # taken over all of them
    accuracy: float | None = None


class Scored(NamedTuple):
    model: nn.Module
    validation: float
    test: float = math.nan  # our own trainers leave it to the end, for the best rate alone


def error(model: nn.Module, part: Part, loss: Loss = SQUARED_ERROR) -> float:
    """Return the loss in eval mode, which is infinite for a diverged network."""
    return float(diverged_last(loss.value(_predictions(model, part), part.y).item()))


def tune(
    trials: Sequence[Trial],
    rates: Sequence[float],
    steps: int,
    device: torch.device | None,
    cache: Path | None = None,
    *,
    loss: Loss = SQUARED_ERROR,
    batch_size: int | None = None,
    search: bool = False,
    extend: bool = False,
    optimizer: str = "adam",
) -> list[Outcome]:
    """Train with warm-up and cosine decay. The starts themselves are not changed.

    With `extend`, each start's rates extend until its best is inside. With `search` they do too,
    and hopeless runs end early. With no `device`, only networks that can be batched go to a GPU.
    """
    recipe = Recipe(steps, optimizer, "cosine")
    is_plain = loss is SQUARED_ERROR and batch_size is None
    trainer: Trainer = OneByOne(recipe, device or CPU, loss, batch_size)
    if is_plain and all(is_batchable(model, split.train) for model, split in trials):
        trainer = InBatches(recipe, device or pick_device(None), cache)

    scoring = _HeldOut(trainer, loss)
    plan = stages(steps) if search else [range(steps)]
    found = search_rates(trials, scoring, rates, plan, extend=search or extend)
    return [scoring.tested(each, split) for each, (_, split) in zip(found, trials, strict=True)]


def search_rates(
    trials: Sequence[Any], trainer: Any, rates: Sequence[float], plan: list[range], *, extend: bool
) -> list[Outcome]:
    """Find each trial's best rate. All the runs of one stage go to the trainer together.

    A trainer can `begin` runs, `advance` them, and score one, or the `untrained` start.
    """
    tuners = [_Tuner(trial, trainer, allow_zero_rate=0 in rates) for trial in trials]
    wanted: dict[_Tuner, Sequence[float]] = dict.fromkeys(
        tuners, tuple(filter(None, dict.fromkeys(rates)))
    )
    while wanted:
        for tuner, new_rates in wanted.items():
            tuner.runs = trainer.begin(tuner.trial, new_rates)
        for stage in plan:
            trainer.advance([run for tuner in wanted for run in tuner.runs], stage)
            for tuner in wanted:
                tuner.judge(stage, is_last=stage is plan[-1])
        further = {tuner: tuner.search.further_rates() for tuner in wanted if extend}
        wanted = {tuner: new_rates for tuner, new_rates in further.items() if new_rates}
    return [tuner.outcome() for tuner in tuners]


class _Tuner:
    """One start, its runs that are still going, and the network of its best rate so far."""

    def __init__(self, trial: Any, trainer: Any, *, allow_zero_rate: bool) -> None:
        self.trial, self.trainer = trial, trainer
        self.best = self.untrained = trainer.untrained(trial, may_win=allow_zero_rate)
        self.search = RateSearch(self.untrained.validation, allow_zero_rate)
        self.runs: list[Any] = []
        self.steps = 0

    def judge(self, stage: range, *, is_last: bool) -> None:
        scored = {run.rate: self.trainer.scored(run, self.trial) for run in self.runs}
        errors = {rate: each.validation for rate, each in scored.items()}
        self.search.record(stage.stop, errors, is_last=is_last)
        self.steps += len(stage) * len(self.runs)
        self.best = (scored | {0.0: self.untrained}).get(self.search.best_rate, self.best)
        self.runs = [run for run in self.runs if not self.search.should_prune(run.rate, stage.stop)]

    def outcome(self) -> Outcome:
        search = self.search
        counts = len(search.latest), len(search.diverged)
        best = self.best
        return Outcome(
            best.model, search.best_rate, best.test, *counts, search.is_on_edge, self.steps
        )


@dataclass(frozen=True)
class _HeldOut:
    """One of our own trainers, whose runs are scored on a split's held-out rows."""

    trainer: Trainer
    loss: Loss

    def begin(self, trial: Trial, rates: Sequence[float]) -> list[Any]:
        return self.trainer.begin(trial[0], trial[1].train, rates)

    def advance(self, runs: list[Any], steps: range) -> None:
        self.trainer.advance(runs, steps)

    def scored(self, run: Any, trial: Trial) -> Scored:
        return self.untrained((self.trainer.model(run, trial[0]), trial[1]))

    def untrained(self, trial: Trial, *, may_win: bool = True) -> Scored:
        return Scored(trial[0], error(trial[0], trial[1].validation, self.loss))

    def tested(self, found: Outcome, split: Split) -> Outcome:
        accuracy = None
        if self.loss.accuracy:
            accuracy = float(
                self.loss.accuracy(_predictions(found.model, split.test), split.test.y)
            )
        return replace(found, test=error(found.model, split.test, self.loss), accuracy=accuracy)


def _predictions(model: nn.Module, part: Part) -> Any:
    with isolated(0):  # some models draw even in eval mode
        return output(model.eval(), part.x)
