"""Labelled lines. One whose label starts with a method's name has that method's colour."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .layout import legend, panel, titled
from .styles import has_style, style

#: By label, a line's x and y. A y with several columns gives several lines.
Curves = Mapping[str, tuple[ArrayLike, ArrayLike]]

_MARKS_APART = 0.15  # of a panel's diagonal
_GUIDE: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 1}


def curves(lines: Curves, guides: Curves | None = None, **settings: Any) -> Figure:
    """Draw lines in one panel, over dotted `guides`. `settings` are those of `Axes.set`."""
    figure, axis = panel()
    _draw(axis, lines, guides or {})
    axis.set(**settings)
    return legend(figure)


def curve_panels(
    groups: Mapping[str, Curves],
    ylabel: str = "",
    guides: Mapping[str, Curves] | None = None,
    sharey: bool = True,
    **settings: Any,
) -> Figure:
    """Draw a panel of lines for each title, side by side. A label of "" stays out of the legend."""
    figure, axes = titled(groups, len(groups), height=3.3, sharey=sharey)
    for axis, (title, lines) in zip(axes, groups.items(), strict=True):
        _draw(axis, lines, (guides or {}).get(title, {}))
        axis.set(**settings)
    axes[0].set_ylabel(ylabel)
    return legend(figure)


def _draw(axis: Axes, lines: Curves, guides: Curves) -> None:
    for label, (x, y) in lines.items():
        look: dict[str, Any] = {} if label else {"linestyle": "-"}
        if has_style(label):
            look = style(label) | {"linestyle": "-", "markevery": _MARKS_APART}
        axis.plot(x, y, label=label, **look)
    for label, (x, y) in guides.items():
        axis.plot(x, y, label=label, **_GUIDE)
