"""`diagnose`: measure how a model's layers meet the data, and say what to try."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from .activations import ACTIVATIONS, ACTIVE
from .data import read_sample, unit_warning
from .graph import Visit, linear_layers
from .tables import Tabular
from .tracing import Tracer, isolated, model_input


@dataclass(frozen=True)
class LayerDiagnosis:
    """One layer's measurements."""

    name: str
    activation: str | None
    mean: float  #: of the pre-activations, pooled over rows and units
    std: float  #: likewise
    saturated: float | None  #: share of pre-activations outside the active region; sigmoid and tanh only
    dead: float | None  #: share of units that no row turns on; ReLU only
    spread: float  #: the median unit's deviation over the rows, after its activation
    cutting: float  #: share of hyperplanes with rows on both sides
    gradient_ratio: float  #: the gradient's norm at this layer's output over that at the last hidden layer's
    spreads: Tensor = field(repr=False, compare=False)  #: each unit's deviation
    preactivations: Tensor = field(repr=False, compare=False)  #: ``[rows, units]``, for up to 1000 rows


@dataclass(frozen=True, repr=False)
class Diagnosis(Tabular):
    """The layers in the order they run, remarks, and a sentence on what is wrong and what to try."""

    layers: tuple[LayerDiagnosis, ...]
    notes: tuple[str, ...]
    advice: str

    def _table(self) -> tuple[list[dict[str, object]], list[str]]:
        shown = [column.name for column in fields(LayerDiagnosis) if column.repr]
        return [{name: getattr(layer, name) for name in shown} for layer in self.layers], [*self.notes, self.advice]


def diagnose(model: nn.Module, x: Any) -> Diagnosis:
    """Measure each `nn.Linear` layer on the rows `x`, read as `initialize` reads them. The model is not changed.

    Gradients are those of a fixed random error at the outputs, so no targets are needed.
    """
    names = linear_layers(model).values()
    with isolated(0) as generator:
        sample = read_sample(x, None, generator)
        tracer, inputs = Tracer(model, record=True), model_input(model, sample.x)
        with torch.enable_grad():
            visits = tracer.run(inputs)
        if not visits:
            raise ValueError("No Linear layer was called on x, so there is nothing to measure.")
        norms = _gradient_norms(visits, tracer.output, generator)
        hidden = [visit for visit in visits if visit.hidden] or visits
        layers = {visit: _measure(visit, float(norms[visit] / norms[hidden[-1]])) for visit in visits}
    missed = [f"Layer {name} was never called." for name in names if name not in tracer.visits]
    notes = filter(None, [sample.note, unit_warning(inputs), *missed])
    return Diagnosis(tuple(layers.values()), tuple(notes), _advice([layers[visit] for visit in hidden]))


def _gradient_norms(visits: list[Visit], output: Any, generator: torch.Generator) -> dict[Visit, Tensor]:
    outputs = [leaf for leaf in tree_leaves(output) if isinstance(leaf, Tensor) and leaf.requires_grad]
    if not outputs:
        raise ValueError("No gradient flows back from the model's output. Return a tensor that is not detached.")
    errors = [torch.randn(out.shape, generator=generator, dtype=out.dtype) for out in outputs]
    at = [visit.output for visit in visits if visit.output is not None]
    gradients = torch.autograd.grad(outputs, at, errors, materialize_grads=True)
    return {visit: gradient.norm() for visit, gradient in zip(visits, gradients, strict=True)}


def _measure(visit: Visit, gradient_ratio: float) -> LayerDiagnosis:
    assert visit.output is not None
    units = visit.module.out_features
    t = visit.preactivation
    if t is None or t.shape != visit.output.shape:  # no known activation, or rearranged on its way to one
        t = visit.output.detach()
    t, known = t.reshape(-1, units), ACTIVATIONS.get(visit.activation or "")
    spreads = (known.function(t) if known else t).std(0, correction=0)
    return LayerDiagnosis(
        name=visit.name,
        activation=visit.activation,
        mean=float(t.mean()),
        std=float(t.std(correction=0)),
        saturated=_share(t.abs() > ACTIVE * known.squash) if known and known.squash else None,
        dead=_share(t.amax(0) <= 0) if visit.activation == "relu" else None,
        spread=float(spreads.median()),
        cutting=_share((t.amin(0) < 0) & (t.amax(0) > 0)),
        gradient_ratio=gradient_ratio,
        spreads=spreads,
        preactivations=t[:: math.ceil(len(t) / 1000)].clone(),
    )


def _share(mask: Tensor) -> float:
    return float(mask.double().mean())


def _advice(hidden: list[LayerDiagnosis]) -> str:
    """The most serious fault first. The thresholds are rules of thumb."""
    known = all(layer.activation in (*ACTIVATIONS, None) for layer in hidden)
    deep = "'critical'" if known else "'he'"
    cure = deep if len(hidden) > 5 or not known else "'anchored'"
    for layer in hidden:
        if not math.isfinite(layer.std):
            return f"Layer {layer.name} gives values that are not finite. Try {cure}."
        if (layer.saturated or 0) > 0.25:
            return f"Layer {layer.name} is saturated: {layer.saturated:.0%} of its values pass no gradient. Try {cure}."
        if (layer.dead or 0) > 0.25:
            return f"Layer {layer.name} has {layer.dead:.0%} dead units. Try {cure}."
    first = hidden[0]
    if math.isnan(first.gradient_ratio):
        return "No gradient reaches the hidden layers. Check for detach or no_grad in the model."
    if not 0.01 < first.gradient_ratio < 100:
        fate = "explodes" if first.gradient_ratio > 1 else "vanishes"
        return f"The gradient {fate}: layer {first.name} gets {first.gradient_ratio:.1g} times the last's. Try {deep}."
    for layer in hidden:
        if layer.spread < 0.02:
            return f"The units of layer {layer.name} are nearly constant over the rows. Try {cure}."
        if layer.cutting < 0.5 and layer.activation in ACTIVATIONS:
            return f"Only {layer.cutting:.0%} of the hyperplanes of layer {layer.name} cut the data. Try {cure}."
    return "Nothing looks wrong: the units are active and vary over the rows, and the gradient is level."
