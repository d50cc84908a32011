"""Decide which layers are set, and as what: the facts that each rule will be given."""

from dataclasses import dataclass

from torch import nn

from .._data.sample import Sample
from .._losses import Score
from .._names import listed
from ..activations import Activation
from ..methods.layer import Layer
from ..methods.method import Method
from .layers import foreign_layers
from .signals import Visit
from .skipping import skipped_layers
from .tracing import Trace, read, trace
from .twin import Twin


@dataclass(frozen=True)
class Wiring:
    """A model, and what one pass over it showed. Without rows there is no twin to run."""

    model: nn.Module
    trace: Trace
    sample: Sample | None = None
    twin: Twin | None = None

    @classmethod
    def of(cls, model: nn.Module, sample: Sample | None) -> "Wiring":
        if sample is None:
            return cls(model, read(model))
        twin = Twin(model)
        return cls(model, trace(twin, sample.x), sample, twin)


@dataclass(frozen=True)
class Overrides:
    """What the caller says that the activations and the loss are."""

    hidden: Activation | None = None
    last: Activation | None = None
    loss: str | Score | None = None


@dataclass(frozen=True)
class Plan:
    """The layers to set, in the order they run, and the reason to skip each other that ran."""

    wiring: Wiring
    layers: dict[str, Layer]
    skipped: dict[str, str]
    overrides: Overrides


def make_plan(wiring: Wiring, method: Method, chosen: set[str], overrides: Overrides) -> Plan:
    visits = wiring.trace.visits
    skipped = skipped_layers(wiring.model, wiring.trace, chosen)
    _check_some_are_left(wiring, skipped)
    activations = _activations(list(visits.values()), method, overrides)
    depth = sum(activation is not None for activation in activations.values())
    if method.activations and len(visits) > 1 and not depth:
        raise ValueError(
            f"No activation was found after layer {next(iter(visits))!r}. Add one; or, if there is "
            "one that cannot be followed, as in NumPy, name it with activation=."
        )

    def facts(visit: Visit) -> Layer:
        parent = visit.signal.parent
        # An override also says what the next layer receives, unless a normalisation comes between.
        source = activations[parent] if parent and overrides.hidden else visit.signal.source
        # Only a layer that we set gives an unbounded activation a known range.
        if source and not source.bounded and parent and parent.name in skipped and wiring.sample:
            source = None
        return Layer(
            name=visit.name,
            fan_in=visit.module.in_features,
            fan_out=visit.module.out_features,
            activation=_checked(activations[visit], visit, method),
            source=source,
            is_first=not visit.signal.layers,
            is_last=not visit.hidden,
            has_bias=visit.module.bias is not None,
            after_norm=visit.signal.normalised,
            before_norm=visit.normalised,
            depth=depth,
            dropout=wiring.trace.dropout,
            outputs=[*visits.values()][-1].module.out_features,
            targets=wiring.sample.y if wiring.sample else None,
        )

    layers = {name: facts(visit) for name, visit in visits.items() if name not in skipped}
    plan = Plan(wiring, layers, skipped, overrides)
    method.check_network(plan)
    return plan


def _check_some_are_left(wiring: Wiring, skipped: dict[str, str]) -> None:
    require_visits(wiring.trace)
    if len(skipped) == len(wiring.trace.visits):
        others = foreign_layers(wiring.model)
        reasons = listed([f"{name} is {reason}" for name, reason in skipped.items()])
        raise ValueError(
            f"No Linear layer that runs on x can be set: {reasons}. Choose or unfreeze one."
            + (f" These are not nn.Linear: {others}." if others else "")
        )


def require_visits(trace: Trace) -> None:
    if trace.visits:
        return
    uses = listed([f"{name} by {function}" for name, function in trace.borrowed.items()])
    cause = f" Their weights are used in other ways: {uses}." if uses else ""
    raise ValueError(
        f"No Linear layer was called on x.{cause} If the layers run in another method, such as "
        "log_prob, wrap the model in a module whose forward calls that."
    )


def _activations(
    visits: list[Visit], method: Method, overrides: Overrides
) -> dict[Visit, Activation | None]:
    """The activation that each layer is set for. None marks a layer that takes the output rule."""
    found = {visit: _as_method_sees(visit, method) for visit in visits}
    in_use = {each.name for visit, each in found.items() if visit.hidden and each}

    def of_hidden(visit: Visit) -> Activation | None:
        # Among layers with activations, one without ends a block, and an override passes it by.
        return (overrides.hidden or found[visit]) if found[visit] or not in_use else None

    def of_final(visit: Visit) -> Activation | None:
        """A softplus or a clamp on the outputs keeps them in range, and makes no hidden layer."""
        if visit is visits[-1] and overrides.last:
            return overrides.last
        if len(visits) == 1 and overrides.hidden:  # activation= can mean no other layer
            return overrides.hidden
        last = found[visit]
        if last is None or last.is_classic:
            return last
        ends_a_body = method.any_activation and (last.name in in_use or not in_use)
        return last if ends_a_body and not overrides.hidden else None

    return {visit: of_hidden(visit) if visit.hidden else of_final(visit) for visit in visits}


def _as_method_sees(visit: Visit, method: Method) -> Activation | None:
    """A printed rule is for the tanh in clamp(tanh(t)), having none for the whole."""
    if visit.curve and visit.curve.core and not method.takes(visit.curve.activation):
        return visit.curve.core
    return visit.activation


def _checked(activation: Activation | None, visit: Visit, method: Method) -> Activation | None:
    if activation is None or method.takes(activation):
        return activation
    remedy = "Use 'anchored', which takes any"
    if visit.hidden:
        remedy += ", or pass activation= to treat it as one of those"
    raise ValueError(
        f"Layer {visit.name!r} is followed by {activation.name!r}, but {method.name!r} has a rule "
        f"only for {', '.join(method.activations)}. {remedy}."
    )
