"""Fit once with heavy tails; and again, if what that ignored was no failed run."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from mlpinit_core.internal import standardised, varies

from .failures import can_fail, find_lone
from .problem import Problem
from .search import Refinement, Search
from .starts import start_rules
from .verdict import Verdict, edge_error, jump_errors

#: Finds weights for a problem. The best run comes first.
Stage = Callable[[Search], list[Refinement]]

_MUCH = 0.1  # of an output's variance
_MANY_INPUTS = 20  # and one for every ten rows: with fewer, the misses stay about right
_FOLDS = 5  # one row in so many is then held out from a trial fit


class Found(NamedTuple):
    search: Search
    runs: list[Refinement]
    verdict: Verdict


def refine_or_solve(search: Search) -> list[Refinement]:
    problem = search.problem
    if problem.anatomy.hidden and varies(problem.base.rows.y).any():
        undo = _undoing(problem)
        if runs := search.refine(start_rules(problem)):
            return runs
        undo()
        search.notes.add("Refinement was left out: the network is too large for it, or overflows.")
    return select_and_solve(search)


def select_and_solve(search: Search) -> list[Refinement]:
    return search.solve(search.problem.selectable[-1:])


def find_weights(stage: Stage, search: Search) -> Found:
    """Run the stage, and judge the fit that it finds.

    With many inputs for the rows, a trial fit first holds some rows out, which doubles the time.
    """
    problem = search.problem
    rows = len(problem.base.rows)
    if problem.inputs.shape[1] < max(_MANY_INPUTS, rows / 10) or rows < _FOLDS:
        return _with_signal(stage, search)
    # Some of so many inputs explain the rows by chance, and only rows held out from all can tell.
    count = rows - rows // _FOLDS
    base = replace(problem.base, rows=problem.base.rows.first(count))
    trial = replace(
        problem, base=base, targets=problem.targets[:, :count], inputs=problem.inputs[:count]
    )
    undo = _undoing(problem)
    fit = _judged(stage, replace(search, problem=trial, notes=set())).runs[0].best.fit
    held_out = replace(fit.network, rows=problem.base.rows).residuals(fit.weights)[:, count:]
    undo()
    found = _with_signal(stage, search)
    is_sound = ~found.verdict.is_outlier[:, count:]
    error = (held_out * is_sound).square().mean(1) * fit.network.y_scale.square()
    unseen = (error - found.verdict.error).clamp(min=0)
    return found._replace(verdict=replace(found.verdict, unseen=unseen))


def _with_signal(stage: Stage, search: Search) -> Found:
    """Run the stage, in such a way that only lone failed runs are left out of the fit."""
    problem = search.problem
    undo = _undoing(problem)
    first = _judged(stage, search)
    x, y = standardised(problem.inputs), problem.base.rows.y.T
    outlying = first.verdict.outlying_residuals
    is_lone = torch.stack([find_lone(x, each) for each in outlying])
    is_failure = is_lone.clone()
    for output, (own, is_outlier) in enumerate(zip(y, first.verdict.is_outlier, strict=True)):
        tame = own.where(outlying[output] == 0, own.median())
        is_noisy = bool(first.verdict.noise[output] > tame.var(correction=0) / 2)
        has_tail = bool(outlying[output][~is_outlier].count_nonzero() > 1)
        is_failure[output] &= can_fail(x, own, is_noisy=is_noisy, has_tail=has_tail)
    if is_failure.equal(outlying != 0):
        return first

    # Given scattered rare values, refinement would build a spike for each. A solved layer cannot.
    lost = (outlying * ~is_failure).square().mean(1)
    is_scattered = (is_lone == (outlying != 0)).all(1) & (lost > _MUCH * y.var(1))
    stages = [select_and_solve] if is_scattered.all() else [stage, select_and_solve]
    found = []
    for each in stages:
        undo()
        again = Search(problem.suspecting(is_failure), search.generator, search.show)
        found.append(_judged(each, again))
    best = min(found, key=lambda each: float(each.verdict.error.log().sum()))
    error = best.verdict.error.maximum(torch.stack([*map(edge_error, outlying * ~is_lone)]))
    return best._replace(verdict=replace(best.verdict, error=error))


def _undoing(problem: Problem) -> Callable[[], object]:
    """Return a function that gives the model's copy its present weights back."""
    copy = problem.base.runner.copy.module
    return partial(copy.load_state_dict, deepcopy(copy.state_dict()))


def _judged(stage: Stage, search: Search) -> Found:
    runs = stage(search)
    if not runs:
        raise ValueError("The model's outputs overflow on these rows. Scale x and y.")
    for run in runs:
        misplaced, overshoot = jump_errors(run.best.fit, standardised(search.problem.inputs))
        run.rounds = [replace(run.best, misplaced=misplaced, overshoot=overshoot)]
    runs.sort(key=lambda run: run.best.score)
    return Found(search, runs, Verdict.of([run.best for run in runs], search.problem))
