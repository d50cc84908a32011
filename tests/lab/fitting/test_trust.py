"""`fit` on simulator runs as they really come. Errors are against the truth, on new rows."""

import copy
import math
from functools import partial
from unittest.mock import patch

import helpers
import numpy as np
import pytest
import torch
from helpers import large_in_memory
from scipy.stats import spearmanr
from torch import nn

from benchmarks.scoring import Condition, scores, task_means
from benchmarks.trainers import stock_loop
from companion.networks import seeded, seeded_mlp
from companion.tasks import PHYSICS_HELD_BACK
from mlpinit_core import initialize
from mlpinit_lab import fit
from mlpinit_lab.fitting import kernel, search

pytestmark = pytest.mark.slow  # each test is a fit at full length, or several


def targets(x):
    a, b, c, d = x.T
    return torch.stack([a * b / c, (3 * a).sin() * d, (-b * d).exp()], 1)


X = 1 + torch.rand(300, 4, generator=seeded(0))
FRESH = 1 + torch.rand(2000, 4, generator=seeded(1))
Y = targets(X)
TRUTH = targets(FRESH)


def network(outputs=1, inputs=4, hidden=(32, 32, 32)):
    return seeded_mlp([inputs, *hidden, outputs], "pytorch", 0, "gelu")


def errors(model, truth=TRUTH[:, :1], x=FRESH):
    return (model(x).detach() - truth).square().mean(0) / truth.var(0)


def with_noise(y, share, seed):
    deviations = torch.as_tensor(share) * Y.std(0)[: y.shape[1]]
    return y + deviations * torch.randn(y.shape, generator=seeded(seed))


def coverage(result, y):
    mean, deviation = result.predict(FRESH, return_std=True)
    return ((mean - y).abs() < 1.96 * deviation).double().mean(0)


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(search, "TOTAL_WORK", 2e10)


@pytest.fixture(scope="module")
def third_is_noisy():
    model = network(3)
    y = with_noise(Y, [0, 0, 0.2], seed=2)
    return model, y, fit(model, X, y, generator=seeded(0))


def test_a_noisy_output_among_clean_ones_reaches_its_target(third_is_noisy):
    """That is about twice its error when it is fitted alone, as the table `outputs` shows."""
    assert errors(third_is_noisy[0], TRUTH)[2] < 5e-3


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = network(hidden=[16, 16])[:-1]
        self.clean, self.noisy = nn.Linear(16, 1), nn.Linear(16, 1)

    def forward(self, x):
        h = self.body(x)
        return torch.cat([self.noisy(h).exp(), self.clean(h)], 1)


def test_a_noisy_output_races_again_without_the_clean_one(monkeypatch):
    def fitted():
        model = TwoHeads()
        fit(model, X[:100], with_noise(Y, [0, 0, 0.2], seed=2)[:100, [2, 1]], generator=seeded(0))
        return errors(model, TRUTH[:, [2, 1]])

    noisy, clean = fitted()
    monkeypatch.setattr(search, "NOISIER", math.inf)
    noisy_without, clean_without = fitted()
    assert noisy < noisy_without and clean < 3 * clean_without


def test_each_output_has_its_own_noise(third_is_noisy):
    model, _, result = third_is_noisy
    assert errors(model, TRUTH)[:2].max() < 1e-5
    shares = result.noise / Y.var(0)
    assert shares[:2].max() < 1e-5 and shares[2] == pytest.approx(0.04, rel=0.3)
    assert len(result.outliers) == 0
    observed = with_noise(TRUTH, [0, 0, 0.2], seed=3)
    assert coverage(result, observed).min() > 0.85
    assert coverage(result, observed)[2] < 0.98
    ratios = result.error / (model(FRESH).detach() - observed).square().mean(0)
    assert 0.1 < ratios.min() <= ratios.max() < 10 and ratios[2] == pytest.approx(1, rel=0.3)


@pytest.mark.parametrize(
    ("failed", "value"), [([17], 0), ([3, 50, 51, 120, 200, 299], 0), ([5, 80, 81], -9999)]
)
def test_failed_runs_cost_almost_nothing_and_are_named(failed, value):
    y = Y[:, :1].clone()
    y[failed] = value
    model = network()
    result = fit(model, X, y, generator=seeded(0))
    assert errors(model) < 1e-6
    assert result.outliers.tolist() == failed
    assert all(str(row) in result.report.notes[-1] for row in failed)
    assert result.error / Y[:, 0].var() < 1e-5


def test_a_sharp_peak_is_fitted_and_not_set_aside():
    def peak(x):
        return x[:, :1] + 3 * (-(x[:, :2] - 1.5).square().sum(1, keepdim=True) / 0.005).exp()

    model = network(inputs=2)
    result = fit(model, X[:, :2], peak(X), generator=seeded(0))
    assert 2 <= (peak(X) - X[:, :1] > 1).sum() <= 6
    assert len(result.outliers) == 0
    assert errors(model, peak(FRESH), FRESH[:, :2]) < 0.02


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_clean_data_loses_no_row_in_half_precision(dtype):
    x, y = helpers.rows(dtype=torch.float32)
    for seed in range(3):
        model = seeded_mlp([3, 30, 1], "pytorch", seed, "sigmoid").to(dtype)
        assert len(fit(model, x, y, generator=seeded(seed)).outliers) == 0


class After(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.net = network()
        self.function = function

    def forward(self, x):
        return self.function(self.net(x), x)


@pytest.mark.parametrize(
    "function",
    [
        lambda out, x: 10 * out,
        lambda out, x: out * (x[:, :1] - 0.5) + x[:, 1:2],
        lambda out, x: nn.functional.softplus(out),
        lambda out, x: out.exp(),
        lambda out, x: 5 * out.sigmoid(),
        lambda out, x: out.relu(),
    ],
    ids=["a factor", "one that depends on x", "softplus", "exp", "sigmoid", "relu"],
)
def test_a_function_may_follow_the_last_layer(function, monkeypatch):
    monkeypatch.setattr(search, "STEPS_PER_START", 36)
    model = After(function)
    fit(model, X, Y[:, :1], generator=seeded(0))
    assert errors(model) < 1e-3


def test_dropout_that_stays_on_is_named(short_fits):
    class Dropping(nn.Module):
        def forward(self, h):
            return nn.functional.dropout(h, 0.1)

    report = str(fit(network().insert(2, Dropping()), X, Y[:, :1]))
    assert "draws random numbers even in eval()" in report and "F.dropout" in report


def test_rows_of_weight_zero_have_no_effect(monkeypatch):
    monkeypatch.setattr(search, "STEPS_PER_START", 24)
    weights = (torch.arange(300) % 3 > 0).double()
    wrong = Y[:, :1].where(weights[:, None] > 0, 1e6)
    weighted, without = network(), network()
    result = fit(weighted, X, wrong, weights, seeded(0))
    fit(without, X[weights > 0], Y[weights > 0, :1], generator=seeded(0))
    assert len(result.outliers) == 0
    assert errors(weighted) < 1e-4
    torch.testing.assert_close(weighted(FRESH), without(FRESH), rtol=0, atol=0)


def test_a_row_of_more_weight_is_followed_more_closely(brief):
    is_exact = torch.arange(300) % 2 == 0
    y = Y[:, :1].where(is_exact[:, None], with_noise(Y[:, :1], 0.5, seed=2))
    weighted, plain = network(), network()
    fit(weighted, X, y, torch.where(is_exact, 1e4, 1), seeded(0))
    fit(plain, X, y, generator=seeded(0))
    assert errors(weighted) < errors(plain) / 10


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.ones(299), r"shape \(299,\)"),
        (np.r_[1, -1, np.ones(298)], "row 1 is negative"),
        (np.r_[np.nan, np.ones(299)], "weights"),
        (np.zeros(300), "Fewer than two rows"),
    ],
)
def test_bad_weights_are_refused(weights, cause):
    model = network()
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ValueError, match=cause):
        fit(model, X, Y[:, :1], weights)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@large_in_memory
def test_among_many_idle_inputs_the_expected_error_is_about_the_true_one(monkeypatch):
    monkeypatch.setattr(search, "TOTAL_WORK", search.TOTAL_WORK / 4)
    x = 1 + torch.rand(1600, 5000, generator=seeded(2))
    y = targets(x[:, :4])[:, :1]
    model = network(inputs=5000)
    result = fit(model, x[:600], y[:600], generator=seeded(0))
    assert 0.1 < result.error / y.var() / errors(model, y[600:], x[600:]) < 10


def test_no_matrix_past_the_limit_is_factorised_and_the_report_says_so(monkeypatch, short_fits):
    """That limit bounds the memory. The benchmark's table `size` measures it, and the time."""
    monkeypatch.setattr(kernel, "MAX_SIDE", 200)
    with patch("torch.linalg.cholesky_ex", wraps=torch.linalg.cholesky_ex) as factorise:
        report = str(fit(network(), X, Y[:, :1], generator=seeded(0)))
    assert max(len(call.args[0]) for call in factorise.call_args_list) == 200
    assert "refined on 200 of the 300 rows" in report


def test_a_network_of_too_many_weights_is_solved_and_not_refined(monkeypatch):
    monkeypatch.setattr(search, "MAX_WEIGHTS", 1000)
    model = network()
    assert "too large" in str(fit(model, X, Y[:, :1], generator=seeded(0)))
    assert errors(model) < 0.1


def test_the_advice_on_training_further_holds_in_raw_units(brief):
    """Even a tiny rate undoes the fit, as the report warns. Fitting again does not."""
    raw, fresh = 1000 * X, 1000 * FRESH
    model = network(hidden=[16, 16])
    report = str(fit(model, raw[:150], Y[:150, :1], generator=seeded(0)))
    assert "at any learning rate" in report and "fit again on all of them" in report
    before = errors(model, x=fresh)
    stock_loop(model, raw, Y[:, :1], 5, partial(torch.optim.Adam, lr=1e-5))
    assert errors(model, x=fresh) > 10 * before
    fit(model, raw, Y[:, :1], generator=seeded(0))
    assert errors(model, x=fresh) < before


def test_pure_noise_is_not_taken_for_a_fit():
    result = fit(network(), X, torch.randn(300, 1, generator=seeded(2)), generator=seeded(0))
    assert "explains almost nothing" in str(result)
    assert result.error == pytest.approx(1, rel=0.3)


def test_error_bars_are_wider_where_the_error_is_larger_and_outside_the_data():
    result = fit(network(), X[:100], Y[:100, :1], generator=seeded(0))
    mean, deviation = result.predict(FRESH, return_std=True)
    assert coverage(result, TRUTH[:, :1]) > 0.85
    assert spearmanr(deviation, (mean - TRUTH[:, :1]).abs()).statistic > 0.3
    assert result.predict(FRESH + 1, return_std=True)[1].median() > 10 * deviation.median()
    assert len(result.outliers) == 0


# With 40 rows, one seed's ratio on Planck's law lies anywhere from 0.001 to 500.
# The benchmark's table `bars` has more rows.
def test_without_noise_the_bars_and_the_expected_error_are_of_the_right_size():
    found = scores("fitted", PHYSICS_HELD_BACK, 10, Condition(rows=40))
    covered = found["coverage"].groupby("task").mean()
    assert 0.9 <= covered.median() <= 0.98 and covered.min() >= 0.85
    assert task_means(found["expected"] / found["error"]).between(0.1, 10).all()


def test_a_result_keeps_the_fit_and_the_targets_shape_when_the_model_changes(short_fits):
    model = network(hidden=[8])
    result = fit(model, X.numpy(), Y[:, 0].numpy())
    expected = model(FRESH).detach()[:, 0].double()
    initialize(model, "pytorch")
    for _ in range(2):
        mean, deviation = result.predict(FRESH.numpy(), return_std=True)
        torch.testing.assert_close(mean, expected, rtol=0, atol=1e-3)
        assert deviation.shape == (2000,)


def test_the_report_of_fitted_gives_the_error_and_the_noise(short_fits):
    y = with_noise(Y[:, :1], 0.3, seed=2)
    report = initialize(network(hidden=[8]), "fitted", x=X, y=y, generator=seeded(0))
    result = fit(network(hidden=[8]), X, y, generator=seeded(0))
    assert f"error of {result.error.item():.2g} on new rows" in str(report)
    assert f"noise has a variance of {result.noise.item():.2g}" in str(report)
