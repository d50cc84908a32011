"""The gradient of a batch of MLPs of any depth, by batched matrix products: the engine for a GPU.

Every buffer and view is made once, so a step launches five operations a layer, and nothing else.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from .activations import Nonlinearity
from .networks import Shape
from .rows import PaddedRows


class _Layer:
    """One layer of every network. Signals are ``[networks, units, rows]``."""

    def __init__(
        self, matrix: Tensor, gradient: Tensor, nonlinearity: Nonlinearity, inputs: Tensor
    ) -> None:
        networks, units, _ = matrix.shape
        self.matrix = matrix
        self.transposed_weights = _without_last(matrix.mT)
        self.gradient = gradient
        self.nonlinearity = nonlinearity
        self.inputs = inputs
        self.transposed_inputs = inputs.mT
        self.sums = inputs.new_empty(networks, units, inputs.shape[2])
        self.delta = torch.empty_like(self.sums)
        # The line of ones is the next layer's bias's input.
        self.outputs_and_ones = inputs.new_ones(networks, units + 1, inputs.shape[2])
        self.outputs = _without_last(self.outputs_and_ones)

    def forward(self) -> None:
        torch.bmm(self.matrix, self.inputs, out=self.sums)
        self.nonlinearity.apply(self.sums, out=self.outputs)

    def backward(self, below: "_Layer | None") -> None:
        """Pass back the loss's derivative by the outputs, which `delta` holds."""
        self.nonlinearity.chain(self.delta, self.sums, self.outputs)
        torch.bmm(self.delta, self.transposed_inputs, out=self.gradient)
        if below:
            torch.bmm(self.transposed_weights, self.delta, out=below.delta)


def differentiator(
    shape: Shape, flat: Tensor, gradient: Tensor, rows: PaddedRows
) -> Callable[[], Tensor]:
    """Return a function that writes the gradient at the current `flat`, and returns the losses."""
    ones = torch.ones_like(rows.x.narrow(1, 0, 1))
    signal = torch.cat([rows.x, ones], dim=1).expand(len(flat), -1, -1)
    layers = []
    for each in zip(shape.unpack(flat), shape.unpack(gradient), shape.nonlinearities, strict=True):
        layers.append(_Layer(*each, signal))
        signal = layers[-1].outputs_and_ones
    downwards = list(zip(layers, [None, *layers], strict=False))[::-1]
    last = layers[-1]
    twice_shares = 2 * rows.shares

    def differentiate() -> Tensor:
        for layer in layers:
            layer.forward()
        misses = last.outputs - rows.y
        torch.mul(misses, twice_shares, out=last.delta)
        losses = misses.mul_(last.delta).sum((1, 2)).div_(2)
        for layer, below in downwards:
            layer.backward(below)
        return losses

    return differentiate


def _without_last(lines: Tensor) -> Tensor:
    return lines.narrow(1, 0, lines.shape[1] - 1)
