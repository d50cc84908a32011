"""Plain MLPs, built from a seed."""

import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from mlpinit_core import initialize
from mlpinit_lab.comparison.splits import Part
from mlpinit_lab.training.activations import MODULES

#: Builds a network from its widths, a seed and the training rows.
Builder = Callable[[Sequence[int], int, Part], nn.Module]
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


def seeded_mlp_for_rows(method: str, widths: Sequence[int], seed: int, rows: Part) -> nn.Sequential:
    """Call `seeded_mlp` with these rows. With its method fixed, it is a `Builder`."""
    return seeded_mlp(widths, method, seed, x=rows.x, y=rows.y)


def paper_with_length(length: float) -> Builder:
    """Build `paper`'s hyperplanes and output layer, with hidden weights of this length."""

    def build(widths: Sequence[int], seed: int, rows: Part) -> nn.Module:
        model = seeded_mlp(widths, "paper", seed)
        weight, bias = first_layer(model)
        factor = length / weight[0].norm()
        weight *= factor
        bias *= factor
        return model

    return build


def first_layer(model: nn.Module) -> tuple[Tensor, Tensor]:
    """Return its first weight and bias, detached. Changing them in place changes the model."""
    layer = next(module for module in model.modules() if isinstance(module, nn.Linear))
    return layer.weight.detach(), layer.bias.detach()
