"""The gradient of a batch of MLPs of any depth, on any device, by batched matrix products."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..activations import ACTIVATIONS, Activation
from .networks import LayerViews, Shape


@dataclass(frozen=True)
class _Layer:
    """One layer of every network, with buffers ``[networks, units, rows]`` made once."""

    parameters: LayerViews
    gradient: LayerViews
    activation: Activation | None
    input: Tensor
    output: Tensor
    error: Tensor  # the loss's derivative by the output

    def forward(self) -> None:
        torch.baddbmm(self.parameters.bias, self.parameters.weight, self.input, out=self.output)
        if self.activation and self.activation.apply_:
            self.activation.apply_(self.output)

    def backward(self, error_below: Tensor | None) -> None:
        """Write the gradient, and pass the error down. This overwrites the output."""
        if self.activation and self.activation.chain_:
            delta = self.activation.chain_(self.error, self.output)
        else:
            delta = self.output.copy_(self.error)
        self.gradient.weight.copy_(torch.bmm(delta, self.input.mT))
        torch.sum(delta, 2, keepdim=True, out=self.gradient.bias)
        if error_below is not None:
            torch.bmm(self.parameters.weight.mT, delta, out=error_below)


def differentiator(
    shape: Shape, flat: Tensor, gradient: Tensor, x: Tensor, y: Tensor
) -> Callable[[], Tensor]:
    """A function that writes the gradient at the current `flat`, and returns the losses."""
    layers = _layers(shape, flat, gradient, x)
    errors_below = [None, *(layer.error for layer in layers[:-1])]
    downwards = list(zip(layers, errors_below, strict=True))[::-1]
    last = layers[-1]
    targets = y.T.contiguous()

    def differentiate() -> Tensor:
        for layer in layers:
            layer.forward()
        residuals = torch.sub(last.output, targets, out=last.error)
        losses = residuals.square().mean((1, 2))
        last.error.mul_(2 / y.numel())
        for layer, error_below in downwards:
            layer.backward(error_below)
        return losses

    return differentiate


def _layers(shape: Shape, flat: Tensor, gradient: Tensor, x: Tensor) -> list[_Layer]:
    networks = len(flat)
    rows = len(x)
    # Only one layer's error is needed at a time, so they all share this memory.
    errors = x.new_empty(networks * max(shape.widths[1:]) * rows)
    signal = x.T.contiguous().expand(networks, -1, -1)
    layers = []
    for parameters, gradients, name, width in zip(
        shape.unpack(flat), shape.unpack(gradient), shape.activations, shape.widths[1:], strict=True
    ):
        activation = ACTIVATIONS[name] if name else None
        output = x.new_empty(networks, width, rows)
        error = errors.narrow(0, 0, output.numel()).view_as(output)
        layers.append(_Layer(parameters, gradients, activation, signal, output, error))
        signal = output
    return layers
