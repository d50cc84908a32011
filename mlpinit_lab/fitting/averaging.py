"""Fits from different starts make different mistakes. One network can learn their average."""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from .evidence import LEAST_NOISE, Evidence
from .posterior import Fit, Prior
from .rows import Rows

MIN_ROWS = 300  # that the average is learned from
CLOSENESS = 0.01  # to the average, as a share of the expected error


def shares(fits: list[Evidence]) -> Tensor:
    """Weight each fit by the inverse square of the error that its score foretells.

    The misses alone would not do: those of a fit that has learned the noise look as good as any.
    """
    scores = torch.tensor([each.score for each in fits], dtype=torch.float64)
    return (-2 * scores).softmax(0).view(-1, 1, 1)


def averaged(fits: list[Evidence], partial: list[Evidence], generator: Generator) -> Fit | None:
    """Return a start for learning the fits' average, or None if the first is close to it.

    `partial` fits have only some outputs. They speak for each, unless they are clearly worse at it.
    """
    best = fits[0]
    network = best.fit.network
    rows = _with_blends(network.rows, generator)
    average = _mean_residuals(fits, rows)
    if partial:
        kept = partial[0].fit.network.runner.kept
        is_worse = partial[0].errors > (1 + len(network.rows) ** -0.5) * best.errors[kept]
        average[kept] = average[kept].where(is_worse[:, None], _mean_residuals(partial, rows))
    noise = (CLOSENESS * best.errors[:, None]).clamp(min=LEAST_NOISE)
    if not ((average - _mean_residuals([best], rows)).square().mean(1, keepdim=True) > noise).any():
        return None
    network = replace(network, rows=replace(rows, y=rows.y - average.T * network.y_scale))
    return Fit.of(network, Prior.of(network, best.fit.tuned, noise, 0 * average), best.fit.weights)


def _mean_residuals(fits: list[Evidence], rows: Rows) -> Tensor:
    rows = replace(rows, y=rows.y[:, fits[0].fit.network.runner.kept])
    residuals = [replace(each.fit.network, rows=rows).residuals(each.fit.weights) for each in fits]
    return (shares(fits) * torch.stack(residuals)).sum(0)


def _with_blends(rows: Rows, generator: Generator) -> Rows:
    """Add rows between these, if they are too few to pin a function down."""
    if rows.order is not None or len(rows) >= MIN_ROWS:
        return replace(rows, weights=torch.ones_like(rows.weights))
    ends = torch.randint(len(rows), (2, MIN_ROWS), generator=generator)
    ends[:, : len(rows)] = torch.arange(len(rows))

    def blend(values: Tensor) -> Tensor:
        start, end = values[ends]
        if not values.is_floating_point():
            return start
        return start.lerp(end, torch.rand(start.shape, dtype=start.dtype, generator=generator))

    return Rows(rows.x.map_rows(blend), rows.y[ends[0]], rows.y.new_ones(MIN_ROWS), MIN_ROWS)
