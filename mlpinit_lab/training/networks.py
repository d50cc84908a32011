"""The MLPs that `train` can batch, and their form as one flat vector of parameters."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from mlpinit_core.internal import has_hooks, steps

from .activations import IDENTITY, NAMES, Nonlinearity, read_nonlinearity


@dataclass(frozen=True)
class Shape:
    """In a flat vector each layer is a matrix ``[units, inputs + 1]``, with the bias last."""

    widths: tuple[int, ...]
    nonlinearities: tuple[Nonlinearity, ...]  # what follows each layer

    @property
    def matrices(self) -> list[tuple[int, int]]:
        return [(units, inputs + 1) for inputs, units in pairwise(self.widths)]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.matrices))

    def unpack(self, flat: Tensor) -> list[Tensor]:
        """Return views of the matrices within the last dimension of `flat`."""
        parts = flat.split(list(map(math.prod, self.matrices)), dim=-1)
        return [part.unflatten(-1, size) for part, size in zip(parts, self.matrices, strict=True)]


def parameters(model: nn.Module) -> list[Tensor]:
    return [tensor for layer in _linears(model) for tensor in (layer.weight, layer.bias)]


def to_flat(model: nn.Module) -> Tensor:
    matrices = [torch.column_stack([layer.weight, layer.bias]) for layer in _linears(model)]
    return torch.cat([matrix.detach().flatten() for matrix in matrices])


def load_flat(model: nn.Module, shape: Shape, flat: Tensor) -> None:
    for layer, matrix in zip(_linears(model), shape.unpack(flat), strict=True):
        layer.weight.detach().copy_(matrix[:, :-1])
        layer.bias.detach().copy_(matrix[:, -1])


def _linears(model: nn.Module) -> list[nn.Linear]:
    return [step for step in steps(model) if isinstance(step, nn.Linear)]


def shape_of(model: nn.Module) -> Shape:
    """Return the shape of a model that `train` can batch. Refuse any other, and say why."""
    widths: list[int] = []
    nonlinearities: list[Nonlinearity] = []
    for step in steps(model):
        if type(step) is nn.Linear:  # a subclass may compute something else
            _check_trainable(step)
            widths = widths or [step.in_features]
            if widths[-1] != step.in_features:
                raise ValueError(f"{step} cannot follow a layer of {widths[-1]} units.")
            widths.append(step.out_features)
            nonlinearities.append(IDENTITY)
        elif (nonlinearity := read_nonlinearity(step)) and nonlinearities[-1:] == [IDENTITY]:
            nonlinearities[-1] = nonlinearity
        else:
            raise ValueError(
                f"train takes Sequentials of Linear layers, each with at most one {NAMES}; "
                f"it cannot run this {type(step).__name__}."
            )
    if not widths or 0 in widths:
        raise ValueError("train needs at least one Linear layer, and a unit in each.")
    if any(map(has_hooks, model.modules())) or any(map(has_hooks, model.parameters())):
        raise ValueError("train does not call a model's hooks. Remove them, or use a plain loop.")
    if has_repeats(parameters(model)):
        raise ValueError("train cannot batch a model whose layers share parameters.")
    return Shape(tuple(widths), tuple(nonlinearities))


def has_repeats(tensors: list[Tensor]) -> bool:
    return len({id(tensor) for tensor in tensors}) < len(tensors)


def _check_trainable(layer: nn.Linear) -> None:
    for tensor in (layer.weight, layer.bias):
        if not (isinstance(tensor, nn.Parameter) and tensor.requires_grad):
            raise ValueError(
                f"train needs a plain, trainable weight and bias in every layer, unlike {layer}."
            )
