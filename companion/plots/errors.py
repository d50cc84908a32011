"""Errors over seeds: geometric means inside their intervals."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from mlpinit_core.lab import plotting
from mlpinit_core.lab.plotting import INK, Summary, dots, panels, style, summarise

# A loss curve is averaged within so many windows of steps, since single steps are noisy.
_LOSS_WINDOWS = 50


def intervals(axis: Axes, table: pd.DataFrame, labels: list[str]) -> None:
    """Draw again the means and intervals from a table that `dot_panels` returned."""
    rows = table[list(Summary._fields)].itertuples(index=False)
    plotting.intervals(axis, [Summary(*row) for row in rows], labels)


def dot_panels(
    groups: Mapping[str, Mapping[str, ArrayLike]],
    label: str,
    columns: int | None = None,
    *,
    mark: float | None = None,
    sharex: bool = False,
) -> tuple[Figure, pd.DataFrame]:
    """A panel of dots for each group, with the first group's rows. `mark` draws a dotted line."""
    columns = min(columns or len(groups), len(groups))
    rows = math.ceil(len(groups) / columns)
    first_group = next(iter(groups.values()))
    height = 0.9 + 0.26 * len(first_group)
    figure, axes = panels(columns, rows, height=height, sharex=sharex, sharey=True)
    tables = []
    for axis, (title, errors) in zip(axes, groups.items(), strict=False):
        if mark:
            axis.axvline(mark, color=INK, linestyle=":")
        summaries = dots(axis, {row: errors.get(row, ()) for row in first_group})
        axis.set_title(title, fontsize=11)
        tables.append(pd.DataFrame(summaries).assign(panel=title))
    for unused in axes[len(groups) :]:
        unused.remove()
    figure.supxlabel(label, fontsize=10)
    return figure, pd.concat(tables)


def band(axis: Axes, label: str, errors: Mapping[Any, ArrayLike], **line: Any) -> pd.DataFrame:
    """The geometric mean at each position, inside its interval."""
    summaries = [summarise(position, values) for position, values in errors.items()]
    table = pd.DataFrame(summaries).rename(columns={"label": "at"})
    line = style(label) | line
    axis.plot(table["at"], table["value"], label=label, **line)
    axis.fill_between(
        table["at"], table["low"], table["high"], color=line["color"], alpha=0.15, linewidth=0
    )
    axis.set_yscale("log")
    return table.assign(label=label)


def loss_curves(axis: Axes, losses: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Each method's loss, from an array of ``[seeds, steps]``."""
    tables = []
    for label, loss in losses.items():
        steps = loss.shape[1]
        windows = np.array_split(np.arange(steps), min(_LOSS_WINDOWS, steps))
        by_last_step = {window[-1] + 1: loss[:, window].mean(1) for window in windows}
        tables.append(band(axis, label, by_last_step, markevery=10))
    axis.set(xlabel="step", ylabel="training loss")
    return pd.concat(tables)
