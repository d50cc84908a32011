"""What the report says of a fit, and the line that shows its progress."""

import sys
from collections.abc import Iterator

import torch
from torch import Tensor

from mlpinit_core._model.twin import InFloat64, Twin
from mlpinit_core._names import listed
from mlpinit_core._torch import tensors_in

from .problem import Problem
from .search import Run
from .verdict import Verdict

_SAME_FIT = 1e-8  # a mean square, over the targets' variance
_POOR_FIT = 0.8  # likewise
_MAX_LISTED = 30


class Progress:
    """One line on standard error, which each round rewrites."""

    def __init__(self, *, shown: bool) -> None:
        self._shown = shown
        self._width = 0

    def show(self, run: Run) -> None:
        if self._shown:
            place = f"{run.rule.name} start, {len(run.fit.network.rows):,} rows"
            line = f"fitted: {place}, expected error {run.best.errors.max():.1e} of the variance"
            self._width = max(self._width, len(line))
            print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._width:
            print(file=sys.stderr)


def on_training(problem: Problem, run: Run, remarks: list[str]) -> Iterator[str]:
    used, total = len(run.fit.network.rows), len(problem.base.rows)
    if repeats := int((problem.places >= 0).sum()) - total:
        yield f"Merged {repeats:,} rows that repeat another's inputs and targets exactly."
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


def on_errors(problem: Problem, verdict: Verdict, outliers: Tensor) -> Iterator[str]:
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
    inputs = max(int(columns.sum()) for columns in problem.anatomy.is_data.values())
    if 2 * inputs > len(problem.base.rows):
        yield (
            f"Warning: among {inputs:,} inputs, some will explain so few rows by chance. The true "
            "error may be hundreds of times the expected one. Check it on rows that you hold out."
        )
    if len(outliers):
        yield (
            "Set aside as outliers, since the other rows contradict them, the rows at these "
            f"positions: {listed([str(row) for row in outliers.tolist()], _MAX_LISTED)}."
        )


def on_modes(problem: Problem, norms: list[str]) -> Iterator[str]:
    """The fit ran without dropout. Here a copy runs as the user's model will."""
    if norms:
        yield (
            f"The running statistics of {', '.join(norms)} were set to those of the rows, "
            "and any scale and shift to match."
        )
    network = problem.base
    fitted = network.runner.run(network.rows.x).outputs(network.rows.total)
    twin = Twin(network.runner.twin.copy)

    def change(*, training: bool) -> float:
        twin.copy.train(training)
        try:
            results = tensors_in(twin.run(network.rows.x, lambda _: _WithDropout()))
            outputs = torch.cat([each.reshape(len(fitted), -1) for each in results], 1)
            return float(((outputs - fitted) / network.y_scale).square().mean())
        except (RuntimeError, ValueError):  # it returns, or needs, something else
            return torch.inf

    if (error := change(training=False)) > _SAME_FIT:
        yield (
            "Warning: the model draws random numbers even in eval(), as dropout does in F.dropout "
            f"without training=self.training. That adds {error:.2g} of the variance to the error."
        )
    elif change(training=True) > _SAME_FIT:
        yield "The fit holds in eval() only: in training mode the model computes something else."


class _WithDropout(InFloat64):
    drops_out = True


def _kinked_activations(problem: Problem) -> list[str]:
    """Those whose slope takes only a few values."""
    t = torch.linspace(-2.05, 2.15, 20, dtype=torch.float64)
    found = {problem.layers[name].activation for name in problem.selectable}
    return sorted(
        each.name for each in found if each and len(each.slope(each.deviation * t).unique()) <= 3
    )
