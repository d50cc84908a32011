"""How a model's Linear layers are wired, told from the history of each tensor."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from torch import nn

from ..activations import GATE, Activation
from .curves import Curve, Tape


@dataclass(eq=False)
class Visit:
    """The first call of one Linear layer, and what became of its output."""

    name: str
    module: nn.Linear  # the model's own, not the copy's
    signal: "Signal"  # what reaches it
    calls: int = 1
    direct: bool = True  # it computes with its own weight, not with one derived from it
    feeds: list["Visit"] = field(default_factory=list)  # the next layers on its output's paths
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

    def meets(self, curve: Curve | None) -> None:
        if curve and (self.curve is None or curve.order < self.curve.order):
            self.curve = curve


@dataclass(frozen=True)
class Signal:
    """The history of one tensor that depends on the inputs, since the layers before it."""

    curve: Curve = field(default_factory=lambda: Curve(Tape()))
    awaiting: frozenset[Visit] = frozenset()  # the layers whose outputs `curve` is a function of
    met: frozenset[tuple[Visit, Curve | None]] = frozenset()  # earlier ones, and what bent each
    layout: object = None  # equal for tensors whose elements correspond
    parent: Visit | None = None  # the one layer that gave it, row for row
    normalised: bool = False
    joined: bool = False
    summary: bool = False  # a mean or the like, which is smaller than what it came from
    linear: bool = True  # as a function of the model's inputs, but for `curve`

    @property
    def layers(self) -> frozenset[Visit]:
        """The nearest layer on each path that leads here."""
        return self.awaiting | {visit for visit, _ in self.met}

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

    def into(self, visit: Visit) -> "Signal":
        """The history of a Linear layer's output."""
        for earlier, curve in self._ended().met:
            earlier.meets(curve)
            if visit not in earlier.feeds[-1:]:
                earlier.feeds.append(visit)
        return Signal(awaiting=frozenset([visit]), parent=visit, linear=self.is_linear)

    def leave(self) -> None:
        """The model returns this tensor. What it does to a hidden layer's is only logging."""
        for visit, curve in self._ended().met:
            if not visit.hidden:
                visit.meets(curve)

    @property
    def is_linear(self) -> bool:
        return self.linear and self.curve.is_straight

    def _ended(self) -> "Signal":
        """No later function counts as these layers' activation."""
        curve = None if self.curve.is_straight else self.curve
        met = self.met | {(visit, curve) for visit in self.awaiting}
        return replace(self, awaiting=frozenset(), met=met)

    def _note_norm(self) -> None:
        if self.curve.is_straight and not self.joined:
            for visit in self.awaiting:
                visit.normalised = True


def joined(signals: Sequence[Signal]) -> Signal:
    """A sum or a concatenation. Layers that nothing has bent yet go on waiting."""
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
        for visit in signal.awaiting:
            visit.summed |= len(signals) > 1
    return joined(signals)


def multiplied(signals: Sequence[Signal]) -> Signal:
    for signal in signals:
        for visit in signal.awaiting:
            visit.gated |= len(signals) > 1 and signal.curve.is_straight
    product = joined(signals)
    return replace(product, linear=product.linear and len(signals) == 1)


def rescaled(signal: Signal) -> Signal:
    """A normalisation that is written out: a tensor meets its own mean or deviation."""
    signal._note_norm()
    return replace(joined([signal]), joined=signal.joined)


def mixed(signals: Sequence[Signal], function: str, *, summary: bool, linear: bool) -> Signal:
    """After a function that mixes its inputs, as a layer does."""
    for signal in signals:
        for visit in signal.awaiting:
            visit.mixers.add(function)
    return Signal(
        met=frozenset().union(*(signal._ended().met for signal in signals)),
        summary=summary,
        linear=linear and all(signal.is_linear for signal in signals),
    )
