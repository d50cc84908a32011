"""Train each start at every rate, choose on the validation rows, and score on the test rows."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .._data.inputs import Inputs
from .._random import isolated
from .descent import Recipe
from .losses import SQUARED_ERROR, Loss
from .networks import shape_of
from .splits import Part, Split
from .stats import diverged_last
from .sweeps import sweep
from .training import Group, train_groups

#: Rate 0 stands for no training.
RATES = (0.0, 1e-3, 1e-2, 1e-1, 3e-1)
# Adam's steps are bounded, so a ruined run may stay finite: this many times its start, and over 1.
_RUINED = 1000

Trial = tuple[nn.Module, Split]


@dataclass(frozen=True)
class Outcome:
    rate: float
    test: float
    diverged: int  # how many of the rates diverged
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
) -> list[Outcome]:
    """Adam with warm-up and cosine decay. The starts themselves are not changed."""
    recipe = Recipe(steps, "adam", "cosine")
    moving = [rate for rate in rates if rate]
    if loss is SQUARED_ERROR and batch_size is None and all(map(_is_batchable, trials)):
        trained = _train_together(trials, moving, recipe, device, cache)
    else:
        settings = (recipe, device, loss, batch_size)
        jobs = [(model, split.train, rate, *settings) for model, split in trials for rate in moving]
        results = iter(sweep(stock_loop, jobs, parallel=device.type == "cpu"))
        trained = [[next(results) for _ in moving] for _ in trials]
    return [
        _choose(trial, dict(zip(moving, models, strict=True)), 0 in rates, loss)
        for trial, models in zip(trials, trained, strict=True)
    ]


def stock_loop(
    model: nn.Module,
    part: Part,
    rate: float,
    recipe: Recipe,
    device: torch.device,
    loss: Loss = SQUARED_ERROR,
    batch_size: int | None = None,
) -> nn.Module:
    """A trained copy of any module. Every run sees the same batches and the same dropout."""
    with isolated(0, device) as generator, torch.enable_grad():
        model = copy.deepcopy(model).to(device).train()
        batches = _batches(Part(part.x.to(device), part.y.to(device)), batch_size, generator)
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(recipe.steps):
            x, y = next(batches)
            optimizer.param_groups[0]["lr"] = rate * recipe.factor(step)
            optimizer.zero_grad()
            loss.value(_output(model, x), y).backward()
            optimizer.step()
        optimizer.zero_grad()
    return model.cpu()


def _batches(part: Part, size: int | None, generator: torch.Generator) -> Iterator[Part]:
    """Without end. An epoch's short last batch is dropped: batch statistics need rows."""
    count = len(part.y)
    while size is None or size >= count:
        yield part
    while True:
        order = torch.randperm(count, generator=generator).to(part.y.device)
        for rows in order[: count - count % size].split(size):
            yield Part(part.x[rows], part.y[rows])


def _output(model: nn.Module, x: Tensor | Inputs) -> Any:
    return x.feed(model) if isinstance(x, Inputs) else model(x)


def _predictions(model: nn.Module, part: Part) -> Any:
    with isolated(0):  # some models draw even in eval mode
        return _output(model.eval(), part.x)


def _is_batchable(trial: Trial) -> bool:
    model, split = trial
    try:
        shape_of(model)
    except ValueError:
        return False
    x = split.train.x
    return isinstance(x, Tensor) and x.ndim == 2 and x.is_floating_point()


def _train_together(
    trials: Sequence[Trial],
    rates: list[float],
    recipe: Recipe,
    device: torch.device,
    cache: Path | None,
) -> list[list[nn.Module]]:
    """A trained copy of each start for each rate. Those with one split and shape form a group."""
    copies = [[copy.deepcopy(model) for _ in rates] for model, _ in trials]
    members: dict[tuple, list[nn.Module]] = {}
    rows: dict[tuple, Part] = {}
    for models, (model, split) in zip(copies, trials, strict=True):
        key = (id(split), shape_of(model))
        members.setdefault(key, []).extend(models)
        rows[key] = split.train
    groups = [
        Group(models, *rows[key], rates * (len(models) // len(rates)))
        for key, models in members.items()
    ]
    train_groups(groups, recipe, device, cache)
    return copies


def _choose(trial: Trial, models: dict[float, nn.Module], may_rest: bool, loss: Loss) -> Outcome:
    start, split = trial
    errors = {rate: error(model, split.validation, loss) for rate, model in models.items()}
    at_start = error(start, split.validation, loss)
    diverged = sum(not value < _RUINED * max(abs(at_start), 1) for value in errors.values())
    if may_rest:
        models = models | {0.0: start}
        errors[0.0] = at_start
    rate = min(errors, key=errors.__getitem__)
    accuracy = None
    if loss.accuracy:
        accuracy = float(loss.accuracy(_predictions(models[rate], split.test), split.test.y))
    return Outcome(rate, error(models[rate], split.test, loss), diverged, accuracy)
