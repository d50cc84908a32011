"""A figure as an image, and as the numbers that its axes really hold."""

import io
from base64 import b64encode
from collections.abc import Iterator

import numpy as np
import pandas as pd
from IPython.display import display
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch

CSS_PIXELS_PER_INCH = 96
_DOTS_PER_INCH = 150  # sharp enough to enlarge on a phone
_IMAGE_STRIDE = 5  # every so many rows and columns of an image are kept as numbers


def show(figure: Figure, alt: str) -> bytes:
    buffer = io.BytesIO()
    figure.set_dpi(_DOTS_PER_INCH)
    FigureCanvasAgg(figure).print_png(buffer, metadata={"Software": None})  # savefig draws twice
    png = buffer.getvalue()
    width = round(figure.get_figwidth() * CSS_PIXELS_PER_INCH)
    bundle = {"image/png": b64encode(png).decode(), "text/plain": alt}
    display(bundle, raw=True, metadata={"image/png": {"alt": alt, "width": width}})
    return png


def read_back(figure: Figure) -> pd.DataFrame:
    """Tabulate each point that is drawn: its `panel`, `title`, `series`, `x`, `y` and any `z`."""
    parts = [
        pd.DataFrame({"panel": place, "title": axis.get_title(), "series": _name(artist), **points})
        for place, axis in enumerate(figure.axes)
        for artist, points in _drawn(axis)
    ]
    if not parts:
        raise ValueError("The figure has nothing drawn in it.")
    return pd.concat(parts, ignore_index=True)


def _name(artist: Artist) -> str:
    name = artist.get_gid() or str(artist.get_label())
    return "" if name.startswith("_") else name


def _drawn(axis: Axes) -> Iterator[tuple[Artist, dict[str, np.ndarray]]]:
    for line in axis.lines:
        x, y = np.asarray(line.get_xydata()).T
        yield line, {"x": x, "y": y}
    for band in axis.collections:
        if isinstance(band, PolyCollection) and band.get_paths():
            x, y = np.concatenate([path.vertices for path in band.get_paths()]).T
            yield band, {"x": x, "y": y}
    for bars in axis.patches:
        if isinstance(bars, StepPatch):
            heights, edges, _ = bars.get_data()
            yield bars, {"x": (edges[:-1] + edges[1:]) / 2, "y": heights}
    for image in axis.images:
        z = np.asarray(image.get_array())
        left, right, bottom, top = image.get_extent()
        rows = np.linspace(bottom, top, len(z))
        upwards = rows if image.origin == "lower" else rows[::-1]
        x, y = np.meshgrid(np.linspace(left, right, z.shape[1]), upwards)
        kept = np.s_[::_IMAGE_STRIDE, ::_IMAGE_STRIDE]
        yield image, {"x": x[kept].ravel(), "y": y[kept].ravel(), "z": z[kept].ravel()}
