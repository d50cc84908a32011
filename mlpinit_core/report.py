"""What `initialize` says that it did."""

import math
from dataclasses import asdict, dataclass

from ._model.layers import foreign_layers
from ._model.planning import Plan
from ._model.skipping import unvisited
from ._tables import Record, Tabular
from .methods.layer import Draw, Layer, Start
from .methods.method import Method


@dataclass(frozen=True)
class LayerReport:
    """What one layer got."""

    name: str
    fan_in: int
    fan_out: int
    activation: str | None  #: Its usual name or a short description; None for an output layer.
    rule: str
    norm: float  #: The root mean square length of the units' weight vectors.


@dataclass(frozen=True, repr=False)
class Report(Tabular):
    """The layers that were set, in order; why each other module was skipped; and remarks."""

    method: str
    layers: tuple[LayerReport, ...]
    skipped: dict[str, str]
    notes: tuple[str, ...]

    def _records(self) -> list[Record]:
        return [asdict(layer) for layer in self.layers]

    def _sentences(self) -> list[str]:
        skipped = [f"Skipped {name}: {reason}." for name, reason in self.skipped.items()]
        return [*skipped, *self.notes]


def make_report(plan: Plan, method: Method, start: Start) -> Report:
    wiring = plan.wiring
    layers = [_row(plan.layers[name], method, draw) for name, draw in start.draws.items()]
    skipped = plan.skipped | unvisited(wiring.model, wiring.trace)
    notes = list(wiring.sample.remarks) if wiring.sample else []
    notes += [f"Layer {name}: {draw.note}" for name, draw in start.draws.items() if draw.note]
    if others := foreign_layers(wiring.model):
        notes.append(f"Only nn.Linear layers are set, so these keep their weights: {others}.")
    return Report(method.name, tuple(layers), skipped, (*notes, *start.notes))


def _row(layer: Layer, method: Method, draw: Draw) -> LayerReport:
    return LayerReport(
        name=layer.name,
        fan_in=layer.fan_in,
        fan_out=layer.fan_out,
        activation=layer.activation.name if layer.activation else None,
        rule=method.rule(layer).__name__.replace("_output", " output"),
        norm=float(draw.weight.norm()) / math.sqrt(layer.fan_out),
    )
