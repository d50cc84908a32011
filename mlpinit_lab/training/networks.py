"""The MLPs that `train` can batch: their activations, and their form as one flat vector."""

import math
from dataclasses import dataclass
from enum import IntEnum, auto
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mlpinit_core.internal import has_hooks, steps

_aten = torch.ops.aten
_NAMES = "Sigmoid, Tanh, ReLU, LeakyReLU, GELU or SiLU"
#: For building a network from an activation's name.
MODULES = {
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "logistic": nn.Sigmoid,  # scikit-learn's name for it
    "softplus": nn.Softplus,
    "relu": nn.ReLU,
}


class Kind(IntEnum):
    SIGMOID = auto()
    TANH = auto()
    RECTIFIER = auto()
    SILU = auto()
    GELU = auto()
    GELU_BY_TANH = auto()


class Nonlinearity(NamedTuple):
    kind: Kind
    leak: float = 0.0  # a rectifier's slope below 0

    def __repr__(self) -> str:
        return self.kind.name.lower() + (f"({self.leak:g})" if self.leak else "")

    def apply(self, t: Tensor, out: Tensor) -> None:
        match self.kind:
            case Kind.SIGMOID:
                torch.sigmoid(t, out=out)
            case Kind.TANH:
                torch.tanh(t, out=out)
            case Kind.RECTIFIER:
                _aten.leaky_relu.out(t, self.leak, out=out)
            case Kind.SILU:
                _aten.silu.out(t, out=out)
            case Kind.GELU | Kind.GELU_BY_TANH:
                _aten.gelu.out(t, approximate=self._approximation, out=out)

    def chain(self, error: Tensor, t: Tensor, h: Tensor) -> None:
        """Multiply `error` by the slope at the pre-activations t, whose outputs are h."""
        match self.kind:
            case Kind.SIGMOID:
                _aten.sigmoid_backward.grad_input(error, h, grad_input=error)
            case Kind.TANH:
                _aten.tanh_backward.grad_input(error, h, grad_input=error)
            case Kind.RECTIFIER:
                _aten.leaky_relu_backward.grad_input(error, t, self.leak, False, grad_input=error)
            case Kind.SILU:
                _aten.silu_backward.grad_input(error, t, grad_input=error)
            case Kind.GELU | Kind.GELU_BY_TANH:
                how = self._approximation
                _aten.gelu_backward.grad_input(error, t, approximate=how, grad_input=error)

    @property
    def _approximation(self) -> str:
        return "tanh" if self.kind is Kind.GELU_BY_TANH else "none"


#: What follows a layer that has no activation.
IDENTITY = Nonlinearity(Kind.RECTIFIER, leak=1.0)
_PLAIN = {nn.Sigmoid: Kind.SIGMOID, nn.Tanh: Kind.TANH, nn.ReLU: Kind.RECTIFIER, nn.SiLU: Kind.SILU}


def read_nonlinearity(module: nn.Module) -> Nonlinearity | None:
    """Recognise an activation. Return None for any other module, and for a subclass."""
    if type(module) is nn.LeakyReLU:
        return Nonlinearity(Kind.RECTIFIER, float(module.negative_slope))
    if type(module) is nn.GELU:
        return Nonlinearity(Kind.GELU_BY_TANH if module.approximate == "tanh" else Kind.GELU)
    return Nonlinearity(_PLAIN[type(module)]) if type(module) in _PLAIN else None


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
                f"train takes Sequentials of Linear layers, each with at most one {_NAMES}; "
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
