"""The terms of a comparison: the network, the rows and the training that every start gets."""

import copy
from dataclasses import dataclass

from torch import nn

from mlpinit_core.internal import CROSS_ENTROPY, SQUARED_ERROR
from mlpinit_lab.comparison.splits import Part, Split
from mlpinit_lab.comparison.trainers import error

from .networks import Start, started
from .rivals import seeded_contestant
from .rivals.optimisers import shuffled, stop_early
from .tasks import CLASSES, Scaling, split_task


@dataclass(frozen=True)
class Protocol:
    """The network and the training that every start in one comparison gets."""

    hidden: tuple[int, ...] = (100,)
    units: str = "sigmoid"
    scaling: Scaling = "standard"
    steps: int = 2000
    rates: tuple[float, ...] = (0.0, 0.03, 0.1, 0.3)  # where the search starts; 0 is no training
    batch_size: int | None = None
    rows: int | None = None  # to train on; by default all of a task's
    targets: tuple[float, float] = (0, 1)  # their mean and deviation

    def split(self, task: str, seed: int) -> Split:
        mean, deviation = self.targets
        split = split_task(task, seed, self.scaling, self.rows)
        return Split(*(Part(x, mean + deviation * y) for x, y in split))

    def start(self, task: str, seed: int, method: str | Start) -> nn.Sequential:
        split = self.split(task, seed)
        x, y = split.train
        outputs = int(y.max()) + 1 if task in CLASSES else y.shape[1]
        widths = [x.shape[1], *self.hidden, outputs]
        if callable(method):
            return started(method, widths, seed, split.train, self.units)
        return seeded_contestant(widths, method, seed, split, self.units)

    def stopped_early(
        self, start: nn.Module, task: str, seed: int, rate: float, by: str = "AdamW"
    ) -> tuple[float, float]:
        """Train a copy for at most `steps` epochs. Return its least validation loss, and test."""
        assert self.batch_size
        model, split = copy.deepcopy(start), self.split(task, seed)
        loss = CROSS_ENTROPY if task in CLASSES else SQUARED_ERROR
        batches = shuffled(len(split.train.y), self.batch_size, self.steps, seed)
        return stop_early(model, split, loss, batches, rate, by), error(model, split.test, loss)

    def terms(self, training: str) -> dict[str, object]:
        """Return the columns that tell this protocol from any other, in a table of results."""
        mean, deviation = self.targets
        return {
            "training": training,
            "network": f"{len(self.hidden)} x {self.hidden[0]} {self.units}",
            "steps": self.steps,
            "rows": self.rows or "all",
            "inputs": self.scaling,
            "targets": f"mean {mean:g}, deviation {deviation:g}",
        }
