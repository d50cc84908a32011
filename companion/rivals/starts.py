"""Other people's initializers, and ours as the benchmark runs them."""

import math
from collections.abc import Callable, Sequence

from torch import Tensor, nn

from mlpinit_core import initialize
from mlpinit_core.internal import isolated
from mlpinit_lab.comparison.splits import Split

from ..networks import first_layer, mlp, seeded, seeded_mlp
from . import data_driven, depth

#: From a layer's fan-in, the mean and the deviation of its weights.
NormalLaw = Callable[[int], tuple[float, float]]


def seeded_contestant(
    widths: Sequence[int], method: str, seed: int, split: Split, activation: str = "sigmoid"
) -> nn.Sequential:
    """Build an MLP from a rival's start or one of ours. Those named here are for sigmoids."""
    x, y = split.train
    match method:
        case "kumar":
            return _normal_mlp(widths, seed, _kumar)
        case "yilmaz_poli":
            return _normal_mlp(widths, seed, _yilmaz_poli)
        case "default + skips":
            return depth.residual(widths, seed)
        case "default + norm":
            return depth.normalised(widths, seed)
        case "critical (g = 4)":
            return seeded_mlp(widths, "critical", seed, x=x, gain=4.0)
        case "step 1 alone" | "step 3 alone":
            model = seeded_mlp(widths, "pytorch", seed, activation)
            layer = model[0 if method == "step 1 alone" else -1]
            initialize(model, x=x, y=y, layers=layer, generator=seeded(seed))
            return model
        case "step 2 alone":  # without y, the other two steps keep the usual start
            return seeded_mlp(widths, "aligned", seed, activation, x=x)
        case "paper" | "paper_data":
            return _unit_cube_mlp(widths, method, seed, x)
        case _ if method in data_driven.STARTS:
            with isolated(seed):
                model = mlp(widths, activation)
                data_driven.STARTS[method](model, split, seed)
            return model
        case _:
            return seeded_mlp(widths, method, seed, activation, x=x, y=y)


def _kumar(fan_in: int) -> tuple[float, float]:
    return 0, math.sqrt(12.8 / fan_in)


def _yilmaz_poli(fan_in: int) -> tuple[float, float]:
    return max(-1, -8 / fan_in), 0.1


def _normal_mlp(widths: Sequence[int], seed: int, law: NormalLaw) -> nn.Sequential:
    model = seeded_mlp(widths, "normal", seed)
    for layer in model:
        if isinstance(layer, nn.Linear):
            mean, deviation = law(layer.in_features)
            layer.weight.detach().mul_(deviation).add_(mean)
    return model


def _unit_cube_mlp(widths: Sequence[int], method: str, seed: int, x: Tensor) -> nn.Sequential:
    """Show the paper's rules the unit cube that they assume, and fold the scaling back in."""
    low = x.amin(0)
    side = x.amax(0) - low
    model = seeded_mlp(widths, method, seed, x=(x - low) / side)
    weight, bias = first_layer(model)
    weight /= side
    bias -= weight @ low
    return model
