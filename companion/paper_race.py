"""Race your own rule on the paper's two tasks, beside its rule and the eight that it surveys.

>>> import torch
>>> from companion.paper_race import every_layer, race, ratios
>>> def small(inputs, units):
...     return 0.1 * torch.randn(units, inputs), torch.zeros(units)
>>> results = race({"paper": "paper", "small": every_layer(small)}, seeds=2, steps=20)
>>> ratios(results).shape
(1, 2)
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor, nn

from mlpinit_core import initialize
from mlpinit_core.internal import Rule, choose
from mlpinit_lab.comparison.starts import is_rule
from mlpinit_lab.comparison.stats import ratio
from mlpinit_lab.training.descent import Recipe

from . import plots
from .cache import cache_folder
from .experiments import Bench, Starts, by_label, errors_by
from .networks import Start
from .protocol import Protocol
from .settings import read_device
from .words import plain

SURVEY = ("nguyen_widrow", "mittal", "halawa", "yam", "drago", "wessels", "sodhi", "qiao")
#: PyTorch's default, the paper's rule, the eight that it surveys, and the plain call.
RIVALS = {name: name for name in ("pytorch", "paper", *SURVEY, "aligned")}
#: Each task's network and steps, as the paper's appendix has them.
TASKS = {"appendix 1": ([1, 100, 1], 10_000), "appendix 3": ([3, 300, 3], 1000)}
TITLES = {"appendix 1": "first task", "appendix 3": "second task"}
PROTOCOLS = ("as published", "gradients zeroed", "tuned")
_TUNED = Protocol(scaling="unit cube", steps=1000, rates=(0.1, 0.3, 1.0))


def every_layer(rule: Rule, **options: Any) -> Start:
    """Wrap a rule as a start that sets every layer, the output layer too, as the paper's does."""

    def start(model: nn.Module, x: Tensor, y: Tensor) -> None:
        initialize(model, rule, x=x, y=y, output_activation="sigmoid", **options)

    return start


def race(
    starts: Starts = RIVALS,
    protocol: str = "tuned",
    *,
    seeds: int = 5,
    steps: int | None = None,
    tasks: Sequence[str] = tuple(TASKS),
    bench: Bench | None = None,
) -> pd.DataFrame:
    """Train every start, and return a row for each `task`, `seed` and `method`.

    Its column `test` is the mean squared error on held-out rows.

    Args:
        starts: A dict from labels to methods' names, or to functions ``start(model, x, y)``.
        protocol: "as published" is the appendix's loop, which never zeroes its gradients: RMSprop
            at a rate of 0.01, on raw rows. "gradients zeroed" mends that. "tuned" scales the
            inputs to the unit cube, standardises the targets, and trains 100 units by Adam, at
            the rate that validation rows choose.
        seeds: How many times each run is repeated, with new rows and weights.
        steps: By default 1000, or 10,000 on the first task unless the protocol is "tuned".
        tasks: Those of `TASKS` to run.
        bench: Where to train; by default on a GPU if one works, and with the clone's cache.
    """
    choose(protocol, PROTOCOLS, "protocol")
    tasks = tuple(choose(task, TASKS, "task") for task in tasks)
    if seeds < 2:
        raise ValueError(f"An interval needs at least 2 seeds, not {seeds}.")
    for label, start in by_label(starts).items():
        if callable(start) and is_rule(start):
            raise TypeError(f"{label!r} is a rule for one layer. Pass every_layer(rule).")
    bench = bench or Bench(read_device("auto"), cache_folder(), _warn_of_edge)
    if protocol == "tuned":
        bench.tuned(tasks, starts, range(seeds), replace(_TUNED, steps=steps or _TUNED.steps))
        return bench.log[-1]
    for task in tasks:
        widths, published_steps = TASKS[task]
        recipe = Recipe(steps or published_steps, zero_grad=protocol == "gradients zeroed")
        bench.race(task, widths, starts, range(seeds), recipe)
    return pd.concat(bench.log[-len(tasks) :], ignore_index=True)


def ratios(results: pd.DataFrame, baseline: str = "paper") -> pd.DataFrame:
    """Tabulate each start's error over the baseline's, seed by seed, with its 95% interval."""
    choose(baseline, [*results["method"].unique()], "baseline")
    columns = {
        TITLES[task]: {name: plain(ratio(each, errors[baseline])) for name, each in errors.items()}
        for task, errors in errors_by(results, "task", "method").items()
    }
    return pd.DataFrame(columns).drop(baseline).rename_axis(columns=f"error over {baseline}'s")


def figure(results: pd.DataFrame) -> Figure:
    """Draw each seed's test error as a tick, under their geometric mean and its 95% interval."""
    panels = {TITLES[task]: each for task, each in errors_by(results, "task", "method").items()}
    terms = f"{results['training'].iloc[0]}; a tick for each seed, with a 95% interval"
    drawn = plots.dot_panels(panels, f"mean squared error on held-out rows\n({terms})")
    for place, name in enumerate(results["method"].unique()):
        if name not in RIVALS:  # the reader's own
            for axis in drawn.axes:
                axis.axhspan(place - 0.5, place + 0.5, color="gold", alpha=0.25, linewidth=0)
    return drawn


def _warn_of_edge(is_interior: object, statement: str) -> None:
    """A rule that learns at no rate should lose the race, and not stop it."""
    if not is_interior:
        warnings.warn(
            "A start did best at the lowest or the highest learning rate that can be tried, so it "
            "may not have learned. See the column `rate`, and try more steps.",
            stacklevel=2,
        )
