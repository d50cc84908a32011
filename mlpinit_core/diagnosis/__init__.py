"""`diagnose`: measure a model on its rows, name its faults, and find a cure by trying it."""

from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any

from torch import Generator, nn

from .._data.sample import Sample, read_with_any_targets
from .._isolation import atomic, isolated
from .._losses import Score, checked_loss
from .._model.budget import affordable_rows
from .._model.copying import ModelCopy
from .._model.modules import checked_model
from .._model.wiring import trace
from .._network_steps.constant import (
    NO_CONSTANT,
    Constant,
    output_layers,
    read_objective,
    solve_constant,
)
from .._text import Record, Tabular, listed
from . import plot
from .cure import blame_inputs, faults_of, find_cure
from .faults import STRUCTURAL, Fault, find_faults
from .measurements import LayerDiagnosis, Measurements, measure
from .notes import notes_on
from .probes import Findings, probe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEW_INPUTS = 3
_ON_STEEPNESS = (
    " With so few inputs, a target that turns many times needs steep units. Pass y= to initialize;"
    " or, with no targets, as for a differential equation, try steepness=3 and steepness=8."
)


@dataclass(frozen=True, repr=False)
class Diagnosis(Tabular):
    """What `diagnose` found. It prints as a table, followed by the notes and the advice.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_core import diagnose
    >>> model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
    >>> found = diagnose(model, 1000 * torch.randn(400, 2))
    >>> found.faults[0].kind, found.cure
    ('saturated', 'aligned')
    """

    #: A `LayerDiagnosis` for each Linear layer, in the order in which they run.
    layers: tuple[LayerDiagnosis, ...]
    notes: tuple[str, ...]  #: Sentences on what is worth knowing but is no fault.
    advice: str  #: The faults and the cure, told in a few sentences.
    #: A `Fault` for each thing that is wrong, the worst first. It is empty when all is well.
    faults: tuple[Fault, ...] = ()
    #: The name of a method that cleared every fault when it was tried on a copy. It is None if
    #: there is no fault, or if no method cleared them. The plain call, "aligned", is tried first.
    cure: str | None = None

    def plot(self) -> "Figure":
        """Draw histograms of up to twelve layers' activations, and the gradient by layer.

        Returns:
            A matplotlib figure.
        """
        return plot.draw(self.layers)

    def _records(self) -> list[Record]:
        shown = [column.name for column in fields(LayerDiagnosis) if column.repr]
        return [{name: getattr(layer, name) for name in shown} for layer in self.layers]

    def _sentences(self) -> list[str]:
        return [*self.notes, self.advice]


@atomic
def diagnose(
    model: nn.Module, x: Any, y: Any = None, *, loss: str | Score | None = None
) -> Diagnosis:
    """Measure each `nn.Linear` layer on some rows, and say what will hinder training.

    Gradients are those of a fixed random error at the outputs, so no targets are needed.

    Args:
        model: Any module. It is not changed.
        x: Training inputs, as `initialize` takes them.
        y: Training targets, as the loss will see them. With them, the outputs' mean and size are
            judged against the targets'. Without them, the size should be near 1.
        loss: The training loss, as `initialize` takes it. By default it is guessed from `y`.

    Returns:
        A `Diagnosis`: the measurements, the faults, and a method that was seen to cure them.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_core import diagnose
    >>> model = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 1))
    >>> _ = nn.init.constant_(model[0].bias, -8)
    >>> found = diagnose(model, torch.randn(400, 4))
    >>> found.faults[0].kind, found.faults[0].layer, found.cure
    ('dead', '0', 'aligned')
    """
    model = checked_model(model)
    checked_loss(loss)
    with isolated(0) as generator:
        limit = partial(affordable_rows, model, record=True)
        sample = read_with_any_targets(model, x, y, generator, limit)
        wanted, on_loss = _wanted_outputs(model, sample, loss, Generator().manual_seed(0))
        found = measure(model, sample.x, wanted, generator)
        wiring = probe(model, sample.filled if found.meets_markers else sample, generator)
        faults, cure = _judge(model, sample, loss, found, wiring, generator)
    layers = tuple(layer.measured for layer in found.layers.values())
    on_data = [note for note in sample.remarks if note not in sample.on_markers]
    on_model = notes_on(model, found, wiring, faults)
    given = {"x": x, "y": y, "loss": loss}
    arguments = [f"{name}={name}" for name, value in given.items() if value is not None]
    advice = _advice(faults, cure, arguments)
    if sample.y is None and _may_want_steepness(found, faults):
        advice += _ON_STEEPNESS
    return Diagnosis(layers, (*on_data, *on_model, *on_loss), advice, faults, cure)


def _wanted_outputs(
    model: nn.Module, sample: Sample, loss: str | Score | None, generator: Generator
) -> tuple[Constant | None, list[str]]:
    """Return what the targets ask of the output layers, and a note on how they were judged."""
    if sample.y is None:
        return None, []
    copy = ModelCopy(model)
    found = trace(copy, sample.x)
    if not all(output.isfinite().all() for output in found.tensors):
        return None, []  # that is a fault of its own
    objective = read_objective(loss, found, sample)
    if not objective:
        return None, ["y does not pair with the outputs, so they were not judged against it."]
    calls = output_layers(found.calls.values())
    if not (wanted := calls and solve_constant(copy, calls, objective, generator)):
        return None, [f"y was not used, since {NO_CONSTANT}."]
    return wanted, [f"The outputs were judged by {objective.title}."]


def _judge(
    model: nn.Module,
    sample: Sample,
    loss: str | Score | None,
    found: Measurements,
    wiring: Findings,
    generator: Generator,
) -> tuple[tuple[Fault, ...], str | None]:
    """Return the faults of the data, then of the wiring, then of the weights; and a cure."""
    causes = wiring.faults
    if found.meets_markers:
        tried = " The rest was judged on a copy that was filled in so."
        causes = [Fault("far value", None, sample.on_markers[0] + tried), *causes]
        sample = sample.filled
        found = measure(model, sample.x, found.wanted, generator)
    faults = faults_of(model, sample.x, found, generator)
    faults = blame_inputs(model, sample.x, found.wanted, faults, generator)
    if any(cause.kind == "zero derivative" for cause in causes):
        faults = ()  # they would only follow from it
    stuck = [name for name in found.zero_initialized if name in wiring.stuck]
    if stuck and not faults and find_faults(found):
        text = (
            f"No step can move {listed(stuck)} from zero, since the gradient there is exactly 0. "
            "Start from small random values: on a copy, that cleared the fault."
        )
        faults = (Fault("stuck at zero", None, text),)
    faults = (*causes, *faults)
    return faults, find_cure(model, sample, loss, faults, found, generator)


def _advice(faults: tuple[Fault, ...], cure: str | None, arguments: list[str]) -> str:
    if not faults:
        return (
            "Nothing looks wrong with the signal, the gradient, the wiring or far values in x. "
            "A start cannot show a mistake in the rate or the loop."
        )
    sentences = [fault.text for fault in faults]
    if cure:
        call = f"initialize(model, {cure!r}, {', '.join(arguments)})"
        if cure == "aligned":
            call = f"the plain call initialize(model, {', '.join(arguments)}), which is {cure!r},"
        sentences.append(f"On a copy, {call} cleared every fault.")
    elif not any(fault.kind in STRUCTURAL for fault in faults):
        sentences.append("No method that was tried on a copy cleared every fault.")
    return " ".join(sentences)


def _may_want_steepness(found: Measurements, faults: tuple[Fault, ...]) -> bool:
    """Whether so few inputs come in that usual units could not follow many turns."""
    first = next(iter(found.layers.values()))
    is_sound = not any(fault.kind in STRUCTURAL for fault in faults)
    has_few_inputs = first.call.module.in_features <= _FEW_INPUTS
    return is_sound and has_few_inputs and first.call.hidden and not first.is_periodic
