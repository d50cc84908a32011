"""`aligned`, the default method, applied to a model.

Its rules have given every layer PyTorch's weights, which are called the *usual* start. Three steps
then replace those wherever they can do better, and a file holds each:

1. `first`: the first layer faces the target, as far as a probe of the targets earns *trust*.
2. `later`: later layers pass the signal on.
3. `output`: the output layer starts at the loss's best constant.
"""

import math

from torch import Generator

from .._drawing.draft import Draft
from .._drawing.facts import Layer
from .._text import listed
from ..baselines import pytorch, siren, unbiased
from ..rules import Draw
from .first import face_target, standardiser
from .later import LaterLayers
from .output import OutputLayers


def align_network(draft: Draft, generator: Generator, steepness: float | None = None) -> None:
    """Redraw the hidden layers in turn, and then solve for the output layers."""
    later = LaterLayers(generator)
    output = OutputLayers(draft, generator)
    firsts = _first_layers(draft, output.solved)
    trusts: dict[str, float] = {}  # of each first layer, from 0 to 1
    on_first: list[str] = []

    def redraw(layer: Layer) -> Draw:
        name = layer.name
        # An expert in a mixture may get its first rows only now.
        usual = draft.draws.get(name) or pytorch(layer.inputs, layer.units, generator)
        draw = _suited_to_inputs(layer, usual, generator)
        if name in firsts[name]:
            draw, trusts[name], note = face_target(layer, draw, steepness, generator)
            on_first.append(f"First layer ({name}): {note}")
        trust = max((trusts.get(first, 0) for first in firsts[name]), default=0)
        if layer.is_last:
            return output.usual(layer, draw, trust)
        is_later = bool(firsts[name] - {name})
        return later.pass_on(layer, draw, trust) if is_later else draw

    draft.draw_each(redraw)
    solved, on_output = output.at_best_constant(draft.draws)
    draft.draws |= solved
    draft.notes += [
        *(on_first or ["First layer: no hidden layer with an activation was set."]),
        later.summary,
        f"Output layer ({listed(output.names) or 'not set'}): {on_output}",
    ]


def _first_layers(draft: Draft, outputs: list[str]) -> dict[str, set[str]]:
    """Name, for each layer, the first layers at or before it. Each branch of a model has one."""
    firsts: dict[str, set[str]] = {}
    for name, call in draft.wiring.calls.items():
        earlier = {first for each in call.signal.layers for first in firsts.get(each.name, ())}
        can_be_first = (
            name in draft.layers and draft.layers[name].activation and name not in outputs
        )
        firsts[name] = {name} if can_be_first and not earlier else earlier
    return firsts


def _suited_to_inputs(layer: Layer, usual: Draw, generator: Generator) -> Draw:
    """Give sine units Sitzmann's rule, and make a first layer treat raw rows as standardised."""
    if layer.sine:
        usual = siren(layer.inputs, layer.units, generator, layer.sine, layer.is_first)
    if not layer.is_first:
        return usual
    spread = math.sqrt(3) if layer.sine else 1  # Sitzmann's inputs run from −1 to 1
    return Draw(*standardiser(layer).absorbed(usual.weight / spread, usual.bias))


def usual_output(
    inputs: int, units: int, generator: Generator, has_bias: bool, is_last: bool
) -> Draw:
    """Draw PyTorch's weights for a layer with no activation, and a bias of 0 if it is the last.

    An earlier one keeps its bias, or a LayerNorm after it would lose the rows' length.
    """
    draw = pytorch(inputs, units, generator)
    return draw if has_bias and not is_last else unbiased(draw.weight)
