"""Solve, through a copy of the model, for the constant output with the least loss."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Generator, Tensor

from .._data.columns import as_matrix, varies
from .._data.inputs import Inputs
from .._data.sample import Sample
from .._losses import Score, guess_loss, is_binary, is_like, read_loss
from .._model.budget import few_rows
from .._model.copying import ModelCopy
from .._model.signals import LinearCall
from .._model.tracer import Tracer
from .._model.wiring import Wiring
from ..aligned import best_biases, unit_sizes

NO_CONSTANT = "no bias gives a best constant (can the outputs reach y, and does a shift matter?)"

_FEW_ROWS = 1000
_TOLERANCE = 1e-6  # of a bias, as a share of the smallest target's deviation
_CLEARLY = 0.5  # of a loss
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Objective:
    """The loss that training will lower, and the rows that it will see."""

    title: str
    value: Score
    x: Inputs
    y: Tensor

    def __call__(self, output: Any) -> Tensor:
        with Tracer():  # a loss may hold weights, in float32 or on a GPU
            return self.value(output, self.y)

    def check(self, output: Any) -> None:
        try:
            self(output)
        except Exception as error:
            raise ValueError(f"loss(output, y) fails on this model and this y: {error}") from error

    def on_few_rows(self, copy: ModelCopy, generator: Generator) -> "Objective":
        rows = few_rows(copy.model, self.x, _FEW_ROWS, generator)
        return replace(self, x=self.x[rows], y=self.y[rows])


@dataclass(frozen=True)
class Constant:
    """For each output layer, by name, what each of its units should give."""

    sums: dict[str, Tensor]  # the constant with the least loss
    sizes: dict[str, Tensor]  # how far it must move to span its targets; 1 for a logit
    is_regression: bool  # whether y is a straight function of those sums
    objective: Objective  # on all the rows
    loss: float

    def clearly_beats(self, output: Any) -> bool:
        """Whether a model's output for all the rows has a clearly greater loss."""
        return not self.objective(output).item() <= self.loss + _CLEARLY * abs(self.loss)


def read_objective(loss: str | Score | None, found: Wiring, sample: Sample) -> Objective | None:
    """Return None if there is no y, or if no loss is given and y does not pair with the outputs."""
    y = sample.y
    if y is None:
        return None
    origin = "as given"
    if loss is None:
        if not (guess := guess_loss(found, y, sample.x)):
            return None
        loss, y = guess
        origin = "guessed from y; loss= names another"
    score = read_loss(loss, found)
    score.check(found.output, y)
    name = getattr(loss, "__name__", type(loss).__name__) if callable(loss) else score.title
    return Objective(f"{name} ({origin})", score.value, sample.x, y)


def output_layers(calls: Iterable[LinearCall]) -> list[LinearCall]:
    """Return the last layers whose biases say where the outputs lie.

    None does if a normalisation follows, or if several meet in a product, as a DeepONet's do.
    """
    last = [call for call in calls if not call.hidden]
    are_entangled = len(last) > 1 and any(call.gated or call.mixers for call in last)
    if are_entangled or any(call.normalised for call in last):
        return []
    return [call for call in last if call.module.bias is not None and not call.indirection]


@torch.enable_grad()
def solve_constant(
    copy: ModelCopy, calls: list[LinearCall], objective: Objective, generator: Generator
) -> Constant | None:
    """Set these layers of the copy to their best constant. Return None if there is none."""
    few = objective.on_few_rows(copy, generator)
    few.check(copy.run(few.x))
    heads = _Biases(copy, [call.name for call in calls])
    # Unless a path skips these layers, every row now gets one output, and two rows will do.
    is_constant = heads.give_one_output(few.x)
    whole, objective = objective, objective if is_constant else few

    def output_at(bias: Tensor) -> Any:
        if not is_constant:
            return heads.run(bias, objective.x)
        return heads.run(bias, objective.x[:2])[:1].repeat_interleave(len(objective.x), 0)

    def slopes(bias: Tensor) -> Tensor:
        try:
            bias = bias.clone().requires_grad_()
            return torch.autograd.grad(objective(output_at(bias)), bias)[0]
        except (ValueError, RuntimeError):  # outside a function's domain, or with no effect at all
            return torch.full_like(bias, torch.nan)

    smallest = min(float(_deviations(as_matrix(objective.y.double())).min()), 1)
    is_squashed = any(map(_is_squashed, calls))
    rows, tolerance = len(objective.x), _TOLERANCE * smallest
    sums = best_biases(slopes, heads.start, rows, tolerance, is_squashed=is_squashed)
    if sums is None:
        return None

    bias = sums.clone().requires_grad_()
    sizes = _sizes(output_at(bias), bias, objective, generator)
    is_bent = any(call.curve or call.meets_softmax for call in calls)
    is_regression = sizes is not None and not is_bent
    if sizes is None:
        sizes = torch.ones_like(sums)
    elif is_bent:  # a slope says nothing of what lies beyond the bend
        sizes = sizes.minimum(sums.abs().clamp(min=1))
    # A loss that ignores any shift, as a ranking loss does, has only rounding for its slopes.
    moved = objective(output_at(sums + sizes * torch.linspace(1, 2, len(sums))))
    loss = objective(output_at(sums.clone()))  # last, so that the copy is left at a copy of them
    if torch.isclose(moved, loss, rtol=_ROUNDING, atol=0):
        return None
    return Constant(heads.by_name(sums), heads.by_name(sizes), is_regression, whole, loss.item())


def _is_squashed(call: LinearCall) -> bool:
    """Whether a softmax follows, or a bounded function that turns at about the sigmoid's scale."""
    ending = call.activation
    return call.meets_softmax or bool(ending and ending.is_s_shaped and ending.deviation < 2)


class _Biases:
    """Some layers of a copy, with their weights set to 0, and their biases as one vector."""

    def __init__(self, copy: ModelCopy, names: list[str]) -> None:
        self.copy = copy
        self.guard = True  # until a trial shows that the search's many passes can do without
        self.layers = {name: copy.layers[name] for name in names}
        self.start = torch.cat([layer.bias.detach() for layer in self.layers.values()])
        for layer in self.layers.values():
            layer.weight.detach().zero_()
            del layer.bias  # so that any tensor may take the parameter's place

    def by_name(self, values: Tensor) -> dict[str, Tensor]:
        widths = [layer.out_features for layer in self.layers.values()]
        return dict(zip(self.layers, values.split(widths), strict=True))

    def run(self, bias: Tensor, x: Inputs) -> Any:
        for name, part in self.by_name(bias).items():
            self.layers[name].bias = part  # type: ignore[assignment]
        return self.copy.run(x, Tracer(guard=self.guard))

    def give_one_output(self, x: Inputs) -> bool:
        """Whether all the rows get the same tensor, and the model also runs on two of them."""
        bias = torch.ones_like(self.start)
        try:
            self.run(bias, x[:2])
            output = self.run(bias, x)
        except ValueError:
            return False
        self.guard = self.copy.needs_guard(x[:2])
        has_rows = isinstance(output, Tensor) and output.shape[:1] == (len(x),)
        return has_rows and torch.allclose(output, output[0], rtol=_ROUNDING, atol=0)


def _sizes(output: Any, bias: Tensor, objective: Objective, generator: Generator) -> Tensor | None:
    """Return None unless the outputs stand for y itself, and not for its odds or its log."""
    if not is_like(output, objective.y) or is_binary(objective.y):
        return None
    y = objective.y.reshape(output.shape).double()
    if not objective(y) <= objective(output):
        return None
    per_row = output[0].numel()
    columns = per_row if per_row % len(bias) else len(bias)  # a sequence's steps are rows too
    output, y = output.reshape(-1, columns), y.reshape(-1, columns)
    return unit_sizes(output.mean(0) / _deviations(y - output.detach()), bias, generator)


def _deviations(rows: Tensor) -> Tensor:
    """Return each column's. One that is constant gets the least of the others', or else 1."""
    deviations, do_vary = rows.std(0, correction=0), varies(rows)
    return deviations.where(do_vary, deviations[do_vary].min() if do_vary.any() else 1)
