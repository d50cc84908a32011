"""The three ways to train a search's runs: in batches, by a stock loop, or by the caller's `run`.

Each trainer can `begin` a run for each rate, `advance` runs by some steps, and give a run `scored`
as it then stands, or its start `untrained`. None changes the start.
"""

import copy
import math
import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mlpinit_core.internal import SQUARED_ERROR, Inputs, Loss, has_hooks, isolated, reseeded

from ..devices import CPU, moved
from ..sweeps import sweep
from ..training import Group, runs_of
from ..training.batches import TrainingRun, advance
from ..training.descent import Recipe, Table
from ..training.networks import shape_of
from .splits import Part, Split
from .stats import diverged_last

Trial = tuple[nn.Module, Split]

#: Trains the model. Returns its error, or its validation and test errors.
Training = Callable[[nn.Module, float, int], Any]

_ONE_ERROR = (
    "run gave one error, which both chose the rate and scored it. That flatters every method; "
    "for a fair test, return a pair of validation and test errors."
)


def is_batchable(model: nn.Module, rows: Part) -> bool:
    try:
        shape_of(model)
    except ValueError:
        return False
    return isinstance(rows.x, Tensor) and rows.x.ndim == 2 and rows.x.is_floating_point()


class Scored(NamedTuple):
    model: nn.Module
    validation: float
    test: float = math.nan  # our own trainers leave it to the end, for the best rate alone


def error(model: nn.Module, part: Part, loss: Loss = SQUARED_ERROR) -> float:
    """Return the loss in eval mode, which is infinite for a diverged network."""
    return float(diverged_last(loss.value(predictions(model, part), part.y).item()))


@dataclass
class OnSplits:
    """What our two trainers share: a trial is a start and its split, and the split scores it."""

    recipe: Recipe
    device: torch.device
    loss: Loss

    def untrained(self, trial: Trial, *, may_win: bool = True) -> Scored:
        model, split = trial
        return Scored(model, error(model, split.validation, self.loss))


@dataclass
class InBatches(OnSplits):
    """For plain MLPs, under squared error on all the rows."""

    cache: Path | None
    tables: dict[int, Table] = field(default_factory=dict)

    def begin(self, trial: Trial, rates: Sequence[float]) -> list[TrainingRun]:
        start, split = trial
        (run,) = runs_of(Group([start], split.train.x, split.train.y))
        # Starts on the same rows get one table, so that they can share a batch.
        table = self.tables.setdefault(id(split.train), run.table)
        return [TrainingRun(run.shape, table, rate, run.state) for rate in rates]

    def advance(self, runs: list[TrainingRun], steps: range) -> None:
        advance(runs, self.recipe, steps, self.device, self.cache)

    def scored(self, run: TrainingRun, trial: Trial) -> Scored:
        start, split = trial
        model = copy.deepcopy(start)
        run.write_to(model)
        return self.untrained((model, split))


@dataclass
class _StockRun:
    model: nn.Module
    rows: Part
    rate: float
    memory: dict | None = None  # the optimizer's


@dataclass
class OneByOne(OnSplits):
    """For any module and loss. Every run sees the same batches and the same dropout."""

    batch_size: int | None

    def begin(self, trial: Trial, rates: Sequence[float]) -> list[_StockRun]:
        start, split = trial
        if any(map(has_hooks, start.parameters())):
            raise ValueError(
                "compare trains copies, which lose the hooks on the model's parameters. "
                "Remove those, or pass your own training as run=."
            )
        return [_StockRun(start, split.train, rate) for rate in rates]

    def advance(self, runs: list[_StockRun], steps: range) -> None:
        jobs = [(self, run, steps) for run in runs]
        results = sweep(_stock_loop, jobs, parallel=self.device.type == "cpu")
        for run, result in zip(runs, results, strict=True):
            run.model, run.memory = result

    def scored(self, run: _StockRun, trial: Trial) -> Scored:
        return self.untrained((run.model, trial[1]))


def predictions(model: nn.Module, part: Part) -> Any:
    with isolated(0):  # some models draw even in eval mode
        return _output(model.eval(), part.x)


def _output(model: nn.Module, x: Tensor | Inputs) -> Any:
    return x.feed(model) if isinstance(x, Inputs) else model(x)


def _stock_loop(how: OneByOne, run: _StockRun, steps: range) -> tuple[nn.Module, dict | None]:
    """Train a copy. Return it, and what its optimizer needs to go on."""
    rows = Part(run.rows.x.to(how.device), run.rows.y.to(how.device))  # first, to wake a GPU
    with isolated(steps.start) as generator, torch.enable_grad():
        model = moved(copy.deepcopy(run.model), how.device).train()
        batches = _batches(rows, how.batch_size, generator)
        optimizer = _optimizer(model, how.recipe.optimizer)
        if run.memory:
            optimizer.load_state_dict(run.memory)
        for step in steps:
            x, y = next(batches)
            optimizer.param_groups[0]["lr"] = run.rate * how.recipe.factor(step)
            optimizer.zero_grad()
            how.loss.value(_output(model, x), y).backward()
            optimizer.step()
        optimizer.zero_grad()
    return moved(model, CPU), optimizer.state_dict() if steps.stop < how.recipe.steps else None


def _optimizer(model: nn.Module, name: str) -> torch.optim.Optimizer:
    if name == "rmsprop":
        return torch.optim.RMSprop(model.parameters())
    # One call for all the parameters halves a small network's step, but it takes real ones only.
    are_real = all(parameter.is_floating_point() for parameter in model.parameters())
    return torch.optim.Adam(model.parameters(), fused=are_real)


def _batches(part: Part, size: int | None, generator: torch.Generator) -> Iterator[Part]:
    """Yield batches without end. An epoch's short last one is dropped, for batch norm's sake."""
    count = len(part.y)
    while size is None or size >= count:
        yield part
    while True:
        order = torch.randperm(count, generator=generator).to(part.y.device)
        for rows in order[: count - count % size].split(size):
            yield Part(part.x[rows], part.y[rows])


@dataclass
class OwnRun:
    trial: "OwnTrial"
    rate: float
    errors: tuple[float, float] = (math.inf, math.inf)


class OwnTrial(NamedTuple):
    label: str
    seed: int
    build: Callable[[], nn.Module]  # gives the start anew, since a copy would lose some hooks


@dataclass
class OwnLoop:
    """Runs are taken one by one in this process, so `run` may use anything that is at hand."""

    run: Training
    notes: set[str] = field(default_factory=set)

    def begin(self, trial: OwnTrial, rates: Sequence[float]) -> list[OwnRun]:
        return [OwnRun(trial, rate) for rate in rates]

    def advance(self, runs: list[OwnRun], steps: range) -> None:
        for each in runs:
            each.errors = self._errors(each.trial, each.rate)

    def scored(self, run: OwnRun, trial: OwnTrial) -> Scored:
        return Scored(nn.Identity(), *run.errors)

    def untrained(self, trial: OwnTrial, *, may_win: bool) -> Scored:
        errors = self._errors(trial, 0.0) if may_win else (math.inf, math.inf)
        return Scored(nn.Identity(), *errors)

    def _errors(self, trial: OwnTrial, rate: float) -> tuple[float, float]:
        case = f"for the method {trial.label!r}, with seed {trial.seed} and rate {rate:g}"
        model = trial.build()
        try:
            with reseeded(trial.seed), torch.enable_grad():
                result = self.run(model, rate, trial.seed)
        except Exception as error:
            raise RuntimeError(f"run failed {case}. {type(error).__name__}: {error}") from error
        is_pair = isinstance(result, tuple | list)
        try:
            validation, test = map(_number, result if is_pair else (result, result))
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(
                "run must return an error, or a pair of validation and test errors. "
                f"It returned {reprlib.repr(result)} {case}."
            ) from error
        if not is_pair:
            self.notes.add(_ONE_ERROR)
        return validation, test


def _number(error: Any) -> float:
    return float(diverged_last(torch.as_tensor(error, dtype=torch.float64).item()))
