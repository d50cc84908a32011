"""Train each start at several rates, choose on the validation rows, and score on the test rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mlpinit_core._losses import SQUARED_ERROR, Loss
from mlpinit_core._random import Seeded, isolated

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


def error(model: nn.Module, part: Part, loss: Loss = SQUARED_ERROR) -> float:
    """The loss in eval mode; infinite for a diverged network."""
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

    tuners = [_Tuner(*trial, trainer, loss, allow_zero_rate=0 in rates) for trial in trials]
    moving = tuple(rate for rate in dict.fromkeys(rates) if rate)
    wanted: dict[_Tuner, Sequence[float]] = dict.fromkeys(tuners, moving)
    while wanted:
        for tuner, new_rates in wanted.items():
            tuner.begin(new_rates)
        for stage in stages(steps) if search else [range(steps)]:
            trainer.advance([run for tuner in wanted for run in tuner.runs], stage)
            for tuner in wanted:
                tuner.judge(stage, is_last=stage.stop == steps)
        further = {
            tuner: tuner.search_state.further_rates() for tuner in wanted if search or extend
        }
        wanted = {tuner: new_rates for tuner, new_rates in further.items() if new_rates}
    return [tuner.outcome() for tuner in tuners]


class _Tuner:
    """One start, its runs that are still going, and the network of its best rate so far."""

    def __init__(
        self, start: nn.Module, split: Split, trainer: Trainer, loss: Loss, *, allow_zero_rate: bool
    ) -> None:
        self.start = start
        self.split = split
        self.trainer = trainer
        self.loss = loss
        self.search_state = RateSearch(error(start, split.validation, loss), allow_zero_rate)
        self.runs: list[Any] = []
        self.best = start
        self.steps = 0

    def begin(self, rates: Sequence[float]) -> None:
        self.runs = self.trainer.begin(self.start, self.split.train, rates)

    def judge(self, stage: range, *, is_last: bool) -> None:
        models = {run.rate: self.trainer.model(run, self.start) for run in self.runs}
        validation = self.split.validation
        errors = {rate: error(model, validation, self.loss) for rate, model in models.items()}
        self.search_state.record(stage.stop, errors, is_last=is_last)
        self.steps += len(stage) * len(self.runs)
        self.best = (models | {0.0: self.start}).get(self.search_state.best_rate, self.best)
        self.runs = [
            run
            for run in self.runs
            if not (is_last or self.search_state.should_prune(run.rate, stage.stop))
        ]

    def outcome(self) -> Outcome:
        test = self.split.test
        accuracy = None
        if self.loss.accuracy:
            accuracy = float(self.loss.accuracy(_predictions(self.best, test), test.y))
        return Outcome(
            model=self.best,
            rate=self.search_state.best_rate,
            test=error(self.best, test, self.loss),
            tried=len(self.search_state.latest),
            diverged=len(self.search_state.diverged),
            on_edge=self.search_state.is_on_edge,
            steps=self.steps,
            accuracy=accuracy,
        )


def _predictions(model: nn.Module, part: Part) -> Any:
    with isolated(0), Seeded(0):  # some models draw even in eval mode
        return output(model.eval(), part.x)
