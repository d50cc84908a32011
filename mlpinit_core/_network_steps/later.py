"""Step 2: the layers between the first and the last pass the signal on.

A layer keeps the usual start in these cases:

- In a shallow network with little trust, the default's signal gets through, and on noisy tables it
  does as well or better.
- A linear map passes on all of dropout's noise, which doubled the error in our trials. So with
  dropout it is used only if the default would lose the signal.
- Where paths meet, as in a residual block, the skip passes the signal on by itself.
- Sine units have Sitzmann's rule, and an activation such as t² has no linear start.
"""

import math
from functools import lru_cache

from torch import Generator

from .._data.columns import varies
from .._layers.facts import Layer
from .._model.signals import LinearCall
from .._text import listed
from ..activations import Activation, normal_mean
from ..aligned import looks_linear, straightness
from ..rules import Draw

_GENTLE = 1 / 6  # of an activation's usual deviation: so little that the S of a tanh is straight
_FAINT = 0.015  # a ReLU bends alike at any size, and from a random first layer small trains best
_STRAIGHT = 0.95  # of a function's variance, at that deviation
_SHALLOW = 3  # hidden layers, through which the usual start passes enough of the signal
_TRUSTED = 0.5
_LOST = 1e-6  # a signal that shrinks to this share hardly trains


class LaterLayers:
    """Draws each later layer in turn, and remembers which gave pairs of opposite units."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self.paired: set[LinearCall] = set()
        self.fading: dict[LinearCall, float] = {}
        self.outcomes: dict[str, list[str]] = {}  # the layers' names, by what was done to them

    def pass_on(self, layer: Layer, usual: Draw, trust: float) -> Draw:
        """Return a nearly linear layer, or the usual one if there is a reason to leave that."""
        call = layer.call
        if reason := _reason_to_leave(layer, trust):
            self.outcomes.setdefault(f"usual weights, since {reason}", []).append(layer.name)
            return usual
        (before,) = call.signal.layers
        reads_pairs = before in self.paired and layer.inputs == before.module.out_features
        makes_pairs = layer.units > 1 and _straightest(layer.activation)[0]
        if makes_pairs:
            self.paired.add(call)
        done = "nearly linear, by opposite pairs" if makes_pairs else "nearly linear"
        self.outcomes.setdefault(done, []).append(layer.name)

        pairs = {"reads_pairs": reads_pairs, "makes_pairs": makes_pairs}
        # Dropout adds variance at each layer, so the signal gives way, and their sum stays level.
        self.fading[call] = self.fading.get(before, 1) * math.sqrt(1 - layer.dropout)
        deviation = self.fading[call] * _steepness(layer, trust) * layer.deviation
        return looks_linear(layer.x, layer.units, self.generator, deviation, **pairs)

    @property
    def summary(self) -> str:
        """The report's line for this step."""
        parts = [f"({listed(names)}): {done}" for done, names in self.outcomes.items()]
        return f"Later layers {'; '.join(parts)}." if parts else "Later layers: there are none."


def _steepness(layer: Layer, trust: float) -> float:
    """Return the deviation of a linear layer's sums, as a share of its activation's usual one."""
    if not trust and layer.activation and layer.activation.name in ("relu", "leaky_relu"):
        return _FAINT
    # A target that is known to bend wants more bending, of which each layer takes its share.
    return _GENTLE * (1 + 2 * trust / math.sqrt(max(layer.depth - 1, 1)))


def _reason_to_leave(layer: Layer, trust: float) -> str | None:
    """Say why this layer should keep the usual start, if it should."""
    call = layer.call
    if layer.sine:
        return "sines have a rule of their own"
    if call.signal.joined or call.summed or len(call.signal.layers) > 1:
        return "several paths meet there"
    if _straightest(layer.activation)[1] < _STRAIGHT:
        return "the activation is nowhere near straight"
    if layer.depth <= _SHALLOW and trust < _TRUSTED:  # on noisy tables it does as well or better
        return "the network is shallow"
    if layer.dropout and _usual_gain(layer) ** layer.depth > _LOST:
        return "a linear map would pass on all of dropout's noise"
    return None if varies(layer.x).any() else "no signal arrives"


@lru_cache(maxsize=64)
def _straightest(activation: Activation | None) -> tuple[bool, float]:
    """Return whether opposite pairs make it straighter, and how straight it then is."""
    if activation is None:
        return False, 1
    function, deviation = activation.function, _GENTLE * activation.deviation
    alone = straightness(function, deviation)
    in_pairs = straightness(lambda t: function(t) - function(-t), deviation)
    # Pairs halve the width, and gain an S nothing but rounding.
    return (False, alone) if alone > in_pairs - 1e-9 else (True, in_pairs)


def _usual_gain(layer: Layer) -> float:
    """Return the share of a small signal that a layer with PyTorch's weights passes on."""
    activation = layer.activation
    if activation is None or layer.call.normalised or layer.after_norm:
        return 1
    deviation = _GENTLE * activation.deviation
    return math.sqrt(normal_mean(lambda t: activation.slope(t).square(), deviation) / 3)
