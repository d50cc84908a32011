import math

import pytest
import torch
from helpers import Apply, flat, init, normal_rows, stack
from torch import nn

from mlpinit_lab import compare
from mlpinit_lab.comparison.splits import split_rows
from mlpinit_lab.comparison.tuning import RATE_GRID, RateSearch, tune

CPU = torch.device("cpu")
STEPS = 150


def trial(*after):
    x, y = normal_rows(200)
    model = init(stack(4, 12, 1, nn.Tanh).extend(after), "pytorch")
    return model, split_rows(x, y[:, None])


@pytest.mark.parametrize("after", [[], [Apply(torch.clone)]], ids=["in batches", "one by one"])
@pytest.mark.parametrize("rates", [(1e-4, 3e-4), (3.0, 10.0)], ids=["too low", "too high"])
def test_a_search_walks_to_the_rate_that_a_full_grid_chooses(after, rates):
    (full,) = tune([trial(*after)], RATE_GRID[6:], STEPS, CPU)
    (found,) = tune([trial(*after)], rates, STEPS, CPU, search=True)
    assert (found.rate, found.test, found.on_edge) == (full.rate, full.test, False)
    assert flat(found.model).equal(flat(full.model))
    assert found.steps < full.steps


def test_without_a_search_every_rate_runs_to_its_end_and_no_other():
    (outcome,) = tune([trial()], (1e-5, 1e-2), STEPS, CPU)
    assert (outcome.tried, outcome.steps, outcome.on_edge) == (2, 2 * STEPS, True)


def test_a_run_that_has_clearly_lost_ends_early():
    (outcome,) = tune([trial()], (1e-6, 0.1, 10.0), STEPS, CPU, search=True)
    assert (outcome.rate, outcome.tried) == (0.1, 3)
    assert outcome.steps <= 2.5 * STEPS


def test_only_runs_far_behind_or_diverged_are_hopeless():
    contest = RateSearch(at_start=1, allow_zero_rate=False)
    errors = {0.001: 0.9, 0.01: 0.011, 0.1: 0.01, 0.3: 0.9, 1.0: math.inf}
    contest.record(10, errors, is_last=False)
    assert [rate for rate in errors if contest.should_prune(rate, 10)] == [0.001, 0.3, 1.0]


@pytest.mark.parametrize(
    ("errors", "further"),
    [
        ({0.01: 0.5, 0.1: 0.02, 1.0: 0.4}, []),
        ({0.01: 0.5, 0.1: 0.02}, [0.3]),
        ({0.002: 0.2, 0.1: 0.5}, [0.001]),
        ({0.01: 0.04}, [0.003, 0.03]),
        ({0.01: 0.9, 0.1: 0.8, 1.0: 0.9}, [0.003]),  # none has learned
        ({3e-4: 0.9, 0.1: 0.8, 1.0: 0.9}, []),
        ({3e-4: 0.9, 0.03: 0.19, 0.1: 0.2}, [0.3]),  # a plateau
        ({3e-4: 0.9, 0.03: 0.19, 0.1: 0.3}, []),
        ({0.01: 2.0, 0.1: 3.0}, [0.003]),  # no training wins so far
        ({0.01: math.inf, 0.1: 1e9}, [0.003]),
        ({10.0: 0.5, 30.0: 0.02}, []),
    ],
)
def test_the_grid_grows_on_the_side_of_its_best_rate(errors, further):
    contest = RateSearch(at_start=1, allow_zero_rate=True)
    contest.record(10, errors, is_last=True)
    assert contest.further_rates() == further


def test_compare_searches_only_when_asked():
    def best_rate(**options):
        arguments = (lambda: stack(4, 12, 1, nn.Tanh), *normal_rows(200), ["pytorch"])
        return compare(*arguments, seeds=2, steps=STEPS, rates=[1e-4], **options).rows[0].rate

    assert best_rate() == 1e-4
    assert best_rate(search=True) >= 0.01
