"""Pictures of one network: its fit, its hyperplanes and its activations."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor, nn

from mlpinit_core.diagnosis import Diagnosis
from mlpinit_core.lab.plotting import INK, colour, panels

from ..networks import first_layer
from .layout import DATA

# With several inputs, one input does not fix the output, so a curve is a mean within bins of rows.
_CURVE_BINS = 25
# Half the drawn length of a hyperplane: enough to leave the panel at both ends.
_PLANE_REACH = 9
_AROUND_SQUARE = (-0.25, 1.25)


def fit_curves(
    axis: Axes, models: Mapping[str, nn.Module], x: Tensor, y: Tensor, column: int = 0
) -> pd.DataFrame:
    """One output against the input of the same index."""
    order = x[:, column].argsort()
    outputs = {label: model(x).detach()[order, column] for label, model in models.items()}
    table = pd.DataFrame({"x": x[order, column], "target": y[order, column]}).assign(**outputs)
    axis.plot(table["x"], table["target"], "o", color=DATA, markersize=4, label="target")

    binned = x.shape[1] > 1
    curves = table.groupby(_CURVE_BINS * table.index // len(table)).mean() if binned else table
    for label in models:
        axis.plot(curves["x"], curves[label], color=colour(label), label=label, linewidth=1.2)
    if binned:
        axis.plot(curves["x"], curves["target"], ":", color=INK, linewidth=2, label="target's mean")
    return table


def planes(axis: Axes, model: nn.Module, label: str, x: Tensor | None = None) -> pd.DataFrame:
    """The first layer's hyperplanes, which for two inputs are lines, over the square and rows."""
    weight, bias = map(Tensor.double, first_layer(model))
    if x is not None:
        axis.plot(*x.T, ".", color=INK, markersize=2, zorder=3)
    axis.plot(*_line_ends(weight, bias), color=colour(label), linewidth=0.5, alpha=0.7)
    axis.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0], color="black", linewidth=1)
    axis.set(xlim=_AROUND_SQUARE, ylim=_AROUND_SQUARE, xticks=[0, 1], yticks=[0, 1], aspect="equal")
    axis.set_xlabel("$x_1$", labelpad=-8)
    axis.set_ylabel("$x_2$", labelpad=-6)
    axis.set_title(label, fontsize=10)
    return pd.DataFrame({"panel": label, "w1": weight[:, 0], "w2": weight[:, 1], "b": bias})


def histograms(
    rows: Mapping[str, Sequence[Tensor]],
    label: str,
    limits: tuple[float, float] | None = None,
    bins: int = 30,
) -> tuple[Figure, pd.DataFrame]:
    """A row of histograms for each entry, with a panel for each layer."""
    columns = max(map(len, rows.values()))
    height = 1.7 + 0.6 / len(rows)
    figure, axes = panels(
        columns, len(rows), height=height, sharey="row", sharex=limits is not None
    )
    tables = []
    for row, (name, layers) in enumerate(rows.items()):
        row_axes = axes[row * columns :]
        for layer, (axis, values) in enumerate(zip(row_axes, layers, strict=False), 1):
            counts, edges = np.histogram(values.numpy(), bins, limits)
            share = counts / values.numel()
            axis.stairs(share, edges, fill=True, color=colour(name))
            axis.set_title(f"layer {layer}" if row == 0 else "", fontsize=10)
            bars = {"from": edges[:-1], "to": edges[1:], "share": share}
            tables.append(pd.DataFrame({"row": name, "layer": layer, **bars}))
        row_axes[0].set_ylabel(f"{name}\nshare of values", fontsize=9, parse_math=False)
    figure.supxlabel(label, fontsize=10)
    return figure, pd.concat(tables)


def diagnosis_histograms(diagnoses: Mapping[str, Diagnosis]) -> tuple[Figure, pd.DataFrame]:
    """Each diagnosis as a row of pre-activation histograms, layer by layer."""
    rows = {
        name: [layer.preactivations for layer in diagnosis.layers]
        for name, diagnosis in diagnoses.items()
    }
    return histograms(rows, "pre-activation")


def _line_ends(weight: Tensor, bias: Tensor) -> Tensor:
    """Two far points on each line w·x + b = 0, as ``[coordinate, end, unit]``."""
    length = weight.norm(dim=1, keepdim=True)
    normal = weight / length
    nearest_to_origin = -bias[:, None] / length * normal
    along = normal.flip(1) * torch.tensor([-_PLANE_REACH, _PLANE_REACH])
    ends = torch.stack([nearest_to_origin - along, nearest_to_origin + along])
    return ends.permute(2, 0, 1)
