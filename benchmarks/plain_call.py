"""The plain call against its targets, an expert's care and other starts, on held-back tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product

import numpy as np

from companion.cache import cache_folder
from companion.networks import ORDINARY
from companion.protocol import Protocol
from companion.tasks import HELD_BACK_FORMULAS, HELD_BACK_TABLES
from companion.words import plain
from mlpinit_lab.comparison.stats import Estimate, geometric_mean
from mlpinit_lab.sweeps import sweep

from .cells import Cell, errors
from .markdown import heading, row

SEEDS = 3
WIDE_RATES = (0.003, 0.01, 0.03, 0.1, 0.3)
TARGET_UNITS = {"1000 ± 300": (1000, 300), "290 ± 1": (290, 1), "size 0.001": (0, 0.001)}
#: The steps that a stock loop takes while `aligned` runs, from the table of its cost.
EXTRA_STEPS = {"gelu": 1000, "relu": 1400, "tanh": 2200}


@dataclass(frozen=True)
class Case:
    """A row of the targets. They are for the mean over the cells, and for the worst of them."""

    cells: dict[str, Cell]
    target: float
    worst: float
    usual_target: float | None = None  # with both sides at the usual rate
    start: str = "aligned"
    tasks: Sequence[str] = field(default_factory=lambda: HELD_BACK_FORMULAS)
    seeds: int = SEEDS


def _protocol(hidden: tuple[int, ...], units: str, **changes: object) -> Protocol:
    return replace(Protocol(hidden, units, steps=1000, rates=(0.01, 0.03)), **changes)  # type: ignore[arg-type]


def _named(hidden: tuple[int, ...], units: str) -> str:
    return f"{len(hidden)} × {hidden[0]} {units}"


def _ordinary(prefix: str = "", by: str | None = None, **changes: object) -> dict[str, Cell]:
    return {
        prefix + _named(hidden, units): Cell(_protocol(hidden, units, **changes), stopped_by=by)
        for units, hidden in ORDINARY.items()
    }


def _narrow(depths: Sequence[int], all_units: Sequence[str]) -> dict[str, Cell]:
    networks = [((32,) * depth, units) for depth, units in product(depths, all_units)]
    return {_named(*each): Cell(_protocol(*each, rates=(0.003, 0.01))) for each in networks}


def _wired(wiring: str, hidden: tuple[int, ...], units: str) -> dict[str, Cell]:
    protocol = _protocol(hidden, units, rates=(0.003, 0.01), batch_size=64)
    return {f"{wiring}, {_named(hidden, units)}": Cell(protocol, wiring)}


def _stopped_early(by: str, rates: tuple[float, ...]) -> dict[str, Cell]:
    return _ordinary(f"{by}, ", by, rates=rates, steps=300, batch_size=64)


STANDARD = "Two or three layers, standardised formulas"
OWN_TARGETS = "Targets in their own units"
OWN_INPUTS = "Inputs in their own units"
DEEP = "8 and 24 layers"
CASES = {
    STANDARD: Case(_ordinary(), 0.55, 0.8, usual_target=0.25, seeds=5),
    OWN_TARGETS: Case(
        {
            name: cell
            for label, units in TARGET_UNITS.items()
            for name, cell in _ordinary(f"{label}, ", targets=units, rates=WIDE_RATES).items()
        },
        0.02,
        0.2,
    ),
    OWN_INPUTS: Case(_ordinary(scaling="raw", rates=(0.001, 0.003, 0.01, 0.03)), 0.1, 0.3),
    DEEP: Case(_narrow([8, 24], ["relu", "gelu", "tanh", "sigmoid"]), 0.05, 0.9),
    "Dropout, batch normalisation, residual blocks": Case(
        _wired("dropout", (64, 64, 64), "relu")
        | _wired("dropout", (64, 64), "gelu")
        | _wired("batch norm", (64, 64, 64), "relu")
        | _wired("residual", (48, 48), "gelu"),
        0.8,
        1.05,
    ),
    "Noisy tables and classes, stopped early": Case(
        _stopped_early("AdamW", (0.001, 0.003, 0.01)) | _stopped_early("SGD", (0.001, 0.01, 0.1)),
        1,
        1.1,
        tasks=HELD_BACK_TABLES,
        seeds=5,
    ),
    "No `y`; 2 to 10 layers": Case(
        _narrow([2, 4, 10], ["relu", "gelu", "tanh"]), 1, 1.3, start="step 2 alone"
    ),
}


@cache
def _log_errors(cell: Cell, start: str, tasks: tuple[str, ...], seeds: int) -> np.ndarray:
    """Return each seed's mean over the tasks: ``[seeds, 2]``, for the best and the usual rate."""
    jobs = list(product([cell], [start], tasks, range(seeds)))
    found = np.log(sweep(errors, jobs, cache=cache_folder()))
    return found.reshape(len(tasks), seeds, 2).mean(0)


def _logs(case: Case, cell: Cell, start: str) -> np.ndarray:
    return _log_errors(cell, start, tuple(case.tasks), case.seeds)


def _over_default(case: Case) -> dict[str, np.ndarray]:
    return {
        name: _logs(case, cell, case.start) - _logs(case, cell, "pytorch")
        for name, cell in case.cells.items()
    }


def _estimates(logs: np.ndarray) -> list[Estimate]:
    return [geometric_mean(np.exp(column)) for column in logs.T]


def targets_table() -> Iterator[str]:
    columns = ["Case", "Best rates", "Both at 0.001", "Worst cell", "Targets", "Falls short in"]
    yield heading("The plain call's test error over the default's", *columns)
    for title, case in CASES.items():
        cells = _over_default(case)
        tuned, usual = _estimates(np.mean(list(cells.values()), axis=0))
        worst = max(float(np.exp(logs.mean(0)).max()) for logs in cells.values())
        gaps = {
            "best rates": tuned.value > case.target,
            "both at 0.001": usual.value > (case.usual_target or np.inf),
            "worst cell": worst > case.worst,
        }
        aims = [f"{each:g}" if each else "none" for each in (case.target, case.usual_target)]
        short = ", ".join(name for name, is_short in gaps.items() if is_short)
        figures = map(plain, (tuned, usual, worst))
        yield row(title, *figures, f"{aims[0]}; {aims[1]}; {case.worst:g}", short or "nothing")


def cells_table() -> Iterator[str]:
    yield heading("The same, cell by cell", "Case", "Network", "Best rates", "Both at 0.001")
    for title, case in CASES.items():
        for place, (name, logs) in enumerate(_over_default(case).items()):
            yield row("" if place else title, name, *map(plain, _estimates(logs)))


def experts_table() -> Iterator[str]:
    columns = ["Case", "Network", "The expert's best start", "The plain call's error over that"]
    yield heading("Against an expert's care, at each side's best rate", *columns)
    for title in (OWN_TARGETS, OWN_INPUTS, DEEP):
        case = CASES[title]
        for place, (name, cell) in enumerate(case.cells.items()):
            units = cell.protocol.units
            starts = ["pytorch", "he" if units in ("relu", "gelu") else "xavier"]
            starts += ["centred LSUV", "critical"] if units == "sigmoid" else ["LSUV"]
            if title == DEEP:
                careful, starts = cell, [*starts, "orthogonal"]
            else:
                careful = Cell(_protocol(cell.protocol.hidden, units))  # on standardised rows
            theirs = {start: _logs(case, careful, start) for start in starts}
            best = min(theirs, key=lambda start: theirs[start][:, 0].mean())
            tuned, _ = _estimates(_logs(case, cell, "aligned") - theirs[best])
            yield row("" if place else title, name, best, plain(tuned))


def rivals_table() -> Iterator[str]:
    case = replace(CASES[STANDARD], seeds=SEEDS)
    yield heading("Other starts' test error over the default's", "Start", *case.cells)

    def line(label: str, start: str, cells: list[Cell]) -> str:
        pairs = zip(cells, case.cells.values(), strict=True)
        logs = [_logs(case, own, start) - _logs(case, cell, "pytorch") for own, cell in pairs]
        return row(label, *(plain(_estimates(each)[0]) for each in logs))

    cells = list(case.cells.values())
    yield line("the plain call", "aligned", cells)
    protocols = [cell.protocol for cell in cells]
    longer = [Cell(replace(p, steps=p.steps + EXTRA_STEPS[p.units])) for p in protocols]
    yield line("the default, in equal time", "pytorch", longer)
    for start in ("he", "LSUV", "RealMLP"):
        yield line(start, start, cells)
    untrained_too = [Cell(replace(p, rates=(0, *p.rates))) for p in protocols]
    yield line("SWIM", "SWIM", untrained_too)
