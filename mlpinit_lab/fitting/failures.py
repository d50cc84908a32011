"""Which targets may be failed runs. A failed run stands alone, among rows that vary smoothly.

Rows that crowd together are a regime, unless they hold a code: a number made of nines that lies far
from the other targets, or any value that lies enormously far. So a whole region of failures with a
plausible value is fitted too.
"""

import math
import re

import numpy as np
import scipy  # its `stats` takes half a second to load, and does so on first use
import torch
from torch import Tensor

from mlpinit_core.internal import has_few_values

from .neighbours import subspaces

_FAR = 1e5  # times the other targets' range: no quantity jumps so far to one exact value
_FAR_NINES = 10  # the same for 999 and its like, which may also be a price
_LEVELS = 6  # more may be rounded readings
_SMOOTH_SHARE = 0.75  # of the rows off a plateau, those whose nearest row is off it too
_CENTRES = 200  # the most rows whose surroundings are searched, which bounds the work
_SIGNIFICANCE = 0.01  # how often failed runs may crowd by chance, and be fitted


def find_markers(y: Tensor) -> Tensor:
    """Flag the targets that are codes for a failure, such as −9999, wherever their rows lie."""
    is_marker = torch.zeros_like(y, dtype=torch.bool)
    for column, flags in zip(y.T, is_marker.T, strict=True):
        values = column.unique().tolist()
        while code := _code_among(values):
            flags |= column == code
            values.remove(code)
    return is_marker


def _code_among(values: list[float]) -> float | None:
    """Return the least or the greatest of these sorted values, if it is a code."""
    for end, rest in ((values[0], values[1:]), (values[-1], values[:-1])):
        is_nines = re.fullmatch(r"-?99+(\.9+)?", f"{end:.7g}")
        if is_nines and end < 0 and rest and 2 * rest[0] > end:
            return end
        width = rest[-1] - rest[0] if len(rest) > 1 else math.inf
        if rest and abs(end - rest[0]) > width * (_FAR_NINES if is_nines else _FAR):
            return end
    return None


def can_fail(x: Tensor, y: Tensor, *, is_noisy: bool, has_tail: bool) -> bool:
    """Whether one output varies smoothly enough for a far value to be a failed run.

    Labels, counts and rare amounts do not, nor does noise whose tail runs on to those values.
    """
    if len(y.unique()) <= _LEVELS or (is_noisy and (has_tail or has_few_values(y))):
        return False
    is_off = y != y.mode().values
    if is_off.double().mean() > 0.5:
        return True
    distances = torch.cdist(x[is_off][:_CENTRES], x)
    nearest = distances.topk(2, largest=False).indices  # the row itself, and one more
    return bool(is_off[nearest].all(1).double().mean() > _SMOOTH_SHARE)


def find_lone(x: Tensor, loo_residuals: Tensor) -> Tensor:
    """Flag the rows that were missed and stand alone. A crowd on one side of the fit is signal."""
    above, below = loo_residuals > 0, loo_residuals < 0
    for is_lone in (above, below):
        while (is_crowd := _densest_crowd(x, is_lone)).any():
            is_lone &= ~is_crowd
    return above | below


def _densest_crowd(x: Tensor, is_missed: Tensor) -> Tensor:
    """Flag the ball of mostly missed rows that chance explains least, by a scan statistic."""
    rows, missed = len(x), int(is_missed.sum())
    is_crowd = torch.zeros_like(is_missed)
    least = _SIGNIFICANCE
    for columns in subspaces(x, is_missed.double(), most=8) if missed > 2 else []:
        distances = torch.cdist(x[is_missed][:_CENTRES, columns], x[:, columns])
        radii = distances[:, is_missed].sort().values
        others = torch.searchsorted(distances.sort().values, radii, right=True).numpy() - 1
        company = np.broadcast_to(np.arange(missed), others.shape)
        centres, places = np.nonzero(2 * company >= others)
        size, hits = others[centres, places], company[centres, places]
        trials = missed * math.comb(x.shape[1], len(columns))
        chances = trials * scipy.stats.hypergeom.pmf(hits, rows - 1, missed - 1, size)
        if len(chances) and chances.min() < least:
            least, best = chances.min(), chances.argmin()
            is_crowd = is_missed & (distances[centres[best]] <= radii[centres[best], places[best]])
    return is_crowd
