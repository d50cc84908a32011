"""RMSprop and Adam, with PyTorch's defaults, over a batch of flat parameter vectors."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._names import choose
from . import backprop, kernel
from .networks import Shape
from .rows import Rows
from .sweeps import progress

#: What a network carries from step to step: its weights, and its gradient's mean and mean square.
SLOTS = 3
# In a layer with more weights, matrix products are all that matter, and BLAS does them faster.
_MOST_KERNEL_WEIGHTS = 2**17

# PyTorch's defaults, so that a stock loop takes the same steps.
_RMSPROP_SQUARE_DECAY = 0.99
_ADAM_SQUARE_DECAY = 0.999
_ADAM_MEAN_DECAY = 0.9
_ADAM_MEAN_GAIN = 0.1  # 1 − 0.9 would round to another float
_EPSILON = 1e-8

_STEPS_PER_WARM_UP_STEP = 20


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
        choose(self.optimizer, _OPTIMIZERS, "optimizer")
        if self.schedule is not None:
            choose(self.schedule, ["cosine"], "schedule")

    def factor(self, step: int) -> float:
        """What multiplies the rate at this step, from 0: a linear warm-up, then half a cosine."""
        if self.schedule is None:
            return 1
        warm_up = max(1, self.steps // _STEPS_PER_WARM_UP_STEP)
        if step < warm_up:
            return (step + 1) / warm_up
        angle = math.pi * (step - warm_up) / max(1, self.steps - warm_up)
        return (1 + math.cos(angle)) / 2


class _RMSprop:
    """Moves the weights in place, in buffers made once."""

    square_decay = _RMSPROP_SQUARE_DECAY

    def __init__(self, state: Tensor, rates: Tensor) -> None:
        self.flat, self.mean, self.mean_square = state.unbind()
        self.rates = rates.unsqueeze(1)
        self.scratch = torch.zeros_like(self.flat)
        # It is lost beside ε, but keeps out zeros, whose roots take MKL six times as long.
        self.floor = state.new_full((), torch.finfo(state.dtype).tiny)

    def step(self, gradient: Tensor, factor: float, number: int) -> None:
        """`number` counts from 1."""
        self._move(gradient, self._running_rms(gradient), factor)

    def _running_rms(self, gradient: Tensor) -> Tensor:
        torch.add(self.floor, self.mean_square, alpha=self.square_decay, out=self.mean_square)
        self.mean_square.addcmul_(gradient, gradient, value=1 - self.square_decay)
        return torch.sqrt(self.mean_square, out=self.scratch)

    def _move(self, direction: Tensor, rms: Tensor, factor: float) -> None:
        scaled = torch.div(direction, rms.add_(_EPSILON), out=self.scratch)
        self.flat.addcmul_(scaled, self.rates, value=-factor)


class _Adam(_RMSprop):
    """RMSprop along a running mean of the gradient, with both means corrected for starting at 0."""

    square_decay = _ADAM_SQUARE_DECAY

    def step(self, gradient: Tensor, factor: float, number: int) -> None:
        mean_correction = 1 - _ADAM_MEAN_DECAY**number
        square_correction = 1 - self.square_decay**number
        self.mean.lerp_(gradient, _ADAM_MEAN_GAIN)
        rms = self._running_rms(gradient).div_(math.sqrt(square_correction))
        self._move(self.mean, rms, factor / mean_correction)


_OPTIMIZERS = {"rmsprop": _RMSprop, "adam": _Adam}


def descend(
    shape: Shape, state: Tensor, rows: Rows, rates: Tensor, recipe: Recipe, steps: range
) -> Tensor:
    """Take these of the recipe's steps, in place, and return the losses ``[networks, steps]``.

    `state` is ``[SLOTS, networks, parameters]``. No step reads a value back, so a GPU never waits
    for the host.
    """
    assert recipe.zero_grad or not steps.start, "Piled-up gradients are not kept between calls."
    optimizer = _OPTIMIZERS[recipe.optimizer](state, rates)
    gradient = torch.zeros_like(optimizer.flat)
    piled_up = torch.zeros_like(gradient)
    is_small = max(map(math.prod, shape.matrices)) <= _MOST_KERNEL_WEIGHTS
    engine = kernel if is_small and state.device.type == "cpu" else backprop
    differentiate = engine.differentiator(shape, optimizer.flat, gradient, rows)
    losses = state.new_empty(len(steps), len(gradient))
    for step in progress(steps, len(steps), "steps"):
        losses.select(0, step - steps.start).copy_(differentiate())
        used = gradient if recipe.zero_grad else piled_up.add_(gradient)
        optimizer.step(used, recipe.factor(step), step + 1)
    return losses.T
