"""The gradient of networks with one hidden layer, compiled for the CPU.

Such networks spend their time on the activation and on memory, not on matrix products. So this
works on one unit and one tile of rows at a time, in loops that stay in cache and that the compiler
turns into vector instructions.

As in the paper, i, j and k count the I inputs, the J units and the K outputs; r counts rows.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload
from torch import Tensor

from .networks import Shape

# Sums may be reordered, but NaN keeps its meaning, so that divergence shows.
_OPTIONS: Any = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}
# A stage that is compiled apart orders its sums one way when fresh, and another from numba's cache.
_inlined = numba.njit(inline="always", **_OPTIONS)

# Compiled code tells activations apart by their place here.
_COMPILED = ("sigmoid", "tanh", "relu")
_SIGMOID = _COMPILED.index("sigmoid")
_TANH = _COMPILED.index("tanh")

# With more, matrix products dominate and BLAS is faster.
_MOST_INPUTS_AND_OUTPUTS = 24
# A tile of this many rows stays in cache.
_TILE_ROWS = 512
# A tile is padded to a multiple of this, so that no loop has a scalar remainder.
_VECTOR_ROWS = 64

# By a float's bits: its type, the integer of its size, and the terms of e^r that fill its digits.
_PRECISIONS: dict[int, Any] = {32: (np.float32, np.int32, 6), 64: (np.float64, np.int64, 13)}
# Beyond ±60 the sigmoid is flat to any precision, and e^60 still fits a float32.
_FLAT_BEYOND = 60


def fits(shape: Shape, device: torch.device) -> bool:
    if device.type != "cpu" or len(shape.widths) != 3:
        return False
    inputs, _, outputs = shape.widths
    hidden_activation, output_activation = shape.activations
    return (
        hidden_activation in _COMPILED
        and output_activation is None
        and inputs + outputs <= _MOST_INPUTS_AND_OUTPUTS
    )


def differentiator(
    shape: Shape, flat: Tensor, gradient: Tensor, x: Tensor, y: Tensor
) -> Callable[[], Tensor]:
    """A function that writes the gradient at the current `flat`, and returns the losses."""
    _, units, outputs = shape.widths
    tiles = math.ceil(len(x) / _TILE_ROWS)
    length = _VECTOR_ROWS * math.ceil(len(x) / tiles / _VECTOR_ROWS)
    is_real_row = (torch.arange(tiles * length) < len(x)).view(tiles, length)
    row_weights = is_real_row.to(x.dtype) * (2 / y.numel())
    losses = flat.new_empty(len(flat))
    hidden = flat.new_empty(units, length)
    error = flat.new_empty(outputs, length)
    delta = flat.new_empty(length)

    tensors = (flat, gradient, losses, _tiled(x, tiles, length), _tiled(y, tiles, length))
    arrays = [tensor.numpy() for tensor in (*tensors, row_weights, hidden, error, delta)]
    kind = _COMPILED.index(shape.activations[0])

    def differentiate() -> Tensor:
        _backpropagate(kind, *arrays)
        return losses

    return differentiate


def _tiled(rows: Tensor, tiles: int, length: int) -> Tensor:
    """As ``[tiles, columns, length]``, padded with copies of the first row."""
    padding = rows[:1].expand(tiles * length - len(rows), -1)
    padded = torch.cat([rows, padding]).view(tiles, length, -1)
    return padded.mT.clone(memory_format=torch.contiguous_format)


@numba.njit(cache=True, **_OPTIONS)
def _backpropagate(
    kind: int,
    flat: Any,
    gradient: Any,
    losses: Any,
    x: Any,
    y: Any,
    row_weights: Any,
    hidden: Any,
    error: Any,
    delta: Any,
) -> None:
    real = flat.dtype.type
    widths = (x.shape[1], len(hidden), len(error))
    gradient[:] = 0
    for network in range(len(flat)):
        w, b, v, d = _unpack(flat[network], widths)
        w_gradient, b_gradient, v_gradient, d_gradient = _unpack(gradient[network], widths)
        twice_loss = real(0)
        for tile in range(len(x)):
            _forward(kind, w, b, v, d, x[tile], hidden, error)
            twice_loss = _score(error, y[tile], row_weights[tile], d_gradient, twice_loss)
            _backward(kind, v, x[tile], hidden, error, delta, w_gradient, b_gradient, v_gradient)
        losses[network] = twice_loss / real(2)


@_inlined
def _unpack(flat: Any, widths: tuple[int, int, int]) -> tuple[Any, Any, Any, Any]:
    """Views of the hidden weights w and biases b, and of the output weights v and biases d."""
    I, J, K = widths
    b_start = J * I
    v_start = b_start + J
    d_start = v_start + K * J
    w = flat[:b_start].reshape(J, I)
    v = flat[v_start:d_start].reshape(K, J)
    return w, flat[b_start:v_start], v, flat[d_start:]


@_inlined
def _forward(kind: int, w: Any, b: Any, v: Any, d: Any, x: Any, hidden: Any, output: Any) -> None:
    J, rows = hidden.shape
    zero = x.dtype.type(0)
    one = x.dtype.type(1)
    two = x.dtype.type(2)
    for k in range(len(output)):
        output[k] = d[k]
    for j in range(J):
        weight = w[j, 0]
        bias = b[j]
        for r in range(rows):
            hidden[j, r] = weight * x[0, r] + bias
        for i in range(1, len(x)):
            weight = w[j, i]
            for r in range(rows):
                hidden[j, r] += weight * x[i, r]

        if kind == _SIGMOID:
            for r in range(rows):
                hidden[j, r] = _sigmoid(hidden[j, r])
        elif kind == _TANH:
            for r in range(rows):
                hidden[j, r] = two * _sigmoid(two * hidden[j, r]) - one
        else:
            for r in range(rows):
                hidden[j, r] = zero if hidden[j, r] < zero else hidden[j, r]

        for k in range(len(output)):
            weight = v[k, j]
            for r in range(rows):
                output[k, r] += weight * hidden[j, r]


@_inlined
def _score(error: Any, y: Any, row_weights: Any, d_gradient: Any, twice_loss: Any) -> Any:
    """Turn the outputs in `error` into the loss's derivative by them, and add to the loss."""
    K, rows = error.shape
    for k in range(K):
        total = y.dtype.type(0)
        for r in range(rows):
            miss = error[k, r] - y[k, r]
            error[k, r] = miss * row_weights[r]
            twice_loss += miss * error[k, r]
            total += error[k, r]
        d_gradient[k] += total
    return twice_loss


@_inlined
def _backward(
    kind: int,
    v: Any,
    x: Any,
    hidden: Any,
    error: Any,
    delta: Any,
    w_gradient: Any,
    b_gradient: Any,
    v_gradient: Any,
) -> None:
    J, rows = hidden.shape
    zero = x.dtype.type(0)
    for j in range(J):
        for k in range(len(error)):
            weight = v[k, j]
            total = zero
            for r in range(rows):
                total += error[k, r] * hidden[j, r]
                delta[r] = weight * error[k, r] + (delta[r] if k else zero)
            v_gradient[k, j] += total

        total = zero
        for r in range(rows):
            delta[r] *= _slope(kind, hidden[j, r], x.dtype.type)
            total += delta[r]
        b_gradient[j] += total

        for i in range(len(x)):
            total = zero
            for r in range(rows):
                total += delta[r] * x[i, r]
            w_gradient[j, i] += total


@_inlined
def _slope(kind: int, output: Any, real: Any) -> Any:
    if kind == _SIGMOID:
        return output * (real(1) - output)
    if kind == _TANH:
        return real(1) - output * output
    return real(output > 0)


def _sigmoid(t: Any) -> Any:
    """The C library's exp cannot be vectorised, so compiled code gets the version below."""
    return 1 / (1 + math.exp(-t))


@overload(_sigmoid, jit_options=_OPTIONS)
def _vector_sigmoid(t: Any) -> Callable[[Any], Any]:
    real, whole, degree = _PRECISIONS[t.bitwidth]
    mantissa_bits = np.finfo(real).nmant
    exponent_bias = np.finfo(real).maxexp - 1
    taylor = tuple(real(1 / math.factorial(k)) for k in range(degree, -1, -1))
    one = real(1)
    limit = real(_FLAT_BEYOND)
    log2 = real(math.log(2))
    per_log2 = real(1 / math.log(2))

    def sigmoid(t: Any) -> Any:
        # e^z = 2ⁿ·e^r with |r| ≤ ln(2)/2: a short series, times a float built from its exponent.
        z = limit if t < -limit else -t
        z = -limit if z < -limit else z
        n = np.rint(z * per_log2)
        r = z - n * log2
        series = real(0)
        for coefficient in taylor:
            series = series * r + coefficient
        power_of_two = whole((whole(n) + exponent_bias) << mantissa_bits).view(real)
        return one / (one + series * power_of_two)

    return sigmoid
