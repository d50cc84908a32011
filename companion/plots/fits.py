"""What a network has learned, beside what it should have: curves and surfaces."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from .layout import DATA, legend, panels, titled
from .styles import colour

Function = Callable[[Tensor], Tensor]

GRID_POINTS = 61  # along each side of a surface


@torch.no_grad()
def fit_panels(models: Mapping[str, Function], x: Tensor, y: Tensor) -> Figure:
    """Draw a column for each model. Row k has output k against input k, over the targets."""
    outputs = y.shape[1]
    height = 1.6 + 0.9 / outputs
    figure, axes = panels(len(models), outputs, height=height, sharey="row", sharex="row")
    # With several inputs, one of them does not fix the output, so a fit is a cloud.
    marks: dict[str, Any] = {"linestyle": "-"} if x.shape[1] == 1 else _dots(size=1.2)
    for column, (name, model) in enumerate(models.items()):
        axes[column].set_title(name, fontsize=11)
        predicted = model(x)
        for k, axis in enumerate(axes[column :: len(models)]):
            order = x[:, k].argsort()
            axis.plot(x[order, k], y[order, k], color=DATA, label="target", **_dots(size=6))
            axis.plot(x[order, k], predicted[order, k], color=colour(name), gid=name, **marks)
            index = f"_{k}" if outputs > 1 else ""
            axis.set(xlabel=f"$x{index}$", ylabel="" if column else f"$y{index}$")
    return legend(figure)


@torch.no_grad()
def surfaces(
    functions: Mapping[str, Function], label: str, columns: int = 4, **colours: Any
) -> Figure:
    """Draw each function over the unit square, by default on the first one's colour scale."""
    figure, axes = titled(functions, columns, height=0.45 + 5.4 / columns, sharey=True)
    values = [on_square(function) for function in functions.values()]
    if "norm" not in colours:
        colours = {"vmin": values[0].min(), "vmax": values[0].max()} | colours
    for place, (axis, z) in enumerate(zip(axes, values, strict=True)):
        image = axis.imshow(z, origin="lower", extent=(0, 1, 0, 1), **colours)
        axis.set(xticks=[0, 1], yticks=[0, 1])
        axis.set_xlabel("$x_1$", labelpad=-8)
        axis.set_ylabel("" if place % columns else "$x_2$", labelpad=-6)
    figure.colorbar(image, ax=axes, label=label, shrink=0.8)
    return figure


def on_square(function: Function) -> Tensor:
    """Return a function's values on a grid, with x₁ along each row."""
    side = torch.linspace(0, 1, GRID_POINTS)
    points = torch.cartesian_prod(side, side).flip(1)
    return function(points).reshape(GRID_POINTS, GRID_POINTS)


def _dots(size: float) -> dict[str, Any]:
    return {"linestyle": "", "marker": ".", "markersize": size}
