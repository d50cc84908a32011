"""`fitted`: choose the last hidden layer's units for the targets, then train them by a few second-order steps.

Both stages work on standardised rows and logistic units. The results are folded back into the layer's own.
"""

import torch
from torch import Generator, Tensor

from ..data import standard_scale, varies
from . import refinement
from .corrected import anchored
from .layer import Draw, Layer
from .selection import ridge, select


def fitted(layer: Layer, generator: Generator, *, refine: bool = True) -> Draw:
    """Select from a pool of `anchored` units, then refine. Earlier layers are simply `anchored`."""
    if not (layer.feeds_output and varies(layer.x).any()):
        return anchored(layer, generator)
    order = torch.randperm(len(layer.x), generator=generator)  # so that any first rows are a random sample
    x, y = layer.x[order], layer.y[order]
    w = select(_inputs(x), _standardised(y), layer.fan_out, generator)
    draw = _folded(w, x)._replace(note="units were selected for the targets.")
    if refine and varies(y).any():
        draw = refined(draw, x, y, generator)
    return _as_unit(draw, layer)


def fitted_output(layer: Layer, generator: Generator) -> Draw:
    """The output layer that refinement found, or else a ridge regression."""
    if layer.previous and layer.previous.head:
        return layer.previous.head
    alone = "" if layer.previous and layer.previous.note else " No layer feeds it straight, so none other was fitted."
    return least_squares(layer.x, layer.y)._replace(note=f"solved by least squares.{alone}")


def least_squares(h: Tensor, y: Tensor) -> Draw:
    """Ridge regression of y on h, at the penalty with the least leave-one-out error."""
    weight = ridge(h - h.mean(0), _standardised(y))[0].T * y.std(0, correction=0)[:, None]
    return Draw(weight, y.mean(0) - weight @ h.mean(0))


def refined(start: Draw, x: Tensor, y: Tensor, generator: Generator) -> Draw:
    """Train logistic units, and an output layer over them."""
    w = torch.cat([(start.weight / standard_scale(x))[:, varies(x)].T, (start.bias + start.weight @ x.mean(0))[None]])
    rows = refinement.affordable_rows(*y.shape, *w.shape)
    if not rows:
        return start._replace(note="units were selected, but the layer is too large to refine.")
    w, v = refinement.refine(_inputs(x), _standardised(y), w, rows, generator)
    v = v * y.std(0, correction=0)
    sample = f" on {rows:,} of {len(x):,} rows" if rows < len(x) else ""
    note = f"units were selected, then refined{sample}. Refinement is training."
    return _folded(w, x)._replace(note=note, head=Draw(v[:-1].T, y.mean(0) + v[-1]))


def _standardised(rows: Tensor) -> Tensor:
    return (rows - rows.mean(0)) * standard_scale(rows)


def _inputs(x: Tensor) -> Tensor:
    """The columns that vary, standardised, and a column of ones for the bias."""
    return torch.cat([_standardised(x)[:, varies(x)], torch.ones_like(x[:, :1])], 1)


def _folded(w: Tensor, x: Tensor) -> Draw:
    """The units that do to x what w does to `_inputs(x)`."""
    weight = x.new_zeros(w.shape[1], x.shape[1])
    weight[:, varies(x)] = w[:-1].T
    weight *= standard_scale(x)
    return Draw(weight, w[-1] - weight @ x.mean(0))


def _as_unit(draw: Draw, layer: Layer) -> Draw:
    """Turn logistic units into the layer's own: sigmoid(t) = (tanh(t/2) + 1)/2."""
    unit, head = layer.unit, draw.head
    if head:
        weight = head.weight / (unit.high - unit.low)
        head = Draw(weight, head.bias - unit.low * weight.sum(1))
    return Draw(draw.weight * (unit.squash or 1), draw.bias * (unit.squash or 1), draw.note, head)
