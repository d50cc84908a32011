"""Choose the layers to set, and the activation that each is set for. Refuse what cannot be set."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from torch import nn

from .._data.sample import Sample
from .._model.modules import foreign_layers, is_sequential, linear_layers, named_modules
from .._model.signals import LinearCall
from .._model.wiring import Wiring
from .._text import choose, listed
from ..activations import Activation, read_activation
from ..methods import Method
from .facts import Layer

Choice = str | nn.Module


def choose_layers(
    model: nn.Module,
    wiring: Wiring,
    sample: Sample | None,
    method: Method,
    layers: Choice | Iterable[Choice] | None,
    activation: Any,
    output_activation: Any,
) -> tuple[dict[str, Layer], dict[str, str]]:
    """Return the layers to set, and the reason to skip each other one that ran.

    The last three arguments are those of `initialize`.
    """
    calls = [*wiring.calls.values()]
    hidden = read_activation(activation, "activation")
    last = read_activation(output_activation, "output_activation")
    if method.activations and not (sample or hidden or is_sequential(model)):
        raise ValueError(
            "Without x, only a Sequential's activations can be told. Pass x= or activation=."
        )
    skipped = _skipped_layers(model, wiring, _chosen_layers(model, layers))
    activations = _activations(calls, method, hidden, last)
    depth = sum(each is not None for each in activations.values())
    if method.activations and len(calls) > 1 and not depth:
        raise ValueError(
            f"No activation was found after layer {calls[0].name!r}. Add one; or, if there is "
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
            call=call,
            inputs=call.module.in_features,
            units=call.module.out_features,
            activation=_checked(activations[call], call, method),
            source=source,
            is_first=not call.signal.layers,
            is_last=not call.hidden,
            has_bias=call.module.bias is not None,
            after_norm=call.signal.normalised,
            depth=depth,
            dropout=wiring.dropout,
            outputs=calls[-1].module.out_features,
            targets=sample.y if sample else None,
        )

    to_set = {call.name: facts(call) for call in calls if call.name not in skipped}
    if method.is_callers and not any(layer.activation for layer in to_set.values()):
        raise ValueError(
            "A rule sets the layers that have an activation, and none of these has. To name one, "
            "pass activation=, or output_activation= for the last layer."
        )
    return to_set, skipped


def _chosen_layers(model: nn.Module, choices: Choice | Iterable[Choice] | None) -> set[str]:
    """Name the Linear layers in or under the modules that these choices pick."""
    layers = linear_layers(model)
    if choices is None:
        return set(layers)
    if isinstance(choices, str | nn.Module) or not isinstance(choices, Iterable):
        choices = [choices]
    chosen: set[str] = set()
    for choice in choices:
        inside = {inner for module in _picked(model, choice) for inner in module.modules()}
        names = {name for name, layer in layers.items() if layer in inside}
        if not names:
            label = repr(choice) if isinstance(choice, str) else type(choice).__name__
            raise ValueError(
                f"{label} in layers= picks no Linear layer of this model. "
                f"Its layers are {listed(layers)}."
            )
        chosen |= names
    if not chosen:
        raise ValueError("layers= is empty. Name at least one layer, or leave it out.")
    return chosen


def _picked(model: nn.Module, choice: Choice) -> list[nn.Module]:
    if isinstance(choice, nn.Module):
        return [choice]
    if not isinstance(choice, str):
        raise TypeError(f"layers= takes names, patterns or modules, not {choice!r}.")
    modules = named_modules(model)
    # The model's own name is not a name that a pattern such as "m*" is after.
    if choice in modules:
        return [modules[choice]]
    matches = [
        module
        for name, module in modules.items()
        if fnmatchcase(name, choice) and (module is not model or len(modules) == 1)
    ]
    if not matches:
        choose(choice, linear_layers(model), "layer")
    return matches


def _skipped_layers(model: nn.Module, wiring: Wiring, chosen: set[str]) -> dict[str, str]:
    """Return the reason to skip each layer that ran, but must not be written."""
    owners = {
        parameter.data_ptr(): name
        for name, module in named_modules(model).items()
        if name not in chosen
        for parameter in module.parameters(recurse=False)
    }
    reasons = {}
    for name, call in wiring.calls.items():
        addresses = [each.data_ptr() for each in call.module.parameters(recurse=False)]
        if name not in chosen:
            reasons[name] = "not in layers="
        elif not all(parameter.requires_grad for parameter in call.module.parameters()):
            reasons[name] = "frozen"
        elif fault := call.indirection:
            raise ValueError(f"Layer {name!r} {fault}")
        elif tied := [owners[address] for address in addresses if address in owners]:
            reasons[name] = f"tied to {tied[0]}"
        else:
            owners.update(dict.fromkeys(addresses, name))
    if len(reasons) == len(wiring.calls):
        others = foreign_layers(model)
        causes = listed([f"{name} is {reason}" for name, reason in reasons.items()])
        raise ValueError(
            f"No Linear layer that runs on x can be set: {causes}. Choose or unfreeze one."
            + (f" These are not nn.Linear: {others}." if others else "")
        )
    return reasons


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
