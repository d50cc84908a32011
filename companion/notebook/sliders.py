"""Sliders over frames that are drawn beforehand, so that they need no kernel and no network."""

import inspect
import io
import json
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from html import escape
from itertools import product

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from .pictures import CSS_PIXELS_PER_INCH

_COLOURS = 48  # of a frame's palette, which makes it a third of the size
# Frames are in the order of `product`, so the sliders' places are the digits of a frame's index.
_ON_INPUT = """let frame = 0;
for (const slider of this.querySelectorAll('input')) {
  const labels = JSON.parse(slider.dataset.labels);
  slider.nextElementSibling.textContent = slider.ariaValueText = labels[slider.value];
  frame = frame * labels.length + Number(slider.value);
}
this.querySelector('img').src = this.frames[frame];"""
_ON_PLAY = """const slider = this.form.elements.step;
const stop = () => { this.timer = clearInterval(this.timer); this.textContent = 'Play'; };
if (this.timer) return stop();
if (slider.value == slider.max) { slider.value = 0; this.form.oninput(); }
this.textContent = 'Pause';
this.timer = setInterval(() => {
  slider.stepUp(); this.form.oninput(); if (slider.value == slider.max) stop();
}, 400);"""
# Only a script puts the controls in, so a page that runs none shows no dead ones.
_ON_LOAD = """const box = this.parentElement;
box.innerHTML = box.dataset.form;
box.firstChild.frames = JSON.parse(box.dataset.frames);
box.firstChild.oninput();"""
# JupyterLab takes the keys of a focused control for its own shortcuts, unless the control has this.
_OWN_KEYS = "data-lm-suppress-shortcuts"
_HINT = "These pictures move in the book, and in Jupyter after <i>Run All Cells</i>."


def as_html(draw: Callable[..., Figure], alt: str, choices: Mapping[str, Sequence]) -> str:
    """Return a slider for each argument of `draw`, which starts at that argument's default.

    One called `step` can be played, and its still picture is a strip of three frames.
    """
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
    stills = [start]
    if steps := stops.get("step"):
        controls += (
            f'<button type="button" {_OWN_KEYS} onclick="{escape(_ON_PLAY)}">Play</button><br>'
        )
        stills = [start | {"step": steps[place]} for place in (0, len(steps) // 2, -1)]
    image = f'<img alt="{escape(alt)}" style="max-width: 100%"'
    # After Back, a browser would restore each slider, but not its label or the picture.
    form = f'<form autocomplete="off" oninput="{escape(_ON_INPUT)}">{controls}{image}>'
    strip = [f'{image} src="{frames[tuple(still.values())]}"' for still in stills]
    return (
        f'<div class="sliders" data-form="{escape(form)}</form>" '
        f"data-frames='{json.dumps([*frames.values()])}'>"
        f'{"> ".join(strip)} onload="{_ON_LOAD}"><br><small>{_HINT}</small></div>'
    )


def _slider(name: str, values: Sequence, start: object) -> str:
    labels = escape(json.dumps([str(value) for value in values]))
    return (
        f'<label style="display: block">{name} <input type="range" name="{name}" {_OWN_KEYS} '
        f'max="{len(values) - 1}" value="{values.index(start)}" data-labels="{labels}" '
        'style="vertical-align: middle"> <b></b></label>'
    )


def _frame(figure: Figure) -> str:
    figure.set_dpi(CSS_PIXELS_PER_INCH)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    buffer = io.BytesIO()
    image.quantize(_COLOURS, Image.Quantize.FASTOCTREE).save(buffer, "png")
    return f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"
