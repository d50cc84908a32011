"""The eight methods that the paper surveys, in working readings. We could not open the originals.

Each has the form of `rules.py`, and is written for logistic units. docs/methods.md says where a
reading departs from the print. I counts a layer's inputs, and J its units.
"""

import inspect
import math
from functools import wraps
from typing import Any

import torch
from scipy.special import ndtri
from torch import Generator, Tensor

from .baselines import gaussian, unbiased, uniform, uniform_within
from .rules import ACTIVE, DEVIATION, Box, Draw, Rule, through

_OVERLAP = 0.7  # Nguyen and Widrow widen each unit's slice, so that neighbours overlap
_HALF_WIDTH = 4  # of the logistic active range, in MATLAB's version of their rule
_PARALYSED = 2 * math.atanh(0.9)  # Drago's a₀: beyond it a logistic unit is 90% of the way out
_NO_INFORMATION = 1e-12  # rounding


def _logistic(rule: Rule) -> Rule:
    """Give a rule for logistic units the argument `deviation`, by which tanh units get half."""

    @wraps(rule)
    def scaled(*args: Any, deviation: float = DEVIATION, **kwargs: Any) -> Draw:
        return Draw(*rule(*args, **kwargs)).times(deviation / DEVIATION)

    own = inspect.signature(rule).parameters.values()
    added = inspect.signature(scaled, follow_wrapped=False).parameters["deviation"]
    scaled.__signature__ = inspect.Signature([*own, added])  # type: ignore[attr-defined]
    return scaled


def _unit_length(vectors: Tensor) -> Tensor:
    return vectors / vectors.norm(dim=1, keepdim=True)


def _from_symmetric(box: Box, weight: Tensor, bias: Tensor) -> Draw:
    """Carry units drawn for [−1, 1] over to the box."""
    return box.onto(Draw(2 * weight, bias - weight.sum(1)))


def _in_ball(length: float, box: Box, units: int, generator: Generator) -> Draw:
    """Draw weights of this length on [−1, 1], and hyperplanes within 1 of the centre."""
    weight = length * _unit_length(uniform(generator, units, len(box.low)))
    return _from_symmetric(box, weight, length * uniform(generator, units))


def _nguyen_length(units: Any, inputs: int) -> Any:
    return _HALF_WIDTH * _OVERLAP * units ** (1 / inputs)


@_logistic
def nguyen_widrow(inputs: int, units: int, box: Box, generator: Generator) -> Draw:
    """Give each unit a slice of the box, which is thinner the more units there are."""
    return _in_ball(_nguyen_length(units, inputs), box, units, generator)


@_logistic
def mittal(units: int, box: Box, generator: Generator, a: float = 4.0) -> Draw:
    """Draw as Nguyen and Widrow do, at a steepness that does not grow with the width."""
    return _in_ball(_OVERLAP * a, box, units, generator)


@_logistic
def halawa(
    x: Tensor, y: Tensor, units: int, box: Box, generator: Generator, cells: int = 4
) -> Draw:
    """Put half of the units in the cells where the targets vary most."""
    inputs, placed = x.shape[1], units // 2
    corners, homes = _share_among_cells((x - box.low) * box.per_side, y, placed, cells)
    neighbours = torch.bincount(homes)[homes].double()
    lengths = 2 * cells * _nguyen_length(neighbours, inputs)
    weight = lengths[:, None] * _unit_length(uniform(generator, placed, inputs))
    points = (corners[homes] + uniform(generator, placed, inputs, low=0)) / cells
    local = box.onto(through(weight, points))
    rest = nguyen_widrow(inputs, units - placed, box, generator)
    return Draw(*map(torch.cat, zip(local, rest, strict=True)))


def _share_among_cells(x: Tensor, y: Tensor, units: int, cells: int) -> tuple[Tensor, Tensor]:
    """Return the occupied cells' corners, and each unit's cell, by the targets' deviation there."""
    places = (x * cells).long().clamp(0, cells - 1)
    corners, cell, counts = places.unique(dim=0, return_inverse=True, return_counts=True)
    means = y.new_zeros(len(counts), y.shape[1]).index_add_(0, cell, y) / counts[:, None]
    deviations = (torch.bincount(cell, (y - means[cell]).square().mean(1)) / counts).sqrt()
    shares = deviations if deviations.any() else counts.double()
    quantiles = (torch.arange(units, dtype=y.dtype) + 0.5) / units
    return corners, torch.searchsorted(shares.cumsum(0) / shares.sum(), quantiles)


@_logistic
def yam(inputs: int, units: int, box: Box, generator: Generator) -> Draw:
    """Pass every hyperplane through the centre, so gently that the box's diagonal stays active."""
    bound = 2 * ACTIVE / box.side.norm() * math.sqrt(3 / inputs)
    return through(bound * uniform(generator, units, inputs), box.centre)


def yam_output(inputs: int, units: int, box: Box, generator: Generator) -> Draw:
    weight = 15.10 / inputs * uniform(generator, units, inputs)
    return through(weight * box.per_side, box.centre)


@_logistic
def drago(x: Tensor, units: int, outputs: int, generator: Generator, pnp: float = 0.05) -> Draw:
    """Draw from the range that keeps the share of paralysed units at `pnp`."""
    wrong = 1 - 0.5**outputs
    if pnp >= wrong:
        raise ValueError(f"pnp must be below {wrong}.")
    r = math.sqrt(3) / ndtri(1 - 0.5 * pnp / wrong)
    bound = r * _PARALYSED / (1 + x.square().mean(0).sum()).sqrt()
    return uniform_within(float(bound), x.shape[1], units, generator)


def drago_output(inputs: int, units: int, generator: Generator) -> Draw:
    return uniform_within(1.3 / math.sqrt(1 + 0.3 * inputs), inputs, units, generator)


@_logistic
def wessels(inputs: int, units: int, box: Box, generator: Generator) -> Draw:
    """Put each hyperplane half as far from the centre as the last, with the corners active."""
    u = _even_directions(inputs, units, generator)
    distances = 0.5 ** (torch.arange(units, dtype=torch.float64) + 1)
    lengths = ACTIVE / (u.abs().sum(1) / 2 + distances)
    return box.onto(through(lengths[:, None] * u, 0.5 + distances[:, None] * u))


def wessels_output(inputs: int, units: int) -> Draw:
    return unbiased(torch.ones(units, inputs, dtype=torch.float64))


def _even_directions(inputs: int, units: int, generator: Generator) -> Tensor:
    """Return even angles for one or two inputs. For more there are none, so draw them."""
    j = torch.arange(units, dtype=torch.float64)
    if inputs == 1:
        return (-1) ** j[:, None]
    if inputs == 2:
        angles = 2 * math.pi * j / units
        return torch.stack([angles.cos(), angles.sin()], 1)
    return _unit_length(gaussian(generator, units, inputs))


@_logistic
def wessels_uniform(inputs: int, units: int, generator: Generator, a: float = 1.0) -> Draw:
    """Draw the uniform baseline of Wessels and Barnard."""
    return unbiased(3 * a / math.sqrt(inputs) * uniform(generator, units, inputs))


@_logistic
def sodhi(inputs: int, units: int, box: Box, generator: Generator, lam: float = 1.0) -> Draw:
    """Draw each unit from its own part of the range from 0 to `lam`."""
    j = torch.arange(units)[:, None]
    drawn = lam / units * (j + uniform(generator, units, inputs + 1, low=0))
    return _from_symmetric(box, drawn[:, :-1], drawn[:, -1])


def sodhi_output(inputs: int, units: int, generator: Generator) -> Draw:
    return unbiased(uniform(generator, units, inputs) / 2)


@_logistic
def qiao(x: Tensor, y: Tensor, units: int, generator: Generator, bins: int = 10) -> Draw:
    """Draw from a range that the inputs' mutual information with the targets sets."""
    I = x.shape[1]
    x = _binned(x, bins)
    by_target = [_mutual_information(x, target, bins) for target in _binned(y, bins).T]
    information = torch.stack(by_target).mean(0)
    informed = information.sum() > _NO_INFORMATION
    largest_share = float(information.max() / information.sum()) if informed else 1 / I
    bound = max(0.5, ACTIVE / (I * (I + 1) * largest_share - I + 1))
    return uniform_within(bound, I, units, generator)


def qiao_output(inputs: int, units: int, generator: Generator) -> Draw:
    return uniform_within(1, inputs, units, generator)


def _binned(values: Tensor, bins: int) -> Tensor:
    """Return each value's place among equal bins over its column's range."""
    low = values.amin(0)
    places = (values - low) / (values.amax(0) - low) * bins
    return places.nan_to_num(0).long().clamp(max=bins - 1)


def _mutual_information(x: Tensor, y: Tensor, bins: int) -> Tensor:
    """Return that between each binned column of x and one binned target."""
    columns = x.shape[1]
    cells = (torch.arange(columns) * bins + x) * bins + y[:, None]
    counts = torch.bincount(cells.flatten(), minlength=columns * bins**2)
    joint = counts.view(columns, bins, bins).double() / len(x)
    independent = joint.sum(1, keepdim=True) * joint.sum(2, keepdim=True)
    return (joint.xlogy(joint) - joint.xlogy(independent)).sum((1, 2))
