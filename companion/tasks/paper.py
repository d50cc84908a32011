"""The paper's two tasks, as its appendix codes them and as its text states them."""

import numpy as np
from numpy import ndarray, pi, sin, tan
from numpy.random import Generator

TRAINING_ROWS = 1000

#: A mean and a deviation.
Normal = tuple[float, float]


def appendix_1(rng: Generator, rows: int) -> tuple[ndarray, ndarray]:
    x = _blend(rng, rows, 0.75, (0.1, 0.1), (0.8, 0.2))
    return x, 1000 * x * sin(10 * pi * x) / pi


def text_1(rng: Generator, rows: int) -> tuple[ndarray, ndarray]:
    x = rng.random(rows)
    return x, 10_000 * np.sinc(10 * x)  # 1000·sin(10πx)/(πx)


def appendix_3(rng: Generator, rows: int) -> tuple[ndarray, ndarray]:
    a = _blend(rng, rows, 0.1, (0.1, 0.1), (0.9, 0.05))
    b = _blend(rng, rows, 0.75, (0.1, 0.1), (0.8, 0.2))
    c = _blend(rng, rows, 0.9, (0.2, 0.05), (0.5, 0.3))
    y = np.c_[sin(10 * pi * a) / pi * b + c, (a + b + c) ** 3, tan(a * b * c)]
    training = y[:TRAINING_ROWS]
    return np.c_[a, b, c], 100 * (y - training.min()) / np.ptp(training)


def text_3(rng: Generator, rows: int) -> tuple[ndarray, ndarray]:
    a, b, c = rng.random((3, rows))
    y = np.c_[sin(10 * pi * a) / b + c, (a + b + c) ** 3, tan(a * b * c)]
    return np.c_[a, b, c], 100 * y


def _blend(rng: Generator, rows: int, share: float, first: Normal, second: Normal) -> ndarray:
    """Add two normal draws, as the appendix does. That gives one normal, not a mixture."""
    return share * rng.normal(*first, size=rows) + (1 - share) * rng.normal(*second, size=rows)
