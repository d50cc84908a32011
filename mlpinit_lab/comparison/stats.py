"""Means over seeds, with Student-t intervals. A diverged run counts as an infinite error."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

CONFIDENCE = 0.95
# An error of exactly 0 has no logarithm.
_MIN_ERROR = 1e-300
# The quotient of any two errors in this range is a finite float.
_DIVISIBLE_RANGE = (1e-150, 1e150)


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with its Student-t interval, as a `MethodResult` holds it.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_lab import compare
    >>> def make_model():
    ...     return nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
    >>> x = torch.randn(100, 2)
    >>> result = compare(make_model, x, x.prod(1), ["xavier"], seeds=3, steps=20)
    >>> error = result.rows[0].error
    >>> error.low < error.value < error.high
    True
    """

    value: float  #: The mean over the seeds, which is geometric for errors and ratios above 0.
    low: float  #: The lower end of the 95% interval.
    high: float  #: The upper end of the 95% interval.

    def __str__(self) -> str:
        value = _three_digits(self.value)
        low = _three_digits(self.low)
        high = _three_digits(self.high)
        return value if low == high else f"{value} [{low}, {high}]"


def mean(values: ArrayLike, level: float = CONFIDENCE, overlap: float = 0) -> Estimate:
    """Return the mean, inside its interval.

    Seeds that split one table anew share its rows, so their scores are not independent. For them,
    `overlap` is the test rows over the training rows (Nadeau and Bengio, 2003).
    """
    values = np.asarray(values, dtype=float).ravel()
    if not np.isfinite(values).all():
        unbounded = math.inf if np.isposinf(values).any() else float(values.mean())
        return Estimate(unbounded, -math.inf, math.inf)
    centre = values.mean()
    quantile = stdtrit(len(values) - 1, (1 + level) / 2)
    margin = quantile * values.std(ddof=1) * math.sqrt(1 / len(values) + overlap)
    return Estimate(float(centre), float(centre - margin), float(centre + margin))


def geometric_mean(errors: ArrayLike, level: float = CONFIDENCE, overlap: float = 0) -> Estimate:
    """Average on the log scale, since errors spread over decades."""
    logs = np.log(diverged_last(errors).clip(min=_MIN_ERROR))
    log_mean = mean(logs, level, overlap)
    with np.errstate(over="ignore"):
        return Estimate(*np.exp([log_mean.value, log_mean.low, log_mean.high]).tolist())


def ratio(
    errors: ArrayLike, baseline: ArrayLike, level: float = CONFIDENCE, overlap: float = 0
) -> Estimate:
    """Return how many times the baseline's error these are, paired seed by seed."""
    top = diverged_last(errors).clip(*_DIVISIBLE_RANGE)
    bottom = diverged_last(baseline).clip(*_DIVISIBLE_RANGE)
    return geometric_mean(top / bottom, level, overlap)


def diverged_last(errors: ArrayLike) -> np.ndarray:
    """Turn NaN into infinity, so that it loses every comparison."""
    errors = np.asarray(errors, dtype=float)
    return np.where(np.isnan(errors), np.inf, errors)


def _three_digits(number: float) -> str:
    """Write three digits, with thousands and millions in full: 1,700 and not 1.7e+03."""
    text = f"{number:.3g}"
    rounded = float(text)
    return f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e7 else text
