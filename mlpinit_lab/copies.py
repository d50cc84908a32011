"""Tell rows that copy one another from rows that are observations of their own.

A copy would pass for proof that there is no noise, and would leak from training rows to test rows.
"""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch import Tensor

from mlpinit_core.internal import distinct_rows, has_few_values, standardised

_SAME_TARGET = 1e-4  # of the targets' deviation: what rounding leaves
_REPLICATES = 5  # so many rows at each of a few settings are an experiment, and no accident
_TIGHT = 0.35  # of the way to the next cluster; the steps of a staircase reach a half
_NEIGHBOURS = 32  # the most near copies of one row that are found
_DIMENSIONS = 10  # a tree's search is slow in more
_FALSE_DISCOVERIES = 0.05


def find_copies(x: list[Tensor], y: Tensor) -> tuple[Tensor, Tensor]:
    """Return one row of each set of exact or near copies, and the set of each row.

    Where one input comes with different targets, its rows are observations, and each is a set.
    """
    inputs = torch.cat([each.reshape(len(y), -1).double() for each in x], 1)
    targets = y.reshape(len(y), -1).double()
    firsts, exact = distinct_rows([inputs, targets])
    sets = _near_copies(standardised(torch.cat([inputs, targets], 1))[firsts])[exact]
    if _are_jittered(standardised(inputs), targets):
        sets = distinct_rows([targets])[1]

    firsts, settings = distinct_rows([inputs])
    scaled = standardised(targets)
    differs = ((scaled - scaled[firsts[settings]]).abs() > _SAME_TARGET).any(1)
    is_observation = torch.isin(settings, settings[differs])
    if len(y) >= _REPLICATES * len(firsts) and all(map(has_few_values, inputs.T)):
        is_observation[:] = True

    sets = sets.where(~is_observation, len(y) + exact.argsort(stable=True).argsort())
    _, firsts_of_sets, numbers = np.unique(sets.numpy(), return_index=True, return_inverse=True)
    return torch.from_numpy(firsts_of_sets), torch.from_numpy(numbers)


def _are_jittered(x: Tensor, y: Tensor) -> bool:
    """Whether each of many targets belongs to a tight cluster of rows, as after augmentation."""
    firsts, sets = distinct_rows([y])
    if has_few_values(y) or 2 * len(firsts) > len(y):
        return False
    centres = torch.zeros_like(x[firsts]).index_add(0, sets, x) / sets.bincount()[:, None]
    spacing = torch.cdist(centres, centres).fill_diagonal_(torch.inf).amin(1)
    return bool(((x - centres[sets]).norm(dim=1) / spacing[sets]).quantile(0.9) < _TIGHT)


def _near_copies(rows: Tensor) -> Tensor:
    """Number these distinct rows, with one number for those that lie too close for chance.

    Even on a line, a neighbour is k times nearer than the next one only once in k rows. So that
    ratio is a p-value, and the rule of Benjamini and Hochberg picks the significant ones.
    """
    count = len(rows)
    if count < 3:
        return torch.arange(count)
    generator = torch.Generator().manual_seed(0)
    points = rows @ torch.randn(rows.shape[1], _DIMENSIONS, dtype=rows.dtype, generator=generator)
    # Copies are the few beside a row. The far side of a gap must hold most of the rows.
    distances, neighbours = KDTree(points).query(points, min(_NEIGHBOURS, count // 2) + 2)
    distances = distances.clip(min=np.finfo(float).tiny)
    ratios = distances[:, 1:-1] / distances[:, 2:]
    p_values = np.sort(ratios.min(1))
    is_significant = p_values <= _FALSE_DISCOVERIES * np.arange(1, count + 1) / count
    is_gap = ratios <= p_values[is_significant].max(initial=0)
    row, place = np.nonzero(np.logical_or.accumulate(is_gap[:, ::-1], 1)[:, ::-1])
    links = coo_array((np.ones_like(row), (row, neighbours[row, place + 1])), (count, count))
    return torch.from_numpy(connected_components(links)[1]).long()
