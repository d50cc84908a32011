"""Held-out rows, as a check on the evidence.

The evidence takes noise to be normal. Where it has heavy tails, a fit that chases the few wild rows
has the better evidence, and can be worse on new rows than a constant.
"""

import math
from dataclasses import dataclass, replace

import torch

from .evidence import Evidence
from .problem import Problem
from .rows import Rows

FOLDS = 4
FEWEST_ROWS = 3 * FOLDS
_TINY = 1e-30  # in the place of an error of 0


@dataclass(frozen=True)
class Fold:
    problem: Problem  # without the held-out rows
    held_out: Rows

    @classmethod
    def of(cls, problem: Problem, count: int, number: int) -> "Fold":
        """Of the first `count` rows."""
        places = torch.arange(count)
        is_held = places % FOLDS == number % FOLDS
        kept = problem.rows.picked(places[~is_held])
        return cls(replace(problem, rows=kept), problem.rows.picked(places[is_held]))

    def surprise(self, found: Evidence) -> float:
        """The logarithm of the held-out error over a constant's, so that folds can be compared."""
        network = replace(found.fit.network, rows=self.held_out)
        error = network.residuals(found.fit.weights).square().mean()
        targets = (self.held_out.y - self.problem.y_mean) / self.problem.y_deviation
        spread = targets.square().mean()
        return math.log(max(float(error), _TINY) / max(float(spread), _TINY))
