"""The plots that notebooks share. A method has one colour and one marker throughout."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatterSciNotation, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ...diagnosis import Diagnosis
from ..networks import parameters
from ..stats import diverged_last, geometric_mean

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
        axis.xaxis.set_major_locator(LogLocator(numticks=5))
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


def fit_curves(axis: Axes, models: Mapping[str, nn.Module], x: Tensor, y: Tensor, column: int = 0) -> pd.DataFrame:
    """One output against the input of the same index. With several inputs, lines are means within 25 bins of rows."""
    order = x[:, column].argsort()
    table = pd.DataFrame({"x": x[order, column], "target": y[order, column]})
    table = table.assign(**{label: model(x).detach()[order, column] for label, model in models.items()})
    axis.plot(table["x"], table["target"], "o", color=DATA, markersize=4, label="target")
    lines = table if x.shape[1] == 1 else table.groupby(25 * table.index // len(table)).mean()
    for label in models:
        axis.plot(lines["x"], lines[label], color=colour(label), label=label, linewidth=1.2)
    if x.shape[1] > 1:
        axis.plot(lines["x"], lines["target"], ":", color=INK, linewidth=2, label="target's mean")
    return table


def planes(axis: Axes, model: nn.Module, label: str, x: Tensor | None = None) -> pd.DataFrame:
    """The first layer's hyperplanes, which are lines for two inputs, around the unit square and over the rows."""
    weight, bias = (tensor.detach().double() for tensor in parameters(model)[:2])
    normal, distance = weight / weight.norm(dim=1, keepdim=True), -bias / weight.norm(dim=1)
    foot, along = distance[:, None] * normal, normal.flip(1) * torch.tensor([-9, 9])
    if x is not None:
        axis.plot(*x.T, ".", color=INK, markersize=2, zorder=3)
    axis.plot(
        *torch.stack([foot - along, foot + along]).permute(2, 0, 1), color=colour(label), linewidth=0.5, alpha=0.7
    )
    axis.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0], color="black", linewidth=1)
    axis.set(xlim=(-0.25, 1.25), ylim=(-0.25, 1.25), xticks=[0, 1], yticks=[0, 1], aspect="equal")
    axis.set_xlabel("$x_1$", labelpad=-8)
    axis.set_ylabel("$x_2$", labelpad=-6)
    axis.set_title(label, fontsize=10)
    return pd.DataFrame({"panel": label, "w1": weight[:, 0], "w2": weight[:, 1], "b": bias})


def histograms(
    rows: Mapping[str, Sequence[Tensor]], label: str, limits: tuple[float, float] | None = None, bins: int = 30
) -> tuple[Figure, pd.DataFrame]:
    """A row of histograms for each entry, with a panel for each layer."""
    count, tables = max(map(len, rows.values())), []
    figure, axes = panels(count, len(rows), height=1.7 + 0.6 / len(rows), sharey="row", sharex=limits is not None)
    for row, (name, layers) in enumerate(rows.items()):
        for layer, values in enumerate(layers):
            counts, edges = np.histogram(values.numpy(), bins, limits)
            axis, share = axes[row * count + layer], counts / values.numel()
            axis.stairs(share, edges, fill=True, color=colour(name))
            axis.set_title("" if row else f"layer {layer + 1}", fontsize=10)
            table = {"row": name, "layer": layer + 1, "from": edges[:-1], "to": edges[1:], "share": share}
            tables.append(pd.DataFrame(table))
        axes[row * count].set_ylabel(f"{name}\nshare of values", fontsize=9, parse_math=False)
    figure.supxlabel(label, fontsize=10)
    return figure, pd.concat(tables)


def diagnosis_histograms(diagnoses: Mapping[str, Diagnosis]) -> tuple[Figure, pd.DataFrame]:
    """Each diagnosis as a row of pre-activation histograms, layer by layer."""
    rows = {name: [layer.preactivations for layer in found.layers] for name, found in diagnoses.items()}
    return histograms(rows, "pre-activation")
