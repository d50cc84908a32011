"""RMSprop and Adam, with PyTorch's defaults, over a batch of flat parameter vectors."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..names import choose
from . import backprop, kernel
from .networks import Shape
from .sweeps import progress


@dataclass(frozen=True)
class Recipe:
    steps: int = 1000
    optimizer: str = "rmsprop"
    schedule: str | None = None
    zero_grad: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.steps, int | np.integer) or self.steps < 0:
            raise ValueError(f"steps must be a whole number, 0 or more, not {self.steps!r}.")
        if not isinstance(self.zero_grad, bool):
            raise TypeError(f"zero_grad must be True or False, not {self.zero_grad!r}.")
        choose(self.optimizer, ["rmsprop", "adam"], "optimizer")
        if self.schedule is not None:
            choose(self.schedule, ["cosine"], "schedule")

    def factor(self, step: int) -> float:
        """What multiplies the rate at this step, counted from 0: a linear warm-up over 5%, then half a cosine."""
        warm = max(1, self.steps // 20)
        if self.schedule is None:
            return 1
        if step < warm:
            return (step + 1) / warm
        return (1 + math.cos(math.pi * (step - warm) / max(1, self.steps - warm))) / 2


def descend(shape: Shape, flat: Tensor, x: Tensor, y: Tensor, rates: Tensor, recipe: Recipe) -> Tensor:
    """Train `flat`, ``[networks, parameters]``, in place, and return the losses. No step waits for the host."""
    fresh, total, mean, square, scale = (torch.zeros_like(flat) for _ in range(5))
    differentiate = (kernel if kernel.fits(shape, flat.device) else backprop).differentiator(shape, flat, fresh, x, y)
    losses, rates = flat.new_empty(recipe.steps, len(flat)), rates.unsqueeze(1)
    adam = recipe.optimizer == "adam"
    decay = 0.999 if adam else 0.99
    for step in progress(range(recipe.steps), recipe.steps, "steps"):
        losses.select(0, step).copy_(differentiate())
        gradient = fresh if recipe.zero_grad else total.add_(fresh)
        square.mul_(decay).addcmul_(gradient, gradient, value=1 - decay)
        torch.sqrt(square, out=scale)
        size = recipe.factor(step)
        if adam:
            gradient, size = mean.lerp_(gradient, 0.1), size / (1 - 0.9 ** (step + 1))
            scale.div_(math.sqrt(1 - decay ** (step + 1)))
        flat.addcmul_(torch.div(gradient, scale.add_(1e-8), out=scale), rates, value=-size)
    return losses.T
