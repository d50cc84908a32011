"""What `compare` is asked about: a model, its rows and its loss, checked and split."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import torch
from torch import Generator, Tensor, nn

from mlpinit_core.internal import (
    SQUARED_ERROR,
    Inputs,
    Loss,
    ModelCopy,
    Sample,
    Score,
    Standardiser,
    Wiring,
    affordable_rows,
    as_matrix,
    checked_model,
    is_binary,
    isolated,
    linear_layers,
    listed,
    looks_like_labels,
    numbered,
    read_loss,
    read_sample,
    standardised,
    trace,
)

from ..copies import find_copies
from .splits import Part, Split, split_at_random

MIN_ROWS = 10  # so that the validation and the test part have two each

_PROBE_ROWS = 4


@dataclass(frozen=True)
class Task:
    rows: Part  # x is `Inputs`, in float64
    loss: Loss
    groups: Tensor  # equal for rows that are copies
    dtype: torch.dtype
    scales_x: list[Tensor]  # for each array of rows, the columns to standardise
    scales_y: bool
    notes: tuple[str, ...]

    @property
    def is_constant(self) -> bool:
        return bool((self.rows.y == self.rows.y[0]).all())

    @property
    def is_classification(self) -> bool:
        return self.loss is not SQUARED_ERROR and looks_like_labels(self.rows.y)

    def split(self, generator: Generator) -> Split:
        """Return a new split, standardised on its training part, in the model's dtype."""
        split = split_at_random(self.rows, self.groups, generator)

        def prepared(part: Part) -> Part:
            x = list(map(_scaled, part.x.rows, split.train.x.rows, self.scales_x))
            y = _scaled(part.y, split.train.y, torch.tensor(self.scales_y))
            return in_dtype(Part(part.x.with_rows(x), y), self.dtype)

        return Split(*map(prepared, split))


def _scaled(rows: Tensor, training: Tensor, columns: Tensor) -> Tensor:
    return Standardiser.of(training)(rows).where(columns, rows) if columns.any() else rows


def in_dtype(part: Part, dtype: torch.dtype) -> Part:
    """Return the rows as a model of this dtype takes them."""

    def cast(values: Any) -> Any:
        return values.to(dtype) if values is not None and values.is_floating_point() else values

    x = part.x.map(cast)
    return Part(x.args[0] if x.is_one_array else x, cast(part.y))


def read_task(
    make_model: Callable[[], nn.Module],
    x: Any,
    y: Any,
    loss: str | Score,
    standardise: bool,
    generator: Generator,
) -> Task:
    model, sample = read_rows(make_model, x, y, generator, takes_labels=loss != "mse")
    if sample.y is None or len(sample.x) < MIN_ROWS:
        raise ValueError(f"compare needs targets y, and at least {MIN_ROWS} rows.")
    inputs, quantities = _find_quantities(model, sample.x)
    found = _traced(model, inputs)
    score = read_loss(loss, found)
    score.check(found.output, sample.y)
    is_regression = score is SQUARED_ERROR
    groups, duplicates = _groups(sample.x, sample.y)
    notes = [*sample.notes, *sample.on_markers, *duplicates]
    if is_regression and looks_like_labels(sample.y):
        notes.append(
            "y looks like class labels, but was scored by squared error. For classification, pass "
            "loss='cross_entropy' or loss='binary_cross_entropy'."
        )
    own = [
        sample.column_name(place, column)
        for place, columns in enumerate(quantities)
        for column in (~columns.flatten()).nonzero()[:, 0].tolist()
    ]
    if own and standardise:
        notes.append(f"Not standardised, as no Linear layer gets them unchanged: {listed(own)}.")
    return Task(
        Part(inputs, sample.y.double() if is_regression else sample.y),
        score,
        groups,
        _dtype(model),
        scales_x=[columns & standardise for columns in quantities],
        scales_y=standardise and is_regression and not _sets_own_range(found),
        notes=tuple(notes),
    )


def read_rows(
    make_model: Callable[[], nn.Module], x: Any, y: Any, generator: Generator, *, takes_labels: bool
) -> tuple[nn.Module, Sample]:
    with isolated(0):
        model = _new_model(make_model)
    numbers, classes = numbered(y)
    if classes and not takes_labels:
        raise TypeError("y holds class labels, not numbers. Pass loss='cross_entropy'.")
    sample = read_sample(model, x, numbers, generator, wants_y=True)
    order = [f"The classes are numbered from 0 in this order: {classes}."] if classes else []
    return model, replace(sample, notes=(*sample.notes, *order))


def _new_model(make_model: Callable[[], nn.Module]) -> nn.Module:
    if isinstance(make_model, nn.Module) or not callable(make_model):
        raise TypeError(
            "make_model must be a function that returns a new model, such as lambda: Net()."
        )
    model = checked_model(make_model())
    if set(model.parameters()) & set(make_model().parameters()):
        raise ValueError(
            "make_model returned the same parameters twice. It must build a new model at each call."
        )
    return model


def _dtype(model: nn.Module) -> torch.dtype:
    first = next(iter(linear_layers(model).values()))
    dtype = next(first.parameters()).dtype
    if dtype not in (torch.float32, torch.float64):
        raise TypeError(f"compare trains in float32 or float64, not {dtype}. Convert the model.")
    return dtype


def _traced(model: nn.Module, x: Inputs) -> Wiring:
    rows = min(MIN_ROWS, max(2, affordable_rows(model, x[:2])))
    found = trace(ModelCopy(model), x[:rows], record=True)
    return found


def _sets_own_range(found: Wiring) -> bool:
    return _ends_in_activation(found) or _ends_in_scaling(found)


def _ends_in_scaling(found: Wiring) -> bool:
    """Whether the output is its last layer's, scaled or shifted, as by a closing * std + mean."""
    sums, output = [*found.outputs.values()][-1].detach(), found.output.detach()
    if sums.numel() != output.numel() or sums.flatten().equal(output.flatten()):
        return False
    alike = torch.cosine_similarity(
        standardised(sums), standardised(output.reshape_as(sums)), dim=0
    )
    return bool((alike.abs() > 1 - 1e-9).all())


def _ends_in_activation(found: Wiring) -> bool:
    finals = [call for call in found.calls.values() if not call.hidden]
    bent = any(call.curve or call.meets_softmax for call in finals)
    return bent or not all(result.curve.is_straight for result in found.results)


def _groups(x: Inputs, y: Tensor) -> tuple[Tensor, list[str]]:
    """Return which rows must stay together, and what to say of that."""
    firsts, groups = find_copies(x.rows, y)
    groups = firsts.argsort().argsort()[groups]  # numbered as they first appear
    distinct = len(firsts)
    if distinct == len(y):
        return groups, []
    if distinct < MIN_ROWS:
        raise ValueError(
            f"Only {distinct} rows differ, and the rest are their copies. "
            f"compare needs {MIN_ROWS}, so that some can be held out."
        )
    repeats = len(y) - distinct
    return groups, [f"{repeats:,} rows are duplicates, and were kept on one side of each split."]


def _find_quantities(model: nn.Module, x: Inputs) -> tuple[Inputs, list[Tensor]]:
    """Return x with its quantities as floats, and for each array of rows their columns.

    A quantity is a column that a Linear layer gets as it is. The model has its own use for any
    other, as an index, a mask, a logarithm or a scaling, and standardising would ruin that.
    """
    generator = torch.Generator().manual_seed(0)

    def marked(rows: Tensor) -> Tensor:
        """Return values that occur nowhere else, and still round down to the same index."""
        return rows + torch.rand(rows.shape, dtype=torch.float64, generator=generator) / 2

    # A Linear layer runs only on floats, and an Embedding only on integers.
    few = x[:_PROBE_ROWS].rows
    is_mask = [len(few) > 1 and is_binary(rows) for rows in x.rows]
    forms = [
        [rows] if mask else [marked(rows), rows] for rows, mask in zip(few, is_mask, strict=True)
    ]
    found = [torch.tensor(False)] * len(few)
    for probe in product(*forms):
        with suppress(ValueError):
            reached = ModelCopy(model).layer_inputs(x[:_PROBE_ROWS].with_rows(list(probe)))
            values = torch.cat([rows.flatten() for rows in reached.values()])
            found = [
                torch.isin(as_matrix(rows.double()), values).all(0) & (rows is not given)
                for rows, given in zip(probe, few, strict=True)
            ]
            break
    pairs = zip(x.rows, found, strict=True)
    return x.with_rows([rows.double() if each.any() else rows for rows, each in pairs]), found
