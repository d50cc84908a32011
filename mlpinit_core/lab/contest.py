"""One start's search over learning rates: which runs go on, and which rate is tried next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

#: Runs are judged after these shares of their steps. Before half way, the winner may be far behind.
CHECKPOINTS = (0.5,)
#: A run has clearly lost if its error is then this many times the leader's.
LOST = 2.0
# Adam's steps are bounded, so a ruined run may stay finite: this many times its start, and over 1.
RUINED = 1000
#: A grid grows along these rates, from 1e-7 to 30.
LADDER = tuple(float(f"{digit}e{power}") for power in range(-7, 2) for digit in (1, 3))
_LEAST_STRIDE = 2  # a new rate is at least this factor beyond the grid
# Among rates that are all too high, the best is a matter of chance. So until some run has cut the
# starting error to this share, the grid grows downwards, as far as a rate that wrecks nothing.
_LEARNED = 0.1
_GENTLE_RATE = 3e-4
# Rates that are too low can all rest on one plateau. So the grid then grows upwards too, while
# its highest rate has at most this many times the best error, and as far as a bold rate.
_LEVEL = 1.25
_BOLD_RATE = 1.0


@dataclass
class Contest:
    """Validation errors by rate, after each number of steps at which they were measured."""

    at_start: float
    may_rest: bool  # whether the untrained network, as rate 0, may win
    errors: dict[int, dict[float, float]] = field(default_factory=dict)
    latest: dict[float, float] = field(default_factory=dict)
    finished: dict[float, float] = field(default_factory=dict)

    def record(self, step: int, errors: dict[float, float], *, is_last: bool) -> None:
        self.errors.setdefault(step, {}).update(errors)
        self.latest.update(errors)
        if is_last:
            self.finished.update(errors)

    def is_hopeless(self, rate: float, step: int) -> bool:
        errors = self.errors[step]
        has_lost = 0 < LOST * min(errors.values()) < errors[rate]
        return has_lost or errors[rate] == math.inf

    @property
    def best_rate(self) -> float:
        rate = self._best_moving_rate
        return 0.0 if self.may_rest and self.at_start < self.latest[rate] else rate

    @property
    def _best_moving_rate(self) -> float:
        return _leader(self.finished or self.latest)

    @property
    def diverged(self) -> list[float]:
        bound = RUINED * max(abs(self.at_start), 1)
        return [rate for rate, error in self.latest.items() if not error < bound]

    @property
    def is_on_edge(self) -> bool:
        return self.best_rate in (min(self.latest), max(self.latest))

    def further_rates(self) -> list[float]:
        """The next beyond an edge that holds the best rate; or beyond both, if none has learned."""
        lowest = min(self.latest)
        highest = max(self.latest)
        lower = [rate for rate in LADDER if rate * _LEAST_STRIDE <= lowest]
        higher = [rate for rate in LADDER if rate >= highest * _LEAST_STRIDE]
        best = self._best_moving_rate  # where no training wins, a little may yet do better
        has_learned = self.latest[best] < _LEARNED * self.at_start
        if len(self.diverged) == len(self.latest):
            return lower[-1:]
        goes_down = best == lowest or (lowest > _GENTLE_RATE and not has_learned)
        is_stuck = not has_learned and self.latest[highest] < _LEVEL * self.latest[best]
        goes_up = best == highest or (highest < _BOLD_RATE and is_stuck)
        return (lower[-1:] if goes_down else []) + (higher[:1] if goes_up else [])


def _leader(errors: dict[float, float]) -> float:
    return min(errors, key=errors.__getitem__)


def stages(steps: int, checkpoints: Sequence[float]) -> list[range]:
    ends = sorted({round(share * steps) for share in checkpoints} - {0} | {steps})
    return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]
