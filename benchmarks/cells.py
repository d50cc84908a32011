"""One start on one task and one seed: its test error at its best rate, and at a rate of 0.001."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from companion.networks import seeded
from companion.protocol import Protocol
from companion.rivals.optimisers import shuffled, stop_early
from companion.rivals.regressors import CPU
from companion.tasks import CLASSES
from mlpinit_core import initialize
from mlpinit_core.internal import CROSS_ENTROPY, SQUARED_ERROR, isolated
from mlpinit_lab.comparison.splits import Part, Split
from mlpinit_lab.comparison.trainers import InBatches, OneByOne, Trainer
from mlpinit_lab.comparison.tuning import error, tune
from mlpinit_lab.training.activations import MODULES
from mlpinit_lab.training.descent import Recipe

USUAL_RATE = 1e-3
_NOISE = 0.01  # of the targets' deviation, where they are nearly clean
_DROPOUT = 0.1


@dataclass(frozen=True)
class Cell:
    """One kind of network, and how it is trained."""

    protocol: Protocol
    wiring: str = "plain"  # or "dropout", "batch norm" or "residual"
    stopped_by: str | None = None  # the optimizer, for training that stops early


def errors(cell: Cell, start: str, task: str, seed: int) -> tuple[float, float]:
    """Return the two errors, over the targets' variance."""
    protocol = cell.protocol
    split = protocol.split(task, seed)
    if cell.wiring == "plain":
        model: nn.Module = protocol.start(task, seed, start)
    else:
        split = _with_noise(split, seed)
        model = _wired(cell, split.train, start, seed)
    if cell.stopped_by:
        return _stopped_early(cell, model, split, task, seed)

    size = protocol.batch_size
    trials = [(model, split)]
    (tuned,) = tune(trials, protocol.rates, protocol.steps, CPU, batch_size=size, search=True)
    recipe = Recipe(protocol.steps, "adam")
    trainer: Trainer = (
        OneByOne(recipe, CPU, SQUARED_ERROR, size) if size else InBatches(recipe, CPU, None)
    )
    runs: list = trainer.begin(model, split.train, [USUAL_RATE])
    trainer.advance(runs, range(protocol.steps))
    usual = error(trainer.model(runs[0], model), split.test)
    variance = protocol.targets[1] ** 2
    return tuned.test / variance, usual / variance


def _stopped_early(
    cell: Cell, model: nn.Module, split: Split, task: str, seed: int
) -> tuple[float, float]:
    protocol = cell.protocol
    assert protocol.batch_size and cell.stopped_by
    loss = CROSS_ENTROPY if task in CLASSES else SQUARED_ERROR
    start = {name: value.clone() for name, value in model.state_dict().items()}
    found = {}
    for rate in protocol.rates:
        model.load_state_dict(start)
        batches = shuffled(len(split.train.y), protocol.batch_size, protocol.steps, seed)
        validation = stop_early(model, split, loss, batches, rate, cell.stopped_by)
        found[rate] = validation, error(model, split.test, loss)
    return min(found.values())[1], found[USUAL_RATE][1]


def _with_noise(split: Split, seed: int) -> Split:
    generator = seeded(seed)
    noisy = (Part(x, y + _NOISE * torch.randn(y.shape, generator=generator)) for x, y in split)
    return Split(*noisy)


class _Residual(nn.Sequential):
    def forward(self, h: Tensor) -> Tensor:
        return h + super().forward(h)


def _wired(cell: Cell, rows: Part, start: str, seed: int) -> nn.Sequential:
    hidden, activation = cell.protocol.hidden, MODULES[cell.protocol.units]
    inputs = rows.x.shape[1]
    steps: list[nn.Module] = []
    with isolated(seed):
        if cell.wiring == "residual":
            steps.append(nn.Linear(inputs, hidden[0]))
            for n in hidden:
                branch = [nn.LayerNorm(n), nn.Linear(n, n), activation(), nn.Linear(n, n)]
                steps.append(_Residual(*branch))
            steps.append(nn.LayerNorm(hidden[0]))
        for n, m in pairwise([inputs, *hidden]):
            if cell.wiring == "dropout":
                steps += [nn.Linear(n, m), activation(), nn.Dropout(_DROPOUT)]
            elif cell.wiring == "batch norm":
                steps += [nn.Linear(n, m), nn.BatchNorm1d(m), activation()]
        model = nn.Sequential(*steps, nn.Linear(hidden[-1], 1))
    initialize(model, start, x=rows.x, y=rows.y, generator=seeded(seed))
    return model
