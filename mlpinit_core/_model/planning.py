"""Decide which layers are set, and as what: the facts that each rule will be given."""

from dataclasses import dataclass, field

from torch import Tensor, nn

from .._data.sample import Sample
from .._names import listed
from ..activations import Activation
from ..rules import Draw
from .calling import Method
from .copying import ModelCopy
from .facts import Layer
from .layers import foreign_layers
from .losses import Score
from .signals import LinearCall
from .skipping import skipped_layers
from .wiring import Trace


@dataclass
class Plan:
    """One call of `initialize`: what was found out about the model, and what will be written."""

    model: nn.Module
    sample: Sample | None
    copy: ModelCopy | None  # without rows there is none to run
    trace: Trace
    loss: str | Score | None
    layers: dict[str, Layer]  # those to set, in the order they run
    skipped: dict[str, str]  # the reason for each other one that ran
    draws: dict[str, Draw] = field(default_factory=dict)
    buffers: dict[str, Tensor] = field(default_factory=dict)  # any other tensors to write
    notes: list[str] = field(default_factory=list)


def layers_to_set(
    model: nn.Module,
    trace: Trace,
    sample: Sample | None,
    method: Method,
    chosen: set[str],
    hidden: Activation | None,
    last: Activation | None,
) -> tuple[dict[str, Layer], dict[str, str]]:
    """Return each layer's facts, and the reason to skip each other one.

    `hidden` and `last` are what the caller says that the activations are, if anything.
    """
    calls = trace.calls
    skipped = skipped_layers(model, trace, chosen)
    _check_some_are_left(model, trace, skipped)
    activations = _activations(list(calls.values()), method, hidden, last)
    depth = sum(activation is not None for activation in activations.values())
    if method.activations and len(calls) > 1 and not depth:
        raise ValueError(
            f"No activation was found after layer {next(iter(calls))!r}. Add one; or, if there is "
            "one that cannot be followed, as in NumPy, name it with activation=."
        )

    def facts(call: LinearCall) -> Layer:
        parent = call.signal.parent
        # An override also says what the next layer receives, unless a normalisation comes between.
        source = activations[parent] if parent and hidden else call.signal.source
        # Only a layer that we set gives an unbounded activation a known range.
        if source and not source.bounded and parent and parent.name in skipped and sample:
            source = None
        return Layer(
            name=call.name,
            inputs=call.module.in_features,
            units=call.module.out_features,
            activation=_checked(activations[call], call, method),
            source=source,
            is_first=not call.signal.layers,
            is_last=not call.hidden,
            has_bias=call.module.bias is not None,
            after_norm=call.signal.normalised,
            before_norm=call.normalised,
            depth=depth,
            dropout=trace.dropout,
            outputs=[*calls.values()][-1].module.out_features,
            targets=sample.y if sample else None,
        )

    layers = {name: facts(call) for name, call in calls.items() if name not in skipped}
    if method._is_callers and not any(layer.activation for layer in layers.values()):
        raise ValueError(
            "A rule sets the layers that have an activation, and none of these has. To name one, "
            "pass activation=, or output_activation= for the last layer."
        )
    return layers, skipped


def _check_some_are_left(model: nn.Module, trace: Trace, skipped: dict[str, str]) -> None:
    require_calls(trace)
    if len(skipped) == len(trace.calls):
        others = foreign_layers(model)
        reasons = listed([f"{name} is {reason}" for name, reason in skipped.items()])
        raise ValueError(
            f"No Linear layer that runs on x can be set: {reasons}. Choose or unfreeze one."
            + (f" These are not nn.Linear: {others}." if others else "")
        )


def require_calls(trace: Trace) -> None:
    if trace.calls:
        return
    uses = listed([f"{name} by {function}" for name, function in trace.borrowed.items()])
    cause = f" Their weights are used in other ways: {uses}." if uses else ""
    raise ValueError(
        f"No Linear layer was called on x.{cause} If the layers run in another method, such as "
        "log_prob, wrap the model in a module whose forward calls that."
    )


def _activations(
    calls: list[LinearCall], method: Method, hidden: Activation | None, last: Activation | None
) -> dict[LinearCall, Activation | None]:
    """Return the activation that each layer is set for, or None if it takes the output rule."""
    found = {call: _as_method_sees(call, method) for call in calls}
    in_use = {each.name for call, each in found.items() if call.hidden and each}

    def of_hidden(call: LinearCall) -> Activation | None:
        # Among layers with activations, one without ends a block, and an override passes it by.
        return (hidden or found[call]) if found[call] or not in_use else None

    def of_final(call: LinearCall) -> Activation | None:
        """Return the activation that a last layer is set for.

        A softplus or a clamp on the outputs keeps them in range, and makes no hidden layer.
        """
        if call is calls[-1] and last:
            return last
        if len(calls) == 1 and hidden:  # activation= can mean no other layer
            return hidden
        own = found[call]
        if own is None or own.is_classic:
            return own
        ends_a_body = method.any_activation and (own.name in in_use or not in_use)
        return own if ends_a_body and not hidden else None

    return {call: of_hidden(call) if call.hidden else of_final(call) for call in calls}


def _as_method_sees(call: LinearCall, method: Method) -> Activation | None:
    """Return the layer's activation, or the tanh in clamp(tanh(t)) for a rule that needs it."""
    if call.curve and call.curve.core and not method.takes(call.curve.activation):
        return call.curve.core
    return call.activation


def _checked(activation: Activation | None, call: LinearCall, method: Method) -> Activation | None:
    if activation is None or method.takes(activation):
        return activation
    remedy = "Use 'anchored', which takes any"
    if call.hidden:
        remedy += ", or pass activation= to treat it as one of those"
    raise ValueError(
        f"Layer {call.name!r} is followed by {activation.name!r}, but {method.name!r} has a rule "
        f"only for {', '.join(method.activations)}. {remedy}."
    )
