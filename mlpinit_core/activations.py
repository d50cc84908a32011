"""What the rules need to know about each activation function."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .names import choose

#: Beyond this pre-activation the logistic slope is under 1/20 of its peak.
ACTIVE = 4.36
#: The paper's target: three deviations fill the active region.
DEVIATION = 1.45


@dataclass(frozen=True)
class Activation:
    function: Callable[[Tensor], Tensor]
    deviation: float  # the pre-activation's target root mean square
    low: float  # the outputs' range, and so the next layer's box
    high: float
    squash: float | None  # turns a logistic unit's weights into the same unit's; None if it is not S-shaped


ACTIVATIONS = {
    "sigmoid": Activation(torch.sigmoid, DEVIATION, 0, 1, squash=1),
    # tanh(t) = 2·sigmoid(2t) − 1.
    "tanh": Activation(torch.tanh, DEVIATION / 2, -1, 1, squash=0.5),
    # E relu(t)² = s²/2, so s = √2 gives outputs of mean square 1. The range is cut at three deviations.
    "relu": Activation(torch.relu, math.sqrt(2), 0, 3 * math.sqrt(2), squash=None),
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
