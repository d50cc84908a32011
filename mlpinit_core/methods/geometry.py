"""The parts that most rules are made of: a direction, a length, and a point on the hyperplane."""

import torch
from torch import Generator, Tensor

from .layer import Box, Draw


def gaussian(generator: Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, dtype=torch.float64)


def uniform(generator: Generator, *shape: int, low: float = -1.0, high: float = 1.0) -> Tensor:
    return torch.empty(shape, dtype=torch.float64).uniform_(low, high, generator=generator)


def unit_length(vectors: Tensor) -> Tensor:
    return vectors / vectors.norm(dim=1, keepdim=True)


def through(weight: Tensor, points: Tensor) -> Draw:
    """Hyperplanes with these normals through these points: b = −w·P."""
    return Draw(weight, -(weight * points).sum(1))


def scatter(generator: Generator, shape: tuple[int, int], length: float) -> Draw:
    """The paper's construction: a uniform direction, this length, and a point of the unit cube."""
    directions = unit_length(gaussian(generator, *shape))
    points = uniform(generator, *shape, low=0)
    return through(length * directions, points)


def onto(box: Box, draw: Draw) -> Draw:
    """Carry units drawn for the unit cube over to another box."""
    weight = draw.weight * box.per_side
    return Draw(weight, draw.bias - weight @ box.low)
