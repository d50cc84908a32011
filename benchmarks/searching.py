"""Does the search over learning rates choose as a full grid does, and for how much less work?"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch

from companion.networks import seeded_mlp
from companion.tasks import split_task
from mlpinit_lab.comparison.tuning import Outcome, tune

from .markdown import heading, row

#: The search's rules were set on other tasks than these.
_TASKS = ("heat exchanger", "two slits", "Ishigami", "tumour concavity")
_METHODS = ("pytorch", "anchored")
_SEEDS = 2
_STEPS = 1000
_FULL_GRID = (0, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_FIRST_GRID = (0, 3e-3, 0.01, 0.03, 0.1)
_HIGH_GRID = (0, 0.3, 1.0, 3.0)  # where notebook 09 starts it for one layer
_NETWORKS = {
    "100 sigmoid units": ([100], "sigmoid", _FIRST_GRID),
    "100 sigmoid units, from 0.3 to 3": ([100], "sigmoid", _HIGH_GRID),
    "3 GELU layers of 32": ([32] * 3, "gelu", _FIRST_GRID),
    "6 sigmoid layers of 32": ([32] * 6, "sigmoid", _FIRST_GRID),
}


def search_table(device: str) -> Iterator[str]:
    columns = [
        "Network",
        "Same rate",
        "Test error over the grid's",
        "That ratio in the worst case",
        "Share of steps",
    ]
    yield heading(f"The search against a full grid of {len(_FULL_GRID) - 1} rates", *columns)
    for label, (hidden, units, first_grid) in _NETWORKS.items():
        trials = []
        for task, seed in product(_TASKS, range(_SEEDS)):
            split = split_task(task, seed)
            x = split.train.x
            widths = [x.shape[1], *hidden, 1]
            trials += [(seeded_mlp(widths, name, seed, units, x=x), split) for name in _METHODS]
        full = tune(trials, _FULL_GRID, _STEPS, torch.device(device))
        searched = tune(trials, first_grid, _STEPS, torch.device(device), search=True)
        yield row(label, *_agreement(searched, full))


def _agreement(searched: list[Outcome], full: list[Outcome]) -> list[str]:
    pairs = list(zip(searched, full, strict=True))
    same = sum(ours.rate == theirs.rate for ours, theirs in pairs)
    ratios = [ours.test / theirs.test for ours, theirs in pairs]
    work = sum(each.steps for each in searched) / sum(each.steps for each in full)
    typical = np.exp(np.log(ratios).mean())
    return [f"{same} of {len(pairs)}", f"{typical:.2f}", f"{max(ratios):.2f}", f"{work:.0%}"]
