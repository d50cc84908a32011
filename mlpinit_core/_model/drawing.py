"""Give each planned layer to its rule, in the order they run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import Generator, Tensor

from ..methods import standard
from ..methods.layer import Draw, Layer, Start
from ..methods.method import Method
from .planning import Plan
from .tracing import trace
from .writing import load

_FEW_ROWS = 10  # as after long sequences are pooled


def draw_layers(
    plan: Plan, method: Method, generator: Generator, options: Mapping[str, Any]
) -> Start:
    """With rows, each layer is drawn for those that reach it through the layers drawn before."""
    wiring = plan.wiring
    draws: dict[str, Draw] = {}

    def draw(name: str, rows: Tensor | None) -> None:
        if name not in plan.layers:
            return
        layer = replace(plan.layers[name], rows=rows)
        draws[name] = method.draw(layer, generator, options)
        if not layer.has_bias:
            draws[name] = _without_bias(draws[name], layer, method)
        if method.needs_x and rows is not None and len(rows) < _FEW_ROWS and not draws[name].note:
            note = f"only {len(rows)} rows reach it, which are too few to scale it well."
            draws[name] = draws[name]._replace(note=note)
        if wiring.twin:
            load(wiring.twin.layers[name], draws[name])

    if wiring.twin and wiring.sample:
        trace(wiring.twin, wiring.sample.x, draw)
    else:
        for name in plan.layers:
            draw(name, None)
    return Start(draws)


def _without_bias(draw: Draw, layer: Layer, method: Method) -> Draw:
    places_planes = method.needs_bias and method.rule(layer) is not standard.pytorch
    if not (places_planes and draw.bias.any()):
        return draw
    if layer.before_norm:
        note = "it has no bias; the normalisation after it does the centring."
        return draw._replace(note=note)
    raise ValueError(
        f"Layer {layer.name!r} has no bias, which {method.name!r} needs. Add one, or use 'xavier'."
    )
