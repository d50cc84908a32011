"""RMSprop and Adam, with PyTorch's defaults, over a batch of flat parameter vectors."""

import math
import warnings
from dataclasses import dataclass
from functools import cache
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from mlpinit_core.internal import choose

from . import backprop
from .activations import IDENTITY
from .networks import Shape
from .rows import PaddedRows
from .sweeps import progress

#: What a network carries from step to step: its weights, and its gradient's mean and mean square.
SLOTS = 3
# In a layer with more weights, matrix products are all that matter, and BLAS does them faster.
_MAX_KERNEL_WEIGHTS = 2**17

# PyTorch's defaults, so that a stock loop takes the same steps.
_SQUARE_DECAYS = {"rmsprop": 0.99, "adam": 0.999}
_ADAM_MEAN_DECAY = 0.9
_ADAM_MEAN_GAIN = 0.1  # 1 − 0.9 would round to another float
_EPSILON = 1e-8

_STEPS_PER_WARM_UP_STEP = 20
_MAX_STEPS = 500_000_000  # over all the runs, whose losses then fill 2 GB


@dataclass(frozen=True)
class Recipe:
    steps: int = 1000
    optimizer: str = "rmsprop"
    schedule: str | None = None
    zero_grad: bool = True
    compiled: bool = True  # whether the CPU may use the compiled kernel

    def __post_init__(self) -> None:
        if not isinstance(self.steps, int | np.integer) or self.steps < 0:
            raise ValueError(f"steps must be a whole number, 0 or more, not {self.steps!r}.")
        if not isinstance(self.zero_grad, bool):
            raise TypeError(f"zero_grad must be True or False, not {self.zero_grad!r}.")
        choose(self.optimizer, _SQUARE_DECAYS, "optimizer")
        if self.schedule is not None:
            choose(self.schedule, ["cosine"], "schedule")

    def check_size(self, runs: int) -> None:
        if runs * int(self.steps) > _MAX_STEPS:
            raise ValueError(
                f"steps={self.steps:,} for each of {runs:,} networks is too much. "
                f"The limit is {_MAX_STEPS:,} steps in all."
            )

    def factor(self, step: int) -> float:
        """Return the rate's factor at this step, from 0: a linear warm-up, then half a cosine."""
        if self.schedule is None:
            return 1
        warm_up = max(1, self.steps // _STEPS_PER_WARM_UP_STEP)
        if step < warm_up:
            return (step + 1) / warm_up
        angle = math.pi * (step - warm_up) / max(1, self.steps - warm_up)
        return (1 + math.cos(angle)) / 2


def descend(
    shape: Shape, state: Tensor, rows: PaddedRows, rates: Tensor, recipe: Recipe, steps: range
) -> Tensor:
    """Take these of the recipe's steps, in place, and return the losses ``[networks, steps]``.

    `state` is ``[SLOTS, networks, parameters]``. No step reads a value back, so a GPU never waits
    for the host.
    """
    assert recipe.zero_grad or not steps.start, "Accumulated gradients are not kept between calls."
    flat, mean, mean_square = state.unbind()
    grad, accumulated_grad, scratch = torch.zeros_like(state).unbind()
    differentiate = _engine(shape, state, recipe).differentiator(shape, flat, grad, rows)
    rates = rates.unsqueeze(1)
    decay = _SQUARE_DECAYS[recipe.optimizer]
    # Negligible beside ε, but it keeps out zeros, whose roots take MKL six times as long.
    floor = state.new_full((), torch.finfo(state.dtype).tiny)
    losses = state.new_empty(len(steps), len(flat))

    for step in progress(steps, len(steps), "steps"):
        losses.select(0, step - steps.start).copy_(differentiate())
        direction = grad if recipe.zero_grad else accumulated_grad.add_(grad)
        factor = recipe.factor(step)
        torch.add(floor, mean_square, alpha=decay, out=mean_square)
        mean_square.addcmul_(direction, direction, value=1 - decay)
        rms = torch.sqrt(mean_square, out=scratch)
        if recipe.optimizer == "adam":  # RMSprop with momentum, and with bias correction
            direction = mean.lerp_(direction, _ADAM_MEAN_GAIN)
            factor /= 1 - _ADAM_MEAN_DECAY ** (step + 1)
            rms.div_(math.sqrt(1 - decay ** (step + 1)))
        flat.addcmul_(torch.div(direction, rms.add_(_EPSILON), out=scratch), rates, value=-factor)
    return losses.T


def _engine(shape: Shape, state: Tensor, recipe: Recipe) -> ModuleType:
    """Return the module whose `differentiator` computes the gradients."""
    is_small = max(map(math.prod, shape.matrices)) <= _MAX_KERNEL_WEIGHTS
    wants_kernel = recipe.compiled and is_small and state.device.type == "cpu"
    return _kernel_if_it_runs(state.dtype) if wants_kernel else backprop


@cache
def _kernel_if_it_runs(dtype: torch.dtype) -> ModuleType:
    one = torch.ones(1, 1, 1, dtype=dtype, device="cpu")
    flat, grad = one.new_zeros(2, 1, 2)
    try:
        from . import compiled

        compiled.differentiator(Shape((1, 1), (IDENTITY,)), flat, grad, PaddedRows(one, one, one))()
    except Exception as error:  # numba may be absent, switched off, or unable to compile it
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        message = f"The compiled kernel cannot run ({cause}), so training is slower."
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return backprop
    return compiled
