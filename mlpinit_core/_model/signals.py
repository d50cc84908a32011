"""How a model's Linear layers are wired, told from the history of each tensor."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from torch import nn
from torch.nn.utils import parametrize

from ..activations import GATE, Activation
from .curves import Curve, Tape


@dataclass(eq=False)
class LinearCall:
    """The first call of one Linear layer, and what became of its output."""

    name: str
    module: nn.Linear  # the model's own, not the copy's
    signal: "Signal"  # what reaches it
    count: int = 1  # of its calls
    direct: bool = True  # it computes with its own weight, not with one derived from it
    feeds: list["LinearCall"] = field(default_factory=list)  # the next layers on its output's paths
    curve: Curve | None = None  # the first elementwise function that bends its output
    gated: bool = False  # its output, still straight, multiplies another signal
    summed: bool = False  # its output is added to another signal, as a residual branch's is
    normalised: bool = False  # a normalisation takes its output, and its alone
    mixers: set[str] = field(default_factory=set)  # functions that mix its straight output

    @property
    def hidden(self) -> bool:
        return bool(self.feeds)

    @property
    def activation(self) -> Activation | None:
        if self.curve:
            return self.curve.activation
        return GATE if self.gated and self.hidden else None

    @property
    def meets_softmax(self) -> bool:
        return bool(self.mixers & {"softmax", "log_softmax"})

    @property
    def indirection(self) -> str | None:
        """Why the layer would not compute with the weights that a rule wrote, if so."""
        own = dict(self.module.named_parameters(recurse=False))
        is_plain = "weight" in own and self.module.bias is own.get("bias")
        if parametrize.is_parametrized(self.module) or not is_plain:
            return (
                "is parametrized or pruned. Initialize first, then wrap it; "
                "or leave it out, by naming the others in layers=."
            )
        if not self.direct:
            return (
                "transforms its weight before use, by a mask or the like "
                f"({type(self.module).__name__}), so no rule holds for it. Leave it to its own "
                "library's initializer, and name any other layers in layers=."
            )
        return None

    def meets(self, curve: Curve | None) -> None:
        if curve and (self.curve is None or curve.order < self.curve.order):
            self.curve = curve


@dataclass(frozen=True)
class Signal:
    """The history of one tensor that depends on the inputs, since the layers before it."""

    curve: Curve = field(default_factory=lambda: Curve(Tape()))
    awaiting: frozenset[LinearCall] = frozenset()  # the layers that `curve` may still bend
    met: frozenset[tuple[LinearCall, Curve | None]] = frozenset()  # earlier ones, with curves
    layout: object = None  # equal for tensors whose elements correspond
    parent: LinearCall | None = None  # the one layer that gave it, row for row
    normalised: bool = False
    joined: bool = False
    summary: bool = False  # a mean or the like, which is smaller than what it came from
    linear: bool = True  # as a function of the model's inputs, but for `curve`

    @property
    def layers(self) -> frozenset[LinearCall]:
        """The nearest layer on each path that leads here."""
        return self.awaiting | {call for call, _ in self.met}

    @property
    def source(self) -> Activation | None:
        """The activation that last shaped it."""
        if self.curve.is_straight:
            return None
        # Other functions of the inputs are features, whose range only the rows can tell.
        return self.curve.activation if self.awaiting else self.curve.core

    def bent(self, curve: Curve) -> "Signal":
        return replace(self, curve=curve, normalised=False)

    def reordered(self) -> "Signal":
        return replace(self, layout=object(), parent=None)

    def after_norm(self) -> "Signal":
        self._note_norm()
        return replace(joined([self]), normalised=True, joined=self.joined)

    def into(self, call: LinearCall) -> "Signal":
        """Return the history of a Linear layer's output."""
        for earlier, curve in self._ended().met:
            earlier.meets(curve)
            if call not in earlier.feeds[-1:]:
                earlier.feeds.append(call)
        return Signal(awaiting=frozenset([call]), parent=call, linear=self.is_linear)

    def leave(self) -> None:
        """Record that the model returns this tensor.

        What bends a hidden layer's is only logging.
        """
        for call, curve in self._ended().met:
            if not call.hidden:
                call.meets(curve)

    @property
    def is_linear(self) -> bool:
        return self.linear and self.curve.is_straight

    def _ended(self) -> "Signal":
        """Return the history in which no later function counts as these layers' activation."""
        curve = None if self.curve.is_straight else self.curve
        met = self.met | {(call, curve) for call in self.awaiting}
        return replace(self, awaiting=frozenset(), met=met)

    def _note_norm(self) -> None:
        if self.curve.is_straight and not self.joined:
            for call in self.awaiting:
                call.normalised = True


def joined(signals: Sequence[Signal]) -> Signal:
    """Return the history of a sum or a concatenation. Unbent layers go on waiting."""
    parts = [signal if signal.curve.is_straight else signal._ended() for signal in signals]
    return Signal(
        awaiting=frozenset().union(*(part.awaiting for part in parts)),
        met=frozenset().union(*(part.met for part in parts)),
        joined=True,
        summary=all(signal.summary for signal in signals),
        linear=all(signal.is_linear for signal in signals),
    )


def added(signals: Sequence[Signal]) -> Signal:
    for signal in signals:
        for call in signal.awaiting:
            call.summed |= len(signals) > 1
    return joined(signals)


def multiplied(signals: Sequence[Signal]) -> Signal:
    for signal in signals:
        for call in signal.awaiting:
            call.gated |= len(signals) > 1 and signal.curve.is_straight
    product = joined(signals)
    return replace(product, linear=product.linear and len(signals) == 1)


def rescaled(signal: Signal) -> Signal:
    """Return the history of a tensor that meets its own mean or deviation, as in a norm."""
    signal._note_norm()
    return replace(joined([signal]), joined=signal.joined)


def mixed(signals: Sequence[Signal], function: str, *, summary: bool, linear: bool) -> Signal:
    """Return the history after a function that mixes its inputs, as a layer does."""
    for signal in signals:
        for call in signal.awaiting:
            call.mixers.add(function)
    return Signal(
        met=frozenset().union(*(signal._ended().met for signal in signals)),
        summary=summary,
        linear=linear and all(signal.is_linear for signal in signals),
    )
