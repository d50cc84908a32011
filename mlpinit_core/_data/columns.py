"""Columns of float64 rows: which of them vary, and how to standardise them."""

from dataclasses import dataclass

import torch
from torch import Tensor

_ROUNDING = 1e-13  # a few hundred steps of float64, which a chain of layers can add up
_LARGEST_SIZE = 5.0  # a column's root mean square; beyond it one step of training moves t too far
_LEAST_SPAN = 0.02  # below it a column needs weights that training takes too long to reach
_MOST_CLASSES = 20


def varies(rows: Tensor) -> Tensor:
    """Which columns vary by more than rounding error."""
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
        """The last dimension holds the columns. A vector is one column."""
        rows = as_matrix(rows)
        mean = rows.mean(0)
        inverse_deviation = (rows - mean).square().mean(0).rsqrt()
        return cls(mean, torch.where(varies(rows), inverse_deviation, 0))

    def __call__(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) * self.scale


def standardised(rows: Tensor) -> Tensor:
    return Standardiser.of(rows)(rows)


def as_matrix(values: Tensor) -> Tensor:
    return values.flatten(0, -2) if values.ndim > 1 else values[:, None]


def looks_like_labels(y: Tensor) -> bool:
    """Only 0 and 1, or integers of few values."""
    values = y.unique()
    few_integers = not y.is_floating_point() and 1 < len(values) <= _MOST_CLASSES
    return few_integers or values.tolist() == [0, 1]


def in_raw_units(values: Tensor) -> bool:
    """Whether a gradient method would find these inputs badly scaled."""
    if not values.is_floating_point():
        return False
    rows = as_matrix(values)
    rows = rows[:, varies(rows)]
    large = rows.square().mean(0) > _LARGEST_SIZE**2
    narrow = rows.amax(0) - rows.amin(0) < _LEAST_SPAN
    return bool((large | narrow).any())
