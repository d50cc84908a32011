"""`fitted`: choose the last hidden layer's units for the targets, then train them by a few second-order steps."""

import math
from dataclasses import replace

import torch
from torch import Generator, Tensor

from ..data import standard_scale
from ..graph import Signal, Visit
from . import refinement
from .corrected import anchored
from .layer import Draw, Layer

_SELECTION_ROWS, _MOST_CANDIDATES = 4000, 4000


def fitted(layer: Layer, generator: Generator, *, refine: bool = True) -> Draw:
    """Select from a pool of `anchored` units, then refine. Earlier layers are simply `anchored`."""
    if not layer.feeds_output:
        return anchored(layer, generator)
    order = torch.randperm(len(layer.x), generator=generator)  # so that any first rows are a random sample
    x, y = layer.x[order], standardised(layer.y)[order]
    pool = _candidates(layer, generator)
    chosen = _select(torch.sigmoid(x[:_SELECTION_ROWS] @ pool.weight.T + pool.bias), y[:_SELECTION_ROWS], layer.fan_out)
    draw = Draw(pool.weight[chosen], pool.bias[chosen], "units were selected for the targets.")
    if refine and y.any():
        draw = refined(draw, x, layer.y[order])
    return _as_unit(draw, layer)


def fitted_output(layer: Layer, generator: Generator) -> Draw:
    """The output layer that refinement found, or else a ridge regression."""
    if layer.previous and layer.previous.head:
        return layer.previous.head
    return least_squares(layer.x, layer.y)


def least_squares(h: Tensor, y: Tensor) -> Draw:
    """Ridge regression of y on h, at the penalty with the least leave-one-out error."""
    weight = _ridge(h - h.mean(0), standardised(y))[0].T * _spread(y)[:, None]
    return Draw(weight, y.mean(0) - weight @ h.mean(0))


def refined(start: Draw, x: Tensor, y: Tensor) -> Draw:
    """Train logistic units, and an output layer over them, in standard units; then fold the units back in."""
    scale, centre = standard_scale(x), x.mean(0)
    live = scale > 0
    inputs, targets = torch.cat([standardised(x)[:, live], torch.ones_like(x[:, :1])], 1), standardised(y)
    w = torch.cat([(start.weight / scale)[:, live].T, (start.bias + start.weight @ centre)[None]])
    rows = refinement.affordable_rows(*targets.shape, *w.shape)
    if not rows:
        return start._replace(note="units were selected, but the layer is too large to refine.")
    h = torch.sigmoid(inputs[:rows] @ w)
    w, v = refinement.refine(inputs, targets, w, noise=_ridge(h - h.mean(0), targets[:rows])[1], rows=rows)
    weight, head = torch.zeros_like(start.weight), v[:-1].T * _spread(y)[:, None]
    weight[:, live] = w[:-1].T * scale[live]
    sample = f" on {rows:,} of {len(x):,} rows" if rows < len(x) else ""
    note = f"units were selected, then refined{sample}. Refinement is training."
    return Draw(weight, w[-1] - weight @ centre, note, Draw(head, y.mean(0) + v[-1] * _spread(y)))


def standardised(rows: Tensor) -> Tensor:
    return (rows - rows.mean(0)) * standard_scale(rows)


def _spread(rows: Tensor) -> Tensor:
    return rows.std(0, correction=0)


def _candidates(layer: Layer, generator: Generator) -> Draw:
    """Logistic `anchored` units, from half as steep to several times steeper."""
    count = max(layer.fan_out, min(6 * layer.fan_out, _MOST_CANDIDATES))
    pool = anchored(replace(layer, fan_out=count, activation="sigmoid"), generator)
    steepest = max(6, layer.fan_out ** (1 / int((standard_scale(layer.x) > 0).sum().clamp(min=1))) / 2)
    factor = torch.logspace(math.log10(0.5), math.log10(steepest), count, dtype=torch.float64)
    return Draw(factor[:, None] * pool.weight, factor * pool.bias)


def _select(h: Tensor, y: Tensor, count: int) -> Tensor:
    """Orthogonal least squares (Chen et al., 1991): each pick removes the most of what is left of the targets."""
    if count == h.shape[1]:
        return torch.arange(count)
    h = h - h.mean(0)
    gram = h.T @ h
    gram.diagonal().add_(1e-7 * len(h))  # a near copy of a chosen unit must not look like a discovery
    reach, unexplained = h.T @ y, gram.diagonal().clone()
    basis, chosen = h.new_zeros(count, len(gram)), torch.zeros(count, dtype=torch.long)
    for k in range(count):
        gain = reach.square().sum(1) / unexplained
        chosen[k] = best = gain.index_fill_(0, chosen[:k], -math.inf).argmax()
        length = unexplained[best].sqrt()
        basis[k] = (gram[best] - basis[:k, best] @ basis[:k]) / length
        reach -= basis[k, :, None] * (reach[best] / length)
        unexplained -= basis[k].square()
    return chosen


def _ridge(h: Tensor, y: Tensor) -> tuple[Tensor, float]:
    """For centred h and y: the coefficients at the best penalty, and their leave-one-out error."""
    strength, axes = torch.linalg.eigh(h.T @ h if len(h) >= h.shape[1] else h @ h.T)
    if len(h) < h.shape[1]:
        axes = torch.nn.functional.normalize(h.T @ axes, dim=0)
    scores, strength = h @ axes, strength.clamp(min=0)
    overlap, squares = scores.T @ y, scores.square()

    def left_out(penalty: Tensor) -> float:
        shrink = 1 / (strength + penalty)
        freedom = (1 - 1 / len(h) - squares @ shrink).clamp(min=1e-9)
        return float(((y - scores @ (shrink[:, None] * overlap)) / freedom[:, None]).square().mean())

    penalty = min(torch.logspace(-12, 2, 15, dtype=h.dtype) * strength.mean().clamp(min=1e-100), key=left_out)
    return axes @ (overlap / (strength + penalty)[:, None]), left_out(penalty)


def _as_unit(draw: Draw, layer: Layer) -> Draw:
    """Turn logistic units into the layer's own: sigmoid(t) = (tanh(t/2) + 1)/2."""
    unit, head = layer.unit, draw.head
    if head:
        weight = head.weight / (unit.high - unit.low)
        head = Draw(weight, head.bias - unit.low * weight.sum(1))
    return Draw(draw.weight * (unit.squash or 1), draw.bias * (unit.squash or 1), draw.note, head)


def check_regression(
    visits: list[Visit], result: Signal, chosen: dict[Visit, str | None], skipped: dict[str, str], y: Tensor
) -> None:
    """Refuse a model or targets that least squares would fit wrongly."""
    head, body, values = visits[-1], visits[-1].signal.parent, y.unique()
    outputs = head.module.out_features
    faults = {
        "y looks like class labels (convert it to float if it is a quantity)": (
            values.tolist() == [0, 1] or (not y.is_floating_point() and 1 < len(values) <= 20)
        ),
        f"y has shape {tuple(y.shape)} but layer {head.name!r} has {outputs} outputs": (
            outputs > 1 and outputs not in (y[0].numel(), y.shape[-1] if y.ndim > 1 else 1)
        ),
        f"the model's output is not that of its last layer, {head.name!r}": (
            result.awaiting is not head or result.parent is not head or chosen[head] or head.calls > 1
        ),
        f"the last layer, {head.name!r}, cannot be set": head.name in skipped,
        f"a normalisation, a skip or a repeat lies between {head.name!r} and the layer before it": (
            head.signal.upstream and (body is None or body.calls > 1 or chosen[body] != body.activation)
        ),
    }
    for fault, found in faults.items():
        if found:
            raise ValueError(f"'fitted' solves a regression, but {fault}. Use 'anchored'.")
