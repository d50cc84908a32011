"""The statistical model: a normal prior on each weight, and a noise on each target value."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import torch
from torch import Tensor
from torch.linalg import LinAlgError, solve_triangular

from .network import Network, flatten, unflatten

#: A layer's prior variances, as factors that broadcast to its matrix: one with an entry for each
#: input and one with an entry for each unit; or a single one, with an entry for each weight.
Factors = tuple[Tensor, ...]

HEAD_VARIANCE = 0.15  # of an output layer's weight, at a noise of 1
HEAD_POWER = 0.4  # at another noise, it is divided by this power of the noise

_JITTERS = [10.0**power for power in range(-15, -6)]  # of the diagonal; float64 loses a smaller one


@dataclass(frozen=True)
class Prior:
    """All of the model's variances."""

    layers: list[Factors]
    noise: Tensor  # [outputs, 1]
    outlier_variance: Tensor  # [outputs, rows]: a further noise, which only far values have
    total_noise: Tensor  # [outputs, rows]: of each value, at its row's weight

    @classmethod
    def of(
        cls, network: Network, tuned: list[Factors], noise: Tensor, outlier_variance: Tensor
    ) -> "Prior":
        """Build the prior from the tuned factors. Rounding limits the output weights' variance.

        Where none is given for those, their variance grows as the noise falls.
        """
        depth = len(network.hidden)
        rounding = len(network.rows) * torch.finfo(network.dtype).eps ** 2 / 12
        layers = tuned[:depth]
        for place, head in enumerate(network.heads, depth):
            own = noise[head.outputs].T
            variance = tuned[place][1] if tuned[depth:] else HEAD_VARIANCE / own**HEAD_POWER
            layers.append((noise.new_ones(head.shape[0], 1), 1 / (1 / variance + rounding / own)))
        return cls(layers, noise, outlier_variance, noise / network.rows.weights + outlier_variance)

    @cached_property
    def variances(self) -> Tensor:
        """One for each weight."""
        return flatten([product(factors) for factors in self.layers])

    @property
    def trust(self) -> Tensor:
        """For each value, from 1 down to 0 for an outlier."""
        return 1 - self.outlier_variance / self.total_noise

    def narrowed(self, share: float) -> "Prior":
        """Return the prior with this share of each weight's variance."""
        return replace(self, layers=[(share * first, *rest) for first, *rest in self.layers])


@dataclass(frozen=True)
class Fit:
    network: Network
    prior: Prior
    weights: Tensor
    residuals: Tensor

    @classmethod
    def of(cls, network: Network, prior: Prior, weights: Tensor) -> "Fit":
        """Take these hidden weights, and solve the output layer for them by ridge regression.

        That is exact, unless a curve follows the layer. Then it is kept only if it helps.
        """
        jacobian, residuals = network.heads_linearised(weights)
        solved = weights.clone()
        matrices = unflatten(solved, network.shapes)
        for place, head in enumerate(network.heads, len(network.hidden)):
            assert head.outputs is not None
            a, delta = jacobian.layers[place - len(network.hidden)]
            for unit, output in enumerate(head.outputs.tolist()):
                precision = prior.total_noise[output].rsqrt()
                features = a * (delta[:, unit] * precision)[:, None]
                targets = residuals[output] * precision + features @ matrices[place][:, unit]
                penalty = 1 / prior.layers[place][1][0, unit]
                matrices[place][:, unit] = ridge_solution(features, targets, penalty)
        before = cls(network, prior, weights, residuals)
        after = cls(network, prior, solved, network.residuals(solved))
        return after if after.cost < before.cost else before

    @property
    def tuned(self) -> list[Factors]:
        """The hidden layers' factors, or else the output layers'. Tuning both would run away."""
        depth = len(self.network.hidden)
        return self.prior.layers[:depth] if depth else self.prior.layers

    @cached_property
    def cost(self) -> float:
        """Minus twice the log posterior, for each target value and up to a constant."""
        misfit = (self.residuals.square() / self.prior.total_noise).sum()
        penalty = (self.weights.square() / self.prior.variances).sum()
        return float((misfit + penalty).nan_to_num(math.inf)) / self.residuals.numel()


def product(factors: Factors) -> Tensor:
    return reduce(torch.mul, factors)


class Cholesky:
    """The factor of gram + diag(ridge), or of a little more if rounding has swamped the ridge."""

    def __init__(self, gram: Tensor, ridge: Tensor | float) -> None:
        """Factorise the upper triangle of `gram`, whose diagonal is overwritten."""
        diagonal = gram.diagonal().clone()
        for jitter in _JITTERS:
            gram.diagonal().copy_(diagonal + (jitter * diagonal).clamp(min=ridge))
            self.lower, failed = torch.linalg.cholesky_ex(gram.T)
            if not failed and self.lower.diagonal().isfinite().all():
                return
        raise LinAlgError("The matrix is not positive definite, even with a far larger ridge.")

    def whiten(self, columns: Tensor) -> Tensor:
        return solve_triangular(self.lower, columns, upper=False)

    def solve(self, vector: Tensor) -> Tensor:
        return solve_triangular(self.lower.T, self.whiten(vector.view(-1, 1)), upper=True)[:, 0]

    def inverse(self) -> Tensor:
        return torch.cholesky_inverse(self.lower).T

    def log_determinant(self) -> float:
        return 2 * float(self.lower.diagonal().log().sum())


def ridge_solution(features: Tensor, targets: Tensor, penalty: Tensor | float) -> Tensor:
    """Solve a ridge regression, through the smaller of the two Gram matrices."""
    rows, columns = features.shape
    if rows < columns:
        return features.T @ Cholesky(features @ features.T, penalty).solve(targets)
    return Cholesky(features.T @ features, penalty).solve(features.T @ targets)
