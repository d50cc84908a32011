"""The eight methods that the paper surveys, in working readings. The original papers were not available to us.

Each is written for logistic units on the unit cube. docs/methods.md says where a reading departs from the print.
"""

import math
from functools import wraps
from typing import Any

import torch
from scipy.special import ndtri
from torch import Generator, Tensor

from ..activations import ACTIVE
from .geometry import gaussian, onto, through, uniform, unit_length
from .layer import Draw, Layer, Rule
from .standard import unbiased


def _logistic(rule: Rule) -> Rule:
    """Let a rule for logistic units serve tanh units too."""

    @wraps(rule)
    def scaled(layer: Layer, generator: Generator, **options: Any) -> Draw:
        draw, squash = rule(layer, generator, **options), layer.unit.squash or 1
        return Draw(squash * draw.weight, squash * draw.bias)

    return scaled


def _from_symmetric(layer: Layer, weight: Tensor, bias: Tensor) -> Draw:
    """Carry units drawn for [−1, 1] over to the layer's box."""
    return onto(layer.box, Draw(2 * weight, bias - weight.sum(1)))


def _ball(layer: Layer, generator: Generator, norm: float) -> Draw:
    weight = norm * unit_length(uniform(generator, *layer.shape))
    return _from_symmetric(layer, weight, norm * uniform(generator, layer.fan_out))


def _nguyen_norm(units: Any, fan_in: int) -> Any:
    # 4 is the half-width of the logistic active range in MATLAB's version.
    return 4 * 0.7 * units ** (1 / fan_in)


def _bin(values: Tensor, bins: int) -> Tensor:
    """Each value's place among equal bins over its column's range."""
    low, high = values.amin(0), values.amax(0)
    return ((values - low) / (high - low) * bins).nan_to_num(0).long().clamp(max=bins - 1)


@_logistic
def nguyen_widrow(layer: Layer, generator: Generator) -> Draw:
    """On [−1, 1]: ‖w‖ = 4β and b = 4β·U, with β = 0.7·J^(1/I)."""
    return _ball(layer, generator, _nguyen_norm(layer.fan_out, layer.fan_in))


@_logistic
def mittal(layer: Layer, generator: Generator, *, a: float = 4.0) -> Draw:
    """On [−1, 1]: ‖w‖ = 0.7a and b = 0.7a·U."""
    return _ball(layer, generator, 0.7 * a)


@_logistic
def halawa(layer: Layer, generator: Generator, *, cells: int = 4) -> Draw:
    """Half the units go to the cells where the targets vary, each at Nguyen's norm for its cell; the rest are his."""
    box, y, placed = layer.box, layer.y, layer.fan_out // 2
    grid = ((layer.x - box.low) * box.per_side * cells).long().clamp(0, cells - 1)
    corners, cell, counts = grid.unique(dim=0, return_inverse=True, return_counts=True)
    means = y.new_zeros(len(counts), y.shape[1]).index_add_(0, cell, y) / counts[:, None]
    spread = (torch.bincount(cell, (y - means[cell]).square().mean(1)) / counts).sqrt()
    share = spread if spread.any() else counts.double()
    home = torch.searchsorted(share.cumsum(0) / share.sum(), (torch.arange(placed, dtype=y.dtype) + 0.5) / placed)
    norm = 2 * cells * _nguyen_norm(torch.bincount(home)[home].double(), layer.fan_in)
    weight = norm[:, None] * unit_length(uniform(generator, placed, layer.fan_in))
    local = onto(box, through(weight, (corners[home] + uniform(generator, placed, layer.fan_in, low=0)) / cells))
    rest = _ball(layer, generator, _nguyen_norm(layer.fan_out - placed, layer.fan_in))
    return Draw(torch.cat([local.weight, rest.weight[placed:]]), torch.cat([local.bias, rest.bias[placed:]]))


@_logistic
def yam(layer: Layer, generator: Generator) -> Draw:
    """w = (8.72/D)·√(3/I)·U through the centre of the box, whose diagonal is D."""
    bound = 2 * ACTIVE / layer.box.side.norm() * math.sqrt(3 / layer.fan_in)
    return through(bound * uniform(generator, *layer.shape), layer.box.centre)


def yam_output(layer: Layer, generator: Generator) -> Draw:
    """v = (15.10/J)·U and d = −½Σv."""
    return through(15.10 / layer.fan_in * uniform(generator, *layer.shape) * layer.box.per_side, layer.box.centre)


@_logistic
def drago(layer: Layer, generator: Generator, *, pnp: float = 0.05) -> Draw:
    """w, b = R·a₀·U/√(1 + ΣE x²), where R keeps the share of paralysed units at `pnp`."""
    wrong = 1 - 0.5**layer.outputs
    if pnp >= wrong:
        raise ValueError(f"pnp must be below {wrong}.")
    r = math.sqrt(3) / ndtri(1 - 0.5 * pnp / wrong)
    bound = r * 2 * math.atanh(0.9) / (1 + layer.x.square().mean(0).sum()).sqrt()
    return Draw(bound * uniform(generator, *layer.shape), bound * uniform(generator, layer.fan_out))


def drago_output(layer: Layer, generator: Generator) -> Draw:
    """v, d = 1.3·U/√(1 + 0.3J)."""
    bound = 1.3 / math.sqrt(1 + 0.3 * layer.fan_in)
    return Draw(bound * uniform(generator, *layer.shape), bound * uniform(generator, layer.fan_out))


@_logistic
def wessels_uniform(layer: Layer, generator: Generator, *, a: float = 1.0) -> Draw:
    """w = (3a/√I)·U and b = 0."""
    return unbiased(3 * a / math.sqrt(layer.fan_in) * uniform(generator, *layer.shape))


@_logistic
def wessels(layer: Layer, generator: Generator) -> Draw:
    """Plane j lies 2⁻ʲ from the centre, as steep as keeps the farthest corner active."""
    j = torch.arange(layer.fan_out, dtype=torch.float64)
    angle = 2 * math.pi * j / layer.fan_out
    even = {1: (-1) ** j[:, None], 2: torch.stack([angle.cos(), angle.sin()], 1)}
    u = even[layer.fan_in] if layer.fan_in in even else unit_length(gaussian(generator, *layer.shape))
    distance = 0.5 ** (j + 1)
    k = ACTIVE / (u.abs().sum(1) / 2 + distance)
    return onto(layer.box, through(k[:, None] * u, 0.5 + distance[:, None] * u))


def wessels_output(layer: Layer, generator: Generator) -> Draw:
    """v = 1 and d = 0."""
    return unbiased(torch.ones(layer.shape, dtype=torch.float64))


@_logistic
def sodhi(layer: Layer, generator: Generator, *, lam: float = 1.0) -> Draw:
    """On [−1, 1]: unit j draws its weights and bias from the j-th of J equal parts of (0, λ)."""
    j = torch.arange(layer.fan_out)[:, None]
    drawn = lam / layer.fan_out * (j + uniform(generator, layer.fan_out, layer.fan_in + 1, low=0))
    return _from_symmetric(layer, drawn[:, :-1], drawn[:, -1])


def sodhi_output(layer: Layer, generator: Generator) -> Draw:
    """v = U/2 and d = 0."""
    return unbiased(uniform(generator, *layer.shape) / 2)


@_logistic
def qiao(layer: Layer, generator: Generator, *, bins: int = 10) -> Draw:
    """w, b = max(0.5, 4.36/(I(I + 1)·max MI/ΣMI − I + 1))·U."""
    x, I = _bin(layer.x, bins), layer.fan_in
    information = torch.stack([_mutual_information(x, column, bins) for column in _bin(layer.y, bins).T]).mean(0)
    largest_share = float(information.max() / information.sum()) if information.sum() > 1e-12 else 1 / I
    bound = max(0.5, ACTIVE / (I * (I + 1) * largest_share - I + 1))
    return Draw(bound * uniform(generator, *layer.shape), bound * uniform(generator, layer.fan_out))


def qiao_output(layer: Layer, generator: Generator) -> Draw:
    """v, d = U."""
    return Draw(uniform(generator, *layer.shape), uniform(generator, layer.fan_out))


def _mutual_information(x: Tensor, y: Tensor, bins: int) -> Tensor:
    """Between each binned column of x and one binned target."""
    cell = (torch.arange(x.shape[1]) * bins + x) * bins + y[:, None]
    joint = torch.bincount(cell.flatten(), minlength=x.shape[1] * bins**2).view(-1, bins, bins).double() / len(x)
    independent = joint.sum(1, keepdim=True) * joint.sum(2, keepdim=True)
    return (joint.xlogy(joint) - joint.xlogy(independent)).sum((1, 2))
