"""What each part of `fit` is worth: mechanisms are switched off, constants halved and doubled."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from itertools import product
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from companion.networks import seeded, seeded_mlp
from companion.tasks import TABLES, split_task
from mlpinit_lab import fit
from mlpinit_lab.comparison.stats import ratio
from mlpinit_lab.fitting.posterior import Fit
from mlpinit_lab.fitting.problem import Problem
from mlpinit_lab.fitting.starts import start_rules
from mlpinit_lab.training.sweeps import sweep

from .fitted import DEEP, FORMULAS
from .markdown import heading, row
from .scoring import LEAST_ERROR

FAILED_RUN = 100.0  # the target that is stored for one, in deviations


class Suite(NamedTuple):
    tasks: list[str] = FORMULAS["tuning"]
    seeds: int = 3
    rows: int = 200
    hidden: tuple[int, ...] = DEEP
    units: str = "gelu"
    failed: int = 0
    noise: float = 0  # on the training targets, in deviations
    clean_outputs: int = 0  # further ones, each the sine of an input; they are not judged


SUITES = {
    "formulas": Suite(),
    "600 rows": Suite(rows=600),
    "tables": Suite([*TABLES], seeds=5),
    "few rows": Suite(seeds=6, rows=40),
    "noisy formulas": Suite(noise=0.1),
    "mixed outputs": Suite(seeds=2, noise=0.2, clean_outputs=1),
    "wave": Suite(["solid wave"], seeds=30, rows=300),
    "failed runs": Suite(seeds=2, failed=4),
    "one layer": Suite(hidden=(100,), units="sigmoid"),
    "many rows": Suite(seeds=1, rows=3000, hidden=(16, 16)),
}


def _without_start(name: str) -> tuple[str, Any]:
    def rules(problem: Problem) -> list:
        return [rule for rule in start_rules(problem) if rule.name != name]

    return "entry.start_rules", rules


def _unsolved(network: Any, prior: Any, weights: Any) -> Fit:
    return Fit(network, prior, weights, network.residuals(weights))


#: What is replaced to switch a mechanism off, by what, and the suites where it acts.
MECHANISMS: dict[str, tuple[str, Any, str]] = {
    "Evidence rule": ("evidence.evidence_rule", lambda _, factors, __: factors, "formulas, tables"),
    "Heavy tails": ("TAIL", 1e6, "failed runs, tables"),
    "Geodesic bend": ("step.curvature", lambda fit, *_: 0 * fit.residuals, "formulas, 600 rows"),
    "Solved output layer": ("step.Fit", SimpleNamespace(of=_unsolved), "formulas, 600 rows"),
    "Sparse start": (*_without_start("sparse"), "formulas"),
    "Steep start": (*_without_start("steep"), "formulas, wave"),
    "Gentle start": (*_without_start("gentle"), "formulas, tables"),
    "Selected start": (*_without_start("selected"), "one layer"),
    "Misses in the score": ("evidence.MISSES_SHARE", 0, "formulas, noisy formulas"),
    "Second race": ("search.Search._second_race", lambda *_: [], "tables, few rows"),
    "Race of the noisy outputs": ("NOISIER", np.inf, "mixed outputs"),
    "Averaging": ("search.averaged", lambda *_: None, "tables, few rows, noisy formulas"),
}
CONSTANTS = {
    "HEAD_VARIANCE": "formulas, tables",
    "HEAD_POWER": "formulas",
    "PULL": "formulas",
    "TAIL": "formulas, tables",
    "MISSES_SHARE": "formulas",
    "SHORTENING": "formulas",
    "PROBE_LENGTH": "formulas",
    "GENTLE": "formulas",
    "STRAY": "formulas",
    "BOLD": "formulas",
    "CAUTIOUS": "tables",
    "CANDIDATES_PER_UNIT": "one layer",
    "STEEPEST": "one layer",
    "STEPS_PER_START": "formulas",
    "ROUND_STEPS": "formulas",
    "FIRST_DAMPING": "formulas",
    "HORIZON": "formulas",
    "MIN_GAIN": "formulas",
    "FIRST_ROWS": "many rows",
    "GROWTH": "many rows",
    "NOISIER": "mixed outputs",
    "MIN_ROWS": "tables",
    "CLOSENESS": "tables",
    "WILD_SHARE": "failed runs",
    "OUTLYING": "failed runs",
    "MATERIAL": "failed runs",
}


def ablation_table() -> Iterator[str]:
    title = "Test error over that of `fit` as it is; and the time, likewise"
    yield heading(title, "Part", "Suite", "Off, or halved", "Doubled")
    for name, (*_, suites) in MECHANISMS.items():
        for suite in suites.split(", "):
            yield row(name, suite, _effect(suite, name, 0), "")
    for name, suites in CONSTANTS.items():
        label = f"`{name}` = {getattr(_holders(name)[0], name):g}"
        for suite in suites.split(", "):
            yield row(label, suite, _effect(suite, name, 0.5), _effect(suite, name, 2))


def _effect(suite: str, part: str, factor: float) -> str:
    errors, seconds, misnamed = _measured(suite, part, factor)
    usual_errors, usual_seconds, usual_misnamed = _measured(suite)
    effect = f"{ratio(errors, usual_errors)}; {seconds.sum() / usual_seconds.sum():.1f}"
    if SUITES[suite].failed:
        return f"{effect}; {misnamed.sum():.0f} misnamed against {usual_misnamed.sum():.0f}"
    return effect


@cache
def _measured(suite: str, part: str = "", factor: float = 1) -> np.ndarray:
    cases = product(SUITES[suite].tasks, range(SUITES[suite].seeds))
    return np.array(sweep(_one_fit, [(suite, *case, part, factor) for case in cases])).T


def _one_fit(name: str, task: str, seed: int, part: str, factor: float) -> tuple[float, ...]:
    """The test error, the seconds, and how many rows were named wrongly or not named."""
    suite = SUITES[name]
    (x, y), _, test = split_task(task, seed, training_rows=suite.rows)
    y += suite.noise * torch.randn(y.shape, generator=seeded(seed + 1))
    y[: suite.failed] = FAILED_RUN
    y = torch.cat([y, x[:, : suite.clean_outputs].sin()], 1)
    model = seeded_mlp([x.shape[1], *suite.hidden, y.shape[1]], "pytorch", seed, suite.units)
    with _changed(part, factor):
        began = time.process_time()
        result = fit(model, x, y, generator=seeded(seed))
    misnamed = set(result.outliers.tolist()) ^ set(range(suite.failed))
    error = (model(test.x)[:, :1] - test.y).square().mean().item()
    return max(error, LEAST_ERROR), time.process_time() - began, len(misnamed)


def _changed(part: str, factor: float) -> ExitStack:
    name, value = MECHANISMS[part][:2] if part in MECHANISMS else (part, None)
    patches = ExitStack()
    if "." in name:
        patches.enter_context(patch(f"mlpinit_lab.fitting.{name}", value))
    for module in _holders(name):
        usual = getattr(module, name)
        patches.enter_context(patch.object(module, name, value or type(usual)(factor * usual)))
    return patches


def _holders(constant: str) -> list[Any]:
    """The module that defines it, and those that import it."""
    modules = [each for name, each in sys.modules.items() if name.startswith("mlpinit_lab.fitting")]
    return [module for module in modules if hasattr(module, constant)]
