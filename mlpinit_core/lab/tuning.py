"""Train each start at several rates, choose on the validation rows, and score on the test rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._random import isolated
from .contest import CHECKPOINTS, Contest, stages
from .descent import Recipe
from .losses import SQUARED_ERROR, Loss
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
    device: torch.device,
    cache: Path | None = None,
    *,
    loss: Loss = SQUARED_ERROR,
    batch_size: int | None = None,
    search: bool = False,
    optimizer: str = "adam",
) -> list[Outcome]:
    """Train with warm-up and cosine decay. The starts themselves are not changed.

    With `search`, hopeless runs end early, and each start's rates extend until its best is inside.
    """
    recipe = Recipe(steps, optimizer, "cosine")
    is_plain = loss is SQUARED_ERROR and batch_size is None
    trainer: Trainer = OneByOne(recipe, device, loss, batch_size)
    if is_plain and all(is_batchable(model, split.train) for model, split in trials):
        trainer = InBatches(recipe, device, cache)

    entries = [_Entry(*trial, trainer, loss, may_rest=0 in rates) for trial in trials]
    moving = tuple(rate for rate in dict.fromkeys(rates) if rate)
    wanted: dict[_Entry, Sequence[float]] = dict.fromkeys(entries, moving)
    while wanted:
        for entry, new_rates in wanted.items():
            entry.begin(new_rates)
        for stage in stages(steps, CHECKPOINTS if search else ()):
            trainer.advance([run for entry in wanted for run in entry.runs], stage)
            for entry in wanted:
                entry.judge(stage, is_last=stage.stop == steps)
        further = {entry: entry.contest.further_rates() for entry in wanted if search}
        wanted = {entry: new_rates for entry, new_rates in further.items() if new_rates}
    return [entry.outcome() for entry in entries]


class _Entry:
    """One start, its runs that are still going, and the network of its best rate so far."""

    def __init__(
        self, start: nn.Module, split: Split, trainer: Trainer, loss: Loss, *, may_rest: bool
    ) -> None:
        self.start = start
        self.split = split
        self.trainer = trainer
        self.loss = loss
        self.contest = Contest(error(start, split.validation, loss), may_rest)
        self.runs: list[Any] = []
        self.best = start
        self.steps = 0

    def begin(self, rates: Sequence[float]) -> None:
        self.runs = self.trainer.begin(self.start, self.split.train, rates)

    def judge(self, stage: range, *, is_last: bool) -> None:
        models = {run.rate: self.trainer.model(run, self.start) for run in self.runs}
        validation = self.split.validation
        errors = {rate: error(model, validation, self.loss) for rate, model in models.items()}
        self.contest.record(stage.stop, errors, is_last=is_last)
        self.steps += len(stage) * len(self.runs)
        self.best = (models | {0.0: self.start}).get(self.contest.best_rate, self.best)
        self.runs = [
            run
            for run in self.runs
            if not (is_last or self.contest.is_hopeless(run.rate, stage.stop))
        ]

    def outcome(self) -> Outcome:
        test = self.split.test
        accuracy = None
        if self.loss.accuracy:
            accuracy = float(self.loss.accuracy(_predictions(self.best, test), test.y))
        return Outcome(
            model=self.best,
            rate=self.contest.best_rate,
            test=error(self.best, test, self.loss),
            tried=len(self.contest.latest),
            diverged=len(self.contest.diverged),
            on_edge=self.contest.is_on_edge,
            steps=self.steps,
            accuracy=accuracy,
        )


def _predictions(model: nn.Module, part: Part) -> Any:
    with isolated(0):  # some models draw even in eval mode
        return output(model.eval(), part.x)
