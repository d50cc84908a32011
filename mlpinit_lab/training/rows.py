"""Training rows as the engines take them: by column, and padded so that any sets share a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

#: Inputs and targets, each ``[rows, columns]``. They are arrays, which a cache can hash.
Table = tuple[np.ndarray, np.ndarray]


class PaddedRows(NamedTuple):
    """Each is ``[networks, columns, rows]``, or ``[1, columns, rows]`` if all networks share it."""

    x: Tensor
    y: Tensor
    shares: Tensor  # each target's weight in its network's mean; 0 for padding

    @classmethod
    def of(cls, tables: Sequence[Table], device: torch.device) -> "PaddedRows":
        """Pad one table for each network."""
        if all(table is tables[0] for table in tables):
            tables = tables[:1]
        inputs = [x.T for x, _ in tables]
        targets = [y.T for _, y in tables]
        shares = [np.full_like(y, 1 / y.size) for y in targets]
        return cls(*(_stacked(each).to(device) for each in (inputs, targets, shares)))


def _stacked(matrices: list[np.ndarray]) -> Tensor:
    largest = np.max([matrix.shape for matrix in matrices], axis=0)
    padded = np.zeros((len(matrices), *largest), matrices[0].dtype)
    for place, matrix in zip(padded, matrices, strict=True):
        place[: len(matrix), : matrix.shape[1]] = matrix
    return torch.from_numpy(padded)
