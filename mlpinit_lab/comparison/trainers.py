"""The two ways in which a search trains its runs: in batches if it can, or else by a stock loop.

Each can `begin` a run for each rate, `advance` runs by some steps, and give a run's `model` as it
then stands. Neither changes the start.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mlpinit_core.internal import Inputs, Loss, has_hooks, isolated

from ..training import Group, runs_of
from ..training.batches import TrainingRun, advance
from ..training.descent import Recipe
from ..training.devices import CPU, moved
from ..training.networks import shape_of
from ..training.rows import Table
from ..training.sweeps import sweep
from .splits import Part


def is_batchable(model: nn.Module, rows: Part) -> bool:
    try:
        shape_of(model)
    except ValueError:
        return False
    return isinstance(rows.x, Tensor) and rows.x.ndim == 2 and rows.x.is_floating_point()


class InBatches:
    """For plain MLPs, under squared error on all the rows."""

    def __init__(self, recipe: Recipe, device: torch.device, cache: Path | None) -> None:
        self._recipe = recipe
        self._device = device
        self._cache = cache
        self._tables: dict[int, Table] = {}

    def begin(self, start: nn.Module, rows: Part, rates: Sequence[float]) -> list[TrainingRun]:
        (run,) = runs_of(Group([start], rows.x, rows.y))
        # Starts on the same rows get one table, so that they can share a batch.
        table = self._tables.setdefault(id(rows), run.table)
        return [TrainingRun(run.shape, table, rate, run.state) for rate in rates]

    def advance(self, runs: list[TrainingRun], steps: range) -> None:
        advance(runs, self._recipe, steps, self._device, self._cache)

    def model(self, run: TrainingRun, start: nn.Module) -> nn.Module:
        model = copy.deepcopy(start)
        run.write_to(model)
        return model


@dataclass
class _StockRun:
    model: nn.Module
    rows: Part
    rate: float
    memory: dict | None = None  # the optimizer's


@dataclass(frozen=True)
class OneByOne:
    """For any module and loss. Every run sees the same batches and the same dropout."""

    recipe: Recipe
    device: torch.device
    loss: Loss
    batch_size: int | None

    def begin(self, start: nn.Module, rows: Part, rates: Sequence[float]) -> list[_StockRun]:
        if any(map(has_hooks, start.parameters())):
            raise ValueError(
                "compare trains copies, which lose the hooks on the model's parameters. "
                "Remove those, or pass your own training as run=."
            )
        return [_StockRun(start, rows, rate) for rate in rates]

    def advance(self, runs: list[_StockRun], steps: range) -> None:
        jobs = [(self, run, steps) for run in runs]
        results = sweep(_stock_loop, jobs, parallel=self.device.type == "cpu")
        for run, result in zip(runs, results, strict=True):
            run.model, run.memory = result

    def model(self, run: _StockRun, start: nn.Module) -> nn.Module:
        return run.model


Trainer = InBatches | OneByOne


def output(model: nn.Module, x: Tensor | Inputs) -> Any:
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
            how.loss.value(output(model, x), y).backward()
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
