"""The first stage of `fitted`: draw many units, and keep those that explain the most. Arrays as in `linearised`."""

import math

import torch
from torch import Generator, Tensor

from ..activations import DEVIATION
from ..methods.corrected import anchor

_ROWS, _MOST_CANDIDATES = 4000, 4000


def select(x: Tensor, y: Tensor, units: int, generator: Generator) -> Tensor:
    """Hidden weights, from a pool of logistic `anchored` units that are made up to ten or more times as steep."""
    x, y, count = x[:_ROWS], y[:_ROWS], max(units, min(6 * units, _MOST_CANDIDATES))
    pool = anchor(x[:, :-1], count, DEVIATION, generator)
    # With few inputs, many units can each take a thin slice.
    steepest = max(10, units ** (1 / (x.shape[1] - 1)) / 2)
    w = torch.cat([pool.weight.T, pool.bias[None]]) * torch.logspace(
        0, math.log10(steepest), count, dtype=x.dtype
    )
    return w if count == units else w[:, _greedy(torch.sigmoid(x @ w), y, units)]


def _greedy(h: Tensor, y: Tensor, count: int) -> Tensor:
    """Orthogonal least squares (Chen et al., 1991): each pick removes the most of what is left of the targets."""
    h = h - h.mean(0)
    gram = h.T @ h
    gram.diagonal().add_(
        1e-7 * len(h)
    )  # a near copy of a chosen unit must not look like a discovery
    reach, unexplained = h.T @ y, gram.diagonal().clone()
    basis, chosen = h.new_zeros(count, len(gram)), torch.zeros(count, dtype=torch.long)
    for k in range(count):
        gain = reach.square().sum(1) / unexplained
        chosen[k] = best = gain.index_fill_(0, chosen[:k], -math.inf).argmax()
        length = unexplained[best].sqrt()
        basis[k] = (gram[best] - basis[:k, best] @ basis[:k]) / length
        reach -= basis[k, :, None] * (reach[best] / length)
        unexplained -= basis[k].square()
    return chosen


def ridge(h: Tensor, y: Tensor) -> tuple[Tensor, float]:
    """For centred h and y: the coefficients at the best penalty, and their leave-one-out error."""
    strength, axes = torch.linalg.eigh(h.T @ h if len(h) >= h.shape[1] else h @ h.T)
    if len(h) < h.shape[1]:
        axes = torch.nn.functional.normalize(h.T @ axes, dim=0)
    scores, strength = h @ axes, strength.clamp(min=0)
    overlap, squares = scores.T @ y, scores.square()

    def left_out(penalty: Tensor) -> float:
        shrink = 1 / (strength + penalty)
        freedom = (1 - 1 / len(h) - squares @ shrink).clamp(min=1e-9)
        return float(
            ((y - scores @ (shrink[:, None] * overlap)) / freedom[:, None]).square().mean()
        )

    penalty = min(
        torch.logspace(-12, 2, 15, dtype=h.dtype) * strength.mean().clamp(min=1e-100), key=left_out
    )
    return axes @ (overlap / (strength + penalty)[:, None]), left_out(penalty)
