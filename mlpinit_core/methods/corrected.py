"""The paper's idea with its derivation corrected (notebooks 02 and 04), and carried to depth (notebook 08)."""

import math
from functools import cache

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Generator, Tensor

from ..activations import DEVIATION
from ..data import standard_scale
from .geometry import gaussian, onto, scatter, through
from .layer import Draw, Layer


def hyperplane(layer: Layer, generator: Generator) -> Draw:
    """On the unit cube, w = s·√6·u and b = −w·P, because D(t) = ‖w‖²/6 whatever the fan-in."""
    return onto(layer.box, scatter(generator, layer.shape, layer.unit.deviation * math.sqrt(6)))


def anchored(layer: Layer, generator: Generator) -> Draw:
    """Each hyperplane passes through a row, and each unit's pre-activation has root mean square s over the rows."""
    return anchor(layer.x, layer.fan_out, layer.unit.deviation, generator)


def anchor(x: Tensor, units: int, deviation: float, generator: Generator) -> Draw:
    direction = gaussian(generator, units, x.shape[1]) * standard_scale(x)
    anchors = torch.randint(len(x), (units,), generator=generator)
    t = (x - x.mean(0)) @ direction.T
    t -= t[anchors, torch.arange(units)]
    length = deviation / t.square_().mean(0).sqrt()
    return through(length[:, None] * direction, x[anchors])


def critical(layer: Layer, generator: Generator, *, gain: float | None = None) -> Draw:
    """Orthogonal weights, centred on the inputs' midpoint, at the gain that keeps the gradient level.

    `gain` is the logistic network's g. A tanh network gets g/4; ReLU needs √2 at any depth.
    """
    if layer.source is None:
        return hyperplane(layer, generator)
    g = gain or critical_gain(layer.depth)
    g, midpoint = {"sigmoid": (g, 0.5), "tanh": (g / 4, 0), "relu": (math.sqrt(2), 0), "norm": (1, 0)}[layer.source]
    weight = torch.nn.init.orthogonal_(torch.empty(layer.shape, dtype=torch.float64), g, generator=generator)
    return Draw(weight, -midpoint * weight.sum(1))


@cache
def critical_gain(depth: int) -> float:
    """The g at which the mean-field gradient ratio over `depth` hidden layers is 1."""
    return brentq(lambda g: math.log(mean_field_ratio(g, depth)), 4, 8) if depth > 1 else 4.0


def mean_field_ratio(gain: float, depth: int) -> float:
    """The gradient ratio of an infinitely wide, centred logistic network (after Schoenholz et al., 2017)."""
    z, mass = np.polynomial.hermite_e.hermegauss(61)
    mass, deviation, log_ratio = mass / mass.sum(), DEVIATION, 0.0
    for _ in range(depth - 1):
        centred = np.tanh(deviation * z / 2) / 2  # sigmoid(t) − ½
        log_ratio += math.log(gain * math.sqrt(mass @ (0.25 - centred**2) ** 2))
        deviation = gain * math.sqrt(mass @ centred**2)
    return math.exp(min(log_ratio, 700))
