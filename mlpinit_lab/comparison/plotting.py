"""Errors over seeds as dots and intervals. A method has one colour and one marker throughout."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatterSciNotation, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from .stats import diverged_last, geometric_mean, mean

INK = "#555555"
# From the colour-blind-safe palettes of Okabe and Ito, and of Paul Tol.
# The markers repeat what the colours say.
STYLES = {
    "pytorch": ("#000000", "o"),
    "paper": ("#E69F00", "s"),
    "paper_data": ("#AA3377", "D"),
    "hyperplane": ("#117733", "^"),
    "anchored": ("#0072B2", "v"),
    "aligned": ("#CC79A7", "*"),
    "critical": ("#009E73", "P"),
    "fitted": ("#D55E00", "X"),
    "xavier": ("#999933", "<"),
}

#: Gives a label's colour and marker.
Style = Callable[[str], dict[str, Any]]


def style(label: str, styles: Mapping[str, tuple[str, str]] = STYLES) -> dict[str, Any]:
    """Return a colour and a marker, by the label's first word. An unknown method is grey."""
    shade, marker = styles.get(label.partition(" ")[0], (INK, "o"))
    return {"color": shade, "marker": marker, "markersize": 5}


def panels(
    columns: int, rows: int = 1, *, width: float = 6.5, height: float = 3.2, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes, row by row; `height` is each row's."""
    figure = Figure(figsize=(width, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=9)
    return figure, axes


def dots(
    axis: Axes, errors: Mapping[str, ArrayLike], style: Style = style, *, signed: bool = False
) -> None:
    """Draw a row for each label: its seeds as ticks, under their geometric mean and interval.

    A `signed` loss reaches 0, and gets plain means on a linear axis.
    """
    for place, (label, values) in enumerate(errors.items()):
        tick: dict[str, Any] = {"color": style(label)["color"], "alpha": 0.45, "markersize": 9}
        axis.plot(values, np.full(np.size(values), place), "|", gid=f"{label}, seeds", **tick)

    intervals = []
    for place, (label, values) in enumerate(errors.items()):
        if not np.size(values):
            continue
        typical = mean(values) if signed else geometric_mean(values)
        axis.plot(typical.value, place, gid=label, **style(label))
        ends = [typical.low, typical.high]
        shade = style(label)["color"]
        intervals.append(Line2D(ends, [place, place], color=shade, gid=f"{label}, interval"))
        if diverged := np.isinf(diverged_last(values)).sum():
            text = f"{diverged} diverged"
            axis.text(1, place, text, transform=axis.get_yaxis_transform(), ha="right")

    axis.set(xscale="linear" if signed else "log", ylim=(len(errors) - 0.4, -0.6), xmargin=0.1)
    axis.autoscale_view(scaley=False)
    for interval in intervals:  # after the range is set, so that a wide one runs off the axis
        axis.add_artist(interval)
    axis.set_yticks(range(len(errors)), list(errors))
    axis.grid(axis="x", alpha=0.3)
    if not signed:
        _space_ticks(axis)


def _space_ticks(axis: Axes) -> None:
    """Space a log axis's labels, which would otherwise be crowded, or only one."""
    low, high = axis.get_xlim()
    span = high / low
    axis.xaxis.set_minor_formatter(NullFormatter())
    if span > 100:
        axis.xaxis.set_major_locator(LogLocator(numticks=5 if span < 1e8 else 4))
        axis.xaxis.set_major_formatter(LogFormatterSciNotation())
        return
    if span > 15:
        axis.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    elif span > 5:
        axis.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    else:
        axis.xaxis.set_major_locator(MaxNLocator(3))
    axis.xaxis.set_major_formatter("{x:,.7g}")
