"""Errors over seeds: geometric means inside their intervals."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from mlpinit_lab.comparison.plotting import dots
from mlpinit_lab.comparison.stats import geometric_mean

from .layout import legend, titled
from .styles import INK, has_style, style

# A loss curve is averaged within so many windows of steps, since single steps are noisy.
_LOSS_WINDOWS = 50
_MARKS_APART = 10  # windows
_ROW_HEIGHT = 0.27  # inches, for a row of dots
_TITLE_AND_TICKS = 0.85


def dot_panels(
    groups: Mapping[str, Mapping[str, ArrayLike]],
    label: str,
    columns: int = 2,
    *,
    mark: float | None = None,
    sharex: bool = False,
) -> Figure:
    """Draw a panel of dots for each group, with the first one's rows. `mark` adds a line."""
    rows = next(iter(groups.values()))
    height = _TITLE_AND_TICKS + _ROW_HEIGHT * len(rows)
    figure, axes = titled(groups, columns, height=height, sharex=sharex, sharey=True)
    for axis, errors in zip(axes, groups.values(), strict=True):
        axis.set_prop_cycle(linestyle=["-"])
        if mark:
            axis.axvline(mark, color=INK, linestyle=":")
        dots(axis, {row: errors.get(row, ()) for row in rows}, style)
    figure.supxlabel(label, fontsize=10)
    return figure


def bands(axis: Axes, errors: Mapping[str, Mapping[Any, ArrayLike]], **line: Any) -> None:
    """Draw each label's geometric mean at each position, inside its interval."""
    for label, by_position in errors.items():
        positions = list(by_position)
        means = [astuple(geometric_mean(errors)) for errors in by_position.values()]
        values, lows, highs = zip(*means, strict=True)
        own: dict[str, Any] = style(label) | {"linestyle": "-"} if has_style(label) else {}
        (drawn,) = axis.plot(positions, values, label=label, **own | line)
        shade: dict[str, Any] = {"color": drawn.get_color(), "alpha": 0.15, "linewidth": 0}
        axis.fill_between(positions, lows, highs, gid=f"{label}, interval", **shade)
    axis.set_yscale("log")


def band_panels(
    groups: Mapping[str, Mapping[str, Mapping[Any, ArrayLike]]],
    ylabel: str = "",
    *,
    sharey: bool = True,
    marks: Mapping[str, float] | None = None,
    **settings: Any,
) -> Figure:
    """Draw a panel of `bands` for each title, with a tick at each position and level `marks`."""
    width = 5.5 if len(groups) == 1 else 6.5
    figure, axes = titled(groups, len(groups), width=width, height=3.5, sharey=sharey)
    for axis, errors in zip(axes, groups.values(), strict=True):
        bands(axis, errors)
        for label, level in (marks or {}).items():
            axis.axhline(level, color=INK, linestyle=":", label=label)
        positions = list(next(iter(errors.values())))
        axis.set(**settings)
        axis.set_xticks(positions, map(str, positions))
        axis.set_xticks([], minor=True)
    axes[0].set_ylabel(ylabel)
    return legend(figure)


def loss_curves(groups: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """Draw a panel for each group, with each method's loss from ``[seeds, steps]``."""
    width = 5.5 if len(groups) == 1 else 6.5
    figure, axes = titled(groups, 2, width=width, height=3.5, sharey=True)
    for axis, losses in zip(axes, groups.values(), strict=True):
        smoothed = {label: _in_windows(loss) for label, loss in losses.items()}
        bands(axis, smoothed, markevery=_MARKS_APART)
        axis.set_xlabel("step")
    axes[0].set_ylabel("training loss")
    return legend(figure, columns=4)


def _in_windows(loss: np.ndarray) -> dict[int, np.ndarray]:
    """Return each seed's mean loss, by the last step of the window."""
    steps = loss.shape[1]
    windows = np.array_split(np.arange(steps), min(_LOSS_WINDOWS, steps))
    return {window[-1] + 1: loss[:, window].mean(1) for window in windows}
