"""Ask a copy of the model about its wiring, by experiment. No statistic of a layer shows that."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Generator, Tensor, nn

from .._data.columns import as_matrix
from .._data.inputs import Inputs
from .._data.sample import Sample
from .._model.copying import ModelCopy
from .._model.modules import unregistered
from .._model.tracer import Listener, Tracer
from .._model.wiring import tensors_within
from .._text import listed
from .._torch import tensors_in
from .faults import Fault
from .measurements import FIRST_STEP

_KINKED = {"relu", "leaky_relu", "prelu", "rrelu", "relu6", "hardtanh", "clamp", "clamp_min", "abs"}
_MAX_TRIED_ALONE = 8  # of the inputs that seem to have no effect; more are tried together
_ROUNDING = 1e-11  # of an output's size

_MIXED = "A row's output depends on the other rows, even in eval()."
_WRONG_DIMENSION = (
    "Look for a step along the wrong dimension: a softmax, mean or normalisation with dim=0 or "
    "with no dim, or a view in the place of a transpose."
)
_MEANT = (
    "That is right if the rows are one sequence, set or graph. If they are separate examples, "
    "check each dim=, view and batch_first=."
)


@dataclass(frozen=True)
class Findings:
    faults: list[Fault]
    notes: list[str]
    stuck: list[str]  # the weights that run, but get no gradient now or after some steps


class _Pass(Listener):
    """What one forward pass did. If `smooth`, a tanh stands in for every kink."""

    def __init__(self, copy: ModelCopy, x: Inputs, *, smooth: bool = False) -> None:
        self.smooth = smooth
        self.used: set[int] = set()  # the identities of the weights that were computed with
        self.last_sums: list[Tensor] = []
        self.has_zero_derivative = False
        returned = tensors_within(copy.run(x, Tracer(listener=self)))
        self.outputs = [each for each in returned if each.is_floating_point()]

    def call(self, name: str, func: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        given = tensors_in((args, kwargs))
        if self.smooth and name in _KINKED:
            return given[0].tanh()
        result = super().call(name, func, args, kwargs)
        if results := tensors_in(result):
            self.used.update(map(id, given))
            self.has_zero_derivative |= name == "grad" and not any(map(torch.any, results))
        if name == "linear":
            self.last_sums = [result.detach().clone()]
        return result


def probe(model: nn.Module, sample: Sample, generator: Generator) -> Findings:
    copy = ModelCopy(model)
    weights = {
        name: copy.module.get_parameter(name).requires_grad_()
        for name, original in model.named_parameters()
        if original.requires_grad
    }
    stepped, stuck, slopes = _step_while_weights_wake(copy, weights, sample.x, generator)
    faults, notes = [], []
    if text := unregistered(copy.module, stepped.outputs):
        faults.append(Fault("unregistered weights", None, text))
    if stepped.has_zero_derivative and not _Pass(copy, sample.x, smooth=True).has_zero_derivative:
        text = (
            "A derivative that forward takes is 0 on every row, because the activation is made of "
            "straight pieces. Use a smooth one, such as tanh or GELU: on a copy, tanh mended it."
        )
        faults.append(Fault("zero derivative", None, text))

    copy.module.requires_grad_(False).eval()
    with suppress(ValueError):  # a model may refuse rows that were tampered with
        usual = _Pass(copy, sample.x)
        if erased := list(_erased_inputs(copy, sample, usual, slopes)):
            notes.append(f"These inputs have no effect on the output: {listed(erased)}.")
        if _rows_mix(copy, sample.x, usual):
            notes.append(f"{_MIXED} {_MEANT}")
            if sample.x.is_one_array and _mixing_is_a_slip(copy, sample.x, usual):
                notes.pop()
                faults.append(Fault("mixed rows", None, f"{_MIXED} {_WRONG_DIMENSION}"))
    return Findings(faults, notes, stuck)


def _step_while_weights_wake(
    copy: ModelCopy, weights: dict[str, Tensor], x: Inputs, generator: Generator
) -> tuple[_Pass, list[str], list[Tensor]]:
    """Take steps while stuck weights wake.

    Return the last pass, those still stuck, and x's gradients.
    """
    stuck = list(weights)
    while True:
        marked = x.map_rows(lambda rows: rows.clone().requires_grad_(rows.is_floating_point()))
        try:
            ran = _Pass(copy, marked)
        except ValueError:  # it hands its inputs to NumPy
            ran = _Pass(copy, x)
        found = _gradients(ran.outputs, [*weights.values(), *marked.rows], generator)
        gradients = dict(zip(weights, found, strict=False))
        before = stuck
        stuck = [n for n in stuck if id(weights[n]) in ran.used and not gradients[n].any()]
        if not stuck or stuck == before:
            return ran, stuck, found[len(weights) :]
        for name, weight in weights.items():
            weight.sub_(FIRST_STEP * gradients[name].sign())


def _gradients(outputs: list[Tensor], of: list[Tensor], generator: Generator) -> list[Tensor]:
    """Return the gradients for a random error at the outputs, with 0 where there is none."""
    outputs = [each for each in outputs if each.requires_grad]
    wanted = [each for each in of if each.requires_grad]
    errors = [torch.randn(each.shape, generator=generator, dtype=each.dtype) for each in outputs]
    found = {}
    if outputs and wanted:
        gradients = torch.autograd.grad(outputs, wanted, errors, materialize_grads=True)
        found = dict(zip(wanted, gradients, strict=True))
    return [found[each] if each in found else torch.zeros_like(each) for each in of]


def _erased_inputs(
    copy: ModelCopy, sample: Sample, usual: _Pass, slopes: list[Tensor]
) -> Iterator[str]:
    """Name the inputs that have no effect on the output.

    An index or a step has no slope either, so columns without one are shuffled to be sure.
    """
    for place, (rows, slope) in enumerate(zip(sample.x.rows, slopes, strict=True)):
        table, rolled = as_matrix(rows), as_matrix(rows.roll(1, 0))
        suspects = ((table != rolled).any(0) & ~as_matrix(slope).any(0)).nonzero()[:, 0]
        for columns in suspects[:, None] if len(suspects) <= _MAX_TRIED_ALONE else [suspects]:
            changed = sample.x.rows
            changed[place] = table.index_copy(1, columns, rolled[:, columns]).view_as(rows)
            if not _differ(_Pass(copy, sample.x.with_rows(changed)).outputs, usual.outputs):
                yield from (sample.column_name(place, column) for column in columns.tolist())


def _rows_mix(copy: ModelCopy, x: Inputs, usual: _Pass) -> bool:
    found = _with_second_half_changed(copy, x).outputs
    return _differ(*(_rows(each, len(x), slice(len(x) // 2)) for each in (found, usual.outputs)))


def _mixing_is_a_slip(copy: ModelCopy, x: Inputs, usual: _Pass) -> bool:
    """Whether the rows mix in one of three ways that no set, graph or sequence means."""
    count = len(x)
    rows = torch.arange(count)

    def changes(order: Tensor, kept: Tensor) -> bool:
        """Whether the outputs at these places change, when x takes this order."""
        found = _rows(_Pass(copy, x[order]).outputs, len(order), kept)
        return _differ(found, _rows(usual.outputs, count, kept))

    turned = _rows(_Pass(copy, x[rows.roll(1)]).outputs, count, rows.roll(-1))
    if _differ(turned, _rows(usual.outputs, count, rows)):  # their order matters
        # A row has no effect on its own output.
        middle = count // 2
        return not changes(rows.where(rows != middle, 0), rows[middle, None])
    # They mix only where no layer is left to make use of it; or their number matters.
    sums = [_with_second_half_changed(copy, x).last_sums, usual.last_sums]
    is_late = not _differ(*(_rows(each, count, rows[: count // 2]) for each in sums))
    return is_late or changes(rows.repeat(2), rows)


def _with_second_half_changed(copy: ModelCopy, x: Inputs) -> _Pass:
    rows = torch.arange(len(x))
    return _Pass(copy, x[rows.where(rows < len(x) // 2, 0)])


def _rows(tensors: list[Tensor], count: int, kept: Tensor | slice) -> list[Tensor]:
    """Return these rows of each tensor that has a row for each of x's."""
    return [each[kept] for each in tensors if each.shape[:1] == (count,)]


def _differ(found: list[Tensor], usual: list[Tensor]) -> bool:
    return [each.shape for each in found] != [each.shape for each in usual] or any(
        (a - b).norm() > _ROUNDING * b.norm() for a, b in zip(found, usual, strict=True)
    )
