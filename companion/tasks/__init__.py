"""The data: the paper's tasks, standard test functions, and tables that ship with packages."""

from collections.abc import Callable

import numpy as np
import torch

from mlpinit_core.lab.splits import Part, Split, split_rows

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
    "x sin 10πx": functions.growing_sine,
    "Franke": functions.franke,
    "Ishigami": functions.ishigami,
    "borehole": functions.borehole,
    "Friedman 1": functions.friedman,
    "Ackley": functions.ackley,
    "piston": functions.piston,
}
TABLES: dict[str, Task] = {
    "diabetes": tables.diabetes,
    "engel": tables.Statsmodels("engel", target="foodexp"),
    "grunfeld": tables.Statsmodels("grunfeld", target="invest"),
    "anes96": tables.Statsmodels("anes96", target="PID", without=("logpopul",)),
    "fair": tables.Statsmodels("fair", target="affairs"),
    "star98": tables.star98,
}
OTHER: dict[str, Task] = {
    "Branin": functions.branin,
    "robot arm": functions.robot_arm,
    "Jacksboro": tables.jacksboro,
    "wave": functions.wave,
}
#: `fitted`'s defaults were tuned on these, and not on the six that follow.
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
TASKS = PAPER | SMOOTH | TABLES | OTHER | PHYSICS_TUNING | PHYSICS_HELD_BACK

_BENCHMARK_ROWS = 1000


def paper_task(name: str, seed: int) -> tuple[Part, Part]:
    """The paper's training rows, in its own units, and as many more held out."""
    rows = _draw(name, seed, 2 * paper.TRAINING_ROWS)
    training_x, held_out_x = rows.x.float().split(paper.TRAINING_ROWS)
    training_y, held_out_y = rows.y.float().split(paper.TRAINING_ROWS)
    return Part(training_x, training_y), Part(held_out_x, held_out_y)


def split_task(name: str, seed: int, *, unit_cube: bool = False) -> Split:
    """Rows split 60/20/20, and standardised on the training part.

    With `unit_cube`, the inputs are scaled to [0, 1] instead.
    """
    split = split_rows(*_draw(name, seed, _BENCHMARK_ROWS))
    x, y = split.train
    shift = x.amin(0) if unit_cube else x.mean(0)
    scale = x.amax(0) - x.amin(0) if unit_cube else x.std(0)

    def scaled(part: Part) -> Part:
        inputs = (part.x - shift) / scale
        targets = (part.y - y.mean(0)) / y.std(0)
        return Part(inputs.float(), targets.float())

    return Split(*map(scaled, split))


def _draw(name: str, seed: int, rows: int) -> Part:
    x, y = TASKS[name](np.random.default_rng(seed), rows)
    return Part(torch.tensor(x).reshape(len(x), -1), torch.tensor(y).reshape(len(y), -1))
