"""What the rules need to know about each activation function."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .names import choose

#: Beyond this pre-activation the logistic slope is under 1/20 of its peak.
ACTIVE = 4.36
#: The paper's target: three deviations fill the active region.
DEVIATION = 1.45


@dataclass(frozen=True)
class Activation:
    name: str
    function: Callable[[Tensor], Tensor]
    deviation: float  # the pre-activation's target root mean square
    low: float  # the outputs' range, and so the next layer's box
    high: float
    squash: float | None  # turns a logistic unit's weights into the same unit's; None if it is not S-shaped
    module: type[nn.Module] | None = None
    apply_: Callable[[Tensor], Tensor] | None = None  # the function, in place
    # From an error and the function's output: the error times the slope, written into the output.
    chain_: Callable[[Tensor, Tensor], Tensor] | None = None


def _chain_sigmoid_(error: Tensor, output: Tensor) -> Tensor:
    return torch.ops.aten.sigmoid_backward.grad_input(error, output, grad_input=output)


def _chain_tanh_(error: Tensor, output: Tensor) -> Tensor:
    return torch.ops.aten.tanh_backward.grad_input(error, output, grad_input=output)


def _chain_relu_(error: Tensor, output: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward.grad_input(error, output, 0, grad_input=output)


ACTIVATIONS = {
    "sigmoid": Activation(
        "sigmoid",
        torch.sigmoid,
        DEVIATION,
        0,
        1,
        squash=1,
        module=nn.Sigmoid,
        apply_=torch.sigmoid_,
        chain_=_chain_sigmoid_,
    ),
    # tanh(t) = 2·sigmoid(2t) − 1.
    "tanh": Activation(
        "tanh",
        torch.tanh,
        DEVIATION / 2,
        -1,
        1,
        squash=0.5,
        module=nn.Tanh,
        apply_=torch.tanh_,
        chain_=_chain_tanh_,
    ),
    # E relu(t)² = s²/2, so s = √2 gives outputs of mean square 1. The range is cut at three deviations.
    "relu": Activation(
        "relu",
        torch.relu,
        math.sqrt(2),
        0,
        3 * math.sqrt(2),
        squash=None,
        module=nn.ReLU,
        apply_=torch.relu_,
        chain_=_chain_relu_,
    ),
}


def function_name(function: object) -> str:
    """One name for a module, a function, a tensor method and their in-place forms."""
    name = getattr(function, "__name__", type(function).__name__).strip("_").lower()
    return {"special_expit": "sigmoid", "iadd": "add", "radd": "add"}.get(name, name)


def activation_name(given: object, argument: str) -> str | None:
    """Read an activation given as a name, a module or a function."""
    if given is None:
        return None
    return choose(given if isinstance(given, str) else function_name(given), ACTIVATIONS, argument)
