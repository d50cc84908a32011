"""Values so far from the rest of their column that they probably stand for "missing"."""

from typing import NamedTuple

import torch
from torch import Tensor

from .columns import as_matrix

#: A value's distance from the rest, over their range. One that is not repeated needs its square,
#: since a heavy tail's largest value often stands well apart.
_FAR = 10
_COLUMNS_AT_ONCE = 256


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
