"""A model's new weights, from their first draw until they are written."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from torch import Tensor, nn

from .._data.sample import Sample
from .._losses import Score
from .._model.copying import ModelCopy
from .._model.wiring import Wiring
from ..rules import Draw
from .facts import Layer


@dataclass
class Draft:
    """What is known of a model, and the weights drawn for it. The model itself is unchanged."""

    model: nn.Module
    sample: Sample | None  # of the caller's rows, if there are any
    copy: ModelCopy | None  # without rows there is none to run
    wiring: Wiring
    loss: str | Score | None
    layers: dict[str, Layer]  # those to set, in the order they run
    skipped: dict[str, str]  # the reason for each other one that ran
    draws: dict[str, Draw] = field(default_factory=dict)  # each layer's new weight and bias
    buffers: dict[str, Tensor] = field(default_factory=dict)  # batch norms' values, for "fitted"
    notes: list[str] = field(default_factory=list)  # for the report

    def draw_each(self, draw: Callable[[Layer], Draw]) -> None:
        """Keep what `draw` gives for each layer, during one forward pass of the copy."""
        copy, sample = self.copy, self.sample
        if not (copy and sample):
            self.draws = {name: draw(layer) for name, layer in self.layers.items()}
            return

        def just_before(name: str, rows: Tensor) -> None:
            if name in self.layers:
                self.draws[name] = draw(replace(self.layers[name], rows=rows))
                copy.load(name, self.draws[name])

        copy.observe(sample.x, just_before)
