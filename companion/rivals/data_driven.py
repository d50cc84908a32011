"""Other people's starts that look at the data, for networks of any activation."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from mlpinit_lab.comparison.splits import Split

from .regressors import squared_error, swim_heads

_HULL_ROWS = 5
_GAINS = {nn.Tanh: 1.0, nn.Sigmoid: 4.0}


def lsuv(model: nn.Sequential, split: Split, seed: int, *, centred: bool = False) -> None:
    """Draw orthogonal weights that give each t a deviation of 1 (Mishkin and Matas, 2016).

    If `centred`, each unit's t also has mean 0, which a sigmoid's mean of ½ calls for.
    """
    for layer, x in _layers_and_rows(model, split):
        nn.init.orthogonal_(layer.weight)
        centre = x.mean(0) * centred
        layer.weight /= ((x - centre) @ layer.weight.T).std()
        layer.bias.copy_(-layer.weight @ centre)


def orthogonal(model: nn.Sequential, split: Split, seed: int) -> None:
    """Draw orthogonal weights with a gain that undoes the slope (Saxe et al., 2014)."""
    gain = _GAINS.get(type(model[1]), math.sqrt(2))
    for layer, _ in _layers_and_rows(model, split):
        nn.init.orthogonal_(layer.weight, 1 if layer in (model[0], model[-1]) else gain)
        middle = 0 if layer is model[0] else model[1](torch.zeros(()))
        layer.bias.copy_(-middle * layer.weight.sum(1))


def realmlp(model: nn.Sequential, split: Split, seed: int) -> None:
    """Draw units of deviation 1 through the rows' hull (Holzmüller et al., 2024)."""
    for layer, x in _layers_and_rows(model, split):
        layer.weight.normal_()
        layer.weight /= (x @ layer.weight.T).std(0, correction=0)[:, None]
        shape = (layer.out_features, _HULL_ROWS)
        shares = nn.functional.normalize(torch.empty(shape).exponential_(), p=1)
        points = (shares[:, :, None] * x[torch.randint(len(x), shape)]).sum(1)
        layer.bias.copy_(-(layer.weight * points).sum(1))


def swim(model: nn.Sequential, split: Split, seed: int) -> None:
    """Draw by the package of Bolager et al. (2023). Validation rows choose the head's cut-off."""
    from swimnetworks import Dense, Linear

    kind = "tanh" if isinstance(model[1], nn.Tanh) else "relu"  # it has no rule for GELU
    y = split.train.y.double().numpy()

    def load(layer: nn.Linear, fitted: Dense | Linear) -> None:
        layer.weight.copy_(torch.tensor(fitted.weights.T))
        layer.bias.copy_(torch.tensor(fitted.biases).flatten())

    for layer, x in _layers_and_rows(model, split):
        rows = x.double().numpy()
        if layer is not model[-1]:
            options = {"activation": kind, "parameter_sampler": kind, "random_seed": seed}
            load(layer, Dense(layer_width=layer.out_features, **options).fit(rows, y))

    def validation_error(head: Linear) -> float:
        load(layer, head)
        return squared_error(model, split.validation)

    load(layer, min(swim_heads(rows, y), key=validation_error))


def _layers_and_rows(model: nn.Sequential, split: Split) -> Iterator[tuple[nn.Linear, Tensor]]:
    """Yield each layer, with the rows that reach it through the layers as they have been set."""
    x = split.train.x
    for step in model:
        if isinstance(step, nn.Linear):
            yield step, x
        x = step(x)


STARTS: dict[str, Callable[[nn.Sequential, Split, int], None]] = {
    "LSUV": lsuv,
    "centred LSUV": partial(lsuv, centred=True),
    "orthogonal": orthogonal,
    "RealMLP": realmlp,
    "SWIM": swim,
}
