"""The frameworks' defaults and the variance rules, on plain tensors.

They ignore the data, and all but `siren` ignore the activation. Each has the form of `rules.py`.
"""

import math

import torch
from torch import Generator, Tensor

from .activations import Activation
from .rules import Draw

_SIREN_FREQUENCY = 30.0


def gaussian(generator: Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, dtype=torch.float64)


def uniform(generator: Generator, *shape: int, low: float = -1.0) -> Tensor:
    """Draw numbers between `low` and 1."""
    return torch.empty(shape, dtype=torch.float64).uniform_(low, 1, generator=generator)


def unbiased(weight: Tensor) -> Draw:
    """Give these weights a bias of 0."""
    return Draw(weight, weight.new_zeros(len(weight)))


def uniform_within(bound: float, inputs: int, units: int, generator: Generator) -> Draw:
    """Draw every weight and bias between −bound and bound."""
    return Draw(uniform(generator, units, inputs), uniform(generator, units)).times(bound)


def pytorch(inputs: int, units: int, generator: Generator) -> Draw:
    return uniform_within(1 / math.sqrt(inputs), inputs, units, generator)


def glorot_uniform(inputs: int, units: int, generator: Generator) -> Draw:
    return unbiased(math.sqrt(6 / (inputs + units)) * uniform(generator, units, inputs))


def mxnet(inputs: int, units: int, generator: Generator) -> Draw:
    return unbiased(0.07 * uniform(generator, units, inputs))


def normal(inputs: int, units: int, generator: Generator, std: float = 1.0) -> Draw:
    return unbiased(std * gaussian(generator, units, inputs))


def mindspore(inputs: int, units: int, generator: Generator) -> Draw:
    return normal(inputs, units, generator, 0.01)


def lecun(inputs: int, units: int, generator: Generator) -> Draw:
    return normal(inputs, units, generator, math.sqrt(1 / inputs))


def xavier(inputs: int, units: int, generator: Generator) -> Draw:
    return normal(inputs, units, generator, math.sqrt(2 / (inputs + units)))


def he(inputs: int, units: int, generator: Generator) -> Draw:
    return normal(inputs, units, generator, math.sqrt(2 / inputs))


def siren(
    inputs: int,
    units: int,
    generator: Generator,
    sine: Activation | None,
    is_first: bool,
    frequency: float | None = None,
) -> Draw:
    """Draw a layer for units sin(ω·t), as Sitzmann et al. (2020) do.

    `frequency` is the first layer's ω. By default it is the model's, or 30 for a plain sine.
    """
    omega = 1 / sine.deviation if sine else 1
    weight, bias = pytorch(inputs, units, generator)
    if not is_first:
        return Draw(math.sqrt(6) / omega * weight, bias)
    draw = Draw(weight / math.sqrt(inputs), bias)
    if not sine:
        return draw
    is_plain = math.isclose(omega, 1, rel_tol=1e-3)
    return draw.times((frequency or (_SIREN_FREQUENCY if is_plain else omega)) / omega)
