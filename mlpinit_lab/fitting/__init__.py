"""`fit`, which is also the method "fitted": Bayesian regression with the user's own network.

Each target is the network's output plus noise. Each output has its own noise, which is normal but
for a few outliers, and each weight has a normal prior. The method, from the inside out:

- `posterior`, that model and its cost; `kernel`, the linearised network as a Gaussian process;
- `evidence`, which tunes the variances and judges a fit;
- `starts` and `search`: where to begin, the Gauss–Newton step, and the race among the starts;
- `failures` and `passes`, which tell failed runs from signal;
- `verdict`, `result` and `notes`: the expected error, the error bars, and what the report says.

`running`, `rows`, `network` and `problem` put any model in those terms.
"""

from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Generator, Tensor, nn

from mlpinit_core import METHODS
from mlpinit_core.internal import (
    Draft,
    Draw,
    Sample,
    atomic,
    begin_draft,
    draw_layers,
    draw_seed,
    isolated,
    make_report,
    on_failure,
    write,
)

from . import notes
from .passes import Stage, find_weights, refine_or_solve, select_and_solve
from .problem import Problem, check_regression
from .result import ErrorBars, FitResult
from .running import Norms, Runner
from .search import Search
from .verdict import rehearse


@atomic
def fit(
    model: nn.Module,
    x: Any,
    y: Any = None,
    weights: Any = None,
    generator: Generator | None = None,
    progress: bool = False,
) -> FitResult:
    """Train a regression network in place, by second-order steps. After any error it is as it was.

    It suits a few hundred or thousand rows in any units, with or without noise and failed runs.
    The model comes back in ``eval()`` mode, as a trained model is used.

    Args:
        model: Any module that treats its rows apart. Its `nn.Linear` layers are drawn afresh.
        x: Training inputs, as `initialize` takes them.
        y: Training targets, unless `x` is a DataLoader that carries them.
        weights: One number for each row. A row of weight 2 counts as two copies, and so has half
            the noise variance. A row of weight 0 has no effect.
        generator: A CPU generator. By default the fit follows `torch.manual_seed`.
        progress: Whether to show a line of progress on standard error.

    Returns:
        A `FitResult`: the expected error, the noise, the outliers, and error bars.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_lab import fit
    >>> x = 1 + torch.rand(100, 2)
    >>> model = nn.Sequential(nn.Linear(2, 16), nn.GELU(), nn.Linear(16, 1))
    >>> result = fit(model, x, x[:, 0] / x[:, 1])
    >>> mean, deviation = result.predict([[1.5, 1.2]], return_std=True)
    >>> round(mean.item(), 2), deviation.item() < 0.01
    (1.25, True)
    """
    result = fit_model(model, x, y, weights, generator, progress=progress)
    for module in model.modules():
        on_failure(partial(setattr, module, "training", module.training))
    model.eval()
    return result


def fit_model(
    model: nn.Module, x: Any, y: Any, weights: Any, generator: Generator | None, **options: Any
) -> FitResult:
    """Take `initialize`'s steps for the method "fitted", with weights on the rows."""
    with isolated(draw_seed(generator)) as generator:
        draft = begin_draft(model, METHODS["fitted"], x, y, generator, row_weights=weights)
        draw_layers(draft, METHODS["fitted"], generator, {})
        result = fit_layers(draft, generator, **options)
        write(draft, draft.model)
    return result


def fit_layers(
    draft: Draft,
    generator: Generator,
    *,
    refine: bool = True,
    progress: bool = False,
    stage: Stage | None = None,
) -> FitResult:
    """Replace the draft's draws by fitted ones. This is the network step of the method "fitted"."""
    check_regression(draft)
    sample = draft.sample
    assert sample and sample.y is not None
    stage = stage or (refine_or_solve if refine else select_and_solve)
    runner = Runner(draft.model, sample.x, draft.draws)
    norms = Norms(draft, runner)
    norms.hold(sample.x)
    with closing(notes.Progress(shown=progress)) as line:
        search = Search(Problem.of(draft, runner, generator), generator, line.show)
        search, runs, verdict = find_weights(stage, search)
        final = search.final(runs)
    problem = search.problem

    final.network.load(final.weights)
    draft.buffers = norms.settle(problem.base.rows.x)
    draft.draws = {name: _draw(runner.layers[name]) for name in draft.draws}
    added, on_modes = rehearse(draft, problem.base, verdict.error)
    added += verdict.unseen
    verdict = replace(verdict, error=verdict.error + added)

    is_set_aside = verdict.is_outlier.any(0)[problem.places] | (problem.places < 0)
    outliers = _positions(is_set_aside, sample)
    draft.notes += (
        *notes.on_training(problem, runs[0], sorted(search.notes), norms.names),
        *notes.on_errors(problem, verdict),
        *on_modes,
        *notes.on_outliers(outliers, _error_with(is_set_aside, verdict.error, runner, sample)),
    )
    bars = ErrorBars.of([run.best for run in runs], problem, verdict.is_outlier, added)
    shape = tuple(sample.y.shape[1:])
    columns = [labels for _, labels in sample.names]
    found = verdict.error, verdict.noise, outliers
    report = make_report(draft, METHODS["fitted"])
    return FitResult(*found, report, runner.copy.module, bars, shape, columns)


def _positions(is_chosen: Tensor, sample: Sample) -> Tensor:
    """Return the caller's positions of these rows of the sample."""
    items = (is_chosen.nonzero()[:, 0] * len(sample.x) // len(is_chosen)).unique()
    return items if sample.positions is None else sample.positions[items].unique()


def _error_with(is_set_aside: Tensor, error: Tensor, runner: Runner, sample: Sample) -> Tensor:
    """Return the error to expect if new rows are like all the sample's, those set aside too."""
    assert sample.y is not None
    outputs = runner.run(sample.x).outputs(len(is_set_aside)).detach()
    squares = (sample.y.view_as(outputs) - outputs).square()
    return squares.where(is_set_aside[:, None], error).mean(0)


def _draw(layer: nn.Linear) -> Draw:
    bias = layer.weight.new_zeros(layer.out_features) if layer.bias is None else layer.bias
    return Draw(layer.weight.detach(), bias.detach())
