"""Histograms of what passes through a network."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from .layout import LINES, panels

_REMARK: dict = {"ha": "right", "va": "center", "fontsize": 8}


def histograms(
    rows: Mapping[str, Mapping[int, Tensor]],
    limits: tuple[float, float] = (0, 1),
    bins: int = 10,
    top: float | None = None,
) -> Figure:
    """Draw a row for each entry, with a panel for each layer. `top` fixes the height."""
    columns = max(map(len, rows.values()))
    height = 1.25 + 0.65 / len(rows)
    figure, axes = panels(columns, len(rows), height=height, sharey="row", sharex=True)
    for row, (name, layers) in enumerate(rows.items()):
        row_axes = axes[row * columns :]
        for axis, (layer, values) in zip(row_axes, layers.items(), strict=False):
            counts, edges = np.histogram(values.detach().numpy(), bins, limits)
            axis.stairs(
                counts / values.numel(), edges, fill=True, color=LINES["color"][0], gid=name
            )
            if (unseen := 1 - counts.sum() / values.numel()) >= 0.005:
                axis.text(
                    1, 0.8, f"{unseen:.0%} off\nthe axis", **_REMARK, transform=axis.transAxes
                )
            axis.set_title("" if row else f"layer {layer}", fontsize=10)
            axis.xaxis.set_major_formatter("{x:g}")
        row_axes[0].set(ylim=(0, top), ylabel=name.replace(", ", ",\n"))
    figure.supxlabel("activation (a bar's height is its share of all the values)", fontsize=10)
    return figure
