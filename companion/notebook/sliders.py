"""Sliders over frames that are drawn beforehand, so that they need no kernel and no network."""

import inspect
import io
import json
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from html import escape
from itertools import product

from matplotlib.figure import Figure
from PIL import Image

from .pictures import CSS_PIXELS_PER_INCH, as_png

_COLOURS = 32  # of a frame's palette, which makes it a third of the size
# Frames are in the order of `product`, so the sliders' places are the digits of a frame's index.
_ON_INPUT = """
let frame = 0;
for (const slider of this.querySelectorAll('input')) {
  const labels = JSON.parse(slider.dataset.labels);
  slider.nextElementSibling.textContent = labels[slider.value];
  frame = frame * labels.length + Number(slider.value);
}
this.querySelector('img').src = JSON.parse(this.dataset.frames)[frame];
"""
# Jupyter strips handlers from an output until its cell has been run. Only then does this stay.
_HINT = "<small>Run this cell to make the sliders move.</small>"
_ON_LOAD = "this.parentElement.querySelector('small')?.remove()"


def as_html(draw: Callable[..., Figure], alt: str, choices: Mapping[str, Sequence]) -> str:
    """A slider for each argument of `draw`, which starts at that argument's default."""
    parameters = inspect.signature(draw).parameters
    start = {name: parameters[name].default for name in choices}
    # A reader may have changed a default to a value that is not listed.
    stops = {
        name: [*values] if start[name] in values else sorted([*values, start[name]])
        for name, values in choices.items()
    }
    frames = {
        values: _frame(draw(**dict(zip(stops, values, strict=True))))
        for values in product(*stops.values())
    }
    controls = "".join(_slider(name, stops[name], start[name]) for name in stops)
    first = frames[tuple(start.values())]
    image = f'<img src="{first}" alt="{escape(alt)}" onload="{_ON_LOAD}" style="max-width: 100%">'
    return (
        f'<form class="sliders" autocomplete="off" oninput="{escape(_ON_INPUT)}" '
        f"data-frames='{json.dumps([*frames.values()])}'>{controls}{image}<br>{_HINT}</form>"
    )


def _slider(name: str, values: Sequence, start: object) -> str:
    labels = escape(json.dumps([str(value) for value in values]))
    return (
        f'<div><label>{escape(name)} <input type="range" min="0" max="{len(values) - 1}" '
        f'value="{values.index(start)}" data-labels="{labels}" style="vertical-align: middle">'
        f" <b>{escape(str(start))}</b></label></div>"
    )


def _frame(figure: Figure) -> str:
    image = Image.open(io.BytesIO(as_png(figure, CSS_PIXELS_PER_INCH))).convert("RGB")
    buffer = io.BytesIO()
    image.quantize(_COLOURS, Image.Quantize.FASTOCTREE).save(buffer, "png")
    return f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"
