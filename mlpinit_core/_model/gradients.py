"""The gradient at each layer, for a fixed random error at the model's outputs."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from .wiring import Wiring


@dataclass(frozen=True)
class Gradients:
    norms: dict[str, float]  # at each layer's output
    ratios: dict[str, float]  # those over the last hidden layer's
    error_norm: float


def differentiable_outputs(wiring: Wiring) -> list[Tensor]:
    return [tensor for tensor in wiring.tensors if tensor.requires_grad]


def gradients(wiring: Wiring, generator: Generator) -> Gradients:
    """Measure each layer's gradient in a recorded trace. No targets are needed."""
    outputs = differentiable_outputs(wiring)
    if not outputs:
        raise ValueError(
            "No gradient flows back from the model's output. Return a tensor that is not detached; "
            "for a model that picks an action or a class, pass the part that gives the scores."
        )
    errors = [torch.randn(each.shape, generator=generator, dtype=each.dtype) for each in outputs]
    found = torch.autograd.grad(outputs, [*wiring.outputs.values()], errors, materialize_grads=True)
    norms = {name: gradient.norm() for name, gradient in zip(wiring.outputs, found, strict=True)}
    hidden = [name for name, call in wiring.calls.items() if call.hidden] or [*wiring.calls]
    return Gradients(
        {name: float(norm) for name, norm in norms.items()},
        {name: float(norm / norms[hidden[-1]]) for name, norm in norms.items()},
        float(torch.cat([error.flatten() for error in errors]).norm()),
    )
