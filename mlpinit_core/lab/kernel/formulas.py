"""Each activation's value and slope, in arithmetic that a compiler can turn into vectors.

The C library's exp and erf work on one number at a time, so they are written out here.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from ..nonlinearities import Kind
from .compiling import OPTIONS, compiled, use_widest_vectors

# By a float's bits: its type, the integer of its size, and the degree that fills its digits.
_PRECISIONS: dict[int, Any] = {32: (np.float32, np.int32, 3), 64: (np.float64, np.int64, 7)}
# Beyond ±60 the sigmoid is flat to any precision, and e^60 still fits a float32.
_FLAT_BEYOND = 60
# Abramowitz and Stegun's formula 26.2.17 for the normal tail, good to 7.5e-8.
_TAIL_SCALE = 0.2316419
_TAIL_TERMS = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530, 0.0)
_PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)
# nn.GELU("tanh") is t·sigmoid(a·t + b·t³).
_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


@compiled
def activate(kind: int, leak: float, values: Any, slopes: Any) -> None:
    """Turn the pre-activations in `values` into outputs, and write their slopes."""
    use_widest_vectors()  # type: ignore[call-arg]  # numba supplies the argument
    real = values.dtype.type
    if kind == Kind.SIGMOID.value:
        for n in range(len(values)):
            values[n], slopes[n] = _sigmoid(values[n])
    elif kind == Kind.TANH.value:
        for n in range(len(values)):
            values[n], slopes[n] = _tanh(values[n], real)
    elif kind == Kind.SILU.value:
        for n in range(len(values)):
            values[n], slopes[n] = _silu(values[n])
    elif kind == Kind.GELU.value:
        for n in range(len(values)):
            values[n], slopes[n] = _gelu(values[n], real)
    elif kind == Kind.GELU_BY_TANH.value:
        for n in range(len(values)):
            values[n], slopes[n] = _gelu_by_tanh(values[n], real)
    else:
        for n in range(len(values)):
            values[n], slopes[n] = _rectifier(values[n], real(leak), real)


@compiled
def _rectifier(t: Any, leak: Any, real: Any) -> tuple[Any, Any]:
    slope = real(1) if t > 0 else leak
    return slope * t, slope


@compiled
def _sigmoid(t: Any) -> tuple[Any, Any]:
    power, even, odd = _exp_parts(t)
    above = power * (even + odd)
    h = above / (above + (even - odd))
    return h, h - h * h


@compiled
def _tanh(t: Any, real: Any) -> tuple[Any, Any]:
    """Near 0 this is odd / even, which keeps the digits of a signal that has almost vanished."""
    one = real(1)
    power, even, odd = _exp_parts(t + t)
    h = ((power - one) * even + (power + one) * odd) / ((power + one) * even + (power - one) * odd)
    return h, one - h * h


@compiled
def _silu(t: Any) -> tuple[Any, Any]:
    gate, gate_slope = _sigmoid(t)
    return t * gate, gate + t * gate_slope


@compiled
def _gelu(t: Any, real: Any) -> tuple[Any, Any]:
    power, even, odd = _exp_parts(real(-0.5) * t * t)
    density = real(_PEAK_DENSITY) * power * (even + odd) / (even - odd)
    gate = _normal_cdf(t, density)
    return t * gate, gate + t * density


@compiled
def _gelu_by_tanh(t: Any, real: Any) -> tuple[Any, Any]:
    linear = real(_GELU_LINEAR) * t
    cubic = real(_GELU_CUBIC) * t * t * t
    gate, gate_slope = _sigmoid(linear + cubic)
    return t * gate, gate + gate_slope * (linear + real(3) * cubic)


def _exp_parts(z: Any) -> Any:
    """exp(z) as power·(even + odd)/(even − odd): a power of two, and Padé's ratio for the rest.

    A sigmoid has to divide anyway, and a ratio needs half the terms of a series.
    """
    raise NotImplementedError("Only compiled code can call this.")


@overload(_exp_parts, jit_options=OPTIONS)
def _exp_parts_for(z: Any) -> Callable[[Any], Any]:
    real, whole, degree = _PRECISIONS[z.bitwidth]
    mantissa_bits = np.finfo(real).nmant
    exponent_bias = np.finfo(real).maxexp - 1
    # Adding this rounds to a whole n, and leaves the exponent of 2ⁿ in the last bits.
    rounder = real(1.5 * 2**mantissa_bits + exponent_bias)
    terms = [real(math.comb(degree, k) / math.perm(2 * degree, k)) for k in range(degree + 1)]
    even_terms = tuple(reversed(terms[0::2]))
    odd_terms = tuple(reversed(terms[1::2]))
    limit = real(_FLAT_BEYOND)
    log2 = real(math.log(2))
    per_log2 = real(1 / math.log(2))

    def exp_parts(z: Any) -> Any:
        z = math.copysign(limit, z) if abs(z) > limit else z
        rounded = real(z * per_log2 + rounder)
        rest = z - (rounded - rounder) * log2
        power = whole(rounded.view(whole) << mantissa_bits).view(real)
        square = rest * rest
        return power, _polynomial(even_terms, square), rest * _polynomial(odd_terms, square)

    return exp_parts


def _normal_cdf(t: Any, density: Any) -> Any:
    raise NotImplementedError("Only compiled code can call this.")


@overload(_normal_cdf, jit_options=OPTIONS)
def _normal_cdf_for(t: Any, density: Any) -> Callable[[Any, Any], Any]:
    one = np.float32(1)
    scale = np.float32(_TAIL_SCALE)
    terms = tuple(map(np.float32, _TAIL_TERMS))

    def exact(t: Any, density: Any) -> Any:
        return math.erfc(-t / math.sqrt(2)) / 2

    def quick(t: Any, density: Any) -> Any:
        tail = density * _polynomial(terms, one / (one + scale * abs(t)))
        return one - tail if t > 0 else tail

    return quick if t.bitwidth == np.finfo(np.float32).bits else exact


@compiled
def _polynomial(coefficients: Any, x: Any) -> Any:
    """The highest power's coefficient comes first."""
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total
