"""The data: the paper's tasks, standard test functions, and tables that ship with Python packages."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy import cos, exp, pi, sin, sqrt
from torch import Tensor

Rows = tuple[np.ndarray, np.ndarray]
Normal = tuple[float, float]
Task = Callable[[np.random.Generator, int], Rows]


class Part(NamedTuple):
    x: Tensor
    y: Tensor


class Split(NamedTuple):
    train: Part
    validation: Part
    test: Part


def _blend(rng: np.random.Generator, rows: int, share: float, first: Normal, second: Normal) -> np.ndarray:
    """The appendix adds two normal draws. That gives one normal, not a mixture of two."""
    return share * rng.normal(*first, size=rows) + (1 - share) * rng.normal(*second, size=rows)


def _appendix_1(rng: np.random.Generator, rows: int) -> Rows:
    x = _blend(rng, rows, 0.75, (0.1, 0.1), (0.8, 0.2))
    return x, 1000 * x * sin(10 * pi * x) / pi


def _text_1(rng: np.random.Generator, rows: int) -> Rows:
    x = rng.random(rows)
    return x, 10_000 * np.sinc(10 * x)  # 1000·sin(10πx)/(πx)


def _appendix_3(rng: np.random.Generator, rows: int) -> Rows:
    blends = [(0.1, (0.1, 0.1), (0.9, 0.05)), (0.75, (0.1, 0.1), (0.8, 0.2)), (0.9, (0.2, 0.05), (0.5, 0.3))]
    a, b, c = (_blend(rng, rows, *blend) for blend in blends)
    y = np.c_[sin(10 * pi * a) / pi * b + c, (a + b + c) ** 3, np.tan(a * b * c)]
    return np.c_[a, b, c], 100 * (y - y[:1000].min()) / np.ptp(y[:1000])  # scaled by the 1000 training rows


def _text_3(rng: np.random.Generator, rows: int) -> Rows:
    a, b, c = rng.random((3, rows))
    return np.c_[a, b, c], 100 * np.c_[sin(10 * pi * a) / b + c, (a + b + c) ** 3, np.tan(a * b * c)]


def _on_box(function: Callable[..., np.ndarray], *sides: tuple[float, float]) -> Task:
    def task(rng: np.random.Generator, rows: int) -> Rows:
        low, high = np.transpose(sides)
        x = rng.uniform(low, high, (rows, len(sides)))
        return x, function(*x.T)

    return task


def _franke(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, y = 9 * x, 9 * y
    hills = 0.75 * exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4) + 0.75 * exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
    return hills + 0.5 * exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4) - 0.2 * exp(-((x - 4) ** 2) - (y - 7) ** 2)


def _ackley(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return 20 + np.e - 20 * exp(-0.2 * sqrt((x * x + y * y) / 2)) - exp((cos(2 * pi * x) + cos(2 * pi * y)) / 2)


def _borehole(*columns: np.ndarray) -> np.ndarray:
    rw, r, tu, hu, tl, hl, length, kw = columns
    log = np.log(r / rw)
    return 2 * pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))


def _piston(*columns: np.ndarray) -> np.ndarray:
    mass, area, v0, k, p0, ambient, t0 = columns
    force, gas = p0 * area + 19.62 * mass - k * v0 / area, p0 * v0 * ambient / t0
    volume = area / (2 * k) * (sqrt(force**2 + 4 * k * gas) - force)
    return 2 * pi * sqrt(mass / (k + area**2 * gas / volume**2))


def _branin(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (y - 5.1 * (x / (2 * pi)) ** 2 + 5 * x / pi - 6) ** 2 + 10 * (1 - 1 / (8 * pi)) * cos(x) + 10


def _robot_arm(*columns: np.ndarray) -> np.ndarray:
    """The reach of three jointed segments, from their angles and lengths."""
    return abs((np.array(columns[3:]) * exp(1j * np.cumsum(columns[:3], axis=0))).sum(0))


def _friedman(*x: np.ndarray) -> np.ndarray:
    return 10 * sin(pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def _some(x: np.ndarray, y: np.ndarray, rng: np.random.Generator, rows: int) -> Rows:
    """Distinct rows only: a duplicate could fall on both sides of a split."""
    table = rng.permutation(np.unique(np.c_[x, y].astype(float), axis=0))[:rows]
    return table[:, :-1], table[:, -1]


def _jacksboro(rng: np.random.Generator, rows: int) -> Rows:
    from matplotlib.cbook import get_sample_data

    elevation = get_sample_data("jacksboro_fault_dem.npz")["elevation"]  # type: ignore[index]
    return _some(np.indices(elevation.shape).reshape(2, -1).T, elevation.ravel(), rng, rows)


def _diabetes(rng: np.random.Generator, rows: int) -> Rows:
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True, scaled=False)
    return _some(x, y, rng, rows)


def _star98(rng: np.random.Generator, rows: int) -> Rows:
    """The share of each school district's pupils above the national median."""
    from statsmodels.datasets import star98

    data = star98.load_pandas()
    return _some(data.exog, data.endog["NABOVE"] / data.endog.sum(axis=1), rng, rows)


def _statsmodels(name: str, target: str, without: tuple[str, ...] = ()) -> Task:
    def task(rng: np.random.Generator, rows: int) -> Rows:
        from statsmodels import datasets

        table = getattr(datasets, name).load_pandas().data.select_dtypes("number").drop(columns=list(without)).dropna()
        return _some(table.drop(columns=target).to_numpy(), table[target].to_numpy(), rng, rows)

    return task


PAPER: dict[str, Task] = {"appendix 1": _appendix_1, "text 1": _text_1, "appendix 3": _appendix_3, "text 3": _text_3}
SMOOTH: dict[str, Task] = {
    "x sin 10πx": _on_box(lambda x: x * sin(10 * pi * x), (0, 1)),
    "Franke": _on_box(_franke, (0, 1), (0, 1)),
    "Ishigami": _on_box(lambda a, b, c: sin(a) + 7 * sin(b) ** 2 + 0.1 * c**4 * sin(a), *[(-pi, pi)] * 3),
    "borehole": _on_box(
        _borehole,
        *[(0.05, 0.15), (100, 50_000), (63_070, 115_600), (990, 1110)],
        *[(63.1, 116), (700, 820), (1120, 1680), (9855, 12_045)],
    ),
    "Friedman 1": _on_box(_friedman, *[(0, 1)] * 10),  # five of its inputs do nothing
    "Ackley": _on_box(_ackley, (-2, 2), (-2, 2)),
    "piston": _on_box(_piston, (30, 60), (0.005, 0.02), (0.002, 0.01), (1e3, 5e3), (9e4, 11e4), (290, 296), (340, 360)),
}
TABLES: dict[str, Task] = {
    "diabetes": _diabetes,
    "engel": _statsmodels("engel", "foodexp"),
    "grunfeld": _statsmodels("grunfeld", "invest"),
    "anes96": _statsmodels("anes96", "PID", without=("logpopul",)),
    "fair": _statsmodels("fair", "affairs"),
    "star98": _star98,
}
OTHER: dict[str, Task] = {
    "Branin": _on_box(_branin, (-5, 10), (0, 15)),
    "robot arm": _on_box(_robot_arm, *[(0, pi)] * 3, *[(0, 1)] * 3),
    "Jacksboro": _jacksboro,
    "wave": _on_box(lambda a, b: sin(2 * pi * a) * cos(2 * pi * b), (0, 1), (0, 1)),
}
TASKS = PAPER | SMOOTH | TABLES | OTHER


def _draw(name: str, seed: int, rows: int) -> Part:
    return Part(*(torch.tensor(a).reshape(len(a), -1) for a in TASKS[name](np.random.default_rng(seed), rows)))


def paper_task(name: str, seed: int) -> tuple[Part, Part]:
    """The paper's 1000 training rows, in its own units, and 1000 more held out."""
    x, y = (column.float() for column in _draw(name, seed, 2000))
    return Part(x[:1000], y[:1000]), Part(x[1000:], y[1000:])


def split_rows(x: Tensor, y: Tensor) -> Split:
    """The first 60%, the next 20% and the last 20%."""
    cuts = [round(0.6 * len(x)), round(0.8 * len(x))]
    return Split(*map(Part, x.tensor_split(cuts), y.tensor_split(cuts)))


def split_task(name: str, seed: int, *, unit_cube: bool = False) -> Split:
    """Up to 1000 rows, split 60/20/20 and standardised on the training part; or with inputs scaled to [0, 1]."""
    split = split_rows(*_draw(name, seed, 1000))
    x, y = split.train
    shift, scale = (x.amin(0), x.amax(0) - x.amin(0)) if unit_cube else (x.mean(0), x.std(0))
    return Split(*(Part(((a - shift) / scale).float(), ((b - y.mean(0)) / y.std(0)).float()) for a, b in split))
