"""From measurements to faults: what is wrong, where it shows, and why."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .measurements import Examination, Vitals


@dataclass(frozen=True)
class Fault:
    """One thing that will hinder training."""

    kind: str  #: A few fixed words, such as "dead"; the manual lists them.
    layer: str | None  #: The Linear layer at whose output it shows; None for the whole network.
    text: str  #: What was measured, and its cause.


@dataclass(frozen=True)
class Thresholds:
    """Set on half of the zoo in `benchmarks/calibration.py`, and tested on the other half."""

    saturated: float = 0.5  # the share of a layer's values
    dead: float = 0.9  # the share of a layer's units
    signal: float = 0.01  # the least share of the inputs' spread that must reach an output layer
    output: float = 10.0  # the largest root mean square of the outputs
    roughness: float = 10.0


#: No initializer mends these; their texts say what does.
STRUCTURAL = ("constant output", "linear", "no gradient")
_MOSTLY = 0.5
_VANISHED = 0.01  # a gradient ratio
# Units need vary no more than small inputs do. Below this, the inputs themselves are too small.
_LEAST_INPUT_SPREAD = 0.02

Finder = Callable[[Examination, Thresholds], Iterator[Fault]]


def find_faults(found: Examination, limits: Thresholds | None = None) -> tuple[Fault, ...]:
    """The worst first. A fault that only follows from a worse one is left out."""
    limits = limits or Thresholds()

    def of(*finders: Finder) -> list[Fault]:
        return [fault for finder in finders for fault in finder(found, limits)]

    if broken := of(_not_finite):
        return tuple(broken)
    blockages = of(_softmax_of_one, _dead, _saturated)
    lost = blockages or of(_lost_signal) or of(_constant_output) or of(_no_gradient)
    return (*lost, *of(_linear, _identical, _large_output), *([] if lost else of(_rough)))


def _worst_placed(found: Examination, is_faulty: Callable[[Vitals], object]) -> list[Vitals]:
    """The first hidden layer that is faulty, and each such output layer."""
    faulty = [layer for layer in found.layers.values() if is_faulty(layer)]
    hidden = [layer for layer in faulty if layer.visit.hidden]
    return hidden[:1] + [layer for layer in faulty if not layer.visit.hidden]


def _called(layer: Vitals) -> str:
    return f"{'layer' if layer.visit.hidden else 'the output layer'} {layer.visit.name}"


def _fault(kind: str, layer: Vitals, text: str) -> Fault:
    return Fault(kind, layer.visit.name, text[0].upper() + text[1:])


def _not_finite(found: Examination, _: Thresholds) -> Iterator[Fault]:
    for layer in [layer for layer in found.layers.values() if not layer.finite][:1]:
        own = layer.visit.module.named_parameters()
        spoiled = [name for name, parameter in own if not parameter.isfinite().all()]
        cause = f"its {spoiled[0]} holds" if spoiled else "the steps before it give"
        text = f"{_called(layer)} gives values that are not finite: {cause} a NaN or an infinity."
        yield _fault("not finite", layer, text)
        return
    if not math.isfinite(found.output_size):
        text = "The output is not finite: a step after the last layer gives a NaN or an infinity."
        yield Fault("not finite", [*found.layers][-1], text)


def _softmax_of_one(found: Examination, _: Thresholds) -> Iterator[Fault]:
    for layer in found.layers.values():
        visit = layer.visit
        if visit.module.out_features == 1 and visit.meets_softmax and not layer.has_gradient:
            yield _fault(
                "constant output",
                layer,
                f"the output is constant: a softmax over the one value of {_called(layer)} is "
                "always 1. Remove the softmax; for a probability, use a sigmoid or two outputs.",
            )


def _dead(found: Examination, limits: Thresholds) -> Iterator[Fault]:
    for layer in _worst_placed(found, lambda layer: (layer.measured.dead or 0) > limits.dead):
        measured = layer.measured
        yield _fault(
            "dead",
            layer,
            f"{_called(layer)} has {measured.dead:.0%} dead units: its values, of mean "
            f"{measured.mean:.3g}, never turn its {measured.activation} on.{_bias_remark(layer)}",
        )


def _saturated(found: Examination, limits: Thresholds) -> Iterator[Fault]:
    def is_saturated(layer: Vitals) -> bool:
        return (layer.measured.saturated or 0) > limits.saturated

    for layer in _worst_placed(found, is_saturated):
        measured = layer.measured
        size = math.hypot(measured.mean, measured.std)
        yield _fault(
            "saturated",
            layer,
            f"{_called(layer)} is saturated: its values are of size {size:.3g}, so that "
            f"{measured.saturated:.0%} lie where its {measured.activation} is flat."
            f"{_bias_remark(layer)}",
        )


def _bias_remark(layer: Vitals) -> str:
    bias = layer.visit.module.bias
    if bias is None or float(bias.abs().mean()) <= layer.size:
        return ""
    return f" The cause is its bias, of size {float(bias.abs().mean()):.3g}."


def signal_shares(found: Examination) -> dict[str, float]:
    """How much each layer's inputs vary, against the model's."""
    first = [layer.incoming for layer in found.layers.values() if not layer.visit.signal.layers]
    given = min(max([_LEAST_INPUT_SPREAD, *first]), 1)
    return {name: layer.incoming / given for name, layer in found.layers.items()}


def _lost_signal(found: Examination, limits: Thresholds) -> Iterator[Fault]:
    shares = signal_shares(found)
    starved = [
        layer.visit
        for name, layer in found.layers.items()
        if not layer.visit.hidden and layer.visit.signal.layers and shares[name] < limits.signal
    ]
    if not starved:
        return
    # Walk back to the layer that the signal still reached.
    visit = starved[0]
    places = {name: place for place, name in enumerate(found.layers)}
    while visit.signal.layers and shares[visit.name] < limits.signal:
        visit = max(visit.signal.layers, key=lambda earlier: places[earlier.name])
    layer = found.layers[visit.name]
    reaching = f"{shares[starved[0].name]:.1g} of the inputs' spread reaches the output layer"
    first = next(iter(found.layers.values()))
    if first.measured.gradient_ratio < _VANISHED:
        yield _fault(
            "vanishing gradient",
            first,
            f"the gradient vanishes: {_called(first)} gets {first.measured.gradient_ratio:.1g} "
            f"times the last hidden layer's. Each layer shrinks what varies, so {reaching}.",
        )
    yield _fault(
        "constant units",
        layer,
        f"the units of {_called(layer)} are nearly constant over the rows, and {reaching}.",
    )


def _constant_output(found: Examination, _: Thresholds) -> Iterator[Fault]:
    if not found.output_varies:
        last = [*found.layers.values()][-1]
        yield _fault(
            "constant output",
            last,
            f"the output is constant over the rows. Check the steps after {_called(last)}: "
            "a clamp, or a normalisation of one value, can do that.",
        )


def _no_gradient(found: Examination, _: Thresholds) -> Iterator[Fault]:
    hidden = [layer for layer in found.layers.values() if layer.visit.hidden]
    trained = [layer for layer in hidden if layer.visit.module.weight.requires_grad]
    if trained and not any(layer.has_gradient for layer in trained):
        text = (
            "No gradient reaches the hidden layers. Check the model for detach, no_grad, "
            "or a step such as sign that has no slope."
        )
        yield _fault("no gradient", trained[-1], text)


def _linear(found: Examination, _: Thresholds) -> Iterator[Fault]:
    if found.is_linear:
        text = (
            "The whole network is linear: no activation stands between its layers, so they do "
            "no more than one would. Add an activation, such as nn.GELU(), between them."
        )
        yield Fault("linear", None, text)


def _identical(found: Examination, _: Thresholds) -> Iterator[Fault]:
    for layer in _worst_placed(found, lambda layer: layer.alike > _MOSTLY):
        yield _fault(
            "identical units",
            layer,
            f"{_called(layer)} has identical units: {layer.alike:.0%} share their weights, in and "
            "out, with another, so training cannot part them.",
        )


def output_size(found: Examination, layer: Vitals) -> float:
    """What counts is what the loss sees: the model's output, or a softmax's inputs."""
    if layer.visit.hidden:
        return 0
    return layer.size if layer.visit.meets_softmax else min(layer.size, found.output_size)


def _large_output(found: Examination, limits: Thresholds) -> Iterator[Fault]:
    for layer in _worst_placed(found, lambda layer: output_size(found, layer) > limits.output):
        yield _fault(
            "large output",
            layer,
            f"{_called(layer)} gives large outputs, of size {layer.size:.3g}. Unless the targets "
            "are as large, training must first undo them.",
        )


def _rough(found: Examination, limits: Thresholds) -> Iterator[Fault]:
    for layer in _worst_placed(found, lambda layer: layer.roughness > limits.roughness)[:1]:
        yield _fault(
            "exploding gradient",
            layer,
            f"the gradient explodes: at {_called(layer)} it is {layer.roughness:.2g} times what a "
            "smooth network's would be, because the later layers magnify every small change.",
        )
