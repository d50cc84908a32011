"""One start on one task and one seed: its test error at its best rate, and at a rate of 0.001."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import nn

from companion.networks import seeded
from companion.protocol import Protocol
from mlpinit_core import initialize
from mlpinit_core.internal import isolated
from mlpinit_lab.comparison.splits import Part, Split
from mlpinit_lab.comparison.tuning import tune
from mlpinit_lab.devices import CPU
from mlpinit_lab.training.networks import MODULES

from .zoo import Residual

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
        stopped = partial(protocol.stopped_early, model, task, seed, by=cell.stopped_by)
        found = {rate: stopped(rate) for rate in protocol.rates}
        return min(found.values())[1], found[USUAL_RATE][1]

    train = partial(tune, [(model, split)], steps=protocol.steps, device=CPU)
    (tuned,) = train(protocol.rates, batch_size=protocol.batch_size, search=True)
    (usual,) = train([USUAL_RATE], batch_size=protocol.batch_size, schedule=None)
    variance = protocol.targets[1] ** 2
    return tuned.test / variance, usual.test / variance


def _with_noise(split: Split, seed: int) -> Split:
    generator = seeded(seed)
    noisy = (Part(x, y + _NOISE * torch.randn(y.shape, generator=generator)) for x, y in split)
    return Split(*noisy)


def _wired(cell: Cell, rows: Part, start: str, seed: int) -> nn.Sequential:
    hidden, activation = cell.protocol.hidden, MODULES[cell.protocol.units]
    inputs = rows.x.shape[1]
    steps: list[nn.Module] = []
    with isolated(seed):
        if cell.wiring == "residual":
            steps.append(nn.Linear(inputs, hidden[0]))
            for n in hidden:
                branch = [nn.LayerNorm(n), nn.Linear(n, n), activation(), nn.Linear(n, n)]
                steps.append(Residual(*branch))
            steps.append(nn.LayerNorm(hidden[0]))
        for n, m in pairwise([inputs, *hidden]):
            if cell.wiring == "dropout":
                steps += [nn.Linear(n, m), activation(), nn.Dropout(_DROPOUT)]
            elif cell.wiring == "batch norm":
                steps += [nn.Linear(n, m), nn.BatchNorm1d(m), activation()]
        model = nn.Sequential(*steps, nn.Linear(hidden[-1], 1))
    initialize(model, start, x=rows.x, y=rows.y, generator=seeded(seed))
    return model
