"""`critical`'s step over the whole network: one factor that levels the measured gradient.

The recursion assumes wide layers in a chain. Narrow ones stray from it by chance, and residual
sums add paths that it does not count.

So the inner layers are scaled by the factor nearest to 1 that brings the gradient ratio near 1. A
network with a given `gain` is left alone, and so is a plain chain of one width.
"""

import math
from collections.abc import Callable
from functools import cache

from scipy.optimize import brentq
from torch import Generator

from .._data.inputs import Inputs
from .._layers.draft import Draft
from .._model.budget import few_rows
from .._model.copying import ModelCopy
from .._model.gradients import gradients
from .._model.wiring import trace
from ..baselines import uniform
from ..critical import safe_log
from ..rules import Draw

_LEVEL = 10  # the promise: a gradient ratio within this factor of 1
_TARGET_RATIOS = (2, 6, 9)  # the factors to try for, the best first
_MAX_RESCALING = 16
_MIN_DEPTH_TO_MEASURE = 10
_TOLERANCE = 1e-4  # of the factor: 500 layers raise it to the 500th power
_GRADIENT_ROWS = 256  # a norm needs few


def level_gradient(draft: Draft, generator: Generator, gain: float | None = None) -> None:
    """Scale the inner layers by the factor nearest to 1 that brings the ratio near 1."""
    inner = [layer for layer in draft.layers.values() if not (layer.is_first or layer.is_last)]
    is_plain = _is_plain_chain(draft)
    if gain or len(inner) < (_MIN_DEPTH_TO_MEASURE if is_plain else 1):
        return
    scaled = [layer.name for layer in inner if not layer.call.normalised]  # a norm would undo it
    copy = draft.copy or ModelCopy(draft.model)
    x = _some_rows(draft, generator)

    def draws(log_factor: float) -> dict[str, Draw]:
        factor = math.exp(log_factor)
        return draft.draws | {name: draft.draws[name].times(factor) for name in scaled}

    @cache
    def log_ratio(log_factor: float) -> float:
        for name, draw in draws(log_factor).items():
            copy.load(name, draw)
        ratios = gradients(trace(copy, x, record=True), Generator().manual_seed(0)).ratios
        return safe_log(next(ratios[name] for name in ratios if name in draft.layers))

    try:
        # A plain chain keeps the published rule, and its distribution.
        log_factor = 0 if is_plain else _least_correction(log_ratio)
        reached = log_ratio(log_factor)
    except ValueError as error:  # made-up rows do not suit the model, or its output is detached
        advice = "" if draft.sample else " Pass x=."
        note = f"The gradient could not be measured, so it may not be level.{advice} {error}"
        draft.notes.append(note)
        return

    if len(scaled) < len(inner):
        cause = "the normalisations undo any gain"
    elif is_plain:
        cause = "layers this narrow stray by chance. Draw again, or widen them"
    else:
        cause = "no one gain suits this wiring and activation"
    draft.draws = draws(log_factor)
    draft.notes += _notes(log_factor, reached, cause)


def _some_rows(draft: Draft, generator: Generator) -> Inputs:
    """Return some of the caller's, or else points of the unit cube."""
    if draft.sample:
        x = draft.sample.x
    else:
        columns = next(iter(draft.wiring.calls.values())).module.in_features
        x = Inputs((uniform(generator, _GRADIENT_ROWS, columns, low=0),), {})
    return x[few_rows(draft.model, x, _GRADIENT_ROWS, generator)]


def _is_plain_chain(draft: Draft) -> bool:
    """Whether sigmoid, tanh or ReLU layers of one width follow one another."""
    later = [layer for layer in draft.layers.values() if not layer.is_first]
    are_classic = all(layer.source and layer.source.is_classic for layer in later)
    widths = {layer.inputs for layer in later}
    calls = draft.wiring.calls.values()
    has_sums = any(call.summed or call.signal.joined for call in calls)
    return are_classic and len(widths) == 1 and not has_sums


def _least_correction(log_ratio: Callable[[float], float]) -> float:
    """Return the log of the factor that just reaches the best aim in reach, or else 0."""
    side = math.copysign(1, log_ratio(0))
    farthest = -side * math.log(_MAX_RESCALING)

    def beyond(log_factor: float, aim: float) -> float:
        return side * log_ratio(log_factor) - math.log(aim)

    for aim in _TARGET_RATIOS:
        if beyond(0, aim) <= 0:
            break
        if beyond(farthest, aim) < 0:
            return brentq(beyond, 0, farthest, args=(aim,), xtol=_TOLERANCE)
    return 0


def _notes(log_factor: float, log_ratio: float, cause: str) -> tuple[str, ...]:
    ratio = math.exp(log_ratio)
    if abs(log_ratio) > math.log(_LEVEL):
        return (f"The gradient ratio is {ratio:.2g}, which is not level: {cause}.",)
    if log_factor:
        factor = math.exp(log_factor)
        return (f"Inner layers were scaled by {factor:.3g}, for a gradient ratio of {ratio:.2g}.",)
    return ()
