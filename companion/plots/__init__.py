"""The plots that notebooks share. All are narrow enough for a phone."""

from . import lessons
from .curves import curve_panels, curves
from .errors import band_panels, bands, dot_panels, loss_curves
from .fits import fit_panels, surfaces
from .layout import legend, panel, panels
from .learning import film, frame
from .signals import histograms
from .styles import INK, colour, style
from .units import idea, one_unit, plane_panels, planes_over

__all__ = [
    "INK",
    "band_panels",
    "bands",
    "colour",
    "curve_panels",
    "curves",
    "dot_panels",
    "film",
    "fit_panels",
    "frame",
    "histograms",
    "idea",
    "legend",
    "lessons",
    "loss_curves",
    "one_unit",
    "panel",
    "panels",
    "plane_panels",
    "planes_over",
    "style",
    "surfaces",
]
