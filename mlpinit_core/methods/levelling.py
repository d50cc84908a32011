"""`critical`'s step over the whole network: one factor that levels the measured gradient.

The recursion assumes wide layers in a chain. Narrow ones stray from it by chance, and residual
sums add paths that it does not count.
"""

import math
from collections.abc import Callable
from functools import cache

from scipy.optimize import brentq
from torch import Generator

from .critical import safe_log
from .layer import Draw, Network, Start

_LEVEL = 10  # the promise: a gradient ratio within this factor of 1
_AIMS = (2, 6, 9)  # the factors to try for, the best first
_MOST_RESCALING = 16
_DEEP_ENOUGH_TO_STRAY = 10
_FINE_ENOUGH = 1e-4  # of the factor: 500 layers raise it to the 500th power


def level(
    network: Network, start: Start, generator: Generator, *, gain: float | None = None
) -> Start:
    """Scale the inner layers by the factor nearest to 1 that brings the ratio near 1."""
    inner = [layer for layer in network.layers.values() if not (layer.is_first or layer.is_last)]
    is_plain = _is_plain_chain(network)
    if gain or len(inner) < (_DEEP_ENOUGH_TO_STRAY if is_plain else 1):
        return start
    scaled = [layer.name for layer in inner if not layer.before_norm]  # a norm would undo it

    def draws(log_factor: float) -> dict[str, Draw]:
        factor = math.exp(log_factor)
        return start.draws | {name: start.draws[name].times(factor) for name in scaled}

    @cache
    def log_ratio(log_factor: float) -> float:
        ratio = network.gradient_ratio(draws(log_factor))
        return 0 if ratio is None else safe_log(ratio)

    if is_plain:  # these keep the published rule, and its distribution
        log_factor = 0.0
        cause = "layers this narrow stray by chance. Draw again, or widen them"
    else:
        log_factor = _least_correction(log_ratio)
        cause = "no one gain suits this wiring and activation"
    if len(scaled) < len(inner):
        cause = "the normalisations undo any gain"
    return Start(draws(log_factor), notes=_notes(log_factor, log_ratio(log_factor), cause))


def _is_plain_chain(network: Network) -> bool:
    """Sigmoid, tanh or ReLU layers of one width, one after another."""
    later = [layer for layer in network.layers.values() if not layer.is_first]
    are_classic = all(layer.source and layer.source.is_classic for layer in later)
    widths = {layer.fan_in for layer in later}
    return are_classic and len(widths) == 1 and not network.has_sums


def _least_correction(log_ratio: Callable[[float], float]) -> float:
    """The log of the factor that just reaches the best aim within reach; 0 if there is none."""
    side = math.copysign(1, log_ratio(0))
    farthest = -side * math.log(_MOST_RESCALING)

    def beyond(log_factor: float, aim: float) -> float:
        return side * log_ratio(log_factor) - math.log(aim)

    for aim in _AIMS:
        if beyond(0, aim) <= 0:
            break
        if beyond(farthest, aim) < 0:
            return brentq(beyond, 0, farthest, args=(aim,), xtol=_FINE_ENOUGH)
    return 0


def _notes(log_factor: float, log_ratio: float, cause: str) -> tuple[str, ...]:
    ratio = math.exp(log_ratio)
    if abs(log_ratio) > math.log(_LEVEL):
        return (f"The gradient ratio is {ratio:.2g}, which is not level: {cause}.",)
    if log_factor:
        factor = math.exp(log_factor)
        return (f"Inner layers were scaled by {factor:.3g}, for a gradient ratio of {ratio:.2g}.",)
    return ()
