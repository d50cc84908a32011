"""Tables of numbers: which columns vary, their scale, repeated rows, and marks for "missing"."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_ROUNDING = 1e-13  # a few hundred steps of float64, which a chain of layers can add up
_MAX_RMS = 5.0  # a column's root mean square; beyond it one step of training moves t too far
_MIN_SPAN = 0.02  # below it a column needs weights that training takes too long to reach
_MAX_CLASSES = 20

#: A value's distance from the rest, over their range. One that is not repeated needs its square,
#: since a heavy tail's largest value often stands well apart.
_FAR = 10
_COLUMNS_AT_ONCE = 256


def varies(rows: Tensor) -> Tensor:
    """Flag the columns that vary by more than rounding error."""
    low = rows.amin(0)
    high = rows.amax(0)
    return high - low > _ROUNDING * torch.maximum(low.abs(), high.abs())


@dataclass(frozen=True)
class Standardiser:
    """Takes each column of some rows to mean 0 and deviation 1, and a constant column to 0."""

    mean: Tensor
    scale: Tensor

    @classmethod
    def of(cls, rows: Tensor) -> "Standardiser":
        """Measure these rows. The last dimension holds the columns, and a vector is one column."""
        rows = as_matrix(rows)
        mean = rows.mean(0)
        inverse_deviation = (rows - mean).square_().mean(0).rsqrt()
        return cls(mean, torch.where(varies(rows), inverse_deviation, 0))

    def __call__(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) * self.scale

    def absorbed(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Turn units for standardised rows into the same units for the rows themselves."""
        weight = weight * self.scale
        return weight, bias - weight @ self.mean


def standardised(rows: Tensor) -> Tensor:
    return Standardiser.of(rows)(rows)


def as_matrix(values: Tensor) -> Tensor:
    return values.flatten(0, -2) if values.ndim > 1 else values[:, None]


def distinct_rows(tensors: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return where each distinct row first stands, sorted by value, and which one each row is."""
    table = torch.cat([each.reshape(len(each), -1).double() for each in tensors], 1) + 0.0  # no −0
    as_bytes = table.contiguous().numpy().view(np.dtype((np.void, 8 * table.shape[1]))).ravel()
    _, firsts, groups = np.unique(as_bytes, return_index=True, return_inverse=True)
    return torch.from_numpy(firsts), torch.from_numpy(groups)


def has_few_values(values: Tensor) -> bool:
    """Whether these are labels, counts or levels, and no measurements on a continuous scale."""
    return len(values.unique()) <= min(_MAX_CLASSES, values.numel() // 2)


def looks_like_labels(y: Tensor) -> bool:
    """Whether y holds only 0 and 1, or integers of few values."""
    values = y.unique()
    few_integers = not y.is_floating_point() and 1 < len(values) <= _MAX_CLASSES
    return few_integers or values.tolist() == [0, 1]


def in_raw_units(values: Tensor) -> bool:
    """Whether a gradient method would find these inputs badly scaled."""
    if not values.is_floating_point():
        return False
    rows = as_matrix(values)
    rows = rows[:, varies(rows)]
    large = rows.square().mean(0) > _MAX_RMS**2
    narrow = rows.amax(0) - rows.amin(0) < _MIN_SPAN
    return bool((large | narrow).any())


class Marker(NamedTuple):
    column: int
    value: float
    share: float  # of the rows


def find_markers(values: Tensor) -> list[Marker]:
    """Find the far values. Only a column's least and greatest values can be such."""
    if not values.is_floating_point():
        return []
    found = []
    for part, rows in enumerate(as_matrix(values).split(_COLUMNS_AT_ONCE, 1)):
        ends = torch.stack(rows.aminmax(dim=0))
        at_ends = rows == ends[:, None]
        low = rows.masked_fill(at_ends.any(0), torch.inf).amin(0)
        high = rows.masked_fill(at_ends.any(0), -torch.inf).amax(0)
        gaps = torch.stack([low - ends[0], ends[1] - high])
        width = torch.where(high > low, high - low, gaps.amin(0))
        counts = at_ends.sum(1)
        is_far = gaps > width * torch.where(counts > 1, _FAR, _FAR**2)
        is_far &= len(rows) - counts > _FAR  # a few rows have no range to speak of
        for end, column in is_far.nonzero().tolist():
            value, share = float(ends[end, column]), int(counts[end, column]) / len(rows)
            found.append(Marker(part * _COLUMNS_AT_ONCE + column, value, share))
    return found


def filled(values: Tensor) -> Tensor:
    """Replace each marker by the median of the rest of its column."""
    markers = find_markers(values)
    if not markers:
        return values
    rows = as_matrix(values).clone()
    for marker in markers:
        column = rows[:, marker.column]
        column[column == marker.value] = column[column != marker.value].median()
    return rows.view_as(values)
