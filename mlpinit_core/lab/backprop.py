"""The gradient of a batch of MLPs of any depth, on any device: batched products in preallocated buffers."""

from collections.abc import Callable

import torch
from torch import Tensor

from .networks import Shape

_aten = torch.ops.aten
_FORWARD = {"sigmoid": Tensor.sigmoid_, "tanh": Tensor.tanh_, "relu": Tensor.relu_}
# Each multiplies the error by the slope at the output h, in one pass, and leaves the result in h.
_BACKWARD: dict[str | None, Callable[[Tensor, Tensor], Tensor]] = {
    "sigmoid": lambda error, h: _aten.sigmoid_backward.grad_input(error, h, grad_input=h),
    "tanh": lambda error, h: _aten.tanh_backward.grad_input(error, h, grad_input=h),
    "relu": lambda error, h: _aten.threshold_backward.grad_input(error, h, 0, grad_input=h),
    None: lambda error, h: h.copy_(error),
}


def differentiator(shape: Shape, flat: Tensor, gradient: Tensor, x: Tensor, y: Tensor) -> Callable[[], Tensor]:
    """A function that writes the gradient at the current `flat` into `gradient`, and returns the losses."""
    networks, rows = len(flat), len(x)
    inputs, targets = x.T.contiguous(), y.T.contiguous()
    signals = [inputs.expand(networks, -1, -1), *(x.new_empty(networks, m, rows) for m in shape.widths[1:])]
    spare = x.new_empty(networks * max(shape.widths[1:]) * rows)
    errors = [spare.narrow(0, 0, h.numel()).view_as(h) for h in signals[1:]]
    layers = list(zip(shape.unpack(flat), shape.unpack(gradient), shape.activations, strict=True))

    def differentiate() -> Tensor:
        for n, ((weight, bias), _, activation) in enumerate(layers):
            torch.baddbmm(bias, weight, signals[n], out=signals[n + 1])
            if activation:
                _FORWARD[activation](signals[n + 1])
        losses = torch.sub(signals[-1], targets, out=errors[-1]).square().mean((1, 2))
        errors[-1].mul_(2 / y.numel())
        for n, ((weight, _), (weight_gradient, bias_gradient), activation) in reversed(list(enumerate(layers))):
            delta = _BACKWARD[activation](errors[n], signals[n + 1])
            weight_gradient.copy_(torch.bmm(delta, signals[n].mT))
            torch.sum(delta, 2, keepdim=True, out=bias_gradient)
            if n:
                torch.bmm(weight.mT, delta, out=errors[n - 1])
        return losses

    return differentiate
