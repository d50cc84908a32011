"""Each activation's value and slope, on vectors.

The C library's exp and erf work on one number at a time, so they are written out here.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..networks import Kind
from .vectors import Array, Code, Vector, instruction

# A formula is one long chain of steps, each waiting for the last. Several chains overlap.
_VECTORS_AT_ONCE = (4, 1)
# By a float's bits, the degree that fills its digits.
_PADE_DEGREES = {32: 3, 64: 7}
# Beyond ±60 the sigmoid is flat to any precision, and e^60 still fits a float32.
_FLAT_BEYOND = 60
_LOG_2 = math.log(2)
# Abramowitz and Stegun's formula 26.2.17 for the normal tail, good to 7.5e-8.
_TAIL_SCALE = 0.2316419
_TAIL_TERMS = (0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429)
_TAIL_BITS = 32  # a longer float needs the exact function
_PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)
# nn.GELU("tanh") is t·sigmoid(a·t + b·t³).
_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR

_ValueAndSlope = tuple[Vector, Vector]


@instruction
def activate(code: Code, values: Array, slopes: Array, kind: Any, leak: Any) -> None:
    """Turn `values`, whole vectors of pre-activations, into outputs, and write their slopes."""
    formulas: dict[Kind, Callable[[Vector], _ValueAndSlope]] = {
        Kind.SIGMOID: _sigmoid,
        Kind.TANH: _tanh,
        Kind.RECTIFIER: lambda t: _rectifier(t, code.in_every_lane(leak, len(t))),
        Kind.SILU: _silu,
        Kind.GELU: _gelu,
        Kind.GELU_BY_TANH: _gelu_by_tanh,
    }
    for each, formula in formulas.items():
        for _ in code.only_if(kind, "==", each.value):
            for starts in code.blocks(values.shape[0], _VECTORS_AT_ONCE, step=code.lanes):
                first = starts[0]
                t = values.load(first, lanes=len(starts) * code.lanes)
                values[first,], slopes[first,] = formula(t)


def _rectifier(t: Vector, leak: Vector) -> _ValueAndSlope:
    slope = t.where(">", 0, then=1, otherwise=leak)
    return slope * t, slope


def _sigmoid(t: Vector) -> _ValueAndSlope:
    power, even, odd = _exp_parts(t)
    above = power * (even + odd)
    h = above / (above + (even - odd))
    return h, h - h * h


def _tanh(t: Vector) -> _ValueAndSlope:
    """Compute tanh. Near 0 it is odd / even, which keeps the digits of a faint signal."""
    power, even, odd = _exp_parts(t + t)
    h = ((power - 1) * even + (power + 1) * odd) / ((power + 1) * even + (power - 1) * odd)
    return h, 1 - h * h


def _silu(t: Vector) -> _ValueAndSlope:
    gate, gate_slope = _sigmoid(t)
    return t * gate, gate + t * gate_slope


def _gelu(t: Vector) -> _ValueAndSlope:
    power, even, odd = _exp_parts(-0.5 * t * t)
    density = _PEAK_DENSITY * power * (even + odd) / (even - odd)
    gate = _normal_cdf(t, density)
    return t * gate, gate + t * density


def _gelu_by_tanh(t: Vector) -> _ValueAndSlope:
    linear = _GELU_LINEAR * t
    cubic = _GELU_CUBIC * t * t * t
    gate, gate_slope = _sigmoid(linear + cubic)
    return t * gate, gate + gate_slope * (linear + 3 * cubic)


def _exp_parts(z: Vector) -> tuple[Vector, Vector, Vector]:
    """Split exp(z) into power·(even + odd)/(even − odd): a power of two, and Padé's ratio.

    A sigmoid has to divide anyway, and a ratio needs half the terms of a series.
    """
    precision = z.code.precision
    # With a step between them, each bound compiles to one instruction.
    doublings = z.where(">", _FLAT_BEYOND, then=_FLAT_BEYOND, otherwise=z) * (1 / _LOG_2)
    fewest = -_FLAT_BEYOND / _LOG_2
    doublings = doublings.where("<", fewest, then=fewest, otherwise=doublings)

    # Adding this rounds to a whole n, and leaves the exponent of 2ⁿ in the last bits.
    rounder = 1.5 * 2**precision.nmant + precision.maxexp - 1
    rounded = doublings + rounder
    power = rounded.shifted_left(precision.nmant)
    rest = doublings - (rounded - rounder)

    n = _PADE_DEGREES[precision.bits]
    terms = [_LOG_2**k * math.comb(n, k) / math.perm(2 * n, k) for k in range(n + 1)]
    square = rest * rest
    return power, _polynomial(terms[0::2], square), rest * _polynomial(terms[1::2], square)


def _normal_cdf(t: Vector, density: Vector) -> Vector:
    if t.code.precision.bits > _TAIL_BITS:
        return (t * -math.sqrt(0.5)).lane_by_lane("erfc") / 2
    nearness = 1 / (1 + _TAIL_SCALE * abs(t))
    tail = density * nearness * _polynomial(_TAIL_TERMS, nearness)
    return t.where(">", 0, then=1 - tail, otherwise=tail)


def _polynomial(coefficients: Sequence[float], x: Vector) -> Vector:
    """Evaluate a polynomial whose constant term comes first."""
    constant, *others = coefficients
    return constant + x * _polynomial(others, x) if others else x.like(constant)
