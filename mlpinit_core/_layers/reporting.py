"""What `initialize` tells its caller: remarks on each draw, and the report."""

import math
import warnings
from collections.abc import Iterator

from .._model.modules import foreign_layers, unregistered
from .._model.wiring import uncalled
from ..baselines import pytorch, siren
from ..methods import Method
from ..report import LayerReport, Report
from ..rules import DEVIATION, Draw, paper_data
from .draft import Draft
from .facts import Layer

_NEAR_POLE = 0.1  # `paper_data`'s denominator, over its constant term
_FEW_ROWS = 10  # as after long sequences are pooled
_UNREACHED = "no row reached it once the layers before it were drawn"


def remarks(method: Method, layer: Layer, draw: Draw) -> Iterator[str]:
    """Say what the caller should know of a draw. Refuse one that needs a bias in vain."""
    is_left_to_pytorch = not layer.activation and method.output_rule is pytorch
    if method.needs_bias and draw.bias.any() and not (layer.has_bias or is_left_to_pytorch):
        if not layer.call.normalised:
            raise ValueError(
                f"Layer {layer.name!r} has no bias, which {method.name!r} needs. "
                "Add one, or use 'xavier'."
            )
        yield "it has no bias; the normalisation after it does the centring."
    norm = float(draw.weight[0].norm())
    is_huge = norm >= DEVIATION**2 / (_NEAR_POLE * layer.inputs / 12)
    if method.rule is paper_data and is_huge and not is_left_to_pytorch:
        note = f"the inputs are near the pole of 'paper_data', so the weights have norm {norm:.3g}."
        warnings.warn(f"Layer {layer.name}: {note} Try 'anchored'.", RuntimeWarning, stacklevel=1)
        yield note
    elif method.rule is siren and layer.is_first and not layer.sine:
        yield "'siren' is meant for sine units, and these are not."
    elif method.needs_x and layer.rows is not None and len(layer.rows) < _FEW_ROWS:
        yield f"only {len(layer.rows)} rows reach it, which are too few to scale it well."


def make_report(draft: Draft, method: Method) -> Report:
    """Say what each layer gets, and what is left alone."""
    layers = [_row(method, draft.layers[name], draw) for name, draw in draft.draws.items()]
    unreached = {name: _UNREACHED for name in draft.layers if name not in draft.draws}
    skipped = draft.skipped | unreached | uncalled(draft.model, draft.wiring)
    notes = list(draft.sample.remarks) if draft.sample else []
    ran = (draft.copy.module, draft.wiring.tensors) if draft.copy else (draft.model, None)
    if strays := unregistered(*ran):
        notes.append(strays)
    if others := foreign_layers(draft.model):
        notes.append(f"Only nn.Linear layers are set, so these keep their weights: {others}.")
    return Report(method.name, tuple(layers), skipped, (*notes, *draft.notes))


def _row(method: Method, layer: Layer, draw: Draw) -> LayerReport:
    return LayerReport(
        name=layer.name,
        fan_in=layer.inputs,
        fan_out=layer.units,
        activation=layer.activation.name if layer.activation else None,
        rule=_rule_name(method, layer),
        norm=float(draw.weight.norm()) / math.sqrt(layer.units),
    )


def _rule_name(method: Method, layer: Layer) -> str:
    """Name the method, or the rule that it has for layers without an activation."""
    if layer.activation or not method.output_rule:
        return method.name
    return "pytorch" if method.output_rule is pytorch else f"{method.name} output"
