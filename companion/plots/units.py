"""Units with two inputs, whose hyperplanes are lines over the unit square."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from .fits import Function, on_square
from .layout import LINES, panels, titled
from .styles import colour, has_style

#: A layer's weights, a row for each unit, and its biases.
Layer = tuple[Tensor, Tensor]

# Half the drawn length of a hyperplane: enough to leave the panel at both ends.
_PLANE_REACH = 9
_AROUND_SQUARE = (-0.45, 1.25)
_CORNERS = torch.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
_MISSING = "#999999"
_ARROW_LENGTH = 0.3
_LABEL_OFFSET = 0.09


def plane_panels(layers: Mapping[str, Layer], x: Tensor | None = None, columns: int = 3) -> Figure:
    """Draw each layer's lines in a panel. Those that miss the square, or `x`, are dashed."""
    columns = min(columns, len(layers))
    side = min(6.5 / columns, 2.9)
    figure, axes = titled(layers, columns, width=side * columns, height=side + 0.35)
    what = "square" if x is None else "rows"
    for axis, (name, layer) in zip(axes, layers.items(), strict=True):
        count = _planes(axis, layer, name, x)
        axis.set_title(f"{name}\n{count} of {len(layer[1])} cut the {what}", fontsize=11)
        if x is not None:
            axis.plot(*x.T, ".", color="black", markersize=3, gid="rows")
    return figure


def planes_over(target: Function, layers: Mapping[str, Layer]) -> Figure:
    """Draw each layer's lines in a panel, over the target's heights."""
    figure, axes = titled(layers, len(layers), height=2.6)
    for axis, layer in zip(axes, layers.values(), strict=True):
        lines_over(axis, target, layer)
    return figure


def lines_over(axis: Axes, heights: Function, layer: Layer, **scale: Any) -> None:
    axis.imshow(on_square(heights), origin="lower", extent=(0, 1, 0, 1), cmap="Oranges", **scale)
    axis.plot(*_line_ends(*layer), "-", color="black", linewidth=0.8, gid="planes")
    _square(axis)
    axis.set(xlim=(0, 1), ylim=(0, 1))


def one_unit(point: Tensor, direction: Tensor, lengths: Mapping[str, float]) -> Figure:
    """Draw a unit's output over the square, for each length of its weights."""
    figure, axes = titled(lengths, len(lengths), height=2.4)
    for axis, length in zip(axes, lengths.values(), strict=True):
        _unit(axis, point, direction, length)
    figure.colorbar(axes[0].images[0], ax=axes, label="the unit's output", shrink=0.7)
    return figure


def idea(point: Tensor, direction: Tensor, length: float, default: Layer, paper: Layer) -> Figure:
    """Draw the paper in one picture: a unit, and where two rules put a layer of them."""
    figure, axes = panels(3, height=2.6)
    _unit(axes[0], point, direction, length)
    axes[0].set_title("A unit turns on\nacross a line", fontsize=11)
    layers = {"PyTorch's default": ("pytorch", default), "The paper's rule": ("paper", paper)}
    for axis, (title, (name, layer)) in zip(axes[1:], layers.items(), strict=True):
        count = _planes(axis, layer, name)
        axis.set_title(f"{title}: {count} of\n{len(layer[1])} lines cut the inputs", fontsize=11)
    return figure


def _unit(axis: Axes, point: Tensor, direction: Tensor, length: float) -> None:
    weight = length * direction
    bias = -weight @ point
    layer = (weight[None], bias[None])
    lines_over(axis, lambda x: torch.sigmoid(x @ weight + bias), layer, vmin=0, vmax=1)
    axis.plot(*point, "o", color="black", gid="P")
    tip = point + _ARROW_LENGTH * direction
    axis.annotate("", tuple(tip.tolist()), tuple(point.tolist()), arrowprops={"arrowstyle": "->"})
    for name, place in {"$P$": point - 1.4 * _LABEL_OFFSET * direction, "$u$": tip + 0.05}.items():
        x, y = place.tolist()
        axis.text(x, y, name, ha="center", va="center", fontsize=12)
    _square(axis)


def _planes(axis: Axes, layer: Layer, name: str, x: Tensor | None = None) -> int:
    """Draw the lines. Return how many cut the rows, which by default are the square's corners."""
    weight, bias = layer
    t = (_CORNERS if x is None else x).to(weight) @ weight.T + bias
    cuts = ((t.amin(0) <= 0) & (t.amax(0) >= 0)).numpy()
    ends = _line_ends(weight, bias)
    shade = colour(name) if has_style(name) else LINES["color"][0]
    axis.plot(*ends[..., ~cuts], "--", color=_MISSING, linewidth=0.7, gid="missing")
    axis.plot(*ends[..., cuts], "-", color=shade, linewidth=0.8, alpha=0.8, gid="cutting")
    _square(axis)
    return int(cuts.sum())


def _square(axis: Axes) -> None:
    axis.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0], "-", color="black", linewidth=1.5, gid="square")
    axis.set(xlim=_AROUND_SQUARE, ylim=_AROUND_SQUARE, xticks=[0, 1], yticks=[0, 1], aspect="equal")
    axis.set_xlabel("$x_1$", labelpad=-8)
    axis.set_ylabel("$x_2$", labelpad=-6)


def _line_ends(weight: Tensor, bias: Tensor) -> np.ndarray:
    """Return two far points on each line w·x + b = 0, as ``[coordinate, end, unit]``."""
    length = weight.norm(dim=1, keepdim=True)
    normal = weight / length
    nearest_to_origin = -bias[:, None] / length * normal
    along = normal.flip(1) * torch.tensor([-_PLANE_REACH, _PLANE_REACH])
    ends = torch.stack([nearest_to_origin - along, nearest_to_origin + along])
    return ends.permute(2, 0, 1).detach().numpy()
