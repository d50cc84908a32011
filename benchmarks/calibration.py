"""Does `diagnose` flag the starts that fail in training, and only those?"""

from collections.abc import Iterator
from typing import NamedTuple

from mlpinit_core import diagnose
from mlpinit_lab.sweeps import sweep

from .markdown import heading, row
from .zoo import MISTAKES, MODELS, SHAPES, STARTS, Model, gain

# Shares of the gain of the best start for the same model.
FAILED = 0.25
SOUND = 0.9
#: Whole models go to one half, so that no start has a near twin in the other.
HALVES = {
    half: [model for n, model in enumerate(MODELS) if (n + n // len(SHAPES)) % 2 == parity]
    for parity, half in enumerate(["setting the thresholds", "held out"])
}


class Verdict(NamedTuple):
    case: str
    share: float  # of the best start's gain
    flagged: bool


def verdicts(model: Model) -> list[Verdict]:
    gains = {case: gain(model, case) for case in model.cases}
    best = max(gains[start] for start in STARTS)
    found = {case: diagnose(model.build(case), *model.rows(case)[0]) for case in gains}
    return [Verdict(case, gains[case] / best, bool(found[case].faults)) for case in gains]


def calibration_table() -> Iterator[str]:
    columns = ["Half", "Cases", "Failures flagged", "Sound ones flagged", "Those between flagged"]
    yield heading("`diagnose` against training", *columns)
    for half, models in HALVES.items():
        found = [each for some in sweep(verdicts, [(model,) for model in models]) for each in some]
        groups = {"starts": [*STARTS], "mistakes": [*MISTAKES], "all": [*STARTS, *MISTAKES]}
        for label, cases in groups.items():
            own = [each for each in found if each.case in cases]
            failures = [each for each in own if each.share < FAILED]
            sound = [each for each in own if each.share > SOUND]
            between = [each for each in own if FAILED <= each.share <= SOUND]
            yield row(half, label, *map(_flagged, [failures, sound, between]))


def _flagged(found: list[Verdict]) -> str:
    count = sum(each.flagged for each in found)
    return f"{count} of {len(found)} ({count / max(len(found), 1):.1%})"
