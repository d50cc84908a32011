"""What the report says of a fit, and the line that shows its progress."""

import sys
from collections.abc import Iterator

import torch
from torch import Tensor

from mlpinit_core.internal import listed

from .problem import Problem
from .search import Refinement
from .verdict import Verdict

_POOR_FIT = 0.8  # a mean squared error, over the targets' variance
_MAX_LISTED = 30  # outliers in the report; the result holds them all


class Progress:
    """One line on standard error, which each round rewrites."""

    def __init__(self, *, shown: bool) -> None:
        self._shown = shown
        self._width = 0

    def show(self, run: Refinement) -> None:
        if self._shown:
            place = f"{run.rule.name} start, {len(run.fit.network.rows):,} rows"
            line = f"fitted: {place}, expected error {run.best.errors.max():.1e} of the variance"
            self._width = max(self._width, len(line))
            print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._width:
            print(file=sys.stderr)


def on_training(
    problem: Problem, run: Refinement, remarks: list[str], norms: list[str]
) -> Iterator[str]:
    for name, reason in problem.anatomy.unrefined.items():
        yield f"Layer {name}: left as it was drawn, since {reason}."
    used, total = len(run.fit.network.rows), len(problem.base.rows)
    if repeats := int((problem.places >= 0).sum()) - total:
        yield f"Merged {repeats:,} rows that repeat another's inputs and targets, or nearly so."
    if norms:
        yield (
            f"The running statistics of {', '.join(norms)} were set to those of the rows, "
            "and any scale and shift to match."
        )
    if not run.fit.network.hidden:
        for name in problem.selectable[-1:]:
            yield f"Layer {name}: units were selected for the targets."
        yield from (f"Layer {name}: solved by least squares." for name in problem.anatomy.heads)
        if not problem.selectable:
            yield "No hidden layer could be selected or refined, so none other was fitted."
        yield from remarks
        return
    hidden = problem.anatomy.hidden
    layers = f"Layer{'s' * (len(hidden) > 1)} {', '.join(hidden)}"
    yield f"{layers}: refined from a {run.rule.name} start. Refinement is training."
    yield from remarks
    if used < total:
        yield (
            f"The hidden layers were refined on {used:,} of the {total:,} rows, "
            "and the output was solved on all of them."
        )
    if kinked := _kinked_activations(problem):
        yield (
            f"A network of {' or '.join(kinked)} units is made of flat pieces. "
            "On a smooth target, smooth units such as GELU or tanh do far better."
        )
    yield (
        "Further training may undo the fit, at any learning rate. "
        "With new rows, fit again on all of them."
    )


def on_errors(problem: Problem, verdict: Verdict) -> Iterator[str]:
    for output, (error, noise) in enumerate(zip(verdict.error, verdict.noise, strict=True)):
        variance = problem.base.rows.y[~verdict.is_outlier[output], output].var(correction=0)
        share = f", or {error / variance:.2g} of its variance" if variance else ""
        yield (
            f"Output {output}: expect a mean squared error of {error:.2g} on new rows{share}. "
            f"Its noise has a variance of {noise:.2g}."
        )
        if error > _POOR_FIT * variance > 0:
            yield (
                f"Warning: the fit explains almost nothing of output {output}. "
                "Either it is mostly noise, or it needs more rows or fewer inputs."
            )


def on_outliers(outliers: Tensor, error: Tensor) -> Iterator[str]:
    if len(outliers):
        positions = listed([str(row) for row in outliers.tolist()], _MAX_LISTED)
        yield (
            f"Set aside as failed runs, the rows at these positions: {positions}. If they are "
            f"sound, expect an error of {', '.join(f'{each:.2g}' for each in error)} instead."
        )


def _kinked_activations(problem: Problem) -> list[str]:
    """Name the activations whose slope takes only a few values."""
    t = torch.linspace(-2.05, 2.15, 20, dtype=torch.float64)
    found = {problem.layers[name].activation for name in problem.selectable}
    return sorted(
        each.name for each in found if each and len(each.slope(each.deviation * t).unique()) <= 3
    )
