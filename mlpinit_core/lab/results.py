"""What `compare` found, as a table and as a sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, mode
from typing import TYPE_CHECKING

import numpy as np

from .._tables import Record, Tabular
from .entrants import DEFAULT
from .splits import TRAINING_SHARE, VALIDATION_SHARE
from .stats import LEVEL, Estimate, geometric_mean, mean, ratio
from .tuning import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OVERLAP = (1 - TRAINING_SHARE - VALIDATION_SHARE) / TRAINING_SHARE
_WORTH_KNOWING = 1.5  # an interval that holds both 1 and such a factor has settled nothing
_FEWEST_TELLING_SEEDS = 3  # with two, the interval is 13 standard errors wide on each side
_COLUMNS = {
    "method": "method",
    "test error": "error",
    "accuracy": "accuracy",
    "× default": "ratio",
    "− default": "difference",
    "rate": "rate",
    "diverged": "diverged",
    "refused": "refused",
}


@dataclass(frozen=True)
class MethodResult:
    """One method's row. One that refused the model has only its reason."""

    method: str
    errors: tuple[float, ...] = ()  #: The test loss for each seed.
    #: Their geometric mean, as ``value``, ``low`` and ``high``; the plain mean if any is negative.
    error: Estimate | None = None
    #: To the default's, seed by seed. Its interval allows for many methods and for shared rows.
    ratio: Estimate | None = None
    rate: float | None = None  #: The learning rate chosen most often; 0 is no training.
    diverged: int = 0  #: The runs that diverged, over all seeds and rates.
    refused: str | None = None
    accuracy: float | None = None  #: The mean share of test rows classed rightly.
    difference: Estimate | None = None  #: In place of `ratio`, for a loss that goes below 0.


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """A row for each method, remarks, and a sentence that sums them up."""

    rows: tuple[MethodResult, ...]
    notes: tuple[str, ...]
    summary: str
    _loss: str = field(default="mean squared error", compare=False)

    def plot(self) -> "Figure":
        """Each seed's test error, with the mean and its interval."""
        from .plotting import dots, panels, signed_dots

        figure, (axis,) = panels(1, width=6.5, height=1 + 0.4 * len(self.rows))
        errors = {
            row.method + (" (refused)" if row.refused else ""): row.errors for row in self.rows
        }
        draw = signed_dots if any(row.difference for row in self.rows) else dots
        draw(axis, errors)
        axis.set_xlabel(f"test {self._loss}")
        for label in axis.get_yticklabels():
            label.set_parse_math(False)
        return figure

    def _records(self) -> list[Record]:
        shown = {
            title: name
            for title, name in _COLUMNS.items()
            if any(getattr(row, name) is not None for row in self.rows)
        }
        return [{title: getattr(row, name) for title, name in shown.items()} for row in self.rows]

    def _sentences(self) -> list[str]:
        return [*self.notes, self.summary]


def method_result(label: str, outcomes: Mapping[str, Sequence[Outcome]]) -> MethodResult:
    own = outcomes[label]
    errors = [outcome.test for outcome in own]
    default = [outcome.test for outcome in outcomes[DEFAULT]]
    accuracies = [outcome.accuracy for outcome in own if outcome.accuracy is not None]
    is_signed = any(outcome.test < 0 for each in outcomes.values() for outcome in each)
    # Bonferroni: many methods must not buy a chance winner.
    level = 1 - (1 - LEVEL) / max(1, len(outcomes) - 1)
    with np.errstate(invalid="ignore"):  # both may have diverged
        differences = np.subtract(errors, default)
    return MethodResult(
        label,
        tuple(errors),
        error=mean(errors) if is_signed else geometric_mean(errors),
        ratio=None if is_signed else ratio(errors, default, level, _OVERLAP),
        rate=mode(outcome.rate for outcome in own),
        diverged=sum(outcome.diverged for outcome in own),
        accuracy=fmean(accuracies) if accuracies else None,
        difference=mean(differences, level, _OVERLAP) if is_signed else None,
    )


def summarise(rows: Sequence[MethodResult], runs: Mapping[str, int]) -> str:
    """`runs` is how many each method had."""
    tried = [row for row in rows if not row.refused]
    ruined = [row.method for row in tried if row.diverged == runs[row.method]]
    if DEFAULT in ruined:
        whose = "Every run" if len(ruined) == len(tried) else "Every run of the default"
        return f"{whose} diverged, so nothing can be ranked. Try smaller rates."
    rivals = [row for row in tried if row.method not in (DEFAULT, *ruined)]
    better = sorted((row for row in rivals if _gap(row).high < 0), key=lambda row: _gap(row).value)
    worse = [row for row in rivals if _gap(row).low > 0]
    unsettled = [row for row in rivals if row not in better + worse and _is_vague(row)]
    seeds = len(tried[0].errors)
    sentences = [
        _naming("Better than the default", better),
        _naming("Worse than the default", worse),
        "" if better or worse else "No method is distinguishable from the default on these rows.",
        _naming(f"{seeds} seeds are too few to tell for", unsettled),
        f"Every run diverged for: {', '.join(ruined)}." if ruined else "",
    ]
    return " ".join(filter(None, sentences))


def _gap(row: MethodResult) -> Estimate:
    """How far above the default: a difference, or the logarithm of a ratio."""
    if row.ratio:
        with np.errstate(divide="ignore"):
            return Estimate(*np.log([row.ratio.value, row.ratio.low, row.ratio.high]))
    assert row.difference, "A method that ran has a ratio or a difference."
    return row.difference


def _is_vague(row: MethodResult) -> bool:
    # A difference of log-likelihoods is the logarithm of a ratio too.
    gap = _gap(row)
    return len(row.errors) < _FEWEST_TELLING_SEEDS or max(-gap.low, gap.high) > np.log(
        _WORTH_KNOWING
    )


def _naming(heading: str, rows: Sequence[MethodResult]) -> str:
    return f"{heading}: {', '.join(row.method for row in rows)}." if rows else ""
