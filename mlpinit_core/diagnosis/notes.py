"""What is worth knowing about a model, but need not be a fault."""

import math
from collections.abc import Iterator

from torch import nn

from .._text import listed
from .faults import Fault, weak_signal
from .measurements import Measurements
from .probes import Findings

_FEW_UNITS = 3


def notes_on(
    model: nn.Module, found: Measurements, wiring: Findings, faults: tuple[Fault, ...]
) -> Iterator[str]:
    yield from found.notes
    yield from _narrow_layers(found)
    yield from _repeated_layers(model, found)
    if waking := [name for name in found.zero_initialized if name not in wiring.stuck]:
        yield f"These start at zero, and were judged as after one step: {listed(waking)}."
    if faults:
        return  # the rest would only follow from those
    yield from wiring.notes
    if stuck := [name for name in wiring.stuck if not name.endswith("bias")]:
        yield f"No gradient from the outputs reaches these, now or after a step: {listed(stuck)}."
    if frozen := [name for name, each in model.named_parameters() if not each.requires_grad]:
        yield f"These are frozen, and will not train: {listed(frozen)}."
    if not found.zero_initialized:
        yield from _weak_signal(found)
        yield from _slow_sines(found)


def _narrow_layers(found: Measurements) -> Iterator[str]:
    for name, layer in found.layers.items():
        width = layer.call.module.out_features
        if layer.call.hidden and layer.measured.dead is not None and width <= _FEW_UNITS:
            yield (
                f"Layer {name} has a width of only {width}, and a {layer.measured.activation} unit "
                "that turns off for every row stays off. So whether it trains is partly luck. "
                "Widen it, or give it another activation."
            )


def _repeated_layers(model: nn.Module, found: Measurements) -> Iterator[str]:
    """Name the layers that stand in several places of a list, which is often not meant."""
    places = list(model.named_modules(remove_duplicate=False))
    for name, layer in found.layers.items():
        if layer.call.count > 1:
            own = [place for place, module in places if module is layer.call.module]
            if len(own) > 1:
                yield (
                    f"Layer {name} stands in {len(own)} places ({listed(own)}), which share its "
                    "weights. If that is not meant, build each anew: [layer] * n repeats one layer."
                )


def _weak_signal(found: Measurements) -> Iterator[str]:
    if (share := weak_signal(found)) is not None:
        yield (
            f"Only {share:.1g} of the inputs' spread reaches the output layer. "
            "Adam usually recovers from that; plain SGD will be slow to start."
        )


def _slow_sines(found: Measurements) -> Iterator[str]:
    """Remark on sines that turn slowly. Only the targets could say whether that is a fault."""
    name, first = next(iter(found.layers.items()))
    activation = first.call.activation
    if first.is_periodic and activation and first.size < math.pi * activation.deviation:
        yield (
            f"The sines of layer {name} turn about once over the rows, or less. That suits a "
            "smooth target. For fine detail, as in an image, use initialize(model, x=x, y=y)."
        )
