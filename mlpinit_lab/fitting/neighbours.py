"""What nearby rows say of the noise, by the nearest neighbours in the columns that matter."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from mlpinit_core.internal import Standardiser

_BINS = 8  # along a column, to see whether some values change with it
_COUNTS = np.array([16, 32, 64, 128])  # of neighbours; fewer give too rough a variance
_PRIOR_ROWS = 2  # of the usual variance, so that a quiet neighbourhood never gives 0


def subspaces(x: Tensor, values: Tensor, most: int) -> list[Tensor]:
    """Return the column along which the values change most, then the two such, and so on.

    Distances in all the columns would drown a few that matter among many that do not.
    """
    bins = values[x.argsort(dim=0, stable=True)].tensor_split(min(_BINS, len(x)))
    order = torch.stack([each.mean(0) for each in bins]).var(0).argsort(descending=True)
    return [order[:count] for count in range(1, min(most, len(order)) + 1)]


class LocalVariance(NamedTuple):
    """A regression of squared residuals on their nearest neighbours."""

    columns: Tensor
    scale: Tensor
    x: Tensor
    squares: Tensor
    neighbours: int

    @classmethod
    def of(cls, x: Tensor, squares: Tensor) -> "LocalVariance | None":
        """Choose columns and neighbours by leave-one-out likelihood. None if nothing varies."""
        counts = _COUNTS[len(x) >= 2 * _COUNTS]
        if not (len(counts) and squares.any()):
            return None
        values = squares.numpy()[:, None]
        scale = Standardiser.of(x).scale
        best = None
        least = _deviance(values, values.mean()).item() - 2 * math.log(len(x))  # as in BIC
        for columns in subspaces(x, squares, most=4):
            points = x[:, columns] * scale[columns]
            _, neighbours = KDTree(points).query(points, counts[-1] + 1)
            # Among equal rows, the row itself need not come first.
            is_itself = neighbours == np.arange(len(x))[:, None]
            others = np.take_along_axis(neighbours, is_itself.argsort(1, kind="stable"), 1)
            sums = values[others, 0].cumsum(1)[:, counts - 1]
            deviances = _deviance(values, _mean(sums, counts))
            if deviances.min() < least:
                least = deviances.min()
                count = int(counts[deviances.argmin()])
                best = cls(columns, scale[columns], points, squares, count)
        return best

    def at(self, x: Tensor) -> Tensor:
        _, nearest = KDTree(self.x).query(x[:, self.columns] * self.scale, self.neighbours)
        return torch.from_numpy(_mean(self.squares.numpy()[nearest].sum(1), self.neighbours))


def _mean(sums: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    return (sums + _PRIOR_ROWS) / (counts + _PRIOR_ROWS)


def _deviance(squares: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return minus twice the log likelihood of normal residuals, up to a constant."""
    return (squares / variances + np.log(variances)).sum(0)
