"""Standard test functions without noise, each on uniform inputs from its usual box."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import cos, exp, ndarray, pi, sin, sqrt

#: An input's least and greatest value.
Side = tuple[float, float]
Formula = Callable[..., ndarray]

UNIT: Side = (0, 1)


@dataclass(frozen=True)
class OnBox:
    """A formula as a task."""

    sides: tuple[Side, ...]
    formula: Formula

    def __call__(self, rng: np.random.Generator, rows: int) -> tuple[ndarray, ndarray]:
        low, high = np.transpose(self.sides)
        x = rng.uniform(low, high, (rows, len(self.sides)))
        return x, self.formula(*x.T)


def on_box(*sides: Side) -> Callable[[Formula], OnBox]:
    return partial(OnBox, sides)


@on_box(UNIT, UNIT)
def wave(x: ndarray, y: ndarray) -> ndarray:
    return sin(2 * pi * x) * cos(2 * pi * y)


@on_box(UNIT, UNIT, UNIT)
def solid_wave(x: ndarray, y: ndarray, z: ndarray) -> ndarray:
    return sin(2 * pi * x) * sin(2 * pi * y) * sin(2 * pi * z)


@on_box(UNIT, UNIT)
def franke(x: ndarray, y: ndarray) -> ndarray:
    x = 9 * x
    y = 9 * y
    return (
        0.75 * exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )


@on_box((-2, 2), (-2, 2))
def ackley(x: ndarray, y: ndarray) -> ndarray:
    funnel = 20 * exp(-0.2 * sqrt((x * x + y * y) / 2))
    ripples = exp((cos(2 * pi * x) + cos(2 * pi * y)) / 2)
    return 20 + np.e - funnel - ripples


@on_box(*[(-pi, pi)] * 3)
def ishigami(a: ndarray, b: ndarray, c: ndarray) -> ndarray:
    return sin(a) + 7 * sin(b) ** 2 + 0.1 * c**4 * sin(a)


@on_box(*[UNIT] * 10)
def friedman(*x: ndarray) -> ndarray:
    """Return Friedman's first function, five of whose inputs do nothing."""
    return 10 * sin(pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


@on_box(*[(0, pi)] * 3, *[UNIT] * 3)
def robot_arm(*columns: ndarray) -> ndarray:
    """Return the reach of three jointed segments, from their angles and lengths."""
    headings = np.cumsum(columns[:3], axis=0)
    lengths = np.array(columns[3:])
    return abs((lengths * exp(1j * headings)).sum(0))


@on_box(
    (0.05, 0.15),
    (100, 50_000),
    (63_070, 115_600),
    (990, 1110),
    (63.1, 116),
    (700, 820),
    (1120, 1680),
    (9855, 12_045),
)
def borehole(
    radius: ndarray,
    influence_radius: ndarray,
    upper_transmissivity: ndarray,
    upper_head: ndarray,
    lower_transmissivity: ndarray,
    lower_head: ndarray,
    length: ndarray,
    conductivity: ndarray,
) -> ndarray:
    """Return the flow of water through a borehole between two aquifers."""
    log_ratio = np.log(influence_radius / radius)
    drive = 2 * pi * upper_transmissivity * (upper_head - lower_head)
    friction = 2 * length * upper_transmissivity / (log_ratio * radius**2 * conductivity)
    return drive / (log_ratio * (1 + friction + upper_transmissivity / lower_transmissivity))


@on_box((30, 60), (0.005, 0.02), (0.002, 0.01), (1e3, 5e3), (9e4, 11e4), (290, 296), (340, 360))
def piston(
    mass: ndarray,
    area: ndarray,
    first_volume: ndarray,
    spring: ndarray,
    pressure: ndarray,
    ambient_temperature: ndarray,
    gas_temperature: ndarray,
) -> ndarray:
    """Return the time that a piston takes for one cycle."""
    force = pressure * area + 19.62 * mass - spring * first_volume / area
    gas = pressure * first_volume * ambient_temperature / gas_temperature
    volume = area / (2 * spring) * (sqrt(force**2 + 4 * spring * gas) - force)
    return 2 * pi * sqrt(mass / (spring + area**2 * gas / volume**2))
