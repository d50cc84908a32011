"""`compare` with the caller's own training, `run(model, rate, seed)`."""

import math
import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from .search import RateSearch
from .seeding import reseeded
from .splits import Part
from .starts import Candidate
from .stats import diverged_last
from .tuning import Outcome

#: Trains the model. Returns its error, or its validation and test errors.
Training = Callable[[nn.Module, float, int], Any]

ONE_ERROR = (
    "run gave one error, which both chose the rate and scored it. That flatters every method; "
    "for a fair test, return a pair of validation and test errors."
)


class CustomTuner:
    """Runs are taken one by one in this process, so `run` may use anything that is at hand."""

    def __init__(
        self,
        make_model: Callable[[], nn.Module],
        run: Training,
        rates: Sequence[float],
        extend: bool,
    ) -> None:
        self.make_model = make_model
        self.run = run
        self.rates = list(dict.fromkeys(rates))
        self.extend = extend
        self.notes: set[str] = set()

    def tune(
        self, label: str, candidate: Candidate, start: nn.Module, rows: Part, seed: int
    ) -> Outcome:
        tests: dict[float, float] = {}

        def validation_error(rate: float) -> float:
            model = self._as_it_starts(candidate, start, rows, seed)
            validation, tests[rate] = self._errors(label, model, rate, seed)
            return validation

        at_start = validation_error(0.0) if 0 in self.rates else math.inf
        state = RateSearch(at_start, allow_zero_rate=0 in self.rates)
        wanted = [rate for rate in self.rates if rate]
        while wanted:
            state.record(0, {rate: validation_error(rate) for rate in wanted}, is_last=True)
            wanted = state.further_rates() if self.extend else []
        rate = state.best_rate
        tried, diverged = len(state.latest), len(state.diverged)
        return Outcome(start, rate, tests[rate], tried, diverged, state.is_on_edge, steps=0)

    def _as_it_starts(
        self, candidate: Candidate, start: nn.Module, rows: Part, seed: int
    ) -> nn.Module:
        """Built anew, on the device that the caller chose. A copy would lose some hooks."""
        with reseeded(2 * seed + 1), torch.no_grad():
            model = candidate.after_function(self.make_model(), rows)
        model.load_state_dict(start.state_dict())
        return model

    def _errors(self, label: str, model: nn.Module, rate: float, seed: int) -> tuple[float, float]:
        case = f"for the method {label!r}, with seed {seed} and rate {rate:g}"
        try:
            with reseeded(seed), torch.enable_grad():
                result = self.run(model, rate, seed)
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
