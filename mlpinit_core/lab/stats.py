"""Means over seeds, with 95% Student-t intervals. A diverged run counts as an infinite error; it is never dropped."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        value, low, high = (_short(number) for number in (self.value, self.low, self.high))
        return value if low == high else f"{value} [{low}, {high}]"


def mean(values: ArrayLike, level: float = 0.95, overlap: float = 0) -> Estimate:
    """Seeds that split one table anew share its rows, so their scores are not independent.

    For them, `overlap` is the test rows over the training rows (Nadeau and Bengio, 2003).
    """
    values = np.asarray(values, dtype=float).ravel()
    if not np.isfinite(values).all():
        return Estimate(math.inf if np.isposinf(values).any() else float(values.mean()), -math.inf, math.inf)
    half = stdtrit(len(values) - 1, (1 + level) / 2) * values.std(ddof=1) * math.sqrt(1 / len(values) + overlap)
    return Estimate(float(values.mean()), float(values.mean() - half), float(values.mean() + half))


def geometric_mean(errors: ArrayLike, level: float = 0.95, overlap: float = 0) -> Estimate:
    """Errors spread over decades, so they are averaged on the log scale."""
    logs = mean(np.log(diverged_last(errors).clip(min=1e-300)), level, overlap)
    with np.errstate(over="ignore"):
        return Estimate(*map(float, np.exp([logs.value, logs.low, logs.high])))


def ratio(errors: ArrayLike, baseline: ArrayLike, level: float = 0.95, overlap: float = 0) -> Estimate:
    """How many times the baseline's error, paired seed by seed."""
    top, bottom = (diverged_last(values).clip(1e-150, 1e150) for values in (errors, baseline))
    return geometric_mean(top / bottom, level, overlap)


def diverged_last(errors: ArrayLike) -> np.ndarray:
    """NaN becomes infinity, so that it loses every comparison."""
    errors = np.asarray(errors, dtype=float)
    return np.where(np.isnan(errors), np.inf, errors)


def _short(number: float) -> str:
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e7 else f"{number:.3g}"
