"""Errors over seeds: geometric means inside their intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatterSciNotation, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from ...stats import diverged_last, geometric_mean
from .layout import INK, colour, panels, style


def summary(errors: Mapping[Any, ArrayLike]) -> pd.DataFrame:
    """Geometric means over seeds with their intervals, and how many seeds diverged."""
    return pd.DataFrame(
        {"label": label, **vars(geometric_mean(values)), "diverged": int(np.isinf(diverged_last(values)).sum())}
        for label, values in errors.items()
    )


def dots(axis: Axes, errors: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """A row for each label: every seed as a tick, under the geometric mean and its interval."""
    for place, (label, values) in enumerate(errors.items()):
        axis.plot(values, np.full(np.size(values), place), "|", color=colour(label), alpha=0.45, markersize=9)
    table = summary({label: values for label, values in errors.items() if np.size(values)})
    intervals(axis, table, list(errors))
    return table


def intervals(axis: Axes, table: pd.DataFrame, labels: list[str]) -> None:
    """The rows of a `summary`. An interval may run off the axis: the means and the seeds set its range."""
    rows = [(labels.index(row["label"]), row) for row in table.to_dict("records")]
    for place, row in rows:
        axis.plot(row["value"], place, **style(row["label"]))
        if row["diverged"]:
            axis.text(1, place, f"{row['diverged']} diverged", transform=axis.get_yaxis_transform(), ha="right")
    axis.set(xscale="log", ylim=(len(labels) - 0.4, -0.6), xmargin=0.1)
    axis.autoscale_view(scaley=False)
    for place, row in rows:
        axis.add_artist(Line2D([row["low"], row["high"]], [place, place], color=colour(row["label"])))
    axis.set_yticks(range(len(labels)), labels)
    axis.grid(axis="x", alpha=0.3)
    _sparse_ticks(axis)


def _sparse_ticks(axis: Axes) -> None:
    """A narrow log axis would get crowded minor labels, or only one label."""
    low, high = axis.get_xlim()
    axis.xaxis.set_minor_formatter(NullFormatter())
    if high / low > 100:
        axis.xaxis.set_major_locator(LogLocator(numticks=5 if high / low < 1e8 else 4))
        axis.xaxis.set_major_formatter(LogFormatterSciNotation())
    else:
        subs = (1, 3) if high / low > 15 else (1, 2, 5)
        axis.xaxis.set_major_locator(LogLocator(subs=subs) if high / low > 5 else MaxNLocator(3))
        axis.xaxis.set_major_formatter("{x:,.7g}")


def dot_panels(
    groups: Mapping[str, Mapping[str, ArrayLike]],
    label: str,
    columns: int | None = None,
    *,
    mark: float | None = None,
    sharex: bool = False,
) -> tuple[Figure, pd.DataFrame]:
    """A panel of `dots` for each group. All groups have the same rows; `mark` draws a dotted line."""
    columns = columns or len(groups)
    height = 0.9 + 0.26 * len(next(iter(groups.values())))
    figure, axes = panels(columns, -(-len(groups) // columns), height=height, sharex=sharex, sharey=True)
    tables = []
    for axis, (title, errors) in zip(axes, groups.items(), strict=False):
        if mark:
            axis.axvline(mark, color=INK, linestyle=":")
        tables.append(dots(axis, errors).assign(panel=title))
        axis.set_title(title, fontsize=11)
    for axis in axes[len(groups) :]:
        axis.remove()
    figure.supxlabel(label, fontsize=10)
    return figure, pd.concat(tables)


def band(axis: Axes, label: str, errors: Mapping[Any, ArrayLike], **line: Any) -> pd.DataFrame:
    """The geometric mean at each position, inside its interval."""
    table = summary(errors).rename(columns={"label": "at"})
    line = style(label) | line
    axis.plot(table["at"], table["value"], label=label, **line)
    axis.fill_between(table["at"], table["low"], table["high"], color=line["color"], alpha=0.15, linewidth=0)
    axis.set_yscale("log")
    return table.assign(label=label)


def loss_curves(axis: Axes, losses: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Each method's loss, averaged within 50 windows of steps."""
    tables = []
    for label, loss in losses.items():
        windows = np.array_split(np.arange(loss.shape[1]), min(50, loss.shape[1]))
        tables.append(band(axis, label, {w[-1] + 1: loss[:, w].mean(1) for w in windows}, markevery=10))
    axis.set(xlabel="step", ylabel="training loss")
    return pd.concat(tables)
