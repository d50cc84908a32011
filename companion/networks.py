"""Plain MLPs, built from a seed."""

import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn

from mlpinit_core import initialize
from mlpinit_core.internal import reseeded
from mlpinit_lab.comparison.splits import Part
from mlpinit_lab.comparison.starts import Candidate
from mlpinit_lab.training.networks import MODULES

#: Initializes a model, as in `compare`. It gets the training rows if it has parameters x and y.
Start = Callable[..., object]
#: The hidden layers of three everyday networks, by their units.
ORDINARY = {"gelu": (64, 64, 64), "relu": (64, 64), "tanh": (32, 32)}


def seeded(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def mlp(widths: Sequence[int], activation: str = "sigmoid") -> nn.Sequential:
    """Build Linear layers of these widths, with the activation between them."""
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), MODULES[activation]()]
    return nn.Sequential(*layers[:-1])


def seeded_mlp(
    widths: Sequence[int], method: str, seed: int, units: str = "sigmoid", **arguments: Any
) -> nn.Sequential:
    """Return an MLP of these units, initialized by `method` from this seed."""
    model = mlp(widths, units)
    # `paper_data` warns near its pole, which the notebooks discuss.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        initialize(model, method, generator=seeded(seed), **arguments)
    return model


def started(
    start: str | Start, widths: Sequence[int], seed: int, rows: Part, units: str = "sigmoid"
) -> nn.Sequential:
    """Return an MLP, initialized by a method's name or by a function, on these rows.

    A function finds the global generator seeded as a method finds its own. So a function that
    calls `initialize` gets the very weights that the method's name would.
    """
    if isinstance(start, str):
        return seeded_mlp(widths, start, seed, units, x=rows.x, y=rows.y)
    with reseeded(seed):
        model = mlp(widths, units)
    with reseeded(seed), torch.no_grad():
        return cast(nn.Sequential, Candidate(function=start).after_function(model, rows))


def paper_with_length(length: float) -> Start:
    """Return a start with `paper`'s hyperplanes, and hidden weights of this length."""

    def start(model: nn.Module) -> None:
        initialize(model, "paper")
        weight, bias = first_layer(model)
        factor = length / weight[0].norm()
        weight *= factor
        bias *= factor

    return start


def first_layer(model: nn.Module) -> tuple[Tensor, Tensor]:
    """Return its first weight and bias, detached. Changing them in place changes the model."""
    layer = next(module for module in model.modules() if isinstance(module, nn.Linear))
    return layer.weight.detach(), layer.bias.detach()
