"""The gradient of MLPs of any depth, compiled for the CPU.

Small networks spend their time on memory and on the activation as much as on matrix products. So
this takes one network and one tile of rows at a time, forward and back, while they stay in cache.
"""

import math
from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..networks import Shape
from .compiling import cached, inlined
from .formulas import activate
from .products import add_row_sums, scale_by_product, write_product
from .vectors import LANES

# A tile's share of the widest layer. Longer tiles leave the cache; shorter ones waste time between.
_TILE_BYTES = 2**14
_MIN_TILE_ROWS = 144


def differentiator(
    shape: Shape, flat: Tensor, gradient: Tensor, rows: tuple[Tensor, Tensor, Tensor]
) -> Callable[[], Tensor]:
    """Return a function that writes the gradient at the current `flat`, and returns the losses.

    `rows` holds the inputs, the targets and their shares of the loss, which all the networks share.
    """
    length = _tile_length(rows[0].shape[-1], max(shape.widths) * flat.element_size())
    # Each layer's outputs are followed by a line of ones, which is the next layer's bias's input.
    signals = flat.new_ones(sum(shape.widths) + len(shape.widths), length)
    losses = flat.new_empty(len(flat))
    tensors = (flat, gradient, losses, *(_tiled(each, length) for each in rows))
    arrays = [each.numpy() for each in (*tensors, signals, torch.empty_like(signals))]
    widths = np.array(shape.widths)
    kinds = np.array([each.kind for each in shape.nonlinearities], dtype=np.int64)
    leaks = flat.new_tensor([each.leak for each in shape.nonlinearities]).numpy()

    def differentiate() -> Tensor:
        try:
            _backpropagate(widths, kinds, leaks, *arrays)
        except (EOFError, UnpicklingError):  # numba's files were cut short
            _backpropagate.recompile()
            _backpropagate(widths, kinds, leaks, *arrays)
        return losses

    return differentiate


def _tile_length(rows: int, bytes_each: int) -> int:
    """Return the length of equal tiles, in whole vectors."""
    tiles = math.ceil(rows / max(_TILE_BYTES // bytes_each, _MIN_TILE_ROWS))
    return LANES * math.ceil(rows / tiles / LANES)


def _tiled(columns: Tensor, length: int) -> Tensor:
    """Cut ``[1, columns, rows]`` into ``[tiles, columns, length]``, padded with zeros."""
    padded = functional.pad(columns.squeeze(0), (0, -columns.shape[-1] % length))
    return torch.stack(padded.split(length, dim=1))


@cached
def _backpropagate(
    widths: Any,
    kinds: Any,
    leaks: Any,
    flat: Any,
    gradient: Any,
    losses: Any,
    x: Any,
    y: Any,
    shares: Any,
    signals: Any,
    slopes: Any,
) -> None:
    inputs = signals[: widths[0]].reshape(-1)
    outputs = signals[-widths[-1] - 1 : -1].reshape(-1)
    output_slopes = slopes[-widths[-1] - 1 : -1].reshape(-1)
    for network in range(len(flat)):
        gradient[network].fill(0)
        loss = 0.0
        for tile in range(len(x)):
            for n, value in enumerate(x[tile].flat):
                inputs[n] = value
            _forward(widths, kinds, leaks, flat[network], signals, slopes)
            loss += _score(outputs, y[tile].reshape(-1), shares[tile].reshape(-1), output_slopes)
            _backward(widths, flat[network], gradient[network], signals, slopes)
        losses[network] = loss


@inlined
def _forward(widths: Any, kinds: Any, leaks: Any, flat: Any, signals: Any, slopes: Any) -> None:
    start = 0  # of this layer, in `flat`
    line = 0  # of its first input, in `signals`
    for layer in range(len(kinds)):
        inputs = widths[layer] + 1
        units = widths[layer + 1]
        below = slice(line, line + inputs)
        own = slice(line + inputs, line + inputs + units)
        matrix = flat[start : start + units * inputs].reshape(units, inputs)
        write_product(matrix, signals[below], signals[own])
        activate(signals[own].reshape(-1), slopes[own].reshape(-1), kinds[layer], leaks[layer])
        start += matrix.size
        line += inputs


@inlined
def _score(outputs: Any, y: Any, shares: Any, slopes: Any) -> float:
    """Return these rows' part of the loss, and turn the slopes into its derivatives."""
    loss = 0.0
    for n in range(len(outputs)):
        miss = outputs[n] - y[n]
        weighted = miss * shares[n]
        loss += miss * weighted
        slopes[n] *= weighted + weighted
    return loss


@inlined
def _backward(widths: Any, flat: Any, gradient: Any, signals: Any, deltas: Any) -> None:
    """Turn each layer's slopes into its deltas, from the top, where they already are."""
    stop = len(flat)  # of this layer, in `flat`
    line = len(signals) - widths[-1] - 1  # of its first unit, in `signals`
    for layer in range(len(widths) - 2, -1, -1):
        inputs = widths[layer] + 1
        units = widths[layer + 1]
        place = slice(stop - units * inputs, stop)
        delta = deltas[line : line + units]
        below = slice(line - inputs, line)
        add_row_sums(delta, signals[below], gradient[place].reshape(units, inputs))
        if layer:
            weights = flat[place].reshape(units, inputs)[:, :-1]
            scale_by_product(weights.T, delta, deltas[below])
        stop -= units * inputs
        line -= inputs
