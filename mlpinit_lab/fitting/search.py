"""Race a few starts, in rounds of steps that each end with the evidence. This is training.

The starts take turns, and one that cannot catch up stops. A round's score joins its evidence and
its leave-one-out residuals, and the best round is kept. Clean outputs widen the prior that all
outputs share, so far noisier ones are also fitted by themselves. With many rows the leader goes on
alone, on more of them at each stage.

Fits from different starts make different mistakes, so in the end one network learns their average.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import torch
from torch import Generator, Tensor
from torch.linalg import LinAlgError

from .evidence import LEAST_NOISE, Evidence, evidence, loo_residuals_on, outlier_variances, shares
from .kernel import gaussian_process, rows_within, step_work
from .network import Jacobian, Network
from .posterior import Fit, Prior
from .problem import Problem
from .rows import Rows
from .starts import CAUTIOUS, StartRule, begin, draw, selected, start_rules

SHORTENING = 3.0  # of a step that does not help
PROBE_LENGTH = 0.02  # of the finite difference that measures the curvature

TOTAL_WORK = 6e11  # about half a minute of one core
MAX_WEIGHTS = 4e6  # since a step holds a dozen copies of them
STEPS_PER_START = 100  # on average; the race shares them out
ROUND_STEPS = 12  # at most; and there is no refinement if not even one such round can be afforded
FIRST_DAMPING = 3.0  # a new prior may move the optimum far, so a round starts with a short step
MIN_GAIN = 0.005  # of a step in the cost, or a run in the score: about a share of the error
HORIZON = 3.0  # a run goes on while so many rounds at its present pace would put it in the lead
FIRST_ROWS = 1000  # at most, for the race
GROWTH = 3  # of the rows, from one stage to the next
NOISIER = 100  # an output whose noise is so many times another's error also races without that one

_FAILED = "A factorisation failed, and ended one start at its best round so far."

MIN_ROWS = 300  # that the average is learned from
CLOSENESS = 0.01  # to the average, as a share of the expected error


def step(fit: Fit, damping: float) -> tuple[Fit, float]:
    """Take one damped Gauss–Newton step, if any length helps. Return the next damping too."""
    network = fit.network
    jacobian, residuals = network.linearised(fit.weights)

    # Damping is a narrower prior, whose centre lies nearer to the present weights.
    share = 1 / (1 + damping)
    linear = gaussian_process(jacobian, fit.prior.narrowed(share))
    velocity = linear.solve(residuals, centre=-share * fit.weights)

    # Geodesic acceleration: the change of the weights that undoes the outputs' curvature.
    bend = linear.solve(curvature(fit, jacobian, velocity), centre=torch.zeros_like(velocity))

    for length in (1, 1 / SHORTENING, 1 / SHORTENING**2):
        with suppress(LinAlgError):  # so long a step that the outputs overflow
            trial = Fit.of(network, fit.prior, fit.weights + length * velocity - length**2 * bend)
            if trial.cost < fit.cost:
                return trial, damping / (2 * length)
    return fit, damping / (2 * length)


def curvature(fit: Fit, jacobian: Jacobian, velocity: Tensor) -> Tensor:
    """Return half the outputs' second derivative along the velocity."""
    change = fit.residuals - fit.network.residuals(fit.weights + PROBE_LENGTH * velocity)
    return (change.flatten() / PROBE_LENGTH - jacobian.times(velocity)) / PROBE_LENGTH


def descend(fit: Fit, steps: int) -> tuple[Fit, int]:
    """Take Levenberg–Marquardt steps with a fixed prior until the cost stops falling."""
    damping, taken = FIRST_DAMPING, 0
    while taken < steps:
        before = fit
        fit, damping = step(fit, damping)
        taken += 1
        gain = (before.cost - fit.cost) * math.sqrt(1 + damping)
        if gain < MIN_GAIN and (gain > 0 or not fit.network.hidden):
            break
    return fit, taken


@dataclass
class Refinement:
    """The refinement of one start."""

    rule: StartRule
    fit: Fit
    rounds: list[Evidence] = field(default_factory=list)  # the best and the latest
    pace: float = math.inf  # by how much the last round lowered the best score

    @property
    def best(self) -> Evidence:
        """Later rounds may overfit."""
        return min(self.rounds, key=lambda found: found.score)

    def advance(self, steps: int) -> int:
        """Take one round of steps, and return their number. The evidence counts as two."""
        fit = self.fit
        if self.rounds:
            fit = Fit.of(fit.network, self.rounds[-1].next_prior, fit.weights)
        fit, taken = descend(fit, steps)
        found = evidence(fit)
        if self.rounds:
            self.pace = self.best.score - found.score
            self.rounds = [self.best]
        self.fit = fit
        self.rounds.append(found)
        return taken + 2


@dataclass
class Search:
    problem: Problem
    generator: Generator
    show: Callable[[Refinement], None]
    work: float = field(default_factory=lambda: TOTAL_WORK)  # that is left
    notes: set[str] = field(default_factory=set)

    def refine(self, rules: list[StartRule]) -> list[Refinement]:
        """Train every layer.

        Return the runs, the best first, or none if the network is too large.
        """
        problem = self.problem
        names = problem.anatomy.hidden
        if sum(problem.base.runner.layers[name].weight.numel() for name in names) > MAX_WEIGHTS:
            return []
        first = draw(problem, rules[0], names, self.generator)
        count, steps = self._afforded(first[0], STEPS_PER_START * len(rules))
        if steps < ROUND_STEPS:
            return []
        rules = rules[: math.ceil(steps / STEPS_PER_START)]
        starts = [first, *(draw(problem, rule, names, self.generator) for rule in rules[1:])]
        return self._with_more_rows(self._race(rules, starts, count, steps))

    def solve(self, names: list[str]) -> list[Refinement]:
        """Solve the output layers alone, after selecting the units of these hidden ones."""
        rule = StartRule("selected", CAUTIOUS, selected, selected)
        network, weights = draw(self.problem, rule, names, self.generator)
        network = replace(network, hidden=[])
        weights = weights[-sum(map(math.prod, network.shapes)) :]
        count, steps = self._afforded(network, STEPS_PER_START)
        return self._with_more_rows(self._race([rule], [(network, weights)], count, steps + 1))

    def final(self, runs: list[Refinement]) -> Fit:
        """Return the runs' average or the best run, with the output layer solved on all rows."""
        fit = on_more_rows(runs[0].best, self.problem.base, len(self.problem.base.rows))
        fits = [run.best for run in runs]
        partial = [run.best for run in self._race_of_the_noisy(runs)]
        if average := averaged(fits, partial, self.generator):
            with suppress(LinAlgError):
                fit, _ = descend(average, 2 * ROUND_STEPS)
                count = len(fits + partial)
                self.notes.add(f"It was then fitted to the average of {count} such fits.")
        return Fit.of(replace(fit.network, rounded=True), fit.prior, fit.weights)

    def _afforded(self, network: Network, steps: int) -> tuple[int, int]:
        """Return the rows and the steps for a race.

        Half of the work is kept for any further rows.
        """
        total = len(network.rows)
        work = self.work if total <= FIRST_ROWS else self.work / 2
        # A network that is slow even on few rows gains little by leaving the others out.
        each = max(work / STEPS_PER_START, 2 * step_work(network, min(total, FIRST_ROWS // 10)))
        count = max(rows_within(network, min(total, FIRST_ROWS), each), 2)
        return count, min(steps, int(work / step_work(network, count)))

    def _race(
        self, rules: list[StartRule], starts: list[tuple[Network, Tensor]], count: int, steps: int
    ) -> list[Refinement]:
        runs = []
        for rule, (network, weights) in zip(rules, starts, strict=True):
            network = replace(network, rows=network.rows.first(count))
            try:
                runs.append(Refinement(rule, begin(network, weights, rule)))
            except LinAlgError:
                self.notes.add(_FAILED)
        return self._run(runs, steps)

    def _race_of_the_noisy(self, runs: list[Refinement]) -> list[Refinement]:
        """Fit the noisy outputs by themselves, if there are clean ones too.

        Clean outputs widen the prior that all share, and a noisy one then overfits.
        """
        best = runs[0].best
        is_noisy = best.fit.prior.noise[:, 0] > NOISIER * best.errors.min()
        if len(runs) == 1 or is_noisy.all() or not is_noisy.any():
            return []
        problem = self.problem.only(is_noisy)
        return replace(self, problem=problem, work=TOTAL_WORK / 4).refine(start_rules(problem))

    def _run(self, runs: list[Refinement], steps: int) -> list[Refinement]:
        """Advance the runs in turn. Return those that finished a round, the best first."""
        waiting, taken = list(runs), 0
        while waiting and taken < steps:
            run = waiting.pop(0)
            lead = min((each.best.score for each in runs if each.rounds), default=math.inf)
            if run.rounds and run.best.score - HORIZON * run.pace > lead - MIN_GAIN:
                continue
            try:
                cost = run.advance(min(ROUND_STEPS, math.isqrt(steps)))
            except LinAlgError:
                self.notes.add(_FAILED)
                continue
            taken += cost
            self.work -= cost * step_work(run.fit.network, len(run.fit.network.rows))
            self.show(run)
            waiting.append(run)
        return sorted((run for run in runs if run.rounds), key=lambda run: run.best.score)

    def _with_more_rows(self, runs: list[Refinement]) -> list[Refinement]:
        """Train the leader alone on ever more rows, with half of the work left at each stage."""
        base = self.problem.base
        while runs and (done := len(runs[0].fit.network.rows)) < len(base.rows):
            wanted = min(len(base.rows), GROWTH * done)
            work = self.work if wanted == len(base.rows) else self.work / 2
            network = runs[0].fit.network
            count = rows_within(network, wanted, work / ROUND_STEPS)
            if count <= done:
                return runs[:1]
            steps = min(STEPS_PER_START, int(work / step_work(network, count)))
            grown = self._run(
                [Refinement(runs[0].rule, on_more_rows(runs[0].best, base, count))], steps
            )
            if not grown:
                return runs[:1]
            runs = grown
        return runs


def on_more_rows(found: Evidence, base: Network, count: int) -> Fit:
    """Carry a fit over to more rows, with the larger noise that new rows call for."""
    fit = found.fit
    if count == len(fit.network.rows):
        return fit
    network = replace(fit.network, rows=base.rows.first(count))
    noise = (fit.prior.noise * found.errors[:, None]).sqrt().clamp(min=fit.prior.noise)
    prior = Prior.of(
        network, fit.tuned, noise, outlier_variances(network, *loo_residuals_on(found, network))
    )
    return Fit.of(network, prior, fit.weights)


def averaged(fits: list[Evidence], partial: list[Evidence], generator: Generator) -> Fit | None:
    """Return a start for learning the fits' average, or None if the first is close to it.

    `partial` fits have only some outputs. They speak for each, unless they are clearly worse at it.
    """
    best = fits[0]
    network = best.fit.network
    rows = _with_blends(network.rows, generator)
    average = _mean_residuals(fits, rows)
    if partial:
        kept = partial[0].fit.network.runner.kept
        is_worse = partial[0].errors > (1 + len(network.rows) ** -0.5) * best.errors[kept]
        average[kept] = average[kept].where(is_worse[:, None], _mean_residuals(partial, rows))
    noise = (CLOSENESS * best.errors[:, None]).clamp(min=LEAST_NOISE)
    if not ((average - _mean_residuals([best], rows)).square().mean(1, keepdim=True) > noise).any():
        return None
    network = replace(network, rows=replace(rows, y=rows.y - average.T * network.y_scale))
    return Fit.of(network, Prior.of(network, best.fit.tuned, noise, 0 * average), best.fit.weights)


def _mean_residuals(fits: list[Evidence], rows: Rows) -> Tensor:
    rows = replace(rows, y=rows.y[:, fits[0].fit.network.runner.kept])
    residuals = [replace(each.fit.network, rows=rows).residuals(each.fit.weights) for each in fits]
    return (shares(fits) * torch.stack(residuals)).sum(0)


def _with_blends(rows: Rows, generator: Generator) -> Rows:
    """Add rows between these, if they are too few to pin a function down."""
    if rows.order is not None or len(rows) >= MIN_ROWS:
        return replace(rows, weights=torch.ones_like(rows.weights))
    ends = torch.randint(len(rows), (2, MIN_ROWS), generator=generator)
    ends[:, : len(rows)] = torch.arange(len(rows))

    def blend(values: Tensor) -> Tensor:
        start, end = values[ends]
        if not values.is_floating_point():
            return start
        return start.lerp(end, torch.rand(start.shape, dtype=start.dtype, generator=generator))

    return Rows(rows.x.map_rows(blend), rows.y[ends[0]], rows.y.new_ones(MIN_ROWS), MIN_ROWS)
