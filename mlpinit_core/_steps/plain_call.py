"""`aligned`, the default method, fitted to a model. A file holds each of its three steps.

1. `first`: the first layer faces the target.
2. `later`: later layers pass the signal on.
3. `output`: the output layer starts at the loss's best constant.
"""

from dataclasses import replace

from torch import Generator, Tensor

from .._model.planning import Plan
from .._model.wiring import trace
from .._model.writing import load
from .._names import listed
from ..baselines import pytorch, siren, unbiased
from ..rules import Draw
from .first import as_if_standardised, face_target
from .later import LaterLayers
from .output import OutputLayers


def align(plan: Plan, generator: Generator, steepness: float | None = None) -> None:
    """Redraw each layer for the rows that reach it, and then set the output layers."""
    copy, sample, calls, draws = plan.copy, plan.sample, plan.trace.calls, plan.draws
    assert copy and sample
    later = LaterLayers(calls, generator)
    output = OutputLayers(plan, generator)
    trusts: dict[str, float] = {}  # of each first layer, and of all that come after it
    on_first: list[str] = []

    def redraw(name: str, rows: Tensor) -> None:
        earlier = {call.name for call in calls[name].signal.layers}
        if inherited := [trusts[each] for each in earlier & trusts.keys()]:
            trusts[name] = max(inherited)
        if name not in draws:
            return
        layer = replace(plan.layers[name], rows=rows)
        draw = draws[name]
        if layer.sine:
            draw = siren(layer.inputs, layer.units, generator, layer.sine, layer.is_first)
        if layer.is_first:
            draw = as_if_standardised(layer, draw)
        if layer.activation and not inherited and name not in output.solved:
            draw, trusts[name], note = face_target(layer, draw, steepness, generator)
            on_first.append(f"First layer ({name}): {note}")
        elif inherited and not layer.is_last:
            draw = later.pass_on(layer, draw, trusts[name])
        if layer.is_last:
            draw = output.usual(layer, draw, trusts.get(name, 0))
        draws[name] = draw
        load(copy.layers[name], draw)

    trace(copy, sample.x, redraw)
    solved, on_output = output.at_best_constant(draws)
    draws.update(solved)
    plan.notes += [
        *(on_first or ["First layer: no hidden layer with an activation was set."]),
        later.summary,
        f"Output layer ({listed(output.names) or 'not set'}): {on_output}",
    ]


def aligned_output(
    inputs: int, units: int, generator: Generator, has_bias: bool, is_last: bool
) -> Draw:
    """Draw PyTorch's weights. A stem keeps its bias, or a LayerNorm would lose the rows' length."""
    draw = pytorch(inputs, units, generator)
    return draw if has_bias and not is_last else unbiased(draw.weight)
