"""Run a copy of a model forward and back, and measure each layer. Nothing is judged here."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from .._data.columns import as_matrix, find_markers
from .._data.inputs import Inputs
from .._model.copying import ModelCopy
from .._model.gradients import Gradients, differentiable_outputs, gradients
from .._model.modules import foreign_layers, linear_layers
from .._model.signals import LinearCall
from .._model.wiring import Wiring, trace, uncalled
from .._network_steps.constant import Constant
from .._text import listed

_KEPT_ROWS = 1000
_NEIGHBOUR_ROWS = 100
_BINS = 30
_SPREAD_QUANTILE = 0.9  # a layer carries a signal if a tenth of its units do
FIRST_STEP = 1e-3  # how far Adam's usual rate moves each weight at once


@dataclass(frozen=True)
class LayerDiagnosis:
    """One layer's measurements. `Diagnosis.layers` holds one for each Linear layer.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_core import diagnose
    >>> model = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 1))
    >>> _ = nn.init.constant_(model[0].bias, -20)
    >>> layer = diagnose(model, torch.randn(400, 4)).layers[0]
    >>> layer.activation, layer.dead, layer.cutting, layer.preactivations.shape
    ('relu', 1.0, 0.0, torch.Size([400, 32]))
    """

    name: str  #: The layer's name, as `model.named_modules()` gives it.
    #: The usual name of its activation, or "custom". It is None if there is none.
    activation: str | None
    mean: float  #: The mean of the pre-activations, pooled over rows and units.
    std: float  #: The standard deviation of the pre-activations, pooled over rows and units.
    #: The share of pre-activations that lie where the activation is flat. It is None unless the
    #: activation is bounded.
    saturated: float | None
    #: The share of units that no row turns on. It is None except for ReLU and its like.
    dead: float | None
    spread: float  #: The median unit's deviation over the rows, after its activation.
    cutting: float  #: The share of hyperplanes with rows on both sides.
    #: The gradient's norm at this layer's output, over its norm at the last hidden layer's.
    gradient_ratio: float
    #: A tensor of each unit's deviation over the rows, after its activation.
    spreads: Tensor = field(repr=False, compare=False)
    #: A tensor of the pre-activations for up to 1000 rows, of shape ``[rows, units]``.
    preactivations: Tensor = field(repr=False, compare=False)
    _histogram: tuple[Tensor, Tensor] = field(repr=False, compare=False)


@dataclass(frozen=True)
class LayerStats:
    """What else a fault is told from."""

    call: LinearCall
    measured: LayerDiagnosis
    incoming: float  # the deviation over the rows of its more variable inputs; NaN for a single row
    size: float  # the root mean square of its output, less the bias
    means: Tensor  # of each unit's output, over the rows
    deviations: Tensor  # likewise
    roughness: float  # the output's slope to this layer, over a straight line's with its spread
    # The change from a typical row to its nearest, in its activation's usual deviations, which for
    # a sine are radians. It is measured for sines and for bounded first layers, and is otherwise 0.
    step: float
    alike: float  # the share of its units that copy another
    finite: bool
    has_gradient: bool

    @property
    def is_periodic(self) -> bool:
        return self.call.activation is not None and self.call.activation.is_periodic


@dataclass(frozen=True)
class Measurements:
    layers: dict[str, LayerStats]
    output_spread: float  # the deviation over the rows of the model's most variable output
    output_varies: bool
    is_linear: bool
    meets_markers: bool  # whether one reaches a first layer
    notes: tuple[str, ...]
    zero_initialized: tuple[str, ...]  # parameters that the first step of training will move
    wanted: Constant | None  # what the targets ask of the output layers
    is_behind_constant: bool  # whether the best constant has a clearly smaller loss


def measure(
    model: nn.Module,
    x: Inputs,
    wanted: Constant | None,
    generator: torch.Generator,
    perturb: tuple[str, ...] = (),
) -> Measurements:
    """Measure each layer, after moving the parameters in `perturb` as one step would."""
    copy = ModelCopy(model)
    for name in perturb:
        parameter = copy.module.get_parameter(name)
        parameter.copy_(FIRST_STEP * torch.randn(parameter.shape, generator=generator).sign())
    incoming: dict[str, float] = {}
    has_markers = any(map(find_markers, x.rows))
    marked: set[str] = set()

    def observe(name: str, rows: Tensor) -> None:
        incoming[name] = _input_spread(rows)
        marked.update([name] if has_markers and find_markers(rows) else [])

    found = trace(copy, x, observe, record=True)
    backward = gradients(found, generator)
    outputs = [output.detach() for output in differentiable_outputs(found)]
    output_spread = _pooled_spread(outputs)
    layers = {
        name: _stats(call, copy, found, backward, incoming[name], output_spread)
        for name, call in found.calls.items()
    }
    finals = [call for call in found.calls.values() if not call.hidden]
    return Measurements(
        layers,
        output_spread=max(rms(rows - rows.mean(0)) for rows in map(_rows_of, outputs)),
        output_varies=output_spread != 0,
        is_linear=bool(finals) and all(_ends_a_linear_stack(call) for call in finals),
        meets_markers=any(not found.calls[name].signal.layers for name in marked),
        notes=_notes(model, found),
        zero_initialized=_zero_initialized(model, found),
        wanted=wanted,
        is_behind_constant=bool(wanted and wanted.clearly_beats(found.output)),
    )


def _stats(
    call: LinearCall,
    copy: ModelCopy,
    found: Wiring,
    backward: Gradients,
    incoming: float,
    output_spread: float,
) -> LayerStats:
    layer = copy.layers[call.name]
    output = found.outputs[call.name].detach().reshape(-1, layer.out_features)
    t = found.preactivations[call.name].reshape(-1, layer.out_features)
    slope = backward.norms[call.name] / backward.error_norm
    spread = _pooled_spread([output])
    activation, step = call.activation, 0.0
    if activation and activation.is_periodic:
        spread = min(spread, math.pi * activation.deviation)  # more turns add no range
    if activation and (activation.is_periodic or (activation.bounded and not call.signal.layers)):
        step = _nearest_distance(t) / activation.deviation
    return LayerStats(
        call,
        _measure(call, t, backward.ratios[call.name]),
        incoming,
        size=rms(output if layer.bias is None else output - layer.bias),
        means=output.mean(0),
        deviations=output.std(0, correction=0),
        roughness=slope * spread / output_spread if output_spread else 0,
        step=step,
        alike=_alike(layer, [copy.layers[later.name] for later in call.feeds]),
        finite=bool(output.isfinite().all()),
        has_gradient=slope != 0,
    )


def _measure(call: LinearCall, t: Tensor, gradient_ratio: float) -> LayerDiagnosis:
    activation = call.activation
    h = activation.function(t) if activation else t
    spreads = h.std(0, correction=0)
    can_saturate = activation and activation.bounded
    can_die = activation and activation.is_rectifier
    return LayerDiagnosis(
        name=call.name,
        activation=activation.name if activation else None,
        mean=float(t.mean()),
        std=float(t.std(correction=0)),
        saturated=_share(activation.is_saturated(t)) if activation and can_saturate else None,
        dead=_share(activation.is_off(t).all(0)) if activation and can_die else None,
        spread=float(spreads.median()),
        cutting=_share((t.amin(0) < 0) & (t.amax(0) > 0)),
        gradient_ratio=gradient_ratio,
        spreads=spreads,
        preactivations=t[:: math.ceil(len(t) / _KEPT_ROWS)].clone(),
        _histogram=_histogram(h, call),
    )


def _histogram(h: Tensor, call: LinearCall) -> tuple[Tensor, Tensor]:
    """Return shares and edges that cover 0 and a bounded activation's range."""
    values = h[h.isfinite()]
    ends = [0.0, *map(float, values.aminmax() if len(values) else [])]
    if call.activation and call.activation.bounded:
        ends += [call.activation.low, call.activation.high]
    counts, edges = torch.histogram(values, _BINS, range=(min(ends), max(ends)))
    return counts / h.numel(), edges


def _alike(layer: nn.Linear, readers: list[nn.Linear]) -> float:
    """Return the share of units with another's weights, in and out, and so its updates."""
    columns = [reader.weight.T for reader in readers if reader.in_features == layer.out_features]
    if not columns:
        return 0.0
    if layer.in_features == 1 and layer.bias is not None:  # on a line, only the bias can differ
        columns.append(layer.bias[:, None])
    units = torch.cat([layer.weight, *columns], 1)
    if len(units[:, 0].unique()) == len(units):
        return 0.0
    _, copies = units.unique(dim=0, return_counts=True)
    return float(copies[copies > 1].sum()) / len(units)


def _nearest_distance(t: Tensor) -> float:
    """Return the root mean square change from the median row to the row that is nearest to it."""
    some = t[:: math.ceil(len(t) / _NEIGHBOUR_ROWS)]
    distances = torch.cdist(some, t).topk(min(2, len(t)), largest=False).values[:, -1]
    return float(distances.median()) / math.sqrt(t.shape[1])


def _ends_a_linear_stack(call: LinearCall) -> bool:
    return bool(call.signal.layers) and call.signal.is_linear


def _zero_initialized(model: nn.Module, found: Wiring) -> tuple[str, ...]:
    """Name the heads, the residual branches' last layers and the scales that start at zero."""
    in_the_way = {
        call.module
        for call in found.calls.values()
        if call.hidden and not (call.summed or call.gated)
    }
    return tuple(
        name
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
        and not name.endswith("bias")
        and model.get_submodule(name.rpartition(".")[0]) not in in_the_way
        and not parameter.any()
    )


def _notes(model: nn.Module, found: Wiring) -> tuple[str, ...]:
    """Say what was not measured, and what `initialize` could not set."""
    missed = uncalled(model, found)
    notes = [
        f"Layer {name} was not measured: {missed[name]}."
        for name in linear_layers(model)
        if name in missed
    ]
    if others := foreign_layers(model):
        notes.append(f"Only nn.Linear layers are measured, and so not these: {others}.")
    if derived := [name for name, call in found.calls.items() if call.indirection]:
        notes.append(
            "These layers compute with a masked or derived weight. They are measured, "
            f"but initialize cannot set them: {listed(derived)}."
        )
    return tuple(notes)


def _input_spread(rows: Tensor) -> float:
    return (
        float(rows.std(0, correction=0).quantile(_SPREAD_QUANTILE)) if len(rows) > 1 else math.nan
    )


def _pooled_spread(tensors: list[Tensor]) -> float:
    """Return the root mean square change from row to row; NaN if no tensor has two rows."""
    matrices = [as_matrix(tensor) for tensor in tensors if tensor.ndim]
    changes = [(rows - rows[0]) for rows in matrices if len(rows) > 1]
    if not changes:
        return math.nan
    return rms(torch.cat([(change - change.mean(0)).flatten() for change in changes]))


def _rows_of(output: Tensor) -> Tensor:
    return as_matrix(torch.atleast_1d(output))


def rms(values: Tensor) -> float:
    return float(values.square().mean().sqrt())


def _share(mask: Tensor) -> float:
    return float(mask.double().mean())
