"""The linearised network under its prior, which is a Gaussian process, solved in two forms.

With J the Jacobian, V the weights' variances and S the noise, `DualGP` factorises J·V·Jᵀ + S, and
`PrimalGP` factorises √V·Jᵀ·S⁻¹·J·√V + 1. They give the same answers, at different costs. Equation
numbers are those of Rasmussen and Williams, Gaussian Processes for Machine Learning.

The work of each form is counted in multiplications, and never timed, so that a seed always gives
the same fit. One core does about 2e10 of them in a second.
"""

import bisect
import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from .network import Jacobian, Network, unflatten
from .posterior import Cholesky, Prior

_STRIP = 120  # rows at a time: few enough to skip most of a triangle, and enough for a fast product

MAX_SIDE = 4000  # of a matrix that is factorised: a few of them stay well within 1 GiB
_ELEMENTWISE = 60  # what one value costs when no matrix product makes it
_PASSES = 6  # over the network in a step: for each output, and as many again


class DualGP:
    """The dual form: one equation for each row and output, however many weights there are."""

    def __init__(self, jacobian: Jacobian, prior: Prior) -> None:
        self.jacobian = jacobian
        self.prior = prior
        self.features = _features(jacobian, prior)
        kernel = torch.zeros(len(jacobian), len(jacobian), dtype=torch.float64)
        for rows in _strips(len(jacobian)):
            rest = slice(rows.start, None)
            _add_kernel(kernel[rows, rest], self.features[rows], self.features[rest])
        self.factor = Cholesky(kernel, prior.total_noise.flatten())

    def solve(self, residuals: Tensor, centre: Tensor) -> Tensor:
        """Return the most probable change of the weights, if the prior on it has this centre."""
        multipliers = self.factor.solve(residuals.flatten() - self.jacobian.times(centre))
        return centre + self.prior.variances * self.jacobian.transposed_times(multipliers)

    def left_out(self, residuals: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        """Return each value's leave-one-out residual, and that residual's variance (5.12)."""
        multipliers = self.factor.solve(residuals.flatten() - self.jacobian.times(centre))
        variances = 1 / self._inverse.diagonal()
        return (multipliers * variances).view_as(residuals), variances.view_as(residuals)

    def variance(self, new: Jacobian) -> Tensor:
        """Return the posterior variance of the network's outputs at new rows (2.26)."""
        features = _features(new, self.prior)
        kernel = torch.zeros(len(self.jacobian), len(new), dtype=torch.float64)
        _add_kernel(kernel, self.features, features)
        own = sum(a.square().sum(1) * delta.square().sum(1) for a, delta in features.layers)
        return (own - self.factor.whiten(kernel).square().sum(0)).clamp(min=0)

    def log_determinant(self) -> float:
        """Return the log determinant of the kernel plus the noise."""
        return self.factor.log_determinant()

    def determined(self, layer: int) -> list[Tensor]:
        """Count the weights that the data determine, for each entry of a layer's factors."""
        a, delta = self.features.layers[layer]
        factors = self.prior.layers[layer]
        by_input = _quadratic((delta @ delta.T).mul_(self._inverse), a).view_as(factors[0])
        if len(factors) == 1:
            return [by_input]
        return [by_input, _quadratic((a @ a.T).mul_(self._inverse), delta)[None]]

    @cached_property
    def _inverse(self) -> Tensor:
        return self.factor.inverse()


class PrimalGP:
    """The primal form: one equation for each weight, however many rows and outputs there are."""

    def __init__(self, jacobian: Jacobian, prior: Prior) -> None:
        self.jacobian = jacobian
        self.prior = prior
        self.deviations = prior.variances.sqrt()
        self.noise = prior.total_noise.flatten()
        size = len(self.deviations)
        gram = torch.zeros(size, size, dtype=torch.float64)
        for rows, entries in self._entries(jacobian):
            entries *= self.noise[rows, None].rsqrt()
            for some in _strips(size):
                gram[some, some.start :].addmm_(entries[:, some].T, entries[:, some.start :])
        self.factor = Cholesky(gram, 1.0)

    def solve(self, residuals: Tensor, centre: Tensor) -> Tensor:
        pull = self.jacobian.transposed_times(residuals.flatten() / self.noise)
        return self.deviations * self.factor.solve(
            self.deviations * pull + centre / self.deviations
        )

    def left_out(self, residuals: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        left = residuals - self.jacobian.times(self.solve(residuals, centre)).view_as(residuals)
        leverage = (self.variance(self.jacobian) / self.noise).view_as(residuals)
        freedom = (1 - leverage).clamp(min=torch.finfo().eps)
        return left / freedom, self.prior.total_noise / freedom

    def variance(self, new: Jacobian) -> Tensor:
        whitened = (self.factor.whiten(entries.T) for _, entries in self._entries(new))
        return torch.cat([each.square().sum(0) for each in whitened])

    def log_determinant(self) -> float:
        return self.factor.log_determinant() + float(self.noise.log().sum())

    def determined(self, layer: int) -> list[Tensor]:
        shares = unflatten(self._shares, self.jacobian.shapes)[layer]
        return [shares.sum_to_size(factor.shape) for factor in self.prior.layers[layer]]

    @cached_property
    def _shares(self) -> Tensor:
        return 1 - self.factor.inverse().diagonal()

    def _entries(self, jacobian: Jacobian) -> Iterator[tuple[slice, Tensor]]:
        """Yield J·√V, some rows at a time."""
        for rows in _strips(len(jacobian), 4 * _STRIP):
            parts = [_written_out(a, delta) for a, delta in jacobian[rows].layers]
            yield rows, torch.cat(parts, 1).mul_(self.deviations)


def _features(jacobian: Jacobian, prior: Prior) -> Jacobian:
    """Return J·√V. A layer with a variance for each weight does not separate, so is written out."""
    layers = []
    for (a, delta), factors in zip(jacobian.layers, prior.layers, strict=True):
        if len(factors) == 1:
            entries = _written_out(a, delta).mul_(factors[0].sqrt().flatten())
            layers.append((entries, torch.ones_like(a[:, :1])))
        else:
            layers.append((a * factors[0].sqrt().T, delta * factors[1].sqrt()))
    return Jacobian(layers)


def _add_kernel(total: Tensor, left: Jacobian, right: Jacobian) -> None:
    """Add each layer's (a·aᵀ) ∘ (δ·δᵀ) to the kernel, without building a Jacobian."""
    for (a, delta), (other_a, other_delta) in zip(left.layers, right.layers, strict=True):
        total.addcmul_(a @ other_a.T, delta @ other_delta.T)


def _written_out(a: Tensor, delta: Tensor) -> Tensor:
    """Return one layer's columns of the Jacobian."""
    return (a[:, :, None] * delta[:, None]).flatten(1)


def _quadratic(matrix: Tensor, vectors: Tensor) -> Tensor:
    """Return vᵀ·matrix·v for each column v."""
    return (matrix @ vectors).mul_(vectors).sum(0)


def _strips(size: int, length: int = _STRIP) -> list[slice]:
    return [slice(first, first + length) for first in range(0, size, length)]


def gaussian_process(jacobian: Jacobian, prior: Prior) -> DualGP | PrimalGP:
    """Return the linearised network as a Gaussian process, in the cheaper form."""
    dual, primal = _factorising(len(jacobian), jacobian.shapes)
    return DualGP(jacobian, prior) if dual < primal else PrimalGP(jacobian, prior)


def step_work(network: Network, rows: int) -> float:
    """Count one step's multiplications, which are infinite if neither form fits in memory."""
    outputs = len(network.y_scale)
    layers = network.runner.layers.values()
    per_row = sum(layer.out_features * (layer.in_features + _ELEMENTWISE) for layer in layers)
    run = rows if network.rows.order is None else network.rows.total
    passes = _PASSES * (1 + outputs) * (run + _ELEMENTWISE) * per_row
    short, long = sorted([rows, max(head.shape[0] for head in network.heads)])
    heads = 2 * outputs * short**2 * (long + short / 3)
    return passes + heads + min(_factorising(rows * outputs, network.shapes))


def rows_within(network: Network, most: int, work: float) -> int:
    """Return the most rows on which one step takes no more than this work."""
    return bisect.bisect(range(1, most + 1), work, key=lambda rows: step_work(network, rows))


def _factorising(values: int, shapes: list[tuple[int, int]]) -> tuple[float, float]:
    """Count the work of each form: so many terms for each entry of a triangle, and its factor."""

    def work(side: int, terms: float) -> float:
        return side**2 * (terms + side / 3 + 4 * _ELEMENTWISE) if side <= MAX_SIDE else math.inf

    weights = sum(inputs * units for inputs, units in shapes)
    dual = work(values, sum(map(sum, shapes)))
    return dual, work(weights, values * 2 / 3) + _ELEMENTWISE * values * weights
