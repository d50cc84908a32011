"""Fit once with heavy tails; and again, if what that ignored was no failed run."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch

from mlpinit_core._data.columns import standardised, varies

from .failures import find_lone, varies_smoothly
from .jumps import edge_error, jump_errors
from .search import Run, Search
from .starts import start_rules
from .verdict import Verdict

#: Finds weights for a problem. The best run comes first.
Stage = Callable[[Search], list[Run]]

_MUCH = 0.1  # of an output's variance


class Found(NamedTuple):
    search: Search
    runs: list[Run]
    verdict: Verdict


def refine_or_solve(search: Search) -> list[Run]:
    problem = search.problem
    if problem.anatomy.hidden and varies(problem.base.rows.y).any():
        layers = problem.base.runner.twin.copy
        drawn = {name: value.clone() for name, value in layers.state_dict().items()}
        if runs := search.refine(start_rules(problem)):
            return runs
        layers.load_state_dict(drawn)
        search.notes.add("Refinement was left out: the network is too large for it, or overflows.")
    return select_and_solve(search)


def select_and_solve(search: Search) -> list[Run]:
    return search.solve(search.problem.selectable[-1:])


def find_weights(stage: Stage, search: Search) -> Found:
    """Run the stage, in such a way that only lone failed runs are left out of the fit."""
    problem, layers = search.problem, search.problem.base.runner.twin.copy
    drawn = {name: value.clone() for name, value in layers.state_dict().items()}
    first = _judged(stage, search)
    x, y = standardised(problem.inputs), problem.base.rows.y.T
    misses = first.verdict.wild_misses
    is_lone = torch.stack([find_lone(x, each) for each in misses])
    is_failure = is_lone & torch.tensor([varies_smoothly(x, each) for each in y])[:, None]
    if is_failure.equal(misses != 0):
        return first

    # Given scattered rare values, refinement would build a spike for each. A solved layer cannot.
    is_scattered = (is_lone == (misses != 0)).all(1) & (misses.square().mean(1) > _MUCH * y.var(1))
    stages = [select_and_solve] if is_scattered.all() else [stage, select_and_solve]
    found = []
    for each in stages:
        layers.load_state_dict(drawn)
        found.append(
            _judged(each, Search(problem.suspecting(is_failure), search.generator, search.show))
        )
    best = min(found, key=lambda each: float(each.verdict.error.log().sum()))
    error = best.verdict.error.maximum(torch.stack([*map(edge_error, misses * ~is_lone)]))
    return best._replace(verdict=replace(best.verdict, error=error))


def _judged(stage: Stage, search: Search) -> Found:
    runs = stage(search)
    if not runs:
        raise ValueError("The model's outputs overflow on these rows. Scale x and y.")
    for run in runs:
        misplaced, overshoot = jump_errors(run.best.fit, standardised(search.problem.inputs))
        run.rounds = [replace(run.best, misplaced=misplaced, overshoot=overshoot)]
    runs.sort(key=lambda run: run.best.score)
    return Found(search, runs, Verdict.of([run.best for run in runs], search.problem.base.rows))
