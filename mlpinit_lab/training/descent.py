"""Train one batch of networks, by RMSprop or Adam with PyTorch's defaults.

The gradient comes from batched matrix products, or on the CPU from the kernel in `compiled`.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlpinit_core.internal import choose

from ..sweeps import progress
from .networks import IDENTITY, Nonlinearity, Shape

#: Inputs and targets, each ``[rows, columns]``. They are arrays, which a cache can hash.
Table = tuple[np.ndarray, np.ndarray]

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


class PaddedRows(NamedTuple):
    """Each is ``[networks, columns, rows]``, or ``[1, columns, rows]`` if all networks share it."""

    x: Tensor
    y: Tensor
    shares: Tensor  # each target's weight in its network's mean; 0 for padding

    @classmethod
    def of(cls, tables: Sequence[Table], device: torch.device) -> "PaddedRows":
        """Pad one table for each network."""
        if all(table is tables[0] for table in tables):
            tables = tables[:1]
        inputs = [x.T for x, _ in tables]
        targets = [y.T for _, y in tables]
        shares = [np.full_like(y, 1 / y.size) for y in targets]
        return cls(*(_stacked(each).to(device) for each in (inputs, targets, shares)))


def _stacked(matrices: list[np.ndarray]) -> Tensor:
    largest = np.max([matrix.shape for matrix in matrices], axis=0)
    padded = np.zeros((len(matrices), *largest), matrices[0].dtype)
    for place, matrix in zip(padded, matrices, strict=True):
        place[: len(matrix), : matrix.shape[1]] = matrix
    return torch.from_numpy(padded)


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
    differentiate = _engine(shape, state, recipe)(shape, flat, grad, rows)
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


def _engine(shape: Shape, state: Tensor, recipe: Recipe) -> Callable:
    """Return `_differentiator`, or the compiled kernel's function of the same form."""
    is_small = max(map(math.prod, shape.matrices)) <= _MAX_KERNEL_WEIGHTS
    wants_kernel = recipe.compiled and is_small and state.device.type == "cpu"
    return _kernel_if_it_runs(state.dtype) if wants_kernel else _differentiator


@cache
def _kernel_if_it_runs(dtype: torch.dtype) -> Callable:
    one = torch.ones(1, 1, 1, dtype=dtype, device="cpu")
    flat, grad = one.new_zeros(2, 1, 2)
    try:
        from . import compiled

        compiled.differentiator(Shape((1, 1), (IDENTITY,)), flat, grad, (one, one, one))()
    except Exception as error:  # numba may be absent, switched off, or unable to compile it
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        message = f"The compiled kernel cannot run ({cause}), so training is slower."
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return _differentiator
    return compiled.differentiator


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


def _differentiator(
    shape: Shape, flat: Tensor, gradient: Tensor, rows: PaddedRows
) -> Callable[[], Tensor]:
    """Return a function that writes the gradient at the current `flat`, and returns the losses.

    Every buffer and view is made once, so a step launches five operations a layer, and no more.
    """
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
