"""The paper's two rules and our two corrections, on plain tensors. `initialize` runs these.

A sigmoid unit with I inputs x, weights w and bias b computes

    t = w·x + b,    h = sigmoid(t).

It learns only near its hyperplane, the inputs where t = 0. So the paper (§3.2) gives each unit a
random point P among the inputs, a random direction u, and a length r that sets its steepness:

    w = r·u,    b = −w·P,    so that t = r·u·(x − P).

The four rules differ only in r, and in where P comes from:

    rule          r                            P
    paper         −8.41 / I                    uniform in the unit cube
    paper_data    1.45² / (ΣE x² − I/12)       uniform in the unit cube
    hyperplane    1.45·√6                      uniform in the unit cube
    anchored      measured, unit by unit       a row of the data

Each returns one layer's weight ``[units, inputs]`` and bias ``[units]`` in float64, as `nn.Linear`
holds them. Every rule has this form, here and in `survey.py`, `baselines.py` and `critical.py`,
and so does one that you hand to `initialize`: it names what it needs, and returns those two.
`initialize` works out `deviation`, `box` and `max_boost` for each layer; their defaults serve a
direct call.

E is a mean and D is a variance, as in the paper. Notebook 02 has the derivation.

>>> from mlpinit_core.rules import paper
>>> weight, bias = paper(inputs=2, units=100)
>>> weight.shape, round(float(weight[0].norm()), 3)
(torch.Size([100, 2]), 4.205)
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Generator, Tensor

#: The sigmoid is "active" for |t| up to this, where its slope is at least 1/20 of its peak.
ACTIVE = 4.36
#: The standard deviation that the paper wants t to have: a third of that.
DEVIATION = 1.45


class Draw(NamedTuple):
    """One layer's values. A rule may return a plain pair instead."""

    weight: Tensor
    bias: Tensor

    def times(self, factor: float) -> "Draw":
        """Return the same hyperplanes, this many times as steep."""
        return Draw(factor * self.weight, factor * self.bias)


Rule = Callable[..., tuple[Tensor, Tensor]]


class Box(NamedTuple):
    """Where a layer's inputs lie. A side of length 0 marks a constant column."""

    low: Tensor
    side: Tensor

    @property
    def per_side(self) -> Tensor:
        return torch.where(self.side > 0, 1 / self.side, 0)

    @property
    def centre(self) -> Tensor:
        return self.low + self.side / 2

    def onto(self, on_cube: tuple[Tensor, Tensor]) -> Draw:
        """Carry units that were drawn for the unit cube over to this box."""
        weight, bias = on_cube
        weight = weight * self.per_side
        return Draw(weight, bias - weight @ self.low)


def through(weight: Tensor, points: Tensor) -> Draw:
    """Pass each unit's hyperplane through its point: b = −w·P makes t = 0 at x = P."""
    return Draw(weight, -(weight * points).sum(1))


def scatter(inputs: int, units: int, length: float, generator: Generator | None = None) -> Draw:
    """Draw the paper's units: a uniform direction, this length, and a point of the unit cube."""
    # A normal vector favours no direction. One with uniform entries would favour the diagonals.
    normal = torch.randn(units, inputs, dtype=torch.float64, generator=generator)
    directions = normal / normal.norm(dim=1, keepdim=True)
    points = torch.rand(units, inputs, dtype=torch.float64, generator=generator)
    return through(length * directions, points)


def paper(inputs: int, units: int, generator: Generator | None = None) -> Draw:
    """Draw by the paper's rule (§3.2), for inputs between 0 and 1: r = −8.41/I, faults and all.

    The paper adds the bias's variance, which it finds to be −r·I/12, to the inputs' r·I/3. It
    prints the sum as D(t) = −r·I/4. Setting that to 1.45² gives r = −4·1.45²/I = −8.41/I.

    So the minus sign is a slip of addition. It does no harm, since it only flips a direction that
    was random anyway. The I does harm. It comes from leaving r unsquared, and from taking u to be
    as long as a normal vector. `hyperplane` does the calculation afresh.
    """
    return scatter(inputs, units, -4 * DEVIATION**2 / inputs, generator)


def paper_data(x: Tensor, units: int, generator: Generator | None = None) -> Draw:
    """Draw by the paper's rule with its pre-analysis (§3.3): r = 1.45²/(ΣE x² − I/12).

    This is the same sum, r·I/3 − r·I/12, but each input's mean square is measured on the rows
    ``x[rows, inputs]``, where `paper` takes it to be 1/3.

    No variance can be negative, and that one makes r infinite wherever ΣE x² = I/12, as it is for
    inputs that are uniform between 0 and ½.
    """
    inputs = x.shape[1]
    mean_squares = x.square().mean(0).sum()
    length = DEVIATION**2 / (mean_squares - inputs / 12)
    return scatter(inputs, units, float(length), generator)


def hyperplane(
    inputs: int,
    units: int,
    generator: Generator | None = None,
    deviation: float = DEVIATION,
    box: Box | None = None,
) -> Draw:
    """Draw as `paper` should have: r = 1.45·√6, whatever the number of inputs.

    In t = r·Σ uᵢ·(xᵢ − Pᵢ), the terms have mean 0 and are uncorrelated. The I squares uᵢ² add up
    to 1, so each has mean 1/I. For two uniform numbers, E (xᵢ − Pᵢ)² = 1/6. Hence

        D(t) = r² · I · (1/I) · (1/6) = r²/6.

    Another activation wants another `deviation`: 0.725 for tanh, and √2 for ReLU. Inputs that do
    not fill the unit cube want their own `box`.
    """
    on_cube = scatter(inputs, units, deviation * math.sqrt(6), generator)
    return box.onto(on_cube) if box else on_cube


def anchored(
    x: Tensor,
    units: int,
    generator: Generator | None = None,
    deviation: float = DEVIATION,
    max_boost: float = math.inf,
) -> Draw:
    """Draw as `paper_data` should have: P is one of the rows x, and r is measured.

    So every hyperplane meets the data, and each unit's t has root mean square `deviation` on it.
    Directions are drawn in standardised columns, so the inputs may be in any units. No column is
    scaled up over `max_boost` times as much as the median one.
    """
    centred = x.double() - x.double().mean(0)
    varies = x.amax(0) > x.amin(0)
    scale = torch.where(varies, centred.square().mean(0).rsqrt(), 0)
    scale = scale.clamp(max=max_boost * scale[varies].nanmedian())

    directions = scale * torch.randn(units, x.shape[1], dtype=torch.float64, generator=generator)
    anchors = torch.randint(len(x), (units,), generator=generator)

    t = centred @ directions.T
    t -= t[anchors, torch.arange(units)]  # each unit's t is 0 at its own anchor
    lengths = deviation / t.square_().mean(0).sqrt()
    return through(lengths[:, None] * directions, x[anchors])
