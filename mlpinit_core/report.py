"""What `initialize` says that it did."""

import math
from dataclasses import asdict, dataclass

from ._model.calling import Method
from ._model.facts import Layer
from ._model.layers import foreign_layers
from ._model.planning import Plan
from ._model.registering import unregistered
from ._model.skipping import uncalled
from ._tables import Record, Tabular
from .rules import Draw


@dataclass(frozen=True)
class LayerReport:
    """What one layer got. `Report.layers` holds one for each layer that was set.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_core import initialize
    >>> model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
    >>> first, last = initialize(model, "hyperplane").layers
    >>> first.name, first.fan_in, first.fan_out, first.activation
    ('0', 2, 8, 'tanh')
    >>> first.rule, last.rule
    ('hyperplane', 'pytorch')
    """

    name: str  #: The layer's name, as `model.named_modules()` gives it.
    fan_in: int  #: The number of the layer's inputs.
    fan_out: int  #: The number of the layer's units.
    #: The usual name of its activation, or "custom". It is None for an output layer.
    activation: str | None
    rule: str  #: The name of the rule that drew it. An output layer often has a rule of its own.
    norm: float  #: The root mean square length of the units' weight vectors.


@dataclass(frozen=True, repr=False)
class Report(Tabular):
    """What `initialize` did. It prints as a table, in a terminal and in Jupyter.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_core import initialize
    >>> model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
    >>> _ = model[2].requires_grad_(False)
    >>> report = initialize(model, "xavier")
    >>> [layer.name for layer in report.layers], list(report.skipped)
    (['0'], ['2'])
    """

    method: str  #: The name in `METHODS` of the method that was used.
    layers: tuple[LayerReport, ...]  #: A `LayerReport` for each layer that was set, in order.
    skipped: dict[str, str]  #: A map from the name of each module that was left to the reason.
    notes: tuple[str, ...]  #: Sentences that remark on the data, the layers or the fit.

    def _records(self) -> list[Record]:
        return [asdict(layer) for layer in self.layers]

    def _sentences(self) -> list[str]:
        skipped = [f"Skipped {name}: {reason}." for name, reason in self.skipped.items()]
        return [*skipped, *self.notes]


def make_report(plan: Plan, method: Method) -> Report:
    layers = [_row(plan.layers[name], method, draw) for name, draw in plan.draws.items()]
    skipped = plan.skipped | uncalled(plan.model, plan.trace)
    notes = list(plan.sample.remarks) if plan.sample else []
    ran = (plan.copy.module, plan.trace.tensors) if plan.copy else (plan.model, None)
    notes += filter(None, [unregistered(*ran)])
    if others := foreign_layers(plan.model):
        notes.append(f"Only nn.Linear layers are set, so these keep their weights: {others}.")
    return Report(method.name, tuple(layers), skipped, (*notes, *plan.notes))


def _row(layer: Layer, method: Method, draw: Draw) -> LayerReport:
    return LayerReport(
        name=layer.name,
        fan_in=layer.inputs,
        fan_out=layer.units,
        activation=layer.activation.name if layer.activation else None,
        rule=method.rule_name(layer),
        norm=float(draw.weight.norm()) / math.sqrt(layer.units),
    )
