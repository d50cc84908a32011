"""Train each start at several rates, choose on the validation rows, and score on the test rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mlpinit_core.internal import SQUARED_ERROR, Loss

from ..devices import CPU, pick_device
from ..training.descent import Recipe
from .splits import Part
from .trainers import InBatches, OneByOne, OnSplits, Trial, error, is_batchable, predictions

#: Rate 0 stands for no training.
RATES = (0.0, 1e-3, 1e-2, 1e-1, 3e-1)

#: A run is pruned if its error at half way is this many times the leader's.
PRUNING_FACTOR = 2.0
# Adam's steps are bounded, so a diverged run may stay finite: this many times its start, or 1.
DIVERGENCE_FACTOR = 1000
#: A grid grows along these rates, from 1e-7 to 30.
RATE_GRID = tuple(float(f"{digit}e{power}") for power in range(-7, 2) for digit in (1, 3))
_MIN_STRIDE = 2  # a new rate is at least this factor beyond the grid
# Among rates that are all too high, the best is a matter of chance. So until some run has cut the
# starting error to this share, the grid grows downwards, as far as a rate that wrecks nothing.
_LEARNED_SHARE = 0.1
_SAFE_RATE = 3e-4
# Rates that are too low can all rest on one plateau. So the grid then grows upwards too, while
# its highest rate has at most this many times the best error, and as far as a bold rate.
_PLATEAU_FACTOR = 1.25
_HIGH_RATE = 1.0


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
    schedule: str | None = "cosine",
) -> list[Outcome]:
    """Find each start's best rate, and its test error. The starts themselves are not changed.

    With `extend`, each start's rates extend until its best is inside. With `search` they do too,
    and hopeless runs end early. With no `device`, only networks that can be batched go to a GPU.
    """
    recipe = Recipe(steps, optimizer, schedule)
    is_plain = loss is SQUARED_ERROR and batch_size is None
    trainer: OnSplits = OneByOne(recipe, device or CPU, loss, batch_size)
    if is_plain and all(is_batchable(model, split.train) for model, split in trials):
        trainer = InBatches(recipe, device or pick_device(None), loss, cache)
    plan = stages(steps) if search else [range(steps)]
    found = search_rates(trials, trainer, rates, plan, extend=search or extend)
    return [_tested(each, split.test, loss) for each, (_, split) in zip(found, trials, strict=True)]


def _tested(found: Outcome, test: Part, loss: Loss) -> Outcome:
    accuracy = None
    if loss.accuracy:
        accuracy = float(loss.accuracy(predictions(found.model, test), test.y))
    return replace(found, test=error(found.model, test, loss), accuracy=accuracy)


def search_rates(
    trials: Sequence[Any], trainer: Any, rates: Sequence[float], plan: list[range], *, extend: bool
) -> list[Outcome]:
    """Find each trial's best rate. All the runs of one stage go to the trainer together."""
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


@dataclass
class RateSearch:
    """Validation errors by rate, after each number of steps at which they were measured."""

    at_start: float
    allow_zero_rate: bool  # whether the untrained network, as rate 0, may win
    errors: dict[int, dict[float, float]] = field(default_factory=dict)
    latest: dict[float, float] = field(default_factory=dict)
    finished: dict[float, float] = field(default_factory=dict)

    def record(self, step: int, errors: dict[float, float], *, is_last: bool) -> None:
        self.errors.setdefault(step, {}).update(errors)
        self.latest.update(errors)
        if is_last:
            self.finished.update(errors)

    def should_prune(self, rate: float, step: int) -> bool:
        errors = self.errors[step]
        is_behind = 0 < PRUNING_FACTOR * min(errors.values()) < errors[rate]
        return is_behind or errors[rate] == math.inf

    @property
    def best_rate(self) -> float:
        rate = self._best_moving_rate
        return 0.0 if self.allow_zero_rate and self.at_start < self.latest[rate] else rate

    @property
    def _best_moving_rate(self) -> float:
        errors = self.finished or self.latest
        return min(errors, key=errors.__getitem__)

    @property
    def diverged(self) -> list[float]:
        bound = DIVERGENCE_FACTOR * max(abs(self.at_start), 1)
        return [rate for rate, error in self.latest.items() if not error < bound]

    @property
    def is_on_edge(self) -> bool:
        """Whether no rate was tried on one side of the best. Rate 0 lies next to the grid's end."""
        if self.allow_zero_rate and self.best_rate == RATE_GRID[0]:
            return False
        return self.best_rate in (min(self.latest), max(self.latest))

    def further_rates(self) -> list[float]:
        """Return the next rate beyond an edge that holds the best, or both if none has learned."""
        lowest = min(self.latest)
        highest = max(self.latest)
        lower = [rate for rate in RATE_GRID if rate * _MIN_STRIDE <= lowest]
        higher = [rate for rate in RATE_GRID if rate >= highest * _MIN_STRIDE]
        best = self._best_moving_rate  # where no training wins, a little may yet do better
        has_learned = self.latest[best] < _LEARNED_SHARE * self.at_start
        if len(self.diverged) == len(self.latest):
            return lower[-1:]
        goes_down = best == lowest or (lowest > _SAFE_RATE and not has_learned)
        is_stuck = not has_learned and self.latest[highest] < _PLATEAU_FACTOR * self.latest[best]
        goes_up = best == highest or (highest < _HIGH_RATE and is_stuck)
        return (lower[-1:] if goes_down else []) + (higher[:1] if goes_up else [])


def stages(steps: int) -> list[range]:
    """Cut the steps into the stages after which runs are judged.

    Runs are judged at half way and at the end. Any sooner, the winner may be far behind.
    """
    half = round(steps / 2)
    return [range(half), range(half, steps)] if half else [range(steps)]
