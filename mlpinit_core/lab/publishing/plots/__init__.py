"""The plots that notebooks share."""

from .errors import band, dot_panels, dots, intervals, loss_curves
from .layout import DASHES, INK, colour, legend, panels, style
from .models import diagnosis_histograms, fit_curves, histograms, planes

__all__ = [
    "DASHES",
    "INK",
    "band",
    "colour",
    "diagnosis_histograms",
    "dot_panels",
    "dots",
    "fit_curves",
    "histograms",
    "intervals",
    "legend",
    "loss_curves",
    "panels",
    "planes",
    "style",
]
