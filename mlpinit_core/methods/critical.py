"""`critical`: the paper's idea carried to depth, with the gradient kept level (notebook 08).

The recursion is the mean-field one of Schoenholz et al. (2017). A layer of gain g, centred on c,
turns a deviation s into g·rms(φ − c), and multiplies the gradient's norm by g·rms(φ′).
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache

import torch
from scipy.optimize import brentq
from torch import Generator

from ..activations import ACTIVATIONS, PROBE, Activation, normal_mean
from .corrected import hyperplane
from .geometry import through
from .layer import Draw, Layer, Network, Start

_SIGMOID = ACTIVATIONS["sigmoid"]
_LEVEL = 10  # the promise: a gradient ratio within this factor of 1
_AIMS = (2, 6)  # the factors that levelling tries for, the better first
_MOST_RESCALING = 8
_LARGEST_LOG = 700  # of a float64


def critical(layer: Layer, generator: Generator, *, gain: float | None = None) -> Draw:
    """`hyperplane` first; then w = g·orthogonal and b = −c·Σw.

    `gain` is a logistic network's g. Other S-shaped units get it for their slope, so tanh g/4.
    """
    if layer.is_first and not (layer.source or layer.after_norm):
        return hyperplane(layer, generator)
    weight = _orthogonal(layer, generator)
    if layer.source:
        g = _gain(layer.source, layer.depth, gain) * _scale(layer.activation) / _scale(layer.source)
        return Draw(g * weight, -centre(layer.source) * (g * weight).sum(1))
    if layer.after_norm or layer.rows is None:
        return Draw(_scale(layer.activation) * weight, 0 * weight[:, 0])
    # After a sum or a product no formula gives the inputs' mean and spread, but the rows do.
    mean = layer.x.mean(0)
    spread = ((layer.x - mean) @ weight.T).square().mean().sqrt()
    deviation = layer.deviation if layer.activation else 1
    return through(deviation / spread * weight, mean)


def _orthogonal(layer: Layer, generator: Generator) -> torch.Tensor:
    """With rows of length 1, so that a wider or narrower layer changes neither recursion."""
    weight = torch.empty(layer.shape, dtype=torch.float64)
    widening = 1 if layer.is_last and not layer.activation else layer.fan_out / layer.fan_in
    return torch.nn.init.orthogonal_(weight, math.sqrt(max(1, widening)), generator=generator)


def _scale(activation: Activation | None) -> float:
    """The unit in which t is counted: sin(30·t) wants a thirtieth of what sin(t) does."""
    return 1 if activation is None or activation.is_classic else activation.deviation


def _gain(activation: Activation, depth: int, logistic_gain: float | None) -> float:
    if logistic_gain and activation.is_s_shaped:
        return logistic_gain * _slope_at_zero(_SIGMOID) / _slope_at_zero(activation)
    return critical_gain(depth, activation)


@lru_cache(maxsize=256)
def critical_gain(depth: int, activation: Activation = _SIGMOID) -> float:
    """The g at which the mean-field gradient ratio over `depth` hidden layers is 1."""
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
    """The c that the bias subtracts: an S's midpoint, or else what holds s at a level gradient.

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


def mean_field_ratio(gain: float, depth: int, activation: Activation = _SIGMOID) -> float:
    """The gradient ratio of an infinitely wide network."""
    return math.exp(min(_log_ratio(gain, depth, activation), _LARGEST_LOG))


def _log_ratio(gain: float, depth: int, activation: Activation) -> float:
    s = activation.deviation
    total = 0.0
    for _ in range(depth - 1):
        total += _safe_log(gain * _rms_slope(activation, s))
        s = gain * _rms_about(centre(activation), activation, s)
    return total


def _rms_about(c: float, activation: Activation, s: float) -> float:
    return math.sqrt(normal_mean(lambda t: (activation.function(t) - c).square(), s))


def _rms_slope(activation: Activation, s: float) -> float:
    return math.sqrt(normal_mean(lambda t: activation.slope(t).square(), s))


def _slope_at_zero(activation: Activation) -> float:
    return float(activation.slope(0 * PROBE).abs().max())


def _safe_log(ratio: float) -> float:
    if not ratio < math.inf:
        return _LARGEST_LOG
    return math.log(ratio) if ratio > 0 else -_LARGEST_LOG


def level(
    network: Network, start: Start, generator: Generator, *, gain: float | None = None
) -> Start:
    """Where the recursion is only a guide, measure the ratio, and mend it with one factor.

    It assumes wide layers in a chain. Narrow ones stray from it by chance, and sums add paths.
    """
    inner = [layer for layer in network.layers.values() if not (layer.is_first or layer.is_last)]
    if gain or not inner or _is_plain_chain(network):
        return start
    # A normalisation would undo the factor.
    scaled = {layer.name for layer in inner if not layer.before_norm}

    def draws(log_factor: float) -> dict[str, Draw]:
        factor = math.exp(log_factor)
        return start.draws | {name: start.draws[name].times(factor) for name in scaled}

    @cache
    def log_ratio(log_factor: float) -> float | None:
        ratio = network.gradient_ratio(draws(log_factor))
        return None if ratio is None else _safe_log(ratio)

    if log_ratio(0) is None:
        return start
    log_factor = _least_correction(lambda at: log_ratio(at) or 0)
    notes = _levelling_notes(log_factor, log_ratio(log_factor) or 0, len(scaled) < len(inner))
    return replace(start, draws=draws(log_factor), notes=notes)


def _is_plain_chain(network: Network) -> bool:
    """Sigmoid, tanh or ReLU layers of one width, one after another."""
    later = [layer for layer in network.layers.values() if not layer.is_first]
    classic = all(layer.source and layer.source.is_classic for layer in later)
    return classic and len({layer.fan_in for layer in later}) == 1 and not network.has_sums


def _least_correction(log_ratio: Callable[[float], float]) -> float:
    """The log of the factor nearest to 1 that brings the ratio to an aim; 0 if none does."""
    side = math.copysign(1, log_ratio(0))
    farthest = -side * math.log(_MOST_RESCALING)
    for aim in map(math.log, _AIMS):
        if abs(log_ratio(0)) <= aim:
            break
        if side * log_ratio(farthest) < aim:
            return brentq(lambda at, aim=aim: log_ratio(at) - side * aim, 0, farthest, xtol=1e-4)
    return 0


def _levelling_notes(log_factor: float, log_ratio: float, has_norms: bool) -> tuple[str, ...]:
    ratio = math.exp(log_ratio)
    if abs(log_ratio) > math.log(_LEVEL):
        cause = "normalisations undo any gain" if has_norms else "no one gain suits this wiring"
        return (f"The gradient ratio is {ratio:.2g}, and cannot be levelled: {cause}.",)
    if log_factor:
        factor = math.exp(log_factor)
        return (f"Inner layers were scaled by {factor:.3g}, for a gradient ratio of {ratio:.2g}.",)
    return ()
