"""The paper's idea, with its derivation corrected (notebooks 02 and 04)."""

import math

import torch
from torch import Generator, Tensor

from .._data.columns import Standardiser
from .geometry import gaussian, onto, scatter, through
from .layer import Draw, Layer


def hyperplane(layer: Layer, generator: Generator) -> Draw:
    """On the unit cube, w = s·√6·u and b = −w·P, because D(t) = ‖w‖²/6 whatever the fan-in."""
    length = layer.deviation * math.sqrt(6)
    return onto(layer.box, scatter(generator, layer.shape, length))


def anchored(layer: Layer, generator: Generator) -> Draw:
    """Each hyperplane passes through a row, and each unit's t has root mean square s."""
    return anchor(layer.x, layer.fan_out, layer.deviation, generator)


def anchor(x: Tensor, units: int, deviation: float, generator: Generator) -> Draw:
    columns = Standardiser.of(x)
    directions = gaussian(generator, units, x.shape[1]) * columns.scale
    anchors = torch.randint(len(x), (units,), generator=generator)
    t = (x - columns.mean) @ directions.T
    t -= t[anchors, torch.arange(units)]
    lengths = deviation / t.square_().mean(0).sqrt()
    return through(lengths[:, None] * directions, x[anchors])
