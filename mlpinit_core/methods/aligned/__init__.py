"""`aligned`, the default method, fitted to a model. A file holds each of its three steps.

1. `first`: the first layer faces the target.
2. `later`: later layers pass the signal on.
3. `output`: the output layer starts at the loss's best constant.
"""

from dataclasses import replace

from torch import Generator, Tensor

from ..._model.planning import Plan
from ..._model.tracing import trace
from ..._model.writing import load
from ..._names import listed
from ..geometry import unbiased
from ..layer import Draw, Layer, Start
from ..method import ANY_ACTIVATION, Family
from ..paper import standardiser
from ..standard import pytorch, siren
from .first import as_if_standardised, face_target
from .later import LaterLayers
from .output import OutputLayers

family = Family(needs_x=True, needs_bias=True, reads_y=True, **ANY_ACTIVATION)


def align(
    plan: Plan, start: Start, generator: Generator, *, steepness: float | None = None
) -> Start:
    """Redraw each layer for the rows that reach it, and then set the output layers."""
    twin, sample, visits = plan.wiring.twin, plan.wiring.sample, plan.wiring.trace.visits
    assert twin and sample
    later = LaterLayers(visits, generator)
    output = OutputLayers(plan, generator)
    draws = dict(start.draws)
    trusts: dict[str, float] = {}  # of each first layer, and of all that come after it
    on_first: list[str] = []

    def redraw(name: str, rows: Tensor) -> None:
        earlier = {visit.name for visit in visits[name].signal.layers}
        if inherited := [trusts[each] for each in earlier & trusts.keys()]:
            trusts[name] = max(inherited)
        if name not in draws:
            return
        layer = replace(plan.layers[name], rows=rows)
        draw = siren(layer, generator) if layer.has_sines else draws[name]
        if layer.is_first:
            draw = as_if_standardised(layer, draw, standardiser(layer))
        if layer.activation and not inherited and name not in output.solved:
            draw, trusts[name], note = face_target(layer, draw, steepness, generator)
            on_first.append(f"First layer ({name}): {note}")
        elif inherited and not layer.is_last:
            draw = later.pass_on(layer, draw, trusts[name])
        if layer.is_last:
            draw = output.usual(layer, draw, trusts.get(name, 0))
        draws[name] = draw._replace(note=draws[name].note)
        load(twin.layers[name], draw)

    trace(twin, sample.x, redraw)
    solved, on_output = output.at_best_constant(draws)
    lines = [
        *(on_first or ["First layer: no hidden layer with an activation was set."]),
        later.summary,
        f"Output layer ({listed(output.names) or 'not set'}): {on_output}",
    ]
    return Start(draws | solved, notes=tuple(lines))


def aligned_output(layer: Layer, generator: Generator) -> Draw:
    """A stem keeps its bias: without one, a LayerNorm after it would lose the rows' length."""
    draw = pytorch(layer, generator)
    return draw if layer.has_bias and not layer.is_last else unbiased(draw.weight)


@family.method(
    "first layer facing the target; later ones nearly linear; output at the loss's best constant",
    "Ours, after Radhakrishnan et al. (2022), Chen et al. (1991) and Balduzzi et al. (2017)",
    output=aligned_output,
    step=align,
)
def aligned(layer: Layer, generator: Generator) -> Draw:
    return pytorch(layer, generator)
