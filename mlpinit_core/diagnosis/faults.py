"""From measurements to faults: what is wrong, where it shows, and why."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .._model.signals import LinearCall
from .measurements import LayerStats, Measurements, rms


@dataclass(frozen=True)
class Fault:
    """One thing that will hinder training. `Diagnosis.faults` holds them.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_core import diagnose
    >>> model = nn.Sequential(nn.Linear(4, 32), nn.Linear(32, 1))
    >>> fault = diagnose(model, torch.randn(400, 4)).faults[0]
    >>> fault.kind, fault.layer
    ('linear', None)
    """

    kind: str  #: A few fixed words that name the fault, such as "dead". The manual lists them.
    #: The name of the Linear layer at whose output it shows, or None for the whole network.
    layer: str | None
    text: str  #: A sentence or two on what was measured, and on its cause.


#: No initializer mends these; their texts say what does.
STRUCTURAL = (
    *("constant output", "linear", "no gradient", "stuck at zero"),
    *("unregistered weights", "zero derivative", "mixed rows", "far value"),
)

# Set on half of the zoo of `benchmarks/calibration.py`, and tested on its other half.
_MAX_SATURATED = 0.6  # of a layer's values
_MAX_DEAD = 0.8  # of a hidden layer's units
_MAX_ALIKE = 0.5  # of a layer's units
_MIN_SIGNAL = 2e-7  # of the inputs' spread, at the output layer; Adam recovers from more
_MIN_PASSED_ON = 0.02  # of what varies, by a layer whose units also give a constant
_MAX_OUTPUT = 3.5  # times the targets' size, which without y is taken to be 1
_MAX_TARGETS = 30  # times the size of the output layer's weights
_MAX_ROUGHNESS = 20
_MAX_ROUGH_OUTPUT = 8  # roughness times the output's size: a large rough output is slow to undo

# Steep units, such as `aligned` gives, are flat on most rows. They are sound if they are at most so
# many times as steep as usual, are spread over the rows, and keep neighbouring rows close.
_MAX_STEEPNESS = 15
_SPREAD_OVER_ROWS = (0.3, 1.4)  # deviations from the rows' mean to the median hyperplane
_MAX_STEP = 0.5

_WEAK_SIGNAL = 0.01  # a signal or a gradient ratio under this is too small for plain SGD
# Units need vary no more than small inputs do. Below this, the inputs themselves are too small.
_MIN_INPUT_SPREAD = 0.02

Finder = Callable[[Measurements], Iterator[Fault]]


def find_faults(found: Measurements) -> tuple[Fault, ...]:
    """Return the faults, the worst first, but none that only follows from a worse one."""

    def of(*finders: Finder) -> list[Fault]:
        return [fault for finder in finders for fault in finder(found)]

    if broken := of(_not_finite):
        return tuple(broken)
    blockages = (
        of(_softmax_of_one, _dead, _saturated)
        or of(_lost_signal)
        or of(_offset_dominates_signal)
        or of(_constant_output)
        or of(_no_gradient)
    )
    others = of(_linear, _identical, _large_output, _off_target)
    return (*blockages, *others) if blockages else (*others, *(of(_rough) or of(_aliased)))


def weak_signal(found: Measurements) -> float | None:
    """Return the share of the inputs' spread that reaches the output layer, if it is small."""
    share = min(_final_shares(found).values(), default=1)
    return share if share < _WEAK_SIGNAL else None


def _worst_placed(
    found: Measurements, is_faulty: Callable[[LayerStats], object]
) -> list[LayerStats]:
    """Return the first hidden layer that is faulty, and each such output layer."""
    faulty = [layer for layer in found.layers.values() if is_faulty(layer)]
    hidden = [layer for layer in faulty if layer.call.hidden]
    return hidden[:1] + [layer for layer in faulty if not layer.call.hidden]


def _called(layer: LayerStats) -> str:
    return f"{'layer' if layer.call.hidden else 'the output layer'} {layer.call.name}"


def _fault(kind: str, layer: LayerStats, text: str) -> Fault:
    return Fault(kind, layer.call.name, text[0].upper() + text[1:])


def _not_finite(found: Measurements) -> Iterator[Fault]:
    for layer in [layer for layer in found.layers.values() if not layer.finite][:1]:
        own = layer.call.module.named_parameters()
        spoiled = [name for name, parameter in own if not parameter.isfinite().all()]
        cause = f"its {spoiled[0]} holds" if spoiled else "the steps before it give"
        text = f"{_called(layer)} gives values that are not finite: {cause} a NaN or an infinity."
        yield _fault("not finite", layer, text)
        return
    if not math.isfinite(found.output_spread):
        text = "The output is not finite: a step after the last layer gives a NaN or an infinity."
        yield Fault("not finite", [*found.layers][-1], text)


def _softmax_of_one(found: Measurements) -> Iterator[Fault]:
    for layer in found.layers.values():
        call = layer.call
        if call.module.out_features == 1 and call.meets_softmax and not layer.has_gradient:
            yield _fault(
                "constant output",
                layer,
                f"the output is constant: a softmax over the one value of {_called(layer)} is "
                "always 1. Remove the softmax; for a probability, use a sigmoid or two outputs.",
            )


def _dead(found: Measurements) -> Iterator[Fault]:
    def is_dead(layer: LayerStats) -> bool:
        """Whether too many units are dead. Others can stand in for any but an output."""
        most = _MAX_DEAD if layer.call.hidden else 0
        return (layer.measured.dead or 0) > most and not _belongs_on_flat(found, layer)

    for layer in _worst_placed(found, is_dead):
        measured = layer.measured
        yield _fault(
            "dead",
            layer,
            f"{_called(layer)} has {measured.dead:.0%} dead units: its values, of mean "
            f"{measured.mean:.3g}, never turn its {measured.activation} on.{_bias_remark(layer)}",
        )


def _saturated(found: Measurements) -> Iterator[Fault]:
    def is_saturated(layer: LayerStats) -> bool:
        is_flat = (layer.measured.saturated or 0) > _MAX_SATURATED
        return is_flat and not (_is_steep(layer) or _belongs_on_flat(found, layer))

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


def _belongs_on_flat(found: Measurements, layer: LayerStats) -> bool:
    """Whether the targets ask an output to be nearly flat, as a rare label asks a sigmoid."""
    sums = found.wanted.sums.get(layer.call.name) if found.wanted else None
    if sums is None or layer.call.activation is None:
        return False
    low, high = layer.call.activation.active
    return bool(((sums < low) | (sums > high)).any())


def _is_steep(layer: LayerStats) -> bool:
    assert layer.call.activation
    is_moderate = layer.measured.std < _MAX_STEEPNESS * layer.call.activation.deviation
    nearest, farthest = _SPREAD_OVER_ROWS
    is_spread = nearest < float((layer.means / layer.deviations).abs().median()) < farthest
    return is_moderate and is_spread and 0 < layer.step < _MAX_STEP


def _bias_size(layer: LayerStats) -> float:
    bias = layer.call.module.bias
    return 0 if bias is None else float(bias.abs().mean())


def _bias_remark(layer: LayerStats) -> str:
    size = _bias_size(layer)
    return f" The cause is its bias, of size {size:.3g}." if size > max(layer.size, 1) else ""


def _shares(found: Measurements) -> dict[LinearCall, float]:
    """Return how much each layer's inputs vary, against the model's."""
    layers = found.layers.values()
    given = [layer.incoming for layer in layers if not layer.call.signal.layers]
    reference = min(max([_MIN_INPUT_SPREAD, *given]), 1)
    return {layer.call: layer.incoming / reference for layer in layers}


def _final_shares(found: Measurements) -> dict[LinearCall, float]:
    shares = _shares(found).items()
    return {call: share for call, share in shares if call.signal.layers and not call.hidden}


def _lost_signal(found: Measurements) -> Iterator[Fault]:
    starved = [call for call, share in _final_shares(found).items() if share < _MIN_SIGNAL]
    if not starved:
        return
    shares = _shares(found)
    reaching = f"{shares[starved[0]]:.1g} of the inputs' spread reaches the output layer"
    first = next(iter(found.layers.values()))
    if first.measured.gradient_ratio < _WEAK_SIGNAL:
        yield _fault(
            "vanishing gradient",
            first,
            f"the gradient vanishes: {_called(first)} gets {first.measured.gradient_ratio:.1g} "
            "times the last hidden layer's, because the layers between shrink every change.",
        )
    layer = found.layers[_last_reached(starved[0], shares).name]
    text = f"the units of {_called(layer)} are nearly constant over the rows, and {reaching}."
    yield _fault("constant units", layer, text)


def _last_reached(call: LinearCall, shares: dict[LinearCall, float]) -> LinearCall:
    """Walk back from this layer to the one that the signal still reached."""
    places = {each: place for place, each in enumerate(shares)}
    while call.signal.layers and shares[call] < _WEAK_SIGNAL:
        call = max(call.signal.layers, key=places.__getitem__)
    return call


def _offset_dominates_signal(found: Measurements) -> Iterator[Fault]:
    """Find the layers whose units give a constant that drowns their signal.

    A sigmoid gives ½ whatever comes in, and a small signal is slow to stand out from that.
    """

    def is_dominated(layer: LayerStats) -> bool:
        call = layer.call
        gives_constant = call.hidden and call.activation and call.activation.at_zero
        is_faint = layer.measured.spread < _MIN_PASSED_ON * min(layer.incoming, 1)
        return bool(gives_constant) and is_faint and weak_signal(found) is not None

    for layer in _worst_placed(found, is_dominated):
        yield _fault(
            "constant units",
            layer,
            f"the units of {_called(layer)} are nearly constant: they vary by "
            f"{layer.measured.spread:.1g} over the rows, where its inputs vary by "
            f"{layer.incoming:.1g}.{_bias_remark(layer) or ' Its weights are too small.'}",
        )


def _constant_output(found: Measurements) -> Iterator[Fault]:
    if not found.output_varies:
        last = [*found.layers.values()][-1]
        yield _fault(
            "constant output",
            last,
            f"the output is constant over the rows. Check the steps after {_called(last)}: "
            "a clamp, or a normalisation of one value, can do that.",
        )


def _no_gradient(found: Measurements) -> Iterator[Fault]:
    hidden = [layer for layer in found.layers.values() if layer.call.hidden]
    trained = [layer for layer in hidden if layer.call.module.weight.requires_grad]
    if trained and not any(layer.has_gradient for layer in trained):
        text = (
            "No gradient reaches the hidden layers. Check the model for detach, no_grad, "
            "or a step such as sign that has no slope."
        )
        yield _fault("no gradient", trained[-1], text)


def _linear(found: Measurements) -> Iterator[Fault]:
    if found.is_linear:
        text = (
            "The whole network is linear: no activation stands between its layers, so they do "
            "no more than one would. Add an activation, such as nn.GELU(), between them."
        )
        yield Fault("linear", None, text)


def _identical(found: Measurements) -> Iterator[Fault]:
    for layer in _worst_placed(found, lambda layer: layer.alike > _MAX_ALIKE):
        yield _fault(
            "identical units",
            layer,
            f"{_called(layer)} has identical units: {layer.alike:.0%} share their weights, in and "
            "out, with another, so training cannot part them.",
        )


def _output_size(found: Measurements, layer: LayerStats) -> float:
    """Return how much an output layer varies over the rows, over the targets' size."""
    if layer.call.hidden:
        return 0
    if found.wanted and layer.call.name in found.wanted.sizes:
        return rms(layer.deviations / found.wanted.sizes[layer.call.name])
    size = rms(layer.deviations)
    return size if layer.call.meets_softmax else min(size, found.output_spread)


def _large_output(found: Measurements) -> Iterator[Fault]:
    for layer in _worst_placed(found, lambda layer: _output_size(found, layer) > _MAX_OUTPUT):
        size = f"{_output_size(found, layer):.3g}"
        text = f"of size {size}. Unless the targets are as large, training"
        if found.wanted:
            text = f"{size} times the size that suits y. Training"
        text = f"{_called(layer)} gives large outputs, {text} must first undo them."
        yield _fault("large output", layer, text)


def _off_target(found: Measurements) -> Iterator[Fault]:
    """Find the output layers that start far from the targets' mean, or far below their size."""
    if not found.wanted:
        return
    for name, sums in found.wanted.sums.items():
        layer, sizes = found.layers[name], found.wanted.sizes[name]
        offset = rms((layer.means - sums) / sizes)
        if offset > _MAX_OUTPUT and found.is_behind_constant:  # a mixture has many best constants
            yield _fault(
                "off target",
                layer,
                f"{_called(layer)} starts {offset:.3g} times the targets' size away from the best "
                f"constant: its mean is {layer.means.mean():.3g}, and should be {sums.mean():.3g}.",
            )
        lengths = layer.call.module.weight.detach().cpu().double().norm(dim=1)
        if rms(sizes / lengths.maximum(layer.deviations).clamp(min=1)) > _MAX_TARGETS:
            yield _fault(
                "small output",
                layer,
                f"{_called(layer)} has weights of length {rms(lengths):.2g}, for targets of size "
                f"{rms(sizes):.3g}. Training must first grow them.",
            )


def _rough(found: Measurements) -> Iterator[Fault]:
    size = max(_output_size(found, layer) for layer in found.layers.values())

    def is_rough(layer: LayerStats) -> bool:
        is_large_too = size <= _MAX_OUTPUT and layer.roughness * size > _MAX_ROUGH_OUTPUT
        return layer.roughness > _MAX_ROUGHNESS or is_large_too

    for layer in _worst_placed(found, is_rough)[:1]:
        yield _fault(
            "exploding gradient",
            layer,
            f"the gradient explodes: at {_called(layer)} it is {layer.roughness:.2g} times what a "
            "smooth network's would be, because the later layers magnify every small change.",
        )


def _aliased(found: Measurements) -> Iterator[Fault]:
    """Find the sine layers that turn too fast for the rows.

    Nyquist's limit: samples over half a turn apart say nothing of what lies between.
    """
    for layer in _worst_placed(found, lambda layer: layer.is_periodic and layer.step > math.pi):
        yield _fault(
            "aliased",
            layer,
            f"the sines of {_called(layer)} turn by {layer.step:.2g} radians between "
            "neighbouring rows, so the network can learn the rows but nothing between them.",
        )
