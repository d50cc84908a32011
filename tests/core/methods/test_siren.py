"""Sitzmann's rule, and what `diagnose` says of sine networks."""

import math

import pytest
import torch
from helpers import Apply, init, stack, stock_loop
from scipy import stats
from torch import nn

from mlpinit_core import diagnose, initialize

GRID = torch.cartesian_prod(*[torch.linspace(-1, 1, 32)] * 2)


def sines(*widths, omega=30):
    return stack(*widths, lambda: Apply(lambda t: torch.sin(omega * t)))


def is_uniform_within(values, bound):
    return (
        stats.kstest(values.detach().flatten(), stats.uniform(-bound, 2 * bound).cdf).pvalue > 1e-4
    )


@pytest.mark.parametrize("omega", [30, 10])
def test_the_bounds_are_the_published_ones(omega):
    first, hidden, last = init(sines(2, 500, 100, 20, omega=omega), "siren")[::2]
    assert is_uniform_within(first.weight, 1 / 2)
    assert is_uniform_within(hidden.weight, math.sqrt(6 / 500) / omega)
    assert is_uniform_within(last.weight, math.sqrt(6 / 100) / omega)


@pytest.mark.parametrize(("omega", "frequency", "bound"), [(1, None, 15), (30, 60.0, 1)])
def test_the_first_layers_frequency(omega, frequency, bound):
    model = init(sines(2, 500, 1, omega=omega), "siren", frequency=frequency)
    assert is_uniform_within(model[0].weight, bound)


def test_other_units_get_a_note():
    assert "meant for sine units" in str(initialize(stack(2, 8, 1, nn.ReLU), "siren"))


@pytest.mark.parametrize("omega", [1, 30])
@pytest.mark.parametrize("depth", [1, 3, 8])
@pytest.mark.parametrize(
    "x", [GRID, 1.7 * GRID, torch.linspace(-1, 1, 200)[:, None]], ids=["image", "standard", "line"]
)
def test_diagnose_passes_this_start(x, depth, omega):
    found = diagnose(init(sines(x.shape[1], *[64] * depth, 1, omega=omega), "siren"), x)
    assert not found.faults and "smooth target" not in str(found)


@pytest.mark.parametrize(
    ("method", "scale", "fails"),
    [("siren", 1, False), ("pytorch", 1, True), ("xavier", 1, True), ("siren", 16, True)],
)
def test_diagnose_faults_the_starts_that_learn_nothing_of_held_out_rows(method, scale, fails):
    points = 2 * torch.rand(1000, 2) - 1  # on a grid, an alias would be as good as the true wave
    y = (8 * points[:, :1]).sin() * (5 * points[:, 1:]).cos()
    x = scale * points
    seen = torch.rand(len(x)) < 0.75
    model = init(sines(2, 64, 64, 64, 1), method)
    found = diagnose(model, x[seen])
    stock_loop(model, x[seen], y[seen], 100, "adam", 3e-4)
    unexplained = (model(x[~seen]) - y[~seen]).square().mean() / y.var()
    assert unexplained > 0.8 if fails else unexplained < 0.2
    assert bool(found.faults) == fails
    if method != "siren":
        assert found.cure == "aligned"


def test_slow_sines_get_a_note():
    assert "fine detail" in str(diagnose(init(sines(2, 64, 64, 1), "anchored", GRID), GRID))
