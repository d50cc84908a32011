"""What `compare` found, as a table and as a sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, mode
from typing import TYPE_CHECKING

import numpy as np

from mlpinit_core.internal import Record, Tabular

from .starts import DEFAULT
from .stats import CONFIDENCE, Estimate, geometric_mean, mean, ratio
from .tuning import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_ALL_RIGHT = 0.01  # under this, a classifier's loss says only how sure it is, and has no floor
_RELEVANT_FACTOR = 1.5  # an interval that holds both 1 and such a factor has settled nothing
_MIN_SEEDS = 3  # with two, the interval is 13 standard errors wide on each side
_COLUMNS = {
    "method": "method",
    "test error": "error",
    "accuracy": "accuracy",
    "over {}": "ratio",
    "minus {}": "difference",
    "rate": "rate",
    "diverged": "diverged",
    "refused": "refused",
}


@dataclass(frozen=True)
class MethodResult:
    """One method's row of a `Comparison`. One that refused the model has only its reason.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_lab import compare
    >>> def make_model():
    ...     return nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
    >>> x = torch.randn(100, 2)
    >>> result = compare(make_model, x, x.prod(1), ["xavier"], seeds=3, steps=20)
    >>> default, xavier = result.rows
    >>> xavier.method, len(xavier.errors), xavier.refused
    ('xavier', 3, None)
    >>> default.ratio.value
    1.0
    """

    method: str  #: The method's name, or the label that it was given.
    errors: tuple[float, ...] = ()  #: The test loss for each seed.
    #: An `Estimate` of the errors' geometric mean, or of their plain mean if any loss reaches 0,
    #: as a classifier's does once it is under 0.01.
    error: Estimate | None = None
    #: An `Estimate` of this method's error over the baseline's, paired seed by seed. Its interval
    #: allows for the number of methods, and for any rows that the seeds' splits share.
    ratio: Estimate | None = None
    rate: float | None = None  #: The learning rate chosen most often, where 0 means no training.
    diverged: int = 0  #: The number of runs that diverged, over all seeds and rates.
    refused: str | None = None  #: The reason why the method refused the model, or None if it ran.
    #: The mean share of test rows that were classed rightly. It is None unless the loss is a
    #: cross-entropy.
    accuracy: float | None = None
    #: An `Estimate` of this method's error less the baseline's. It takes the place of `ratio` for
    #: a loss that reaches 0, and is None otherwise.
    difference: Estimate | None = None
    rates: tuple[float, ...] = ()  #: The learning rate that was chosen for each seed.


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """What `compare` found. It prints as a table, followed by the notes and the summary.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_lab import compare
    >>> def make_model():
    ...     return nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
    >>> x = torch.randn(100, 2)
    >>> result = compare(make_model, x, x.prod(1), ["xavier"], seeds=3, steps=20)
    >>> [row.method for row in result.rows]
    ['pytorch', 'xavier']
    >>> figure = result.plot()
    >>> result.to_frame().shape
    (6, 4)
    """

    rows: tuple[MethodResult, ...]  #: A `MethodResult` for each method, with the baseline first.
    notes: tuple[str, ...]  #: Sentences on what to bear in mind when reading the rows.
    summary: str  #: Sentences that say which methods are better or worse than the baseline.
    _loss: str = field(default="mean squared error", compare=False)
    _floor: tuple[str, ...] = field(default=(), compare=False)

    def plot(self) -> "Figure":
        """Draw each seed's test error, with the mean and its interval.

        Returns:
            A matplotlib figure.
        """
        from .plotting import dots, panels

        figure, (axis,) = panels(1, width=6.5, height=1 + 0.4 * len(self.rows))
        errors = {
            row.method + (" (refused)" if row.refused else ""): row.errors for row in self.rows
        }
        dots(axis, errors, signed=any(row.difference for row in self.rows))
        axis.set_xlabel(f"test {self._loss}")
        for label in axis.get_yticklabels():
            label.set_parse_math(False)
        return figure

    def to_frame(self) -> "DataFrame":
        """Tabulate every result, for your own analysis. A method that refused has no rows.

        Returns:
            A pandas table with a row for each `method` and `seed`, its test `error`, and its
            learning `rate`.
        """
        from pandas import DataFrame

        records = [
            (row.method, seed, error, rate)
            for row in self.rows
            for seed, (error, rate) in enumerate(zip(row.errors, row.rates, strict=True))
        ]
        return DataFrame(records, columns=["method", "seed", "error", "rate"])

    def _records(self) -> list[Record]:
        baseline = self.rows[0].method
        shown = {
            title.format("default" if baseline == DEFAULT else baseline): name
            for title, name in _COLUMNS.items()
            if any(getattr(row, name) is not None for row in self.rows)
        }
        return [{title: getattr(row, name) for title, name in shown.items()} for row in self.rows]

    def _sentences(self) -> list[str]:
        return [*self.notes, *self._floor, self.summary]


def method_results(
    outcomes: Mapping[str, Sequence[Outcome]], overlap: float, *, is_classification: bool
) -> dict[str, MethodResult]:
    """Summarise each method against the first. A loss that reaches 0 has no useful logarithm."""
    errors = {label: np.array([each.test for each in own]) for label, own in outcomes.items()}
    baseline = next(iter(errors.values()))
    least = min(each.min() for each in errors.values())
    reaches_zero = least <= (_ALL_RIGHT if is_classification else 0)
    # Bonferroni: many methods must not buy a chance winner.
    level = 1 - (1 - CONFIDENCE) / max(1, len(outcomes) - 1)

    def result(label: str) -> MethodResult:
        own = errors[label]
        accuracies = [each.accuracy for each in outcomes[label] if each.accuracy is not None]
        with np.errstate(invalid="ignore"):  # both may have diverged
            differences = own - baseline
        error = mean(own) if reaches_zero else geometric_mean(own)
        return MethodResult(
            label,
            tuple(own.tolist()),
            error=error if least < 0 else replace(error, low=max(error.low, 0)),
            ratio=None if reaches_zero else ratio(own, baseline, level, overlap),
            rate=mode(each.rate for each in outcomes[label]),
            diverged=sum(each.diverged for each in outcomes[label]),
            accuracy=fmean(accuracies) if accuracies else None,
            difference=mean(differences, level, overlap) if reaches_zero else None,
            rates=tuple(each.rate for each in outcomes[label]),
        )

    return {label: result(label) for label in outcomes}


def summarise(rows: Sequence[MethodResult], outcomes: Mapping[str, Sequence[Outcome]]) -> str:
    runs = {label: sum(outcome.tried for outcome in own) for label, own in outcomes.items()}
    tried = [row for row in rows if not row.refused]
    diverged = [row.method for row in tried if row.diverged == runs[row.method]]
    baseline = rows[0].method
    name = "the default" if baseline == DEFAULT else baseline
    if baseline in diverged:
        whose = "Every run" if len(diverged) == len(tried) else f"Every run of {name}"
        return f"{whose} diverged, so nothing can be ranked. Try smaller rates."
    rivals = [row for row in tried if row.method not in (baseline, *diverged)]
    better = sorted((row for row in rivals if _gap(row).high < 0), key=lambda row: _gap(row).value)
    worse = [row for row in rivals if _gap(row).low > 0]
    unsettled = [row for row in rivals if row not in better + worse and _is_inconclusive(row)]
    seeds = len(tried[0].errors)
    sentences = [
        _naming(f"Better than {name}", better),
        _naming(f"Worse than {name}", worse),
        "" if better or worse else f"No method is distinguishable from {name} on these rows.",
        _naming(f"{seeds} seeds are too few to tell for", unsettled),
        f"Every run diverged for: {', '.join(diverged)}." if diverged else "",
    ]
    return " ".join(filter(None, sentences))


def on_edges(outcomes: Mapping[str, Sequence[Outcome]]) -> list[str]:
    """Name the methods whose best rate may lie beyond those that were tried."""
    labels = [
        label
        for label, own in outcomes.items()
        if all(each.on_edge and each.tried > 1 for each in own)
    ]
    note = f"The best rate was always the lowest or the highest one tried for: {', '.join(labels)}."
    return [note] if labels else []


def _gap(row: MethodResult) -> Estimate:
    """Return how far a method is above the baseline: a difference, or the log of a ratio."""
    if row.ratio:
        with np.errstate(divide="ignore"):
            return Estimate(*np.log([row.ratio.value, row.ratio.low, row.ratio.high]))
    assert row.difference, "A method that ran has a ratio or a difference."
    return row.difference


def _is_inconclusive(row: MethodResult) -> bool:
    # A difference is set beside the error, or beside 1 as a difference of log-likelihoods is.
    assert row.error
    gap, size = _gap(row), 1 if row.ratio else min(abs(row.error.value), 1)
    is_wide = max(-gap.low, gap.high) > size * np.log(_RELEVANT_FACTOR)
    return is_wide or len(row.errors) < _MIN_SEEDS


def _naming(heading: str, rows: Sequence[MethodResult]) -> str:
    return f"{heading}: {', '.join(row.method for row in rows)}." if rows else ""
