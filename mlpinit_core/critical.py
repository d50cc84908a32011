"""`critical`: the paper's idea carried to depth, with the gradient kept level (notebook 08).

The recursion is the mean-field one of Schoenholz et al. (2017). A layer of gain g, centred on c,
turns a deviation s into g·rms(φ − c), and multiplies the gradient's norm by g·rms(φ′).

A function that is bounded and symmetric about φ(0) is centred there, and g is solved so that the
gradient's factors multiply to 1 over the depth. `gain` is a sigmoid's g, and is adjusted for
another slope, so tanh gets g/4. For any other function, c holds s from layer to layer, and g =
1/rms(φ′), which for ReLU gives 0 and √2.
"""

import math
from functools import lru_cache

import torch
from scipy.optimize import brentq
from torch import Generator, Tensor

from .activations import ACTIVATIONS, PROBE, Activation, normal_mean
from .baselines import unbiased
from .rules import Box, Draw, hyperplane, through

_SIGMOID = ACTIVATIONS["sigmoid"]
_MAX_LOG = 700  # of a float64


def critical(
    inputs: int,
    units: int,
    generator: Generator,
    activation: Activation | None,
    source: Activation | None,
    deviation: float,
    depth: int,
    box: Box,
    is_first: bool,
    is_last: bool,
    after_norm: bool,
    x: Tensor | None = None,
    gain: float | None = None,
) -> Draw:
    """Draw the first layer as `hyperplane` does, and a later one as a gain times an orthogonal one.

    `source` is the activation before the layer. `gain` is a logistic network's g, and other
    S-shaped units get it for their slope, so tanh gets g/4.
    """
    if is_first and not (source or after_norm):
        return hyperplane(inputs, units, generator, deviation, box)
    # With rows of length 1, a wider or narrower layer changes neither recursion.
    widening = 1 if is_last and not activation else max(1, units / inputs)
    weight = torch.empty(units, inputs, dtype=torch.float64)
    torch.nn.init.orthogonal_(weight, math.sqrt(widening), generator=generator)
    if source:
        weight *= _scale(activation) / _scale(source) * _gain(source, depth, gain)
        return Draw(weight, -centre(source) * weight.sum(1))
    if after_norm or x is None:
        return unbiased(_scale(activation) * weight)
    # After a sum or a product no formula gives the inputs' mean and spread, but the rows do.
    spread = ((x - x.mean(0)) @ weight.T).square().mean().sqrt()
    return through((deviation if activation else 1) / spread * weight, x.mean(0))


def _scale(activation: Activation | None) -> float:
    """Return the unit in which t is counted: sin(30·t) wants a thirtieth of what sin(t) does."""
    return 1 if activation is None or activation.is_classic else activation.deviation


def _gain(activation: Activation, depth: int, logistic_gain: float | None) -> float:
    if logistic_gain and activation.is_s_shaped:
        return logistic_gain * _slope_at_zero(_SIGMOID) / _slope_at_zero(activation)
    return critical_gain(depth, activation)


@lru_cache(maxsize=256)
def critical_gain(depth: int, activation: Activation = _SIGMOID) -> float:
    """Return the g at which the mean-field gradient ratio over `depth` hidden layers is 1."""
    steady = 1 / (_rms_slope(activation, activation.deviation) or 1)
    if not activation.is_s_shaped:  # `centre` holds s, so each layer is like the last
        return steady
    if depth <= 1:
        return 1 / (_slope_at_zero(activation) or 1 / steady)

    def log_ratio(gain: float) -> float:
        return _log_ratio(gain, depth, activation)

    low, high = steady / 4, 2 * steady
    return brentq(log_ratio, low, high) if log_ratio(low) < 0 < log_ratio(high) else steady


@lru_cache(maxsize=256)
def centre(activation: Activation) -> float:
    """Return the c that the bias subtracts: an S's midpoint, or what holds s and the gradient.

    That needs E(φ − c)² = s²·E φ′², which has two roots (by Poincaré's inequality). Take the one
    nearer to 0, as ReLU's is, unless a larger s would then grow further.
    """
    if activation.is_s_shaped:
        return activation.at_zero
    s = activation.deviation
    mean = normal_mean(activation.function, s)
    excess = (s * _rms_slope(activation, s)) ** 2 - _rms_about(mean, activation, s) ** 2
    offset = math.sqrt(max(excess, 0))
    nearer, farther = sorted([mean - offset, mean + offset], key=abs)
    growth = _rms_about(nearer, activation, 2 * s) / _rms_about(nearer, activation, s)
    return round(nearer if round(growth, 9) <= 2 else farther, 12)


def _log_ratio(gain: float, depth: int, activation: Activation) -> float:
    """Return the log of the first hidden layer's gradient over the last's, at infinite width."""
    s = activation.deviation
    total = 0.0
    for _ in range(depth - 1):
        total += safe_log(gain * _rms_slope(activation, s))
        s = gain * _rms_about(centre(activation), activation, s)
    return total


def safe_log(ratio: float) -> float:
    """Return a logarithm that is finite even for 0, and for what an overflow leaves."""
    if not ratio < math.inf:
        return _MAX_LOG
    return math.log(ratio) if ratio > 0 else -_MAX_LOG


def _rms_about(c: float, activation: Activation, s: float) -> float:
    return math.sqrt(normal_mean(lambda t: (activation.function(t) - c).square(), s))


def _rms_slope(activation: Activation, s: float) -> float:
    return math.sqrt(normal_mean(lambda t: activation.slope(t).square(), s))


def _slope_at_zero(activation: Activation) -> float:
    return float(activation.slope(0 * PROBE).abs().max())
