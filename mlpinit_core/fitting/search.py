"""Spend the budget: several starts on a sample of the rows, then the best of them on ever more."""

from dataclasses import dataclass, replace

from torch import Generator

from . import committee, folds
from .algebra import keep_freed_memory
from .budget import TOTAL_WORK, Budget, affordable_rows, step_work
from .committee import Member
from .evidence import Evidence
from .folds import Fold
from .network import Network
from .posterior import Fit, Prior
from .problem import Problem
from .progress import Progress
from .refinement import FEWEST_STEPS, Judge, by_evidence, on_more_rows, refine
from .starts import Beginning, Recipe, begin

#: What the starts share. These take under one stock training run of 2000 steps, and under four.
SHALLOW_STEPS = 66
DEEP_STEPS = 420
TINY_STEPS = 30  # a tiny network gets a step for each weight, or so many
START_SHARE = 0.36  # of those steps, for one of several starts
MEMBER_STEPS = 25  # more would fit the noise

FIRST_ROWS = 1000  # at most, for the starts
FEWEST_ROWS = 100  # a fit to a smaller sample is no better than the start
FIRST_STEPS = 100  # fewer rows are taken if the starts could not have so many steps
STAGE_SHARE = 0.45  # of the work that is left, for a stage that more rows will follow
GROWTH = 3.3  # of the rows, from one stage to the next
STAGE_STEPS = 100


@dataclass(frozen=True)
class Outcome:
    """How the weights that the copy now holds were found."""

    rows: int  # that refinement used
    start: str
    members: int = 1


class Search:
    def __init__(self, problem: Problem, generator: Generator, progress: Progress) -> None:
        self.problem = problem
        self.generator = generator
        self.progress = progress
        self.budget = Budget(TOTAL_WORK)

    def run(self, recipes: list[Recipe], member_recipes: list[Recipe]) -> Outcome | None:
        """None if the network is too large to refine, or if no start could be refined."""
        keep_freed_memory()
        first = begin(self.problem, recipes[0], self.generator)
        count = _first_count(first.network)
        tried = self._try_starts(recipes, first, count) if count else []
        if not tried:
            return None
        recipe, best = min(tried, key=lambda pair: pair[1].surprise)
        best = self._add_rows(best)
        count = len(best.fit.network.rows)
        if member_recipes and (size := self._load_committee(member_recipes, recipe, best)):
            return Outcome(count, "cautious", size)
        fit = self._on_all_rows(best)
        fit.network.load(fit.weights)
        return Outcome(count, recipe.name)

    def _try_starts(
        self, recipes: list[Recipe], first: Beginning, count: int
    ) -> list[tuple[Recipe, Evidence]]:
        wanted = _steps(first) * step_work(first.network.on(count))
        share = STAGE_SHARE if count < len(self.problem.rows) else 1
        budget = self.budget.part(min(wanted, share * TOTAL_WORK))
        each = START_SHARE * wanted if len(recipes) > 1 else wanted
        tried = []
        for number, recipe in enumerate(recipes):
            if number and budget.left < each / 2:
                break
            self.progress.stage = f"start {number + 1}"
            beginning = begin(self.problem, recipe, self.generator) if number else first
            if found := self._refine(beginning, recipe, count, budget.part(each)):
                tried.append((recipe, found))
        return tried

    def _add_rows(self, best: Evidence) -> Evidence:
        """A stage is kept only if it fits all of the rows better."""
        self.progress.stage = "more rows"
        total = len(self.problem.rows)
        while (done := len(best.fit.network.rows)) < total:
            wanted = min(total, int(GROWTH * done))
            work = self.budget.left * (1 if wanted == total else STAGE_SHARE)
            count = affordable_rows(best.fit.network, wanted, work / FEWEST_STEPS)
            if count <= done:
                break
            fit = on_more_rows(best, count)
            budget = self.budget.part(min(work, STAGE_STEPS * step_work(fit.network)))
            found = refine(fit, budget, self.progress)
            if not found or self._on_all_rows(found).error > self._on_all_rows(best).error:
                break
            best = found
        return best

    def _load_committee(self, recipes: list[Recipe], rival: Recipe, single: Evidence) -> int:
        """The number of its members; or 0, if the single fit from the `rival` start is better."""
        count = len(single.fit.network.rows)
        would_help = committee.would_help(single)
        is_in_doubt = committee.is_in_doubt(single)
        if count < folds.FEWEST_ROWS or not (would_help or is_in_doubt):
            return 0
        for size in committee.sizes(single.fit.network):
            members = self._members(recipes, size, count)
            if not members:
                return 0
            keeps_up = would_help and committee.keeps_up(members, single)
            if not keeps_up and (not is_in_doubt or self._leads(rival, members[0], count)):
                return 0
            fits = [self._on_all_rows(member.found) for member in members]
            if committee.load_average(fits, [member.held_out for member in members]):
                return size
        return 0

    def _members(self, recipes: list[Recipe], size: int, count: int) -> list[Member]:
        """Share the units among them, and refine each on its own fold. Empty if work runs out."""
        members = []
        for number in range(size):
            self.progress.stage = f"member {number + 1} of {size}"
            recipe = replace(recipes[number % len(recipes)], first_unit=number, stride=size)
            fold = Fold.of(self.problem, count, number)
            beginning = begin(fold.problem, recipe, self.generator)
            work = MEMBER_STEPS * step_work(beginning.network)
            if work > self.budget.left / (size - number):
                return []
            found = self._refine(beginning, recipe, count, self.budget.part(work), fold.surprise)
            if not found:
                return []
            members.append(Member(found, fold.surprise(found)))
        return members

    def _leads(self, recipe: Recipe, first: Member, count: int) -> bool:
        """Whether a whole network, fitted again without the first member's fold, beats it there."""
        self.progress.stage = "a check on held-out rows"
        fold = Fold.of(self.problem, count, 0)
        beginning = begin(fold.problem, recipe, self.generator)
        share = START_SHARE if len(beginning.network.hidden) > 1 else 1
        work = share * _steps(beginning) * step_work(beginning.network)
        found = self._refine(beginning, recipe, count, self.budget.part(work))
        return not found or fold.surprise(found) < first.held_out

    def _refine(
        self,
        beginning: Beginning,
        recipe: Recipe,
        count: int,
        budget: Budget,
        judge: Judge = by_evidence,
    ) -> Evidence | None:
        """On at most so many rows."""
        network = beginning.network.on(min(count, len(beginning.network.rows)))
        noise = min(max(recipe.noise_share * beginning.error, self.problem.least_noise), 1.0)
        prior = Prior.around(network, beginning.weights, noise, sparse=recipe.sparse)
        fit = Fit.of(network, prior, beginning.weights)
        return refine(fit, budget, self.progress, judge=judge, may_yield=recipe.yields_to_noise)

    def _on_all_rows(self, found: Evidence) -> Fit:
        """With the output layer solved for the hidden weights as the model will hold them."""
        network = replace(found.fit.network, rows=self.problem.rows, rounded=True)
        return Fit.of(network, found.fit.prior, found.fit.weights)


def _steps(beginning: Beginning) -> int:
    most = DEEP_STEPS if len(beginning.network.hidden) > 1 else SHALLOW_STEPS
    return min(most, max(len(beginning.weights), TINY_STEPS))


def _first_count(network: Network) -> int:
    """The rows for the starts; 0 if the network is too large to refine."""
    most = min(len(network.rows), FIRST_ROWS)
    fewest = min(most, FEWEST_ROWS)
    ample = STAGE_SHARE * TOTAL_WORK / FIRST_STEPS
    # A network that is slow even on the fewest rows gains little by leaving the others out.
    scarce = min(2 * step_work(network.on(fewest)), STAGE_SHARE * TOTAL_WORK / FEWEST_STEPS)
    count = affordable_rows(network, most, max(ample, scarce))
    return count if count >= fewest else 0
