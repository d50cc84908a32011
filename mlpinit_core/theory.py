"""The law of h = sigmoid(t) for a normal pre-activation t: the logit-normal distribution."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

__all__ = ["sigmoid_density", "sigmoid_moments"]

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)


def sigmoid_density(h: ArrayLike, mean: ArrayLike, std: ArrayLike) -> NDArray[np.float64]:
    """The density f(h) = φ((logit h − mean)/std) / (std·h·(1 − h)), and 0 outside (0, 1). Arguments broadcast."""
    mean, std = _checked(mean, std)
    h = np.asarray(h, dtype=float)
    if np.isnan(h).any():
        raise ValueError("h holds a NaN")
    inside = (h > 0) & (h < 1)
    h = np.where(inside, h, 0.5)
    z = (logit(h) - mean) / std
    return np.where(inside, np.exp(-z * z / 2 - np.log(h) - np.log1p(-h)) / (std * np.sqrt(2 * np.pi)), 0.0)


def sigmoid_moments(mean: ArrayLike, std: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The mean and variance of sigmoid(t) for t ~ N(mean, std²). Arguments broadcast.

    The relative error is below 1e-7 for −30 ≤ mean ≤ 30 and 0.001 ≤ std ≤ 500.
    """
    first, second = np.vectorize(_moments, otypes=[float, float])(*_checked(mean, std))
    return first[()], second[()]


def _moments(mean: float, std: float) -> tuple[float, float]:
    # Floats are dense near 0 and sparse near 1, so integrate the mirror image that lies near 0.
    centre = -abs(mean)
    # The bell varies on the scale of z and the sigmoid on the scale of t: panels must resolve both.
    grid = np.arange(-40.0, 41.0)
    edges = np.unique(np.r_[grid, (2 * grid - centre) / std].clip(-40, 40))
    half = np.diff(edges)[:, None] / 2
    z = edges[:-1, None] + half * (1 + _NODES)
    mass = half * _WEIGHTS * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    h = expit(centre + std * z)
    average = (mass * h).sum()
    return average if mean < 0 else 1 - average, (mass * (h - average) ** 2).sum()


def _checked(mean: ArrayLike, std: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    mean, std = np.asarray(mean, dtype=float), np.asarray(std, dtype=float)
    if not np.isfinite(mean).all():
        raise ValueError(f"mean must be finite, not {mean}")
    if not (np.isfinite(std) & (std > 0)).all():
        raise ValueError(f"std must be positive and finite, not {std}")
    return mean, std
