"""The training rows in random order, without repeats, so that any first few are a sample."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Generator, Tensor

from .._data.inputs import Inputs
from .running import Runner


@dataclass(frozen=True)
class Rows:
    """The model is run on `x`, which gives `total` rows. The first `len(y)` of them are fitted."""

    x: Inputs
    y: Tensor  # [rows, outputs]
    total: int
    order: Tensor | None = None  # for a model that must be given all of x, as it stands

    @classmethod
    def of(cls, runner: Runner, x: Inputs, y: Tensor, generator: Generator) -> "Rows":
        if len(x) > 1 and len(y) % len(x) == 0 and _runs_on_a_part(runner, x, len(y)):
            by_item = y.view(len(x), -1)
            # Repeats would pass for proof that there is no noise.
            kept = _distinct([*x.rows, by_item])
            kept = kept[torch.randperm(len(kept), generator=generator)]
            y = by_item[kept].view(-1, y.shape[1])
            return cls(x[kept], y, len(y))
        order = torch.randperm(len(y), generator=generator)
        return cls(x, y[order], len(y), order)

    def __len__(self) -> int:
        return len(self.y)

    def first(self, count: int) -> "Rows":
        if self.order is not None:
            return replace(self, y=self.y[:count])
        per_item = self.total // len(self.x)
        x = self.x[: -(-count // per_item)]
        return Rows(x, self.y[:count], per_item * len(x))

    def among(self, values: Tensor) -> Tensor:
        """Of values for all that `x` gives, those of the rows that are fitted."""
        return values[: len(self)] if self.order is None else values[self.order[: len(self)]]


def _runs_on_a_part(runner: Runner, x: Inputs, rows: int) -> bool:
    """Whether the items of x give the same outputs in other company and in another order."""
    part = torch.arange(len(x) - 1, 0, -2)
    whole = runner.run(x).outputs(rows).view(len(x), -1)
    try:
        alone = runner.run(x[part]).outputs(len(part) * rows // len(x))
        return torch.allclose(alone.view(len(part), -1), whole[part])
    except (RuntimeError, ValueError, LookupError, AssertionError):
        return False


def _distinct(columns: list[Tensor]) -> Tensor:
    table = torch.cat([each.reshape(len(each), -1).double() for each in columns], 1).numpy()
    as_bytes = table.view(np.dtype((np.void, table[0].nbytes)))
    return torch.from_numpy(np.unique(as_bytes, return_index=True)[1]).sort().values
