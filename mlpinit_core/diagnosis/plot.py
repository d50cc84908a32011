"""The note's histograms, and the gradient by layer."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .measurements import LayerDiagnosis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS = 4
_MAX_HISTOGRAMS = 12
_MAX_TICKS = 12
_WIDTH = 8.0  # inches
_ROW_HEIGHT = 2.1
_COLOUR = "#0072B2"


def draw(layers: Sequence[LayerDiagnosis]) -> "Figure":
    try:
        from matplotlib.figure import Figure
    except ModuleNotFoundError as error:
        message = "plot() needs matplotlib. Install it with: pip install matplotlib"
        raise ModuleNotFoundError(message, name="matplotlib") from error

    shown = _evenly(len(layers), _MAX_HISTOGRAMS)
    columns = min(len(shown), _COLUMNS)
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(_WIDTH, _ROW_HEIGHT * (rows + 1)), layout="constrained")
    grid = figure.add_gridspec(rows + 1, columns)
    for place, index in enumerate(shown):
        axis = figure.add_subplot(grid[divmod(place, columns)])
        _histogram(axis, layers[index])
        axis.set_ylabel("" if place % columns else "share of values")
    _gradients(figure.add_subplot(grid[rows, :]), layers)
    for axis in figure.axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure


def _histogram(axis: "Axes", layer: LayerDiagnosis) -> None:
    shares, edges = (tensor.numpy() for tensor in layer._histogram)
    axis.bar(edges[:-1], shares, np.diff(edges), align="edge", color=_COLOUR)
    axis.locator_params("x", nbins=3)
    axis.xaxis.set_major_formatter("{x:.3g}")  # a shared exponent would sit on the label
    axis.set_title(f"layer {layer.name}", fontsize=10, parse_math=False)
    axis.set_xlabel(f"after {layer.activation}" if layer.activation else "output", parse_math=False)


def _gradients(axis: "Axes", layers: Sequence[LayerDiagnosis]) -> None:
    ratios = np.array([layer.gradient_ratio for layer in layers])
    axis.plot(ratios, "o-", color=_COLOUR, markersize=4)
    powers = np.log10(ratios[(ratios > 0) & (ratios < math.inf)])
    if len(powers):
        # Label only powers of ten, and so reach past one at each end. Other labels would crowd.
        ends = 10.0 ** np.array([np.floor(powers.min()) - 0.1, np.ceil(powers.max()) + 0.1])
        axis.set(yscale="log", ylim=ends)
        axis.tick_params("y", which="minor", labelleft=False)
    ticks = _evenly(len(layers), _MAX_TICKS)
    names = [layers[index].name for index in ticks]
    axis.set_xticks(ticks, names, rotation=30, ha="right", parse_math=False)
    axis.set(xlabel="layer", ylabel="gradient, over the\nlast hidden layer's")


def _evenly(count: int, most: int) -> list[int]:
    """Choose at most `most` of so many places, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
