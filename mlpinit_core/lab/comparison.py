"""`compare`: which initializer gives the least held-out error on this model and these rows?"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import torch
from torch import nn

from .._random import isolated, on_cpu
from .devices import pick_device
from .entrants import DEFAULT, Entrant, Given, in_terms_of_compare, read_entrants
from .losses import Score
from .problems import read_problem
from .results import Comparison, MethodResult, method_result, summarise
from .splits import Split
from .tuning import RATES, tune

_CONSTANT = "y is constant, so there is nothing to learn, and the methods cannot be ranked."


def compare(
    make_model: Callable[[], nn.Module],
    x: Any,
    y: Any = None,
    methods: Iterable[Given] | Mapping[str, Given] = (DEFAULT, "anchored", "fitted"),
    *,
    seeds: int = 5,
    steps: int = 2000,
    rates: Sequence[float] = RATES,
    standardise: bool = True,
    device: str | torch.device | None = None,
    loss: str | Score = "mse",
    batch_size: int | None = None,
    search: bool = False,
) -> Comparison:
    """Compare initializers by their test loss over seeds. "pytorch" is always included.

    Each seed splits the rows 60/20/20 anew. Each method trains by Adam, with warm-up and cosine
    decay, at every rate, and the validation rows choose among the results.

    Args:
        make_model: Returns a new module at each call.
        x: Inputs, as `initialize` takes them; at most 10,000 rows are used.
        y: Targets, unless `x` is a DataLoader of pairs.
        methods: Names in `METHODS`; or a dict from labels to names, to ``(name, options)``, or to
            functions that initialize a model in place.
        seeds: How many splits and starts; at least 2.
        steps: Adam's steps.
        rates: The learning rates to try; 0 is no training.
        standardise: Standardise on the training part: the inputs, unless they are indices; and,
            under "mse", the targets, unless the model ends in an activation.
        device: Where to compute; by default a GPU if one works.
        loss: "mse", "cross_entropy", "binary_cross_entropy", or a function of output and target.
        batch_size: The rows in each step; by default all.
        search: End runs that have diverged or clearly lost, and extend `rates` for each method
            and seed until the best one is neither the lowest nor the highest.

    Returns:
        A `Comparison`, with a `MethodResult` for each method and a summary of them.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_core.lab import compare
    >>> x = torch.randn(300, 2)
    >>> def make_model():
    ...     return nn.Sequential(nn.Linear(2, 16), nn.GELU(), nn.Linear(16, 2))
    >>> labels = (x.prod(1) > 0).long()
    >>> result = compare(make_model, x, labels, ["he"], loss="cross_entropy", seeds=2, steps=50)
    >>> [(row.method, row.accuracy > 0.8) for row in result.rows]
    [('pytorch', True), ('he', True)]
    """
    entrants = read_entrants(methods)
    _check_budget(seeds, rates, batch_size)
    where = pick_device(device)
    with isolated(0) as generator:
        problem = read_problem(make_model, x, y, loss, standardise, generator)
        splits = [problem.split(generator) for _ in range(seeds)]
    with on_cpu():
        starts = _build(entrants, make_model, splits)
        trials = [
            trial for each in starts.models.values() for trial in zip(each, splits, strict=True)
        ]
        tuned = iter(
            tune(
                trials, rates, steps, where, loss=problem.loss, batch_size=batch_size, search=search
            )
        )
    outcomes = {label: [next(tuned) for _ in splits] for label in starts.models}
    rows = tuple(starts.refused.get(label) or method_result(label, outcomes) for label in entrants)
    runs = {label: sum(outcome.tried for outcome in own) for label, own in outcomes.items()}
    summary = _CONSTANT if problem.is_constant else summarise(rows, runs)
    return Comparison(rows, (*problem.notes, *starts.notes), summary, problem.loss.title)


def _check_budget(seeds: int, rates: Sequence[float], batch_size: int | None) -> None:
    if seeds < 2 or not any(rates) or not all(0 <= rate < math.inf for rate in rates):
        raise ValueError(
            "compare needs at least 2 seeds, and finite rates of which one at least is positive."
        )
    if batch_size is not None and not (isinstance(batch_size, Integral) and batch_size > 0):
        raise ValueError(f"batch_size must be a positive whole number, not {batch_size!r}.")


@dataclass
class _Starts:
    models: dict[str, list[nn.Module]] = field(default_factory=dict)  # one for each split
    refused: dict[str, MethodResult] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _build(
    entrants: dict[str, Entrant], make_model: Callable[[], nn.Module], splits: list[Split]
) -> _Starts:
    def build(entrant: Entrant) -> list[nn.Module]:
        return [entrant.build(make_model, split.train, seed) for seed, split in enumerate(splits)]

    starts = _Starts()
    for label, entrant in entrants.items():
        try:
            starts.models[label] = build(entrant)
        except ValueError as refusal:
            if entrant.method is None:  # the caller's own error
                raise
            if label == DEFAULT:
                starts.models[label] = build(Entrant())
                starts.notes.append(
                    "Some layers cannot be set, so the default is the model as built."
                )
                continue
            reason = in_terms_of_compare(str(refusal), entrant.method)
            starts.refused[label] = MethodResult(label, refused=reason)
            continue
        if entrant.trains:
            starts.notes.append(
                f"{label!r} includes training of its own, so its gain is not a start's alone."
            )
    return starts
