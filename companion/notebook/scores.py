"""One method against another, over several tasks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mlpinit_lab.comparison.stats import Estimate, geometric_mean, ratio

from ..experiments import errors_by
from .outcomes import BEATING

#: Each seed's error, by task and then by method.
Errors = Mapping[str, Mapping[str, np.ndarray]]


def by_task(results: pd.DataFrame) -> dict[str, dict[str, np.ndarray]]:
    return errors_by(results, "task", "method")


def over_tasks(errors: Errors, method: str, other: str, overlap: float = 0) -> Estimate:
    """Return the geometric mean of their ratio over these tasks, and its interval over seeds."""
    logs = [np.log(each[method] / each[other]) for each in errors.values()]
    return geometric_mean(np.exp(np.mean(logs, axis=0)), overlap=overlap)


def record(
    errors: Errors, method: str, other: str = "pytorch", overlap: float = 0
) -> dict[str, Estimate | int]:
    """Count the tasks on which the method beats the other, ties with it, and is beaten."""
    ratios = [ratio(each[method], each[other], overlap=overlap) for each in errors.values()]
    wins = sum(each.high < BEATING for each in ratios)
    losses = sum(each.low > 1 / BEATING for each in ratios)
    return {
        "ratio": over_tasks(errors, method, other, overlap),
        "wins": wins,
        "ties": len(ratios) - wins - losses,
        "losses": losses,
        "worst": max(ratios, key=lambda each: each.value),
    }
