"""Pictures of one network: its fit, its hyperplanes and its activations."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor, nn

from ....diagnosis import Diagnosis
from ...networks import parameters
from .layout import DATA, INK, colour, panels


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
