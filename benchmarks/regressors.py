"""`fit` against the other ways to get a predictor from a few hundred rows."""

import time
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from companion.cache import cache_folder
from companion.experiments import Bench, regressor_error
from companion.notebook.scores import Errors, by_task
from companion.rivals.regressors import REGRESSORS
from companion.tasks import PHYSICS_HELD_BACK, TABLES_HELD_BACK
from companion.words import plain
from mlpinit_lab.comparison.stats import geometric_mean, ratio
from mlpinit_lab.devices import CPU
from mlpinit_lab.sweeps import sweep

from .markdown import heading, row
from .scoring import LEAST_ERROR

SEEDS = 5
WAVE_SEEDS = 30  # there, one seed's error can be a hundred times another's
WAVE_ROWS = 300
PROCESS = "Gaussian process"
ON_FORMULAS = [PROCESS, "Levenberg–Marquardt", "swimnetworks", "default + Adam"]
ON_TABLES = [PROCESS, "boosted trees", "default + Adam", "default + early stopping"]
_SHARED_ROWS = 1 / 3  # test rows over training rows, for seeds that split one table


def regressors_table() -> Iterator[str]:
    yield from _contest("formulas", [*PHYSICS_HELD_BACK], ON_FORMULAS, overlap=0)
    yield from _contest("tables", [*TABLES_HELD_BACK], ON_TABLES, overlap=_SHARED_ROWS)


def wave_table() -> Iterator[str]:
    title = f"A smooth wave of three inputs: {WAVE_ROWS} rows, {WAVE_SEEDS} seeds"
    yield heading(
        title, "`fit`'s error", "The process's error", "The process's error, divided by `fit`'s"
    )
    ours, theirs = _errors(["solid wave"], [PROCESS], WAVE_SEEDS, WAVE_ROWS)["solid wave"].values()
    yield row(*map(plain, [geometric_mean(ours), geometric_mean(theirs), ratio(theirs, ours)]))


def seconds_table() -> Iterator[str]:
    yield heading("Processor seconds for each regressor: one thread, one seed", "Task", *REGRESSORS)
    tasks = [*PHYSICS_HELD_BACK, *TABLES_HELD_BACK]
    sweep(_seconds, [(tasks[-2], name) for name in REGRESSORS] * 2)  # loads and compiles
    took = np.reshape(sweep(_seconds, list(product(tasks, REGRESSORS))), (len(tasks), -1))
    for task, times in zip(tasks, took.round(1), strict=True):
        yield row(task, *times)


def _contest(kind: str, tasks: list[str], rivals: list[str], overlap: float) -> Iterator[str]:
    title = f"Each rival's test error over `fit`'s, on held-back {kind}: {SEEDS} seeds"
    yield heading(title, "Task", *rivals)
    for task, errors in _errors(tasks, rivals, SEEDS).items():
        ratios = [ratio(errors[rival], errors["fitted"], overlap=overlap) for rival in rivals]
        yield row(task, *map(plain, ratios))


def _errors(tasks: Sequence[str], rivals: list[str], seeds: int, rows: int | None = None) -> Errors:
    found = Bench(CPU, cache_folder()).scored(tasks, ["fitted", *rivals], range(seeds), rows)
    return by_task(found.assign(test=found["test"].clip(lower=LEAST_ERROR)))


def _seconds(task: str, regressor: str) -> float:
    began = time.process_time()
    regressor_error(task, 0, regressor)
    return time.process_time() - began
