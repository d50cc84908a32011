"""The data: the paper's tasks, standard test functions, and tables that ship with packages."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from mlpinit_lab.comparison.splits import Part, Split, split_rows

from . import functions, paper, physics, tables

#: Draws at most so many rows of inputs and targets.
Task = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]

PAPER: dict[str, Task] = {
    "appendix 1": paper.appendix_1,
    "text 1": paper.text_1,
    "appendix 3": paper.appendix_3,
    "text 3": paper.text_3,
}
SMOOTH: dict[str, Task] = {
    "Franke": functions.franke,
    "Ishigami": functions.ishigami,
    "borehole": functions.borehole,
    "Friedman 1": functions.friedman,
    "Ackley": functions.ackley,
    "piston": functions.piston,
    "robot arm": functions.robot_arm,
    "wave": functions.wave,
}
TABLES: dict[str, Task] = {
    "diabetes": tables.diabetes,
    "engel": tables.Statsmodels("engel", target="foodexp"),
    "grunfeld": tables.Statsmodels("grunfeld", target="invest"),
    "anes96": tables.Statsmodels("anes96", target="PID", without=("logpopul",)),
    "fair": tables.Statsmodels("fair", target="affairs"),
    "star98": tables.star98,
}
PHYSICS_TUNING: dict[str, Task] = {
    "damped swing": physics.damped_swing,
    "resonance": physics.resonance,
    "column load": physics.column_load,
    "push-pull circuit": physics.push_pull,
    "plume": physics.plume,
    "wing weight": physics.wing_weight,
}
PHYSICS_HELD_BACK: dict[str, Task] = {
    "Planck": physics.planck,
    "projectile": physics.projectile,
    "two slits": physics.two_slits,
    "transistor": physics.transistor,
    "heat exchanger": physics.heat_exchanger,
    "cantilever": physics.cantilever,
}
TABLES_HELD_BACK: dict[str, Task] = {
    "doctor visits": tables.Statsmodels("randhie", target="mdvis"),
    "cancer counts": tables.Statsmodels("cancer", target="cancer"),
    "wine strength": tables.wine_strength,
    "tumour concavity": tables.tumour_concavity,
}
CLASSES: dict[str, Task] = {
    "breast cancer": tables.Labelled("breast_cancer"),
    "wine": tables.Labelled("wine"),
}
#: Chosen to be hard for `fitted`, which was tuned on them too.
COUNTEREXAMPLES: dict[str, Task] = {"solid wave": functions.solid_wave}
#: What the plain call is judged on. None of them played a part in its design.
HELD_BACK_FORMULAS = [*PHYSICS_HELD_BACK, *COUNTEREXAMPLES]
HELD_BACK_TABLES = [*TABLES_HELD_BACK, "breast cancer", "wine"]
#: `fitted` and `aligned` were developed with these in sight, so no headline may rest on them.
TUNED_ON = SMOOTH | TABLES | PHYSICS_TUNING
TASKS = PAPER | TUNED_ON | PHYSICS_HELD_BACK | TABLES_HELD_BACK | CLASSES | COUNTEREXAMPLES

#: How inputs are scaled, on the training rows.
Scaling = Literal["standard", "unit cube", "raw"]

_BENCHMARK_ROWS = 1000


def paper_task(name: str, seed: int) -> tuple[Part, Part]:
    """Return the paper's training rows, in its own units, and as many more held out."""
    rows = _draw(name, seed, 2 * paper.TRAINING_ROWS)
    training_x, held_out_x = rows.x.float().split(paper.TRAINING_ROWS)
    training_y, held_out_y = rows.y.float().split(paper.TRAINING_ROWS)
    return Part(training_x, training_y), Part(held_out_x, held_out_y)


def paper_split(name: str, seed: int) -> Split:
    """Return `paper_task`, with half of the held-out rows for validation."""
    training, held_out = paper_task(name, seed)
    return Split(training, *map(Part, held_out.x.chunk(2), held_out.y.chunk(2)))


def split_task(
    name: str, seed: int, scaling: Scaling = "standard", training_rows: int | None = None
) -> Split:
    """Split the rows 60/20/20. Standardise the targets on the training part, unless labels.

    With fewer `training_rows` the validation part shrinks in step, and the test part stays.
    With more than 600, all three grow.
    """
    split = split_rows(*_draw(name, seed, max(_BENCHMARK_ROWS, (training_rows or 0) * 5 // 3)))
    if training_rows:
        validation_rows = training_rows * len(split.validation.y) // len(split.train.y)
        split = split._replace(
            train=Part(*(each[:training_rows] for each in split.train)),
            validation=Part(*(each[:validation_rows] for each in split.validation)),
        )
    x, y = split.train
    shift, scale = _shift_and_scale(x, scaling)

    def scaled(part: Part) -> Part:
        inputs = ((part.x - shift) / scale).float()
        if name in CLASSES:
            return Part(inputs, part.y.flatten())
        return Part(inputs, ((part.y - y.mean(0)) / y.std(0)).float())

    return Split(*map(scaled, split))


def standardised_surface(name: str) -> Callable[[Tensor], Tensor]:
    """Return a formula, scaled to mean 0 and deviation 1 over the unit square."""
    task = TASKS[name]
    if not (isinstance(task, functions.OnBox) and task.sides == (functions.UNIT,) * 2):
        raise ValueError(f"{name!r} is no formula on the unit square.")
    heights = _draw(name, 0, _BENCHMARK_ROWS).y
    mean = float(heights.mean())
    deviation = float(heights.std())
    return lambda points: (torch.tensor(task.formula(*points.numpy().T)) - mean) / deviation


def _shift_and_scale(x: Tensor, scaling: Scaling) -> tuple[Tensor | float, Tensor | float]:
    if scaling == "raw":
        return 0.0, 1.0
    shift = x.amin(0) if scaling == "unit cube" else x.mean(0)
    scale = x.amax(0) - shift if scaling == "unit cube" else x.std(0)
    return shift, torch.where(scale > 0, scale, 1.0)


def _draw(name: str, seed: int, rows: int) -> Part:
    x, y = TASKS[name](np.random.default_rng(seed), rows)
    return Part(torch.tensor(x).reshape(len(x), -1), torch.tensor(y).reshape(len(y), -1))
