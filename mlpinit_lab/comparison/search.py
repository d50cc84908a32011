"""One start's search over learning rates: which runs go on, and which rate is tried next."""

import math
from dataclasses import dataclass, field

#: A run is pruned if its error at half way is this many times the leader's.
PRUNING_FACTOR = 2.0
# Adam's steps are bounded, so a diverged run may stay finite: this many times its start, or 1.
DIVERGENCE_FACTOR = 1000
#: A grid grows along these rates, from 1e-7 to 30.
RATE_GRID = tuple(float(f"{digit}e{power}") for power in range(-7, 2) for digit in (1, 3))
_MIN_STRIDE = 2  # a new rate is at least this factor beyond the grid
# Among rates that are all too high, the best is a matter of chance. So until some run has cut the
# starting error to this share, the grid grows downwards, as far as a rate that wrecks nothing.
_LEARNED_SHARE = 0.1
_SAFE_RATE = 3e-4
# Rates that are too low can all rest on one plateau. So the grid then grows upwards too, while
# its highest rate has at most this many times the best error, and as far as a bold rate.
_PLATEAU_FACTOR = 1.25
_HIGH_RATE = 1.0


@dataclass
class RateSearch:
    """Validation errors by rate, after each number of steps at which they were measured."""

    at_start: float
    allow_zero_rate: bool  # whether the untrained network, as rate 0, may win
    errors: dict[int, dict[float, float]] = field(default_factory=dict)
    latest: dict[float, float] = field(default_factory=dict)
    finished: dict[float, float] = field(default_factory=dict)

    def record(self, step: int, errors: dict[float, float], *, is_last: bool) -> None:
        self.errors.setdefault(step, {}).update(errors)
        self.latest.update(errors)
        if is_last:
            self.finished.update(errors)

    def should_prune(self, rate: float, step: int) -> bool:
        errors = self.errors[step]
        is_behind = 0 < PRUNING_FACTOR * min(errors.values()) < errors[rate]
        return is_behind or errors[rate] == math.inf

    @property
    def best_rate(self) -> float:
        rate = self._best_moving_rate
        return 0.0 if self.allow_zero_rate and self.at_start < self.latest[rate] else rate

    @property
    def _best_moving_rate(self) -> float:
        errors = self.finished or self.latest
        return min(errors, key=errors.__getitem__)

    @property
    def diverged(self) -> list[float]:
        bound = DIVERGENCE_FACTOR * max(abs(self.at_start), 1)
        return [rate for rate, error in self.latest.items() if not error < bound]

    @property
    def is_on_edge(self) -> bool:
        """Whether no rate was tried on one side of the best. Rate 0 lies next to the grid's end."""
        if self.allow_zero_rate and self.best_rate == RATE_GRID[0]:
            return False
        return self.best_rate in (min(self.latest), max(self.latest))

    def further_rates(self) -> list[float]:
        """Return the next rate beyond an edge that holds the best, or both if none has learned."""
        lowest = min(self.latest)
        highest = max(self.latest)
        lower = [rate for rate in RATE_GRID if rate * _MIN_STRIDE <= lowest]
        higher = [rate for rate in RATE_GRID if rate >= highest * _MIN_STRIDE]
        best = self._best_moving_rate  # where no training wins, a little may yet do better
        has_learned = self.latest[best] < _LEARNED_SHARE * self.at_start
        if len(self.diverged) == len(self.latest):
            return lower[-1:]
        goes_down = best == lowest or (lowest > _SAFE_RATE and not has_learned)
        is_stuck = not has_learned and self.latest[highest] < _PLATEAU_FACTOR * self.latest[best]
        goes_up = best == highest or (highest < _HIGH_RATE and is_stuck)
        return (lower[-1:] if goes_down else []) + (higher[:1] if goes_up else [])


def stages(steps: int) -> list[range]:
    """Cut the steps into the stages after which runs are judged.

    Runs are judged at half way and at the end. Any sooner, the winner may be far behind.
    """
    half = round(steps / 2)
    return [range(half), range(half, steps)] if half else [range(steps)]
