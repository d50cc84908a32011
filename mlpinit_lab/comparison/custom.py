"""The third trainer: the caller's own loop, `run(model, rate, seed)`."""

import math
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import nn

from mlpinit_core.internal import reseeded

from .stats import diverged_last
from .tuning import Scored

#: Trains the model. Returns its error, or its validation and test errors.
Training = Callable[[nn.Module, float, int], Any]

ONE_ERROR = (
    "run gave one error, which both chose the rate and scored it. That flatters every method; "
    "for a fair test, return a pair of validation and test errors."
)


@dataclass
class OwnRun:
    trial: "OwnTrial"
    rate: float
    errors: tuple[float, float] = (math.inf, math.inf)


class OwnTrial(NamedTuple):
    label: str
    seed: int
    build: Callable[[], nn.Module]  # gives the start anew, since a copy would lose some hooks


@dataclass
class OwnLoop:
    """Runs are taken one by one in this process, so `run` may use anything that is at hand."""

    run: Training
    notes: set[str] = field(default_factory=set)

    def begin(self, trial: OwnTrial, rates: Sequence[float]) -> list[OwnRun]:
        return [OwnRun(trial, rate) for rate in rates]

    def advance(self, runs: list[OwnRun], steps: range) -> None:
        for each in runs:
            each.errors = self._errors(each.trial, each.rate)

    def scored(self, run: OwnRun, trial: OwnTrial) -> Scored:
        return Scored(nn.Identity(), *run.errors)

    def untrained(self, trial: OwnTrial, *, may_win: bool) -> Scored:
        errors = self._errors(trial, 0.0) if may_win else (math.inf, math.inf)
        return Scored(nn.Identity(), *errors)

    def _errors(self, trial: OwnTrial, rate: float) -> tuple[float, float]:
        case = f"for the method {trial.label!r}, with seed {trial.seed} and rate {rate:g}"
        model = trial.build()
        try:
            with reseeded(trial.seed), torch.enable_grad():
                result = self.run(model, rate, trial.seed)
        except Exception as error:
            raise RuntimeError(f"run failed {case}. {type(error).__name__}: {error}") from error
        is_pair = isinstance(result, tuple | list)
        try:
            validation, test = map(_number, result if is_pair else (result, result))
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(
                "run must return an error, or a pair of validation and test errors. "
                f"It returned {reprlib.repr(result)} {case}."
            ) from error
        if not is_pair:
            self.notes.add(ONE_ERROR)
        return validation, test


def _number(error: Any) -> float:
    return float(diverged_last(torch.as_tensor(error, dtype=torch.float64).item()))
