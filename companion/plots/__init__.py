"""The plots that notebooks share. All are narrow enough for a phone."""

from . import lessons
from .curves import curve_panels, curves
from .errors import band_panels, bands, dot_panels, loss_curves
from .fits import fit_panels, surfaces
from .layout import panel
from .learning import film, frame
from .signals import histograms
from .units import idea, one_unit, plane_panels, planes_over
