"""Figures, their panels and their legends."""

import math
from collections.abc import Collection
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlpinit_lab.comparison import plotting

#: The colour of data points.
DATA = "#BBBBBB"
#: For lines that are no method's. The dashes repeat what the colours say.
LINES = {
    "color": ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000"],
    "linestyle": ["-", "--", "-.", ":", "-"],
}


def panels(columns: int, rows: int = 1, **options: Any) -> tuple[Figure, list[Axes]]:
    figure, axes = plotting.panels(columns, rows, **options)
    for axis in axes:
        axis.set_prop_cycle(**LINES)
    return figure, axes


def panel(height: float = 3.3, **settings: Any) -> tuple[Figure, Axes]:
    """Return one panel. `settings` are those of `Axes.set`."""
    figure, (axis,) = panels(1, width=5.5, height=height)
    axis.set(**settings)
    return figure, axis


def titled(titles: Collection[str], columns: int, **options: Any) -> tuple[Figure, list[Axes]]:
    """Return a panel for each title, in rows of at most so many."""
    columns = min(columns, len(titles))
    figure, axes = panels(columns, math.ceil(len(titles) / columns), **options)
    for axis, title in zip(axes, titles, strict=False):
        axis.set_title(title, fontsize=11)
    for unused in axes[len(titles) :]:
        unused.remove()
    return figure, axes[: len(titles)]


def legend(figure: Figure, columns: int = 3) -> Figure:
    """Draw one legend under all the panels, with each label once."""
    handles: dict[str, Artist] = {}
    for axis in figure.axes:
        lines, labels = axis.get_legend_handles_labels()
        handles.update(zip(labels, lines, strict=True))
    if handles:
        figure.legend(
            handles.values(), handles, loc="outside lower center", ncols=columns, frameon=False
        )
    return figure
