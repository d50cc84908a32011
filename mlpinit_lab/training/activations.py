"""The activations that `train` can batch, and their in-place steps in PyTorch."""

from enum import IntEnum, auto
from typing import NamedTuple

import torch
from torch import Tensor, nn

_aten = torch.ops.aten
NAMES = "Sigmoid, Tanh, ReLU, LeakyReLU, GELU or SiLU"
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
