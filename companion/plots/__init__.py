"""The plots that notebooks share. Most return the numbers that they drew, for the figure's CSV."""

from mlpinit_core.lab.plotting import INK, colour, panels, style

from .errors import band, dot_panels, intervals, loss_curves
from .layout import DASHES, legend
from .models import diagnosis_histograms, fit_curves, histograms, planes

__all__ = [
    "DASHES",
    "INK",
    "band",
    "colour",
    "diagnosis_histograms",
    "dot_panels",
    "fit_curves",
    "histograms",
    "intervals",
    "legend",
    "loss_curves",
    "panels",
    "planes",
    "style",
]
