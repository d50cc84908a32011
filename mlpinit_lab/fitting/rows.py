"""The training rows in random order, without copies, so that any first few are a sample."""

from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from mlpinit_core.internal import Inputs

from ..copies import find_copies
from .running import Runner


@dataclass(frozen=True)
class Rows:
    """The model is run on `x`, which gives `total` rows. Of those, `len(y)` are fitted."""

    x: Inputs
    y: Tensor  # [rows, outputs]
    weights: Tensor  # of mean 1; a row's noise has a variance of 1 over this, relative to others
    total: int
    order: Tensor | None = None  # where x holds sequences, or must be given whole

    def __len__(self) -> int:
        return len(self.y)

    def first(self, count: int) -> "Rows":
        rows = replace(self, y=self.y[:count], weights=self.weights[:count])
        return replace(rows, x=self.x[:count], total=count) if self.order is None else rows

    def among(self, values: Tensor) -> Tensor:
        """Keep the fitted rows' values, of those for all that `x` gives."""
        return values if self.order is None else values[self.order[: len(self)]]


def shuffled_rows(
    runner: Runner, x: Inputs, y: Tensor, weights: Tensor, generator: Generator
) -> tuple[Rows, Tensor]:
    """Return the rows, and each given row's place among them, or −1 if it has no weight.

    Copies become one row of more weight.
    """
    steps = max(len(y) // len(x), 1)  # the rows of y for each item of x
    is_divisible = len(y) == steps * len(x) and _runs_on_a_part(runner, x, len(y))
    merged = torch.arange(len(y))
    if is_divisible:
        weighted = weights.view(len(x), -1).any(1).nonzero()[:, 0]
        by_item = y.view(len(x), -1)
        firsts, groups = find_copies(x[weighted].rows, by_item[weighted])
        items = torch.zeros(len(x), dtype=torch.long).index_copy(0, weighted, groups)
        merged = steps * items.repeat_interleave(steps) + merged % steps
        x = x[weighted[firsts]]
        y = by_item[weighted[firsts]].view(-1, y.shape[1])
    sums = weights.new_zeros(len(y)).index_add(0, merged, weights)
    # From an order by target, which neither the inputs' units nor their shape can change.
    order = y[:, 0].argsort(stable=True)[torch.randperm(len(y), generator=generator)]
    order = order[sums[order] > 0]
    places = torch.full((len(y),), -1).index_copy(0, order, torch.arange(len(order)))
    rows = Rows(x, y[order], sums[order] / sums[order].mean(), len(y), order)
    if is_divisible and steps == 1:
        rows = replace(rows, x=x[order], order=None)
    return rows, torch.where(weights > 0, places[merged], -1)


def data_inputs(runner: Runner, rows: Rows, is_data: dict[str, Tensor]) -> Tensor:
    """Return, side by side, those columns of the layers' inputs that the fit does not change."""
    reached = runner.run(rows.x).inputs
    return rows.among(torch.cat([reached[name][:, is_data[name]] for name in is_data], 1))


def _runs_on_a_part(runner: Runner, x: Inputs, rows: int) -> bool:
    """Whether the items of x give the same outputs in other company and in another order."""
    if len(x) == 1:
        return False
    part = torch.arange(len(x) - 1, 0, -2)
    whole = runner.run(x).outputs(rows).view(len(x), -1)
    try:
        alone = runner.run(x[part]).outputs(len(part) * rows // len(x))
        return torch.allclose(alone.view(len(part), -1), whole[part])
    except (RuntimeError, ValueError, LookupError, AssertionError):
        return False
