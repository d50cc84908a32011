"""A sigmoid regression network under a Gaussian prior, and its linearisation about the current weights.

The model is y = H(w)·v + noise, with H = sigmoid(x·w) − ½ and a constant column. Arrays are x [rows, inputs + 1],
y [rows, outputs], w [inputs + 1, units] and v [units + 1, outputs]. Two forms solve the same linear problem;
`cheapest` picks by size.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

_CONSTANT = 3.0  # so that the output bias is freer than a unit's weight
_LARGEST = 3000  # side of the largest matrix that is factorised


@dataclass(frozen=True)
class Prior:
    """Variances: of the noise, of the hidden weights from each input, and of the output weights."""

    noise: float
    inner: Tensor

    @property
    def outer(self) -> float:
        # Clean data earns large output weights. Learning this one by evidence runs away.
        return 0.1 / math.sqrt(self.noise)


class Fit:
    """The best output layer for the hidden weights w, and its cost: minus twice the log posterior."""

    def __init__(self, x: Tensor, y: Tensor, w: Tensor, prior: Prior) -> None:
        self.w, self.h = w, x.new_full((len(x), w.shape[1] + 1), _CONSTANT)
        self.centred = torch.sub(torch.sigmoid_(x @ w), 0.5, out=self.h[:, :-1])
        self.penalty = prior.noise / prior.outer
        self.factor = _cholesky(self.h.T @ self.h, self.penalty)
        self.v = self.ridge(y)
        self.squares = float((y - self.h @ self.v).square().sum())
        size = self.v.square().sum() / prior.outer + (w.square() / prior.inner).sum()
        self.cost = self.squares / prior.noise + float(size)

    def ridge(self, y: Tensor) -> Tensor:
        return _solve(self.factor, self.h.T @ y)

    def slope(self) -> Tensor:
        return 0.25 - self.centred.square()

    def head(self) -> Tensor:
        """v for plain sigmoid units, with the bias last."""
        return torch.cat([self.v[:-1], _CONSTANT * self.v[-1:] - self.v[:-1].sum(0) / 2])


class ByRows:
    """As a Gaussian process: one equation for each row and output, however many weights there are.

    A Jacobian entry is an input times a unit's slope, so J·Jᵀ is the elementwise product of two small Gram matrices.
    """

    def __init__(self, x: Tensor, fit: Fit, prior: Prior, trust: float) -> None:
        self.x, self.inner, self.noise = (
            x.repeat(fit.v.shape[1], 1),
            trust * prior.inner,
            prior.noise,
        )
        self.slopes = (fit.v[:-1].T[:, None] * fit.slope()).flatten(0, 1)
        self.overlap = self.slopes @ self.slopes.T
        kernel = ((self.x * self.inner.T) @ self.x.T).mul_(self.overlap)
        for k in range(0, len(kernel), len(x)):
            kernel[k : k + len(x), k : k + len(x)].addmm_(fit.h, fit.h.T, alpha=prior.outer)
        self.factor = _cholesky(kernel, prior.noise)

    def solve(self, targets: Tensor) -> Tensor:
        """The most probable hidden weights of the linear model, for these targets."""
        return self.inner * (
            (self.x * _solve(self.factor, targets.T.reshape(-1, 1))).T @ self.slopes
        )

    def determined(self) -> tuple[Tensor, float]:
        """How many parameters the data determine: among each input's weights, and in all."""
        inverse = torch.cholesky_inverse(self.factor)
        total = len(inverse) - self.noise * float(inverse.trace())
        return self.inner * ((inverse.mul_(self.overlap) @ self.x) * self.x).sum(0)[:, None], total


class ByWeights:
    """The same, with one equation for each hidden weight, however many rows and outputs there are."""

    def __init__(self, x: Tensor, fit: Fit, prior: Prior, trust: float) -> None:
        self.fit, self.noise, self.scale = fit, prior.noise, (trust * prior.inner).sqrt()
        features = ((x * self.scale.T)[:, :, None] * fit.slope()[:, None]).flatten(1)
        absorbed = fit.ridge(features)  # what the output layer can do instead
        self.features, self.v = (
            features.addmm_(fit.h, absorbed, alpha=-1),
            fit.v[:-1].repeat(x.shape[1], 1),
        )
        self.coupling, self.outputs = fit.penalty * (absorbed.T @ absorbed), self.v @ self.v.T
        self.factor = _cholesky(
            torch.addmm(self.coupling, features.T, features).mul_(self.outputs), prior.noise
        )

    def solve(self, targets: Tensor) -> Tensor:
        pull = ((self.features.T @ targets) * self.v).sum(1, keepdim=True)
        return self.scale * _solve(self.factor, pull).view_as(self.fit.w)

    def determined(self) -> tuple[Tensor, float]:
        fit, inverse = self.fit, torch.cholesky_inverse(self.factor)
        hidden = (1 - self.noise * inverse.diagonal()).view_as(fit.w).sum(1, keepdim=True)
        shared = (
            inverse * self.coupling * self.outputs
        ).sum()  # either layer could explain these: count them once
        output = len(fit.v) - fit.penalty * torch.cholesky_inverse(fit.factor).trace()
        return hidden, float(hidden.sum() + fit.v.shape[1] * output - shared)


def cheapest(
    rows: int, outputs: int, inputs: int, units: int
) -> tuple[type[ByRows | ByWeights], float]:
    """The form that needs the fewer multiplications for one step, and about how many."""
    weights, equations = inputs * units, rows * outputs
    by_rows = (
        equations**2 * (2 * units + inputs + equations / 2) if equations <= _LARGEST else math.inf
    )
    by_weights = (
        weights**2 * (rows + weights / 2) + 2 * rows * weights * units
        if weights <= _LARGEST
        else math.inf
    )
    return ByRows if by_rows < by_weights else ByWeights, min(
        by_rows, by_weights
    ) + 3 * rows * units**2 + units**3


def _cholesky(gram: Tensor, ridge: float) -> Tensor:
    """Of gram + ridge·I. Where rounding has swamped the ridge, it grows until the matrix is positive."""
    ridge = max(ridge, 1e-16 * float(gram.trace()))
    for _ in range(8):
        gram.diagonal().add_(ridge)
        factor, failed = torch.linalg.cholesky_ex(gram.T)
        if not failed:
            break
        ridge *= 10
    return factor


def _solve(factor: Tensor, right: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, right, upper=False)
    return torch.linalg.solve_triangular(factor.T, half, upper=True)
