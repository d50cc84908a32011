"""Other people's initializers, and ours as the benchmark runs them."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from mlpinit_core._random import isolated
from mlpinit_core.lab.splits import Split
from mlpinit_core.lab.tuning import error

from ..networks import first_layer, load_parameters, mlp, seeded_mlp

#: From a layer's fan-in, the mean and the deviation of its weights.
NormalLaw = Callable[[int], tuple[float, float]]

# swimnetworks' least-squares cut-off is tuned, since its huge weights do not survive float32.
_SWIM_CUT_OFFS = (1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)


def seeded_contestant(widths: Sequence[int], method: str, seed: int, split: Split) -> nn.Sequential:
    """A sigmoid MLP, initialized by a rival or by a method of ours."""
    x, y = split.train
    match method:
        case "kumar":
            return _normal_mlp(widths, seed, _kumar)
        case "yilmaz_poli":
            return _normal_mlp(widths, seed, _yilmaz_poli)
        case "lsuv":
            return _lsuv_mlp(widths, seed, x)
        case "swimnetworks":
            return _swim_mlp(widths, seed, split)
        case "fitted (no refinement)":
            return seeded_mlp(widths, "fitted", seed, x=x, y=y, refine=False)
        case "paper" | "paper_data":
            return _unit_cube_mlp(widths, method, seed, x)
        case _:
            return seeded_mlp(widths, method, seed, x=x, y=y)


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


def _lsuv_mlp(widths: Sequence[int], seed: int, x: Tensor) -> nn.Sequential:
    import lsuv

    with isolated(seed):
        return lsuv.lsuv_with_singlebatch(mlp(widths), x, verbose=False)


def _swim_mlp(widths: Sequence[int], seed: int, split: Split) -> nn.Sequential:
    """The package's tanh units as logistic ones, by tanh(t) = 2·sigmoid(2t) − 1."""
    from swimnetworks import Dense, Linear

    x = split.train.x.double().numpy()
    y = split.train.y.double().numpy()
    hidden = Dense(
        layer_width=widths[1], activation="tanh", parameter_sampler="tanh", random_seed=seed
    ).fit(x, y)

    def with_head(cut_off: float) -> nn.Sequential:
        head = Linear(regularization_scale=cut_off).fit(hidden.transform(x), y)
        return load_parameters(
            mlp(widths),
            torch.tensor(2 * hidden.weights.T),
            torch.tensor(2 * hidden.biases[0]),
            torch.tensor(2 * head.weights.T),
            torch.tensor(head.biases[0] - head.weights.sum(0)),
        )

    return min(map(with_head, _SWIM_CUT_OFFS), key=lambda model: error(model, split.validation))


def _unit_cube_mlp(widths: Sequence[int], method: str, seed: int, x: Tensor) -> nn.Sequential:
    """The paper's rules assume the unit cube, so show them one, and fold the scaling back in."""
    low = x.amin(0)
    side = x.amax(0) - low
    model = seeded_mlp(widths, method, seed, x=(x - low) / side)
    weight, bias = first_layer(model)
    weight /= side
    bias -= weight @ low
    return model
