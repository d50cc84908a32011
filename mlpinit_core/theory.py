"""The law of h = sigmoid(t) for a normal pre-activation t: the logit-normal distribution."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

__all__ = ["sigmoid_density", "sigmoid_moments"]

Floats = NDArray[np.float64]

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_REACH = 40.0  # beyond this many deviations the normal density is 0 in float64
_SQRT_2PI = np.sqrt(2 * np.pi)


def sigmoid_density(h: ArrayLike, mean: ArrayLike, std: ArrayLike) -> Floats:
    """Return the density f(h) = φ((logit h − mean)/std) / (std·h·(1 − h)), and 0 outside (0, 1).

    Args:
        h: The values of sigmoid(t) at which to give the density.
        mean: The mean of t.
        std: The deviation of t, which must be positive.

    Returns:
        A float64 array of densities, in the shape to which the arguments broadcast.

    >>> from mlpinit_core.theory import sigmoid_density
    >>> round(float(sigmoid_density(0.5, mean=0, std=1.45)), 3)
    1.101
    """
    mean, std = _checked(mean, std)
    h = np.asarray(h, dtype=float)
    if np.isnan(h).any():
        raise ValueError("h holds a NaN")
    inside = (h > 0) & (h < 1)
    h = np.where(inside, h, 0.5)
    z = (logit(h) - mean) / std
    density = np.exp(-z * z / 2 - np.log(h) - np.log1p(-h)) / (std * _SQRT_2PI)
    return np.where(inside, density, 0.0)


def sigmoid_moments(mean: ArrayLike, std: ArrayLike) -> tuple[Floats, Floats]:
    """Return the mean and variance of sigmoid(t) for t ~ N(mean, std²).

    The relative error is below 1e-7 for −30 ≤ mean ≤ 30 and 0.001 ≤ std ≤ 500.

    Args:
        mean: The mean of t.
        std: The deviation of t, which must be positive.

    Returns:
        The pair ``(mean, variance)``, each in the shape to which the arguments broadcast.

    >>> from mlpinit_core.theory import sigmoid_moments
    >>> mean, variance = sigmoid_moments(0, 1.45)
    >>> round(float(variance), 4)
    0.0705
    """
    means, variances = np.vectorize(_moments, otypes=[float, float])(*_checked(mean, std))
    return means[()], variances[()]


def _moments(mean: float, std: float) -> tuple[float, float]:
    # Floats are dense near 0 and sparse near 1, so integrate the mirror image that lies near 0.
    centre = -abs(mean)
    z, mass = _quadrature(centre, std)
    h = expit(centre + std * z)
    average = (mass * h).sum()
    variance = (mass * (h - average) ** 2).sum()
    return average if mean < 0 else 1 - average, variance


def _quadrature(mean: float, std: float) -> tuple[Floats, Floats]:
    """Return points z and their normal masses, on panels that resolve the bell and the sigmoid."""
    bell_edges = np.arange(-_REACH, _REACH + 1)
    sigmoid_edges = (2 * bell_edges - mean) / std
    edges = np.unique(np.r_[bell_edges, sigmoid_edges].clip(-_REACH, _REACH))
    half_widths = np.diff(edges)[:, None] / 2
    z = edges[:-1, None] + half_widths * (1 + _NODES)
    return z, half_widths * _WEIGHTS * np.exp(-z * z / 2) / _SQRT_2PI


def _checked(mean: ArrayLike, std: ArrayLike) -> tuple[Floats, Floats]:
    mean = np.asarray(mean, dtype=float)
    std = np.asarray(std, dtype=float)
    if not np.isfinite(mean).all():
        raise ValueError(f"mean must be finite, not {mean}")
    if not (np.isfinite(std) & (std > 0)).all():
        raise ValueError(f"std must be positive and finite, not {std}")
    return mean, std
