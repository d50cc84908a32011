"""`aligned`, the default method, applied to a model.

Its rules have given every layer PyTorch's weights. With the first layer rescaled as if its rows
were standardised, those are the *usual* start. Three steps replace it wherever they can do better.
A file beside this one holds each, and `mlpinit_core/aligned.py` has their mathematics.

1. `first`: the first layer faces the target, as far as a probe of the targets earns *trust*.
2. `later`: later layers pass the signal on.
3. `output`: the output layer starts at the loss's best constant.
"""

import math

from torch import Generator

from .._layers.draft import Draft
from .._layers.facts import Layer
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
    firsts, firsts_before = _first_layers(draft, output.solvable)
    trusts: dict[str, float] = {}  # of each first layer, from 0 to 1
    on_first: list[str] = []

    def redraw(layer: Layer) -> Draw:
        draw = _usual_start(layer, draft.draws.get(layer.name), generator)
        earlier = firsts_before[layer.name]
        trust = max((trusts.get(name, 0) for name in earlier), default=0)
        if layer.name in firsts:
            draw, trust, note = face_target(layer, draw, steepness, generator)
            trusts[layer.name] = trust
            on_first.append(f"First layer ({layer.name}): {note}")
        if layer.is_last:
            return output.usual(layer, draw, trust)
        return later.pass_on(layer, draw, trust) if earlier else draw

    draft.draw_each(redraw)
    solved, on_output = output.at_best_constant(draft.draws)
    draft.draws |= solved
    draft.notes += [
        *(on_first or ["First layer: no hidden layer with an activation was set."]),
        later.summary,
        f"Output layer ({listed(output.names) or 'not set'}): {on_output}",
    ]


def _first_layers(draft: Draft, outputs: list[str]) -> tuple[set[str], dict[str, set[str]]]:
    """Name the first layer that is set and has an activation, on each branch of the model.

    Return those, and for every layer the ones that come before it.
    """
    firsts: set[str] = set()
    before: dict[str, set[str]] = {}
    for name, call in draft.wiring.calls.items():
        nearest = {each.name for each in call.signal.layers}
        before[name] = (nearest & firsts).union(*(before.get(each, ()) for each in nearest))
        is_hidden = name in draft.layers and draft.layers[name].activation and name not in outputs
        if is_hidden and not before[name]:
            firsts.add(name)
    return firsts, before


def _usual_start(layer: Layer, drawn: Draw | None, generator: Generator) -> Draw:
    """Give sine units Sitzmann's rule, and make a first layer treat raw rows as standardised."""
    # An expert in a mixture may get its first rows only now.
    usual = drawn or pytorch(layer.inputs, layer.units, generator)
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
