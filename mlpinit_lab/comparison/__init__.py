"""`compare`: which initializer gives the least held-out error on this model and these rows?"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import torch
from torch import nn

from mlpinit_core.internal import (
    SQUARED_ERROR,
    Score,
    atomic,
    checked_loss,
    isolated,
    looks_like_labels,
    on_cpu,
)

from ..devices import pick_device
from ..training.descent import Recipe
from .results import Comparison, MethodResult, method_results, on_edges, summarise
from .splits import SPLIT_OVERLAP, Part, Split
from .starts import DEFAULT, Candidate, MethodSpec, build_starts, check_own_starts, read_candidates
from .stats import geometric_mean
from .tasks import in_dtype, read_rows, read_task
from .trainers import OwnLoop, OwnTrial, Training
from .tuning import RATES, search_rates, tune

_STEPS = 2000
_MAX_SEEDS = 1000
_CONSTANT = "y is constant, so there is nothing to learn, and the methods cannot be ranked."


@atomic
def compare(
    make_model: Callable[[], nn.Module],
    x: Any,
    y: Any = None,
    methods: Iterable[MethodSpec] | Mapping[str, MethodSpec] = (DEFAULT, "aligned"),
    *,
    baseline: str = DEFAULT,
    seeds: int = 5,
    steps: int = _STEPS,
    rates: Sequence[float] | None = None,
    standardise: bool = True,
    device: str | torch.device | None = None,
    loss: str | Score | None = None,
    batch_size: int | None = None,
    search: bool = False,
    run: Training | None = None,
) -> Comparison:
    """Compare initializers by their test loss over seeds, against a baseline.

    Each seed splits the rows 60/20/20 anew. Each method trains by Adam, with warm-up and cosine
    decay, at every rate, and the validation rows choose among the results.

    Args:
        make_model: Returns a new module at each call.
        x: Inputs, as `initialize` takes them; at most 10,000 rows are used.
        y: Targets, unless `x` is a DataLoader of pairs.
        methods: Names in `METHODS`; or a dict from labels to names, to ``(name, options)``, or to
            functions ``start(model, x, y)`` that initialize a model in place. Those get the
            training rows as the network will, and may leave out `x` and `y`.
        baseline: What the others are set against: one of the labels, or else a name in `METHODS`,
            which then joins the race.
        seeds: How many splits and starts; from 2 to 1000.
        steps: Adam's steps.
        rates: The learning rates to try; 0 is no training. By default they are 0, 0.001, 0.01,
            0.1 and 0.3, extended for each method and seed until the best one lies inside.
        standardise: Standardise on the training part: the inputs that a Linear layer gets as they
            are; and, under "mse", the targets, unless the model ends in an activation or a
            scaling. Pass False, with inputs from 0 to 1, to run the paper's rules as it does.
        device: Where to train. By default, plain MLPs under "mse" on all the rows go to a GPU if
            one works, and any others stay on the CPU.
        loss: "mse", "cross_entropy", "binary_cross_entropy", or a function of output and target.
            By default it is "mse". The initializers are told it too.
        batch_size: The rows in each step; by default all.
        search: End runs that have diverged or clearly lost, and extend any `rates` likewise.
        run: Your own training, in the place of all the above that trains and splits.
            ``run(model, rate, seed)`` trains the model, and returns its error, or a pair of
            validation and test errors. `x`, `y` and `loss` then serve only the initializers, as
            they are; with no `loss`, "aligned" guesses it.

    Returns:
        A `Comparison`, with a `MethodResult` for each method and a summary of them.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_lab import compare
    >>> x = torch.randn(300, 2)
    >>> def make_model():
    ...     return nn.Sequential(nn.Linear(2, 16), nn.GELU(), nn.Linear(16, 2))
    >>> labels = (x.prod(1) > 0).long()
    >>> result = compare(make_model, x, labels, ["he"], loss="cross_entropy", seeds=2, steps=50)
    >>> [(row.method, row.accuracy > 0.8) for row in result.rows]
    [('pytorch', True), ('he', True)]
    """
    candidates = read_candidates(methods, baseline)
    extend = search or rates is None
    rates = RATES if rates is None else rates
    _check_budget(seeds, rates, batch_size)
    if run is not None:
        _check_left_to_run(run, steps, device, batch_size)
        loss = checked_loss(loss)
        return _with_run(candidates, make_model, x, y, loss, seeds, run, rates, extend)
    loss = "mse" if loss is None else loss
    Recipe(steps).check_size(seeds * len(candidates) * len(rates))
    where = None if device is None else pick_device(device)
    with isolated(0) as generator:
        task = read_task(make_model, x, y, loss, standardise, generator)
        splits = [task.split(generator) for _ in range(seeds)]
    with on_cpu():
        parts = [split.train for split in splits]
        models, refused, notes = build_starts(candidates, make_model, parts, loss)
        with isolated(0):
            check_own_starts(candidates, models, task.rows, parts[0])
        trials = [trial for each in models.values() for trial in zip(each, splits, strict=True)]
        settings: dict[str, Any] = {"loss": task.loss, "batch_size": batch_size, "search": search}
        tuned = iter(tune(trials, rates, steps, where, extend=extend, **settings))
    outcomes = {label: [next(tuned) for _ in splits] for label in models}
    found = method_results(outcomes, SPLIT_OVERLAP, is_classification=task.is_classification)
    rows = _in_order(candidates, found, refused)
    floor = (_guessing_the_mean(splits),) if task.loss is SQUARED_ERROR else ()
    summary = _CONSTANT if task.is_constant else summarise(rows, outcomes)
    remarks = (*task.notes, *notes, *on_edges(outcomes))
    return Comparison(rows, remarks, summary, task.loss.title, floor)


def _in_order(
    labels: Iterable[str], found: dict[str, MethodResult], refused: dict[str, str]
) -> tuple[MethodResult, ...]:
    return tuple(found.get(each) or MethodResult(each, refused=refused[each]) for each in labels)


def _guessing_the_mean(splits: list[Split]) -> str:
    errors = [float((each.test.y - each.train.y.mean(0)).square().mean()) for each in splits]
    return f"Guessing the mean gives a test error of {geometric_mean(errors).value:.3g}."


def _with_run(
    candidates: dict[str, Candidate],
    make_model: Callable[[], nn.Module],
    x: Any,
    y: Any,
    loss: str | Score | None,
    seeds: int,
    run: Training,
    rates: Sequence[float],
    extend: bool,
) -> Comparison:
    with isolated(0) as generator:
        model, sample = read_rows(make_model, x, y, generator, takes_labels=True)
    with on_cpu():
        dtype = next(model.parameters()).dtype
        part = in_dtype(Part(sample.x, sample.y), dtype)  # type: ignore[arg-type]
        models, refused, notes = build_starts(candidates, make_model, [part] * seeds, loss)
    trials = [
        OwnTrial(label, seed, partial(candidates[label].rebuilt, make_model, part, start, seed))
        for label, starts in models.items()
        for seed, start in enumerate(starts)
    ]
    loop = OwnLoop(run)
    tuned = iter(search_rates(trials, loop, rates, [range(0)], extend=extend))
    outcomes = {label: [next(tuned) for _ in range(seeds)] for label in models}
    has_labels = sample.y is not None and looks_like_labels(sample.y)
    found = method_results(outcomes, overlap=0, is_classification=has_labels)
    rows = _in_order(candidates, found, refused)
    remarks = (*sample.remarks, *notes, *loop.notes, *on_edges(outcomes))
    return Comparison(rows, remarks, summarise(rows, outcomes), "error")


def _check_left_to_run(run: Any, steps: int, device: Any, batch_size: Any) -> None:
    if not callable(run):
        raise TypeError("run must be a function of a model, a rate and a seed.")
    if (steps, device, batch_size) != (_STEPS, None, None):
        raise ValueError("run does its own training, so leave out steps, device and batch_size.")


def _check_budget(seeds: int, rates: Sequence[float], batch_size: int | None) -> None:
    if seeds < 2 or not any(rates) or not all(0 <= rate < math.inf for rate in rates):
        raise ValueError(
            "compare needs at least 2 seeds, and finite rates of which one at least is positive."
        )
    if seeds > _MAX_SEEDS:
        raise ValueError(f"seeds={seeds:,} is too many. The limit is {_MAX_SEEDS:,}.")
    if batch_size is not None and not (isinstance(batch_size, Integral) and batch_size > 0):
        raise ValueError(f"batch_size must be a positive whole number, not {batch_size!r}.")
