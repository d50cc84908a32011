"""Networks while they learn: their hyperplanes, their fits and their losses, step by step."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from mlpinit_lab.sweeps import sweep

from ..networks import first_layer
from .layout import DATA, panels
from .styles import colour
from .units import lines_over


class Film(NamedTuple):
    models: dict[int, nn.Module]  # by the steps taken
    losses: Sequence[float]


def film(model: nn.Module, train: Callable[[nn.Module], list[float]], steps: Sequence[int]) -> Film:
    """Return copies of the model at these steps of `train`, which must call it once a step."""
    models = {step: copy.deepcopy(model) for step in steps}
    calls = iter(range(max(steps)))

    def keep(*_: object) -> None:
        if (step := next(calls)) in models:
            models[step].load_state_dict(model.state_dict())

    with model.register_forward_pre_hook(keep):
        (losses,) = sweep(train, [(model,)])  # on one thread, which suits so small a network
    return Film(models | {max(steps): model}, losses)


@torch.no_grad()
def frame(
    films: Mapping[str, Film], step: int, x: Tensor, y: Tensor, beside: Iterable[Film] = ()
) -> Figure:
    """Draw each start's fit and hyperplanes, over its loss so far, for one or two inputs.

    The loss axis also holds the films `beside` these, so that a slider leaves it alone.
    """
    powers = np.log10([loss for each in [*films.values(), *beside] for loss in each.losses])
    ends = 10 ** np.floor(powers.min()), 10 ** np.ceil(powers.max())
    figure, axes = panels(len(films), 2, width=5, height=2, sharey="row", height_ratios=[2, 1])
    for (name, each), top, bottom in zip(films.items(), axes, axes[len(films) :], strict=False):
        model = each.models[step]
        weight, bias = first_layer(model)
        if x.shape[1] == 1:
            line = x.sort(0).values
            top.plot(line, y[x[:, 0].argsort()], color=DATA, linewidth=5)
            top.plot(line, model(line), "-", color=colour(name))
            top.set(xlim=(x.min().item(), x.max().item()), xlabel="$x$")
            top.set_ylim(1.6 * y.min().item(), 1.3 * y.max().item())
            rug = top.get_xaxis_transform()
            top.vlines(-bias / weight[:, 0], 0, 0.08, colour(name), linewidth=0.7, transform=rug)
        else:
            lines_over(top, model, (weight, bias), vmin=y.min(), vmax=y.max())
            top.tick_params(labelleft=True)  # or its axis label would stand on the frame
        top.set_title(f"{name}, step {step}", fontsize=11)
        bottom.semilogy(each.losses, "-", color=DATA)
        bottom.semilogy(each.losses[: step + 1], "-", color=colour(name))
        bottom.set(ylim=ends, yticks=ends)
        bottom.minorticks_off()
        bottom.set(xlabel="step", ylabel="loss" if bottom is axes[len(films)] else "")
    return figure
