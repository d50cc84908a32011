"""Errors over seeds as dots and intervals. A method has one colour and one marker throughout."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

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
_STYLES = {
    "pytorch": ("#000000", "o"),
    "paper": ("#E69F00", "s"),
    "paper_data": ("#AA3377", "D"),
    "hyperplane": ("#117733", "^"),
    "anchored": ("#0072B2", "v"),
    "critical": ("#009E73", "P"),
    "fitted": ("#D55E00", "X"),
    "xavier": ("#999933", "<"),
    "kumar": ("#882255", ">"),
    "yilmaz_poli": ("#332288", "p"),
    "centred": ("#999999", "h"),  # LSUV
    "Gaussian": ("#44AA99", "d"),  # process
    "Levenberg–Marquardt": ("#332288", "*"),
}


class Summary(NamedTuple):
    """A geometric mean over seeds with its interval, and how many of the seeds diverged."""

    label: Any
    value: float
    low: float
    high: float
    diverged: int


def summarise(label: Any, errors: ArrayLike) -> Summary:
    typical = geometric_mean(errors)
    diverged = int(np.isinf(diverged_last(errors)).sum())
    return Summary(label, typical.value, typical.low, typical.high, diverged)


def style(label: str) -> dict[str, Any]:
    """By the label's first word. Methods that are only ever named on an axis are grey."""
    shade, marker = _STYLES.get(label.partition(" ")[0], (INK, "o"))
    return {"color": shade, "marker": marker, "markersize": 5}


def has_style(label: str) -> bool:
    return label.partition(" ")[0] in _STYLES


def colour(label: str) -> str:
    return style(label)["color"]


def panels(
    columns: int, rows: int = 1, *, width: float = 6.5, height: float = 3.2, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row; `height` is each row's."""
    figure = Figure(figsize=(width, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=9)
    return figure, axes


def dots(axis: Axes, errors: Mapping[str, ArrayLike]) -> list[Summary]:
    """A row for each label: every seed as a tick, under the geometric mean and its interval."""
    for place, (label, values) in enumerate(errors.items()):
        heights = np.full(np.size(values), place)
        tick: dict[str, Any] = {"color": colour(label), "alpha": 0.45, "markersize": 9}
        axis.plot(values, heights, "|", gid=f"{label}, seeds", **tick)
    summaries = [summarise(label, values) for label, values in errors.items() if np.size(values)]
    intervals(axis, summaries, list(errors))
    return summaries


def signed_dots(axis: Axes, errors: Mapping[str, ArrayLike]) -> None:
    """Likewise, for a loss that goes below 0: plain means, on a linear axis."""
    for place, (label, values) in enumerate(errors.items()):
        if np.size(values):
            typical = mean(values)
            axis.plot(values, np.full(np.size(values), place), "|", color=colour(label), alpha=0.45)
            axis.plot([typical.low, typical.high], [place, place], color=colour(label))
            axis.plot(typical.value, place, **style(label))
    axis.set_yticks(range(len(errors)), list(errors))
    axis.invert_yaxis()


def intervals(axis: Axes, summaries: Sequence[Summary], labels: list[str]) -> None:
    """A row for each label. One that has no summary stays empty."""
    rows = [(labels.index(summary.label), summary) for summary in summaries]
    for place, summary in rows:
        axis.plot(summary.value, place, gid=summary.label, **style(summary.label))
        if summary.diverged:
            text = f"{summary.diverged} diverged"
            axis.text(1, place, text, transform=axis.get_yaxis_transform(), ha="right")
    axis.set(xscale="log", ylim=(len(labels) - 0.4, -0.6), xmargin=0.1)
    axis.autoscale_view(scaley=False)

    # The means and the seeds have set the range, so a wide interval runs off the axis.
    for place, summary in rows:
        ends = [summary.low, summary.high]
        name = f"{summary.label}, interval"
        axis.add_artist(Line2D(ends, [place, place], color=colour(summary.label), gid=name))
    axis.set_yticks(range(len(labels)), labels)
    axis.grid(axis="x", alpha=0.3)
    _space_ticks(axis)


def _space_ticks(axis: Axes) -> None:
    """A narrow log axis would get crowded minor labels, or only one label."""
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
