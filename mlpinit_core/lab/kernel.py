"""The gradient of networks with one hidden layer, compiled for the CPU.

Such networks spend their time on the activation and on memory, not on matrix products. So this works on one unit and
one tile of rows at a time, in loops that stay in cache and that the compiler turns into vector instructions.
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
_SIGMOID, _TANH, _RELU = range(3)
_KIND = {"sigmoid": _SIGMOID, "tanh": _TANH, "relu": _RELU}
_TILE, _VECTOR = 512, 64


def fits(shape: Shape, device: torch.device) -> bool:
    """With many inputs or outputs, matrix products dominate and BLAS is faster."""
    shallow = len(shape.widths) == 3 and shape.activations[0] is not None and shape.activations[1] is None
    return device.type == "cpu" and shallow and shape.widths[0] + shape.widths[-1] <= 24


def differentiator(shape: Shape, flat: Tensor, gradient: Tensor, x: Tensor, y: Tensor) -> Callable[[], Tensor]:
    """A function that writes the gradient at the current `flat` into `gradient`, and returns the losses."""
    tiles = math.ceil(len(x) / _TILE)
    length = _VECTOR * math.ceil(len(x) / tiles / _VECTOR)

    def tiled(rows: Tensor) -> np.ndarray:
        padded = torch.cat([rows, rows[:1].expand(tiles * length - len(rows), -1)])
        return padded.view(tiles, length, -1).mT.clone(memory_format=torch.contiguous_format).numpy()

    counted = (torch.arange(tiles * length) < len(x)).to(x.dtype).view(tiles, length) * (2 / y.numel())
    losses = flat.new_empty(len(flat))
    scratch = [flat.new_empty(rows, length) for rows in (shape.widths[1], shape.widths[2], 1)]
    arrays = [tensor.numpy() for tensor in (flat, gradient, losses, counted, *scratch)]
    arguments = (*arrays, tiled(x), tiled(y), _KIND[shape.activations[0] or ""])

    def differentiate() -> Tensor:
        _backpropagate(*arguments)
        return losses

    return differentiate


def _sigmoid(t: Any) -> Any:
    """The logistic function. The C library's exp cannot be vectorised, so compiled code gets the version below."""
    return 1 / (1 + math.exp(-t))


@overload(_sigmoid, jit_options=_OPTIONS)
def _vector_sigmoid(t: Any) -> Callable[[Any], Any]:
    precisions: dict[int, Any] = {32: (np.float32, np.int32, 6), 64: (np.float64, np.int64, 13)}
    real, whole, degree = precisions[t.bitwidth]
    mantissa, bias = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    taylor = tuple(real(1 / math.factorial(k)) for k in range(degree, -1, -1))
    one, limit, log2, per_log2 = real(1), real(60), real(math.log(2)), real(1 / math.log(2))

    def sigmoid(t: Any) -> Any:
        # e^z = 2ⁿ·e^r with |r| ≤ ln(2)/2: a short series, times a float built from its exponent bits.
        z = limit if t < -limit else -t
        z = -limit if z < -limit else z
        n = np.rint(z * per_log2)
        r, series = z - n * log2, real(0)
        for coefficient in taylor:
            series = series * r + coefficient
        return one / (one + series * whole((whole(n) + bias) << mantissa).view(real))

    return sigmoid


@numba.njit(cache=True, **_OPTIONS)
def _backpropagate(
    flat: Any, gradient: Any, losses: Any, counted: Any, h: Any, error: Any, work: Any, x: Any, y: Any, kind: int
) -> None:
    I, (J, rows), K = x.shape[1], h.shape, len(error)
    real = flat.dtype.type
    zero, one, two = real(0), real(1), real(2)
    b, v, d = J * I, J * I + J, J * I + J + K * J  # where each parameter starts; w starts at 0
    gradient[:] = 0
    for net in range(len(flat)):
        p, g, loss = flat[net], gradient[net], zero
        for tile in range(len(x)):
            for k in range(K):
                error[k] = p[d + k]
            for j in range(J):
                weight, offset = p[j * I], p[b + j]
                for r in range(rows):
                    h[j, r] = weight * x[tile, 0, r] + offset
                for i in range(1, I):
                    weight = p[j * I + i]
                    for r in range(rows):
                        h[j, r] += weight * x[tile, i, r]
                if kind == _SIGMOID:
                    for r in range(rows):
                        h[j, r] = _sigmoid(h[j, r])
                elif kind == _TANH:
                    for r in range(rows):
                        h[j, r] = two * _sigmoid(two * h[j, r]) - one
                else:
                    for r in range(rows):
                        h[j, r] = zero if h[j, r] < zero else h[j, r]
                for k in range(K):
                    weight = p[v + k * J + j]
                    for r in range(rows):
                        error[k, r] += weight * h[j, r]

            for k in range(K):
                total = zero
                for r in range(rows):
                    miss = error[k, r] - y[tile, k, r]
                    error[k, r] = miss * counted[tile, r]
                    loss += miss * error[k, r]
                    total += error[k, r]
                g[d + k] += total

            for j in range(J):
                for k in range(K):
                    weight, total = p[v + k * J + j], zero
                    for r in range(rows):
                        total += error[k, r] * h[j, r]
                        work[0, r] = weight * error[k, r] + (work[0, r] if k else zero)
                    g[v + k * J + j] += total
                total = zero
                for r in range(rows):
                    a = h[j, r]
                    work[0, r] *= a * (one - a) if kind == _SIGMOID else one - a * a if kind == _TANH else real(a > 0)
                    total += work[0, r]
                g[b + j] += total
                for i in range(I):
                    total = zero
                    for r in range(rows):
                        total += work[0, r] * x[tile, i, r]
                    g[j * I + i] += total
        losses[net] = loss / two
