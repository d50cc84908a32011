"""What `initialize` says that it did."""

from dataclasses import asdict, dataclass

from ._text import Record, Tabular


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
