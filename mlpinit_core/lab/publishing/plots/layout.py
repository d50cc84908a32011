"""Panels, legends and styles. A method has one colour and one marker throughout."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# From the colour-blind-safe palettes of Okabe and Ito, and of Paul Tol. Markers repeat what the colours say.
_STYLES = {
    "pytorch": ("#000000", "o"),
    "paper": ("#E69F00", "s"),
    "paper_data": ("#D55E00", "D"),
    "hyperplane": ("#56B4E9", "^"),
    "anchored": ("#0072B2", "v"),
    "critical": ("#009E73", "P"),
    "fitted": ("#CC79A7", "X"),
    "xavier": ("#999933", "<"),
    "kumar": ("#882255", ">"),
    "yilmaz_poli": ("#332288", "p"),
    "lsuv": ("#999999", "h"),
}
INK, DATA = "#555555", "#CCCCCC"
#: Line styles, for what is not a method.
DASHES = ("-", "--", ":", "-.")


def colour(label: str) -> str:
    return style(label)["color"]


def style(label: str) -> dict[str, Any]:
    """By the label's first word. Methods that are only ever named on an axis are grey."""
    shade, marker = _STYLES.get(label.split()[0], (INK, "o"))
    return {"color": shade, "marker": marker, "markersize": 5}


def panels(
    columns: int, rows: int = 1, *, width: float = 10, height: float = 3.2, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row; `height` is each row's."""
    figure = Figure(figsize=(width, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=9)
    return figure, axes


def legend(figure: Figure, columns: int = 7) -> None:
    """One legend under all the panels."""
    handles = {
        label: line for axis in figure.axes for line, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=columns, frameon=False)
