"""`fitted`'s step over the whole network: selection, then refinement."""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from .._data.columns import Standardiser, standardised, varies
from .._model.planning import Plan
from .._model.tracing import trace
from .._model.writing import load
from ..methods.layer import Draw, Layer, Start
from . import refinement
from .selection import ridge, select


def check_regression(plan: Plan) -> None:
    """Refuse a model or targets that least squares would fit wrongly."""
    assert plan.wiring.sample and plan.wiring.sample.y is not None
    found, y = plan.wiring.trace, plan.wiring.sample.y
    head, values = [*found.visits.values()][-1], y.unique()
    if values.tolist() == [0, 1] or (not y.is_floating_point() and 1 < len(values) <= 20):
        fault = "y looks like class labels (if it is a quantity, convert it to float)"
    elif head.name in plan.skipped:
        fault = f"the last layer, {head.name!r}, is {plan.skipped[head.name]}"
    elif (
        not isinstance(found.output, Tensor)
        or found.results[0].parent is not head
        or found.results[0].curve.call is not None
        or plan.layers[head.name].activation
        or head.calls > 1
    ):
        fault = f"the model's output is not that of its last layer, {head.name!r}"
    elif found.output.squeeze().shape != y.squeeze().shape:
        fault = f"y has shape {tuple(y.shape)} and the model's output {tuple(found.output.shape)}"
    elif head.module.bias is None:
        fault = f"the last layer, {head.name!r}, has no bias"
    else:
        return
    raise ValueError(f"'fitted' solves a regression, but {fault}. Use 'anchored'.")


def fit(plan: Plan, start: Start, generator: Generator, *, refine: bool = True) -> Start:
    """Select the last hidden layer's units, refine them, and solve the output layer."""
    draws = dict(start.draws)
    head = [*plan.wiring.trace.visits.values()][-1]
    body, solved = head.signal.parent, None
    straight = body and body.calls == 1 and body.module.out_features == head.module.in_features
    if body and straight and body.name in draws and body.activation:
        layer = _with_rows(plan, body.name, draws)
        if layer.activation is body.activation and varies(layer.x).any():
            draws[body.name], solved = _fit_hidden(layer, generator, refine)
    if solved is None:
        layer = _with_rows(plan, head.name, draws)
        alone = (
            ""
            if body and draws.get(body.name, start.draws[head.name]).note
            else (" No layer feeds it straight, so none other was fitted.")
        )
        solved = least_squares(layer.x, layer.y)._replace(note=f"solved by least squares.{alone}")
    return Start(draws | {head.name: solved})


def _with_rows(plan: Plan, name: str, draws: dict[str, Draw]) -> Layer:
    twin, sample = plan.wiring.twin, plan.wiring.sample
    assert twin and sample
    for each, draw in draws.items():
        load(twin.layers[each], draw)
    rows: dict[str, Tensor] = {}
    trace(twin, sample.x, rows.__setitem__)
    return replace(plan.layers[name], rows=rows[name])


def _fit_hidden(layer: Layer, generator: Generator, refine: bool) -> tuple[Draw, Draw | None]:
    order = torch.randperm(len(layer.x), generator=generator)
    x, y, head, unit = layer.x[order], layer.y[order], None, layer.activation
    assert unit and unit.squash
    w = select(_inputs(x), standardised(y), layer.fan_out, generator)
    draw = _folded(w, x)._replace(note="units were selected for the targets.")
    if refine and varies(y).any():
        draw, head = refined(draw, x, y, generator)
    if head:
        weight = head.weight / (unit.high - unit.low)
        head = Draw(weight, head.bias - unit.low * weight.sum(1))
    return draw.times(unit.squash), head


def least_squares(h: Tensor, y: Tensor) -> Draw:
    """Ridge regression of y on h, at the penalty with the least leave-one-out error."""
    weight = ridge(h - h.mean(0), standardised(y))[0].T * y.std(0, correction=0)[:, None]
    return Draw(weight, y.mean(0) - weight @ h.mean(0))


def refined(start: Draw, x: Tensor, y: Tensor, generator: Generator) -> tuple[Draw, Draw | None]:
    """Train logistic units, and an output layer over them."""
    w = torch.cat(
        [
            (start.weight / Standardiser.of(x).scale)[:, varies(x)].T,
            (start.bias + start.weight @ x.mean(0))[None],
        ]
    )
    rows = refinement.affordable_rows(*y.shape, *w.shape)
    if not rows:
        return start._replace(
            note="units were selected, but the layer is too large to refine."
        ), None
    w, v = refinement.refine(_inputs(x), standardised(y), w, rows, generator)
    v = v * y.std(0, correction=0)
    sample = f" on {rows:,} of {len(x):,} rows" if rows < len(x) else ""
    note = f"units were selected, then refined{sample}. Refinement is training."
    return _folded(w, x)._replace(note=note), Draw(v[:-1].T, y.mean(0) + v[-1])


def _inputs(x: Tensor) -> Tensor:
    """The columns that vary, standardised, and a column of ones for the bias."""
    return torch.cat([standardised(x)[:, varies(x)], torch.ones_like(x[:, :1])], 1)


def _folded(w: Tensor, x: Tensor) -> Draw:
    """The units that do to x what w does to `_inputs(x)`."""
    weight = x.new_zeros(w.shape[1], x.shape[1])
    weight[:, varies(x)] = w[:-1].T
    weight *= Standardiser.of(x).scale
    return Draw(weight, w[-1] - weight @ x.mean(0))
