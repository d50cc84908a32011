"""All that is known of an activation: an elementwise function φ of a pre-activation t.

Sigmoid, tanh and ReLU carry the paper's rounded constants. Any other function is measured.

The target deviation s of t follows from the function:

- For a bounded one, it is a third of the half-width in which the slope is over 1/20 of its peak.
- For a periodic one, it is the amplitude over the peak slope, which is one radian of a sine.
- For an unbounded one, it gives the outputs a mean square of 1. If φ(0)² is already that large,
  their change from φ(0) gets that mean square.
- For the plain factor of a gated pair, it is 1, so that the product has the other factor's size.

A scaled or shifted sigmoid, tanh or ReLU keeps that name and its s. A parameter that differs by
unit, such as PReLU's slope, is taken at its mean size.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from scipy.optimize import brentq
from torch import Tensor, nn
from torch.nn import functional

from ._text import choose
from .rules import ACTIVE, DEVIATION

Function = Callable[[Tensor], Tensor]

_DEVIATIONS_IN_RANGE = 3
_FLAT = 1 / 20  # of the peak slope

#: Where functions are compared: irregular, dense near 0, and past the bends of the usual ones.
PROBE = torch.linspace(-2.83, 2.9, 64, dtype=torch.float64, device="cpu").sinh().view(4, 16)
_SAME = 1e-6  # of a function's range; constants in a model may have passed through float32
_ALIKE = 2e-3  # enough to share a name, as GELU and its approximation by tanh do

# Midpoints, so that no node sits on a kink at 0.
_Z = (torch.arange(-2000, 2000, dtype=torch.float64, device="cpu") + 0.5) / 200
_MASS = (-(_Z**2) / 2).softmax(0)
# Every scale that a function could have, in steps of 0.4%.
_SCALES = torch.logspace(-6, 8, 8000, dtype=torch.float64, device="cpu")
#: Where functions are measured.
LINE = torch.cat([-_SCALES.flip(0), _SCALES])
_FAR = 1e5  # what a function still does out here, it does for ever


@dataclass(frozen=True, eq=False)
class Activation:
    name: str
    function: Function
    deviation: float  # the pre-activation's target root mean square
    low: float  # the outputs' range, and so the next layer's box
    high: float
    active: tuple[float, float]  # outside this interval of t the function is flat
    bounded: bool

    @property
    def is_classic(self) -> bool:
        """Whether it is sigmoid, tanh or ReLU, for which the rules were published."""
        return self.name in ACTIVATIONS

    @property
    def is_rectifier(self) -> bool:
        """Whether units switch off on one side, as ReLU's and GELU's do."""
        nearer, farther = sorted(map(abs, self.active))
        return farther > 2 * nearer

    @property
    def is_periodic(self) -> bool:
        """Whether it is bounded but never goes flat. For sin(ω·t), `deviation` is 1/ω."""
        return self.bounded and self.active == (-math.inf, math.inf)

    @cached_property
    def is_s_shaped(self) -> bool:
        """Whether it is bounded, and symmetric about its value at 0, as a sigmoid or a sine is."""
        t = self.deviation * PROBE
        mirror_sum = self.function(t) + self.function(-t)
        return self.bounded and _span(mirror_sum) <= _SAME * (self.high - self.low)

    @property
    def at_zero(self) -> float:
        return float(self.function(torch.zeros_like(PROBE))[0, 0])

    def slope(self, t: Tensor) -> Tensor:
        return _slope(self.function, t)

    def is_off(self, t: Tensor) -> Tensor:
        """Flag the sums at which a rectifier is on its flat side."""
        low, high = self.active
        return t <= low if abs(low) < abs(high) else t >= high

    def is_saturated(self, t: Tensor) -> Tensor:
        """Flag the sums at which the function is flat, other than by being off."""
        low, high = self.active
        flat = (t < low) | (t > high)
        return flat & ~self.is_off(t) if self.is_rectifier else flat


def normal_mean(function: Function, deviation: float) -> float:
    """Return E f(t) for t ~ N(0, deviation²)."""
    return float(_MASS @ function(deviation * _Z))


def is_elementwise(function: Function) -> bool:
    """Whether each result depends on its own argument alone, whatever stands beside it."""
    some = torch.arange(5, PROBE.numel(), 3, device="cpu")[:18].flip(0).view(3, 6)
    try:
        whole = function(PROBE.clone())
        part = function(PROBE.take(some))
        if whole.shape != PROBE.shape or part.shape != some.shape:
            return False
        return torch.allclose(whole.take(some).double(), part.double(), equal_nan=True)
    except Exception:
        return False  # it needs a particular shape, or gives no tensor


def affine_map(values: Tensor, reference: Tensor) -> tuple[float, float] | None:
    """Return the a and c for which values = a·reference + c, if there are any."""
    values = values.double()
    centred = reference - reference.mean()
    factor = float((values * centred).sum() / centred.square().sum())
    rest = values - factor * reference
    return (factor, float(rest.mean())) if _span(rest) <= _SAME * _span(values) else None


def recognise(function: Function, description: str) -> Activation:
    """Return the activation that behaves as `function` does, under its usual name if any."""
    values = function(PROBE)
    for classic in ACTIVATIONS.values():
        factor, shift = affine_map(values, classic.function(PROBE)) or (0, 0)
        if math.isclose(factor, 1) and abs(shift) < _SAME:
            return classic
        if factor:
            low, high = sorted([factor * classic.low + shift, factor * classic.high + shift])
            return replace(classic, function=function, low=low, high=high)
    usual = (name for name, other in _USUAL.items() if _span(values - other(PROBE)) < _ALIKE)
    return _measured(function, next(usual, description))


def read_activation(given: object, argument: str) -> Activation | None:
    """Read an activation that was given as a name, a module, its class or a function."""
    if given is None:
        return None
    if isinstance(given, str):
        name = choose(given, [*ACTIVATIONS, *_USUAL], argument)
        return ACTIVATIONS.get(name) or _measured(_USUAL[name], name)
    name = getattr(given, "__name__", type(given).__name__).strip("_").lower()
    given = given() if isinstance(given, type) else given
    if isinstance(given, nn.Module):
        given = copy.deepcopy(given).cpu().double().eval().requires_grad_(False)
    if not (callable(given) and is_elementwise(given)):
        raise ValueError(
            f"{argument} must be a name such as 'tanh', or an elementwise function, not {name}."
        )
    return recognise(lambda t: given(t.clone()), name)


def _measured(function: Function, name: str) -> Activation:
    """Measure any function as the paper does the sigmoid."""
    values = function(LINE).nan_to_num(float(function(PROBE).nanmedian()))
    span = _span(values)
    bounded = span <= (1 + _FLAT) * _span(values[LINE.abs() < _FAR]) < _FAR
    slopes = _slope(function, LINE).nan_to_num(0).abs()
    if bounded:
        peak = float(slopes.max())
        active = _active_interval(slopes, peak)
        deviation = _bounded_deviation(active, span / 2, peak)
    else:
        deviation = _unbounded_deviation(function)
        peak = float(slopes[LINE.abs() <= _DEVIATIONS_IN_RANGE * deviation].max())
        active = _active_interval(slopes, peak)
    usual = values[LINE.abs() <= _DEVIATIONS_IN_RANGE * deviation]
    low, high = map(float, usual.aminmax())
    return Activation(name, function, deviation, low, high, active, bounded)


def _active_interval(slopes: Tensor, peak: float) -> tuple[float, float]:
    steep = LINE[slopes >= _FLAT * peak]
    low, high = map(float, steep.aminmax())
    return -math.inf if low < -_FAR else low, math.inf if high > _FAR else high


def _bounded_deviation(active: tuple[float, float], amplitude: float, peak: float) -> float:
    half_width = (active[1] - active[0]) / 2
    if math.isfinite(half_width):
        return half_width / _DEVIATIONS_IN_RANGE
    # A periodic function never goes flat: it gets one radian. A step has no scale at all.
    return amplitude / peak if peak else 1.0


def _unbounded_deviation(function: Function) -> float:
    """Return the s that gives outputs, or if φ(0) is large their changes, a mean square of 1."""
    at_zero = float(function(torch.zeros_like(PROBE))[0, 0])
    origin = at_zero if 1 <= abs(at_zero) < math.inf else 0

    def excess(log_deviation: float) -> float:
        def square(t: Tensor) -> Tensor:
            return (function(t) - origin).square().nan_to_num(0)

        return min(normal_mean(square, math.exp(log_deviation)), _FAR) - 1

    reach = math.log(_FAR)
    if excess(-reach) * excess(reach) > 0:
        return 1.0
    return math.exp(brentq(excess, -reach, reach))


def _slope(function: Function, t: Tensor) -> Tensor:
    with torch.enable_grad():
        t = t.detach().requires_grad_()
        h = function(t)
        if not h.requires_grad:
            return torch.zeros_like(t)
        return torch.autograd.grad(h.sum(), t)[0]


def _span(values: Tensor) -> float:
    return float(values.max() - values.min())


_SIGMOID = Activation(
    "sigmoid",
    torch.sigmoid,
    DEVIATION,
    low=0,
    high=1,
    active=(-ACTIVE, ACTIVE),
    bounded=True,
)
# tanh(t) = 2·sigmoid(2t) − 1.
_TANH = Activation(
    "tanh",
    torch.tanh,
    DEVIATION / 2,
    low=-1,
    high=1,
    active=(-ACTIVE / 2, ACTIVE / 2),
    bounded=True,
)
# E relu(t)² = s²/2, so s = √2 gives outputs of mean square 1.
_RELU = Activation(
    "relu",
    torch.relu,
    math.sqrt(2),
    low=0,
    high=_DEVIATIONS_IN_RANGE * math.sqrt(2),
    active=(0, math.inf),
    bounded=False,
)
ACTIVATIONS = {classic.name: classic for classic in (_SIGMOID, _TANH, _RELU)}

#: The plain factor of a gated pair. At mean square 1 it leaves the other factor's size alone.
GATE = Activation(
    "gate",
    Tensor.clone,
    deviation=1.0,
    low=-_DEVIATIONS_IN_RANGE,
    high=_DEVIATIONS_IN_RANGE,
    active=(-math.inf, math.inf),
    bounded=False,
)

#: Names only: these are measured like any other function.
_USUAL: dict[str, Function] = {
    "gelu": functional.gelu,
    "silu": functional.silu,
    "mish": functional.mish,
    "elu": functional.elu,
    "selu": functional.selu,
    "softplus": functional.softplus,
    "leaky_relu": functional.leaky_relu,
    "relu6": functional.relu6,
    "sin": torch.sin,
}
