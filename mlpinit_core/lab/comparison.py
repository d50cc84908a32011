"""`compare`: which initializer gives the least held-out error on this model and these rows?"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import mode
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ..data import read_sample, standard_scale
from ..graph import linear_layers
from ..initialization import initialize
from ..methods import METHODS
from ..names import choose
from ..tables import Tabular
from ..tracing import isolated, model_input, takes_indices
from .devices import pick_device
from .splits import Part, Split, split_rows
from .stats import Estimate, geometric_mean, ratio
from .tuning import RATES, Outcome, error, tune

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT = "pytorch"


@dataclass(frozen=True)
class MethodResult:
    """One method's row. One that refused the model has only its reason."""

    method: str
    errors: tuple[float, ...] = ()  #: test mean squared error for each seed
    error: Estimate | None = None  #: their geometric mean, with ``value``, ``low`` and ``high``
    ratio: Estimate | None = (
        None  #: to the default's, seed by seed; its interval allows for many methods and shared rows
    )
    rate: float | None = None  #: the learning rate chosen most often; 0 is no training
    diverged: int = 0  #: runs that diverged, over all seeds and rates
    refused: str | None = None


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """A row for each method, remarks, and a sentence that sums them up."""

    rows: tuple[MethodResult, ...]
    notes: tuple[str, ...]
    summary: str

    def plot(self) -> "Figure":
        """Each seed's test error, with the mean and its interval."""
        from .plotting import dots, panels

        figure, (axis,) = panels(1, width=6.5, height=1 + 0.4 * len(self.rows))
        dots(axis, {row.method + (" (refused)" if row.refused else ""): row.errors for row in self.rows})
        axis.set_xlabel("test mean squared error")
        return figure

    def _table(self) -> tuple[list[dict[str, object]], list[str]]:
        shown = {
            "method": "method",
            "test error": "error",
            "× default": "ratio",
            "rate": "rate",
            "diverged": "diverged",
        }
        shown |= {"refused": "refused"} if any(row.refused for row in self.rows) else {}
        records = [{title: getattr(row, name) for title, name in shown.items()} for row in self.rows]
        return records, [*self.notes, self.summary]


def compare(
    make_model: Callable[[], nn.Module],
    x: Any,
    y: Any = None,
    methods: Sequence[str] = (_DEFAULT, "anchored", "fitted"),
    *,
    seeds: int = 5,
    steps: int = 2000,
    rates: Sequence[float] = RATES,
    standardise: bool = True,
    device: str | torch.device | None = None,
) -> Comparison:
    """Compare initializers on a regression, by test error over seeds. "pytorch" is always included.

    Each seed splits the rows 60/20/20 anew. Each method trains by full-batch Adam, with warm-up and cosine decay, at
    every rate, and the validation rows choose among the results.

    Args:
        make_model: Returns a new module at each call.
        x: Inputs, as `initialize` takes them; at most 10,000 rows are used.
        y: Targets, unless `x` is a DataLoader of pairs.
        methods: Names in `METHODS`.
        seeds: How many splits and starts; at least 2.
        steps: Adam's steps.
        rates: The learning rates to try; 0 is no training.
        standardise: Standardise inputs and targets on the training part, so that errors are shares of the variance.
            A model with an Embedding keeps its inputs, and one that ends in an activation its targets.
        device: As for `train`.
    """
    if isinstance(make_model, nn.Module) or not callable(make_model):
        raise TypeError("make_model must be a function that returns a new model, such as lambda: Net().")
    if isinstance(methods, str):
        raise TypeError(f"methods must be a list, such as [{methods!r}].")
    names = dict.fromkeys([_DEFAULT, *(choose(method, METHODS, "method") for method in methods)])
    if seeds < 2 or not any(rates) or not all(0 <= rate < math.inf for rate in rates):
        raise ValueError("compare needs at least 2 seeds, and finite rates of which one at least is positive.")
    where = pick_device(device)
    with isolated(0) as generator:
        sample, model = read_sample(x, y, generator, wants_y=True), make_model()
        dtype = next(next(iter(linear_layers(model))).parameters()).dtype
        if sample.y is None or len(sample.x) < 10:
            raise ValueError("compare needs targets y, and at least 10 rows.")
        if set(model.parameters()) & set(make_model().parameters()):
            raise ValueError("make_model returned the same parameters twice. It must build a new model at each call.")
        rows = Part(model_input(model, sample.x), sample.y.double().reshape(len(sample.y), *sample.y.shape[1:] or [1]))
        if dtype not in (torch.float32, torch.float64):
            raise TypeError(f"compare trains in float32 or float64, not {dtype}. Convert the model.")
        # Standardising would scramble indices, and move targets out of an output activation's range.
        bounded = initialize(model, _DEFAULT, x=rows.x).layers[-1].activation
        scaled = standardise and not takes_indices(model), standardise and not bounded
        splits = [_split(rows, generator, scaled, dtype) for _ in range(seeds)]

    starts, refusals = {}, {}
    for name in names:
        try:
            starts[name] = [_start(make_model, name, split, seed) for seed, split in enumerate(splits)]
        except ValueError as refusal:
            if name == _DEFAULT:
                raise
            refusals[name] = MethodResult(name, refused=str(refusal))
    error(starts[_DEFAULT][0], splits[0].validation)  # mismatched targets fail here, before any training
    trials = [trial for models in starts.values() for trial in zip(models, splits, strict=True)]
    outcomes = iter(tune(trials, rates, steps, where))
    by_method = {name: [next(outcomes) for _ in splits] for name in starts}
    results = tuple(refusals.get(name) or _result(name, by_method) for name in names)
    training = "'fitted' includes training of its own, so its gain is not a start's alone." * ("fitted" in starts)
    return Comparison(results, tuple(filter(None, [sample.note, training])), _summary(results))


def _split(rows: Part, generator: torch.Generator, scaled: tuple[bool, bool], dtype: torch.dtype) -> Split:
    order = torch.randperm(len(rows.x), generator=generator)
    split = split_rows(rows.x[order], rows.y[order])

    def prepared(values: Tensor, training: Tensor, standardise: bool) -> Tensor:
        if not values.is_floating_point():
            return values
        columns = training.flatten(0, -2)
        return ((values - columns.mean(0)) * standard_scale(columns) if standardise else values).to(dtype)

    return Split(*(Part(*map(prepared, part, split.train, scaled)) for part in split))


def _start(make_model: Callable[[], nn.Module], method: str, split: Split, seed: int) -> nn.Module:
    with isolated(2 * seed) as generator:
        model = make_model().cpu()
    initialize(model, method, x=split.train.x, y=split.train.y, generator=generator)
    return model


def _result(name: str, outcomes: dict[str, list[Outcome]]) -> MethodResult:
    errors, default = ([outcome.test for outcome in outcomes[method]] for method in (name, _DEFAULT))
    level = 1 - 0.05 / max(1, len(outcomes) - 1)  # Bonferroni: many methods must not buy a chance winner
    return MethodResult(
        name,
        tuple(errors),
        geometric_mean(errors),
        ratio(errors, default, level, overlap=20 / 60),
        mode(outcome.rate for outcome in outcomes[name]),
        sum(outcome.diverged for outcome in outcomes[name]),
    )


def _summary(rows: Sequence[MethodResult]) -> str:
    ratios = {row.method: row.ratio for row in rows if row.ratio}
    better = sorted((name for name in ratios if ratios[name].high < 1), key=lambda name: ratios[name].value)
    worse = [name for name in ratios if ratios[name].low > 1]
    sides = {"Better": better, "Worse": worse}
    found = [f"{side} than the default: {', '.join(names)}." for side, names in sides.items() if names]
    return " ".join(found) or "No method is distinguishable from the default on these rows."
