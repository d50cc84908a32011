"""Pictures that one notebook each needs. What they show is computed in that notebook."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from .fits import Function
from .layout import DATA, LINES, legend, panel, panels, titled
from .styles import colour

_DENSITY_TOP = 5
_NORMAL_95 = 1.96


def densities(
    grid: np.ndarray, formulas: Mapping[str, np.ndarray], samples: Mapping[str, Tensor]
) -> Figure:
    """Draw each density over a histogram of its samples, for notebook 03."""
    figure, axes = titled(formulas, len(formulas), height=2.8, sharey=True)
    for axis, title in zip(axes, formulas, strict=True):
        bars = np.histogram(samples[title].cpu(), bins=40, range=(0, 1), density=True)
        axis.stairs(*bars, fill=True, color=DATA, label="sampled")
        axis.plot(grid, formulas[title], "-", color=LINES["color"][0], label="formula")
        axis.set(xlabel="output $h$", ylim=(0, 4))
    axes[0].set_ylabel("density")
    return legend(figure)


def density(grid: np.ndarray, values: np.ndarray) -> Figure:
    figure, axis = panel(height=2.6, xlabel="output $h$", ylabel="density")
    axis.fill_between(grid, values, alpha=0.6)
    axis.set(xlim=(0, 1), ylim=(0, _DENSITY_TOP))
    axis.set_title("the density goes on above the top" if values.max() > _DENSITY_TOP else " ")
    return figure


@torch.no_grad()
def before_training(models: Mapping[str, Function], x: Tensor, y: Tensor) -> Figure:
    """Draw a target of one input, beside the untrained networks, for notebook 05."""
    figure, (left, right) = panels(2, height=3)
    left.plot(x, y, ".", color=DATA, gid="target")
    line = x.sort(0).values
    for name, model in models.items():
        right.plot(line, model(line) - model(line).mean(), "-", color=colour(name), label=name)
    left.set(title="the target", xlabel="$x$", ylabel="$y$")
    right.set(title="the networks before training", xlabel="$x$", ylabel="output, less its mean")
    return legend(figure)


def error_bars(
    grid: Tensor, fits: Mapping[str, tuple[Tensor, Tensor]], truth: Callable, x: Tensor, y: Tensor
) -> Figure:
    """Draw each fit's mean inside its 95% band, over the runs, for notebook 09."""
    figure, axes = titled(fits, len(fits), height=3.3, sharey=True)
    for axis, (name, (mean, deviation)) in zip(axes, fits.items(), strict=True):
        low, high = (mean + _NORMAL_95 * deviation * torch.tensor([-1, 1])).T
        axis.fill_between(grid[:, 0], low, high, color=colour(name), alpha=0.2, linewidth=0)
        axis.plot(grid, mean, "-", color=colour(name))
        axis.plot(grid, truth(grid), "k:", label="the simulator")
        axis.plot(x, y, "k.", linestyle="", label="its runs")
        axis.set(xlabel="$x$", ylim=(-0.3, 3.8))
    axes[0].set_ylabel("$y$")
    return legend(figure)


def against_targets(outputs: Mapping[str, Tensor], y: Tensor) -> Figure:
    """Draw each start's outputs against the targets, beside the diagonal, for notebook 11."""
    figure, axes = titled(outputs, len(outputs), height=2.6, sharey=True)
    for axis, output in zip(axes, outputs.values(), strict=True):
        axis.axline((float(y.mean()),) * 2, slope=1, color="black", linestyle=":")
        axis.plot(y, output, ".")
        axis.set_xlabel("target")
    axes[0].set_ylabel("output before training")
    return figure
