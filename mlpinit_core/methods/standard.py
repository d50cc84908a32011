"""Framework defaults and variance rules. They ignore the activation and the data."""

import math

import torch
from torch import Generator, Tensor

from .geometry import gaussian, uniform
from .layer import Draw, Layer


def unbiased(weight: Tensor) -> Draw:
    return Draw(weight, torch.zeros(len(weight), dtype=torch.float64))


def uniform_within(bound: float, layer: Layer, generator: Generator) -> Draw:
    """w, b = bound·U."""
    weight = bound * uniform(generator, *layer.shape)
    bias = bound * uniform(generator, layer.fan_out)
    return Draw(weight, bias)


def pytorch(layer: Layer, generator: Generator) -> Draw:
    """w, b = U/√n."""
    return uniform_within(1 / math.sqrt(layer.fan_in), layer, generator)


def glorot_uniform(layer: Layer, generator: Generator) -> Draw:
    """w = U·√(6/(n + m))."""
    return unbiased(math.sqrt(6 / sum(layer.shape)) * uniform(generator, *layer.shape))


def mxnet(layer: Layer, generator: Generator) -> Draw:
    """w = 0.07·U."""
    return unbiased(0.07 * uniform(generator, *layer.shape))


def normal(layer: Layer, generator: Generator, *, std: float = 1.0) -> Draw:
    """w ~ N(0, std²)."""
    return unbiased(std * gaussian(generator, *layer.shape))


def mindspore(layer: Layer, generator: Generator) -> Draw:
    """w ~ N(0, 0.01²)."""
    return normal(layer, generator, std=0.01)


def lecun(layer: Layer, generator: Generator) -> Draw:
    """w ~ N(0, 1/n)."""
    return normal(layer, generator, std=math.sqrt(1 / layer.fan_in))


def xavier(layer: Layer, generator: Generator) -> Draw:
    """w ~ N(0, 2/(n + m))."""
    return normal(layer, generator, std=math.sqrt(2 / sum(layer.shape)))


def he(layer: Layer, generator: Generator) -> Draw:
    """w ~ N(0, 2/n)."""
    return normal(layer, generator, std=math.sqrt(2 / layer.fan_in))
