"""`fit` on rare events, regimes, repeats and uneven noise. Each is judged against the truth."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import stack
from torch import nn
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, TensorDataset

from companion.networks import seeded
from mlpinit_core import initialize
from mlpinit_lab import FittedMLPRegressor, fit
from mlpinit_lab.copies import find_copies
from mlpinit_lab.fitting import search
from mlpinit_lab.fitting.failures import find_lone, find_markers

pytestmark = pytest.mark.slow  # each test is a fit, or several

several_seeds = pytest.mark.parametrize("seed", range(3))


def uniform(rows, columns, seed):
    return torch.rand(rows, columns, dtype=torch.float64, generator=seeded(seed))


def normal(rows, seed):
    return torch.randn(rows, dtype=torch.float64, generator=seeded(100 + seed))


def fitted(x, y, seed=0, **arguments):
    model = stack(x.shape[1], 16, 16, 1, nn.GELU).double()
    return fit(model, x, y, generator=seeded(seed), **arguments)


def error(result, truth, columns=2):
    fresh = uniform(4000, columns, 99)
    return float((result.predict(fresh) - truth(fresh)).square().mean())


def hinge(x):
    return (x[:, 0] + x[:, 1] - 1.68).relu()


def in_disc(x):
    return (x[:, :2] - 0.5).norm(dim=1) < 0.12


def two_regimes(x):
    return 0.3 * x[:, 1] + in_disc(x)


@pytest.fixture(autouse=True)
def half_the_steps(monkeypatch):
    """What is set aside is settled early. `test_trust.py` has fits at full length."""
    monkeypatch.setattr(search, "STEPS_PER_START", 48)


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(search, "TOTAL_WORK", 1e10)


@several_seeds
@pytest.mark.parametrize("slope", [0, 0.02])
def test_a_corner_where_something_happens_is_fitted(slope, seed):
    def truth(x):
        return hinge(x) + slope * x[:, 0]

    x = uniform(200, 2, seed)
    result = fitted(x, truth(x), seed)
    assert len(result.outliers) == 0
    assert error(result, truth) < 0.03 * hinge(uniform(4000, 2, 99)).var()


@several_seeds
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.random(400) < 0.04,
        lambda rng: rng.poisson(0.05, 400),
        lambda rng: (rng.random(400) < 0.08) * rng.gamma(4, size=400),
    ],
    ids=["events", "counts", "amounts"],
)
def test_rare_values_keep_their_mean_and_their_variance(draw, seed):
    y = draw(np.random.default_rng(seed))
    x = uniform(400, 2, seed)
    result = fitted(x, y, seed)
    assert len(result.outliers) == 0
    assert result.predict(x).mean() == pytest.approx(y.mean(), rel=0.2)
    assert 0.5 < result.error / y.var() < 2


@several_seeds
def test_a_second_regime_is_fitted_and_lone_failures_beside_it_are_named(seed):
    x = uniform(300, 2, seed)
    y = two_regimes(x)
    failed = (~in_disc(x)).nonzero()[:2, 0]
    y[failed] = -2
    result = fitted(x, y, seed)
    assert result.outliers.tolist() == failed.tolist()
    assert (result.predict(x) - y)[in_disc(x)].abs().mean() < 0.15
    assert error(result, two_regimes) < 0.5 * two_regimes(uniform(4000, 2, 99)).var()
    assert 0.03 < result.error / error(result, two_regimes) < 30


def test_the_report_gives_the_error_with_the_rows_that_it_set_aside():
    x = uniform(100, 2, 0)
    y = x.sum(1)
    y[[7, 30]] += 5
    assert "If they are sound, expect an error of 0.5 instead" in str(fitted(x, y))


@pytest.mark.parametrize("code", [-9999, -999, 9999, 1e30])
def test_a_whole_region_of_codes_is_set_aside(code, brief):
    x = uniform(200, 2, 0)
    is_failed = x[:, 0] > 0.8
    result = fitted(x, x.sum(1).where(~is_failed, code))
    assert result.outliers.tolist() == is_failed.nonzero()[:, 0].tolist()
    assert error(result, lambda x: x.sum(1)) < 1e-4


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([0, 5000], []),
        ([0, 1, 2, 5000], []),
        ([99, 199, 999], []),
        ([0, 0.1, 0.3, 50], []),
        ([-999, -950, -100], []),
        ([-9999, 0, 1], [-9999]),
        ([-9999, 10, 50_000], [-9999]),
        ([-9999, -999, 1, 2, 1e20], [-9999, -999, 1e20]),
    ],
)
def test_a_code_is_told_from_a_quantity(values, codes):
    y = torch.tensor(values, dtype=torch.float64)[:, None]
    assert y[find_markers(y)].tolist() == codes


def test_failures_that_fall_at_random_are_seldom_taken_for_a_regime():
    """The test's level is 1%, so over 4 in 100 has a chance of 0.3%."""
    sides = (torch.arange(300) < 12).double()
    alarms = [find_lone(uniform(300, 1 + seed % 6, seed), sides).sum() < 12 for seed in range(100)]
    assert sum(alarms) <= 4


@several_seeds
def test_groups_of_outcomes_get_their_rates_and_deviations(seed, brief):
    x = (torch.arange(1000) % 2).double()[:, None]
    y = (uniform(1000, 1, seed) < 0.2 + 0.5 * x).double()[:, 0]
    groups = y.view(-1, 2)
    mean, deviation = fitted(x, y, seed).predict(x[:2], return_std=True)
    assert mean == pytest.approx(groups.mean(0), abs=0.01)
    assert deviation == pytest.approx(groups.std(0), abs=0.06)


def test_a_few_cases_that_always_end_alike_are_learned(brief):
    corners = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    parity = corners.sum(1) % 2
    result = fitted(corners.repeat(25, 1), parity.repeat(25))
    assert result.predict(corners) == pytest.approx(parity, abs=0.01)


@several_seeds
def test_near_copies_are_as_exact_ones(seed):
    x = uniform(60, 2, seed)
    y = (4 * x[:, 0]).sin() + 0.5 * normal(60, seed)
    exact = fitted(x.repeat(2, 1), y.repeat(2), seed)
    for decimals in (6, 3):
        near = fitted(*(torch.cat([each, each.round(decimals=decimals)]) for each in (x, y)), seed)
        assert "Merged 60 rows" in str(near)
        assert near.error == pytest.approx(exact.error, rel=0.3) and near.error > 0.12


def test_rows_that_were_jittered_are_copies_but_a_staircases_steps_are_not():
    x = uniform(60, 3, 0).repeat(5, 1) + 0.01 * normal(900, 0).view(300, 3)
    assert len(find_copies([x], normal(60, 1).repeat(5))[0]) == 60
    line = torch.linspace(0, 1, 300)[:, None]
    assert len(find_copies([line], (30 * line).floor())[0]) == 300


def test_failed_runs_among_rounded_readings_are_named():
    x = uniform(300, 3, 0)
    y = (200 + 5 * x[:, 0] + 3 * x[:, 1]).round()
    y[[5, 6]] = 0
    result = fitted(x, y)
    assert result.outliers.tolist() == [5, 6] and result.error < 2 / 12


@several_seeds
def test_skewed_amounts_keep_their_mean(seed):
    x = uniform(300, 3, seed)
    y = (3 + x[:, 0] + 1.5 * normal(300, seed)).exp()
    result = fitted(x, y, seed)
    assert len(result.outliers) == 0 and result.predict(x).mean() == pytest.approx(
        y.mean().item(), rel=0.1
    )


def test_a_failed_run_costs_a_clean_output_little_beside_rare_counts():
    x = uniform(300, 2, 0)
    counts = torch.poisson(0.1 + 0.2 * x[:, 0], seeded(0))
    y = torch.stack([(3 * x[:, 0]).sin() + x[:, 1], counts], 1)
    spoilt = y.index_put((torch.tensor(11), torch.tensor(0)), y.new_tensor(-5))
    result = fit(stack(2, 16, 2, nn.GELU).double(), x, spoilt, generator=seeded(0))
    assert result.outliers.tolist() == [11]
    assert (result.predict(x) - y)[:, 0].square().mean() < 1e-5


def test_a_shuffled_loaders_failed_run_is_named_by_its_place_in_the_dataset(brief):
    x = uniform(100, 2, 0)
    y = x.sum(1).index_fill(0, torch.tensor(17), -9999)
    loader = DataLoader(TensorDataset(x, y), 32, shuffle=True)
    assert fit(stack(2, 8, 1, nn.Tanh), loader).outliers.tolist() == [17]


def test_rows_that_lie_close_by_chance_are_seldom_merged():
    tables = [uniform(200, 1, seed) for seed in range(40)]
    merged = [200 - len(find_copies([x], x.sin())[0]) for x in tables]
    assert max(merged) <= 2 and np.count_nonzero(merged) <= 5


def test_replicates_with_little_noise_all_count():
    x = uniform(30, 2, 0).repeat(3, 1)
    assert len(find_copies([x], x.sum(1) + 0.002 * normal(90, 0))[0]) == 90


def test_zeros_and_ones_get_the_bars_that_ones_and_twos_get():
    x = uniform(100, 1, 0).numpy()
    step = (x[:, 0] > 0.5).astype(float)
    for y in (step, step + 1):
        regressor = FittedMLPRegressor((8,), random_state=0).fit(x, y)
        mean, deviation = regressor.predict([[0.1], [0.9]], return_std=True)
        assert mean == pytest.approx([y.min(), y.max()], abs=0.01) and deviation.max() < 0.02


@several_seeds
@pytest.mark.parametrize("columns", [1, 5])
def test_the_bars_follow_noise_that_varies(columns, seed):
    def observed(x, seed):
        return (4 * x[:, 0]).sin() + 0.3 * x[:, -1] * normal(len(x), seed)

    x, fresh = uniform(300, columns, seed), uniform(5000, columns, 99)
    mean, deviation = fitted(x, observed(x, seed), seed).predict(fresh, return_std=True)
    is_covered = (observed(fresh, 99) - mean).abs() < 1.96 * deviation
    is_loud, is_quiet = fresh[:, -1] > 0.8, fresh[:, -1] < 0.2
    assert is_covered[is_loud].double().mean() > 0.87
    assert deviation[is_quiet].mean() < deviation[is_loud].mean() / 2


@pytest.mark.parametrize("labels", [["a", "b"], [0, 1]])
def test_columns_in_another_order_are_refused(labels, brief):
    x = pd.DataFrame(uniform(30, 2, 0).numpy(), columns=labels)
    y = x[labels[0]]
    for predictor in (fitted(x, y), FittedMLPRegressor((4,)).fit(x, y)):
        assert np.allclose(predictor.predict(x).tolist(), y, atol=0.01)
        with pytest.raises(ValueError, match="order"):
            predictor.predict(x[labels[::-1]])


def test_weights_and_scored_targets_in_another_order_are_refused(brief):
    x = pd.DataFrame(uniform(30, 2, 0).numpy())
    with pytest.raises(ValueError, match=r"weights.loc\[x.index\]"):
        fitted(x, x[0], weights=x[1][::-1])
    with pytest.raises(ValueError, match=r"y.loc\[X.index\]"):
        FittedMLPRegressor((4,)).fit(x, x[0]).score(x, x[0][::-1])


@pytest.mark.parametrize(("x_offset", "y_offset"), [(1.7e9, 0), (0, 1e8)])
def test_a_model_whose_dtype_cannot_hold_the_rows_is_refused(x_offset, y_offset, brief):
    seconds = 3600 * uniform(100, 1, 0)
    x, y = x_offset + seconds, y_offset + (seconds / 300).sin()
    with pytest.raises(ValueError, match=r"float32.*model\.double\(\)"):
        fit(stack(1, 16, 1, nn.Tanh), x, y)
    model = stack(1, 16, 1, nn.Tanh).double()
    fit(model, x, y)
    assert (model(x) - y).square().mean() < 1e-3


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_the_figures_include_the_models_own_rounding(dtype, brief):
    offset = 1e5 if dtype == torch.float32 else 10
    x, fresh = offset + uniform(100, 1, 0), offset + uniform(2000, 1, 1)
    model = stack(1, 16, 1, nn.Tanh).to(dtype)
    result = fit(model, x, (3 * x).sin())
    misses = model(fresh.to(dtype)).detach() - (3 * fresh).sin()
    assert 0.5 < result.error / misses.square().mean() < 2
    assert (misses.abs() < 1.96 * result.predict(fresh, True)[1]).double().mean() > 0.85


class Stream(IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return self.batches()


SORTED = TensorDataset(LINE := torch.linspace(0, 1, 30_000)[:, None], (6 * LINE).sin())


@pytest.mark.parametrize(
    "loader",
    [
        DataLoader(SORTED, 500),
        DataLoader(SORTED, batch_sampler=BatchSampler(range(30_000), 500, False)),
        DataLoader(Stream(lambda: cycle(DataLoader(SORTED, 500))), batch_size=None),
    ],
    ids=["plain", "its own batches", "endless"],
)
def test_a_sorted_loader_is_fitted_to_its_end(loader, brief):
    model = stack(1, 8, 1, nn.Tanh)
    fit(model, loader)
    assert (model(LINE) - (6 * LINE).sin()).abs().max() < 0.05


@several_seeds
def test_among_more_inputs_than_rows_the_figures_still_hold(seed):
    x, fresh = uniform(80, 200, seed), uniform(2000, 200, 99)
    y, truth = (each[:, 0] + 0.3 * normal(len(each), seed) for each in (x, fresh))
    result = fitted(x, y, seed)
    mean, deviation = result.predict(fresh, return_std=True)
    assert 1 / 3 < result.error / (mean - truth).square().mean() < 3
    assert ((mean - truth).abs() < 1.96 * deviation).double().mean() > 0.8


@pytest.mark.parametrize("step", [nn.Dropout(0.5), nn.BatchNorm1d(8)])
def test_fit_hands_the_model_back_in_eval_and_initialize_leaves_its_mode(step, brief):
    x = uniform(100, 2, 0).float()
    model = stack(2, 8, 1, nn.Tanh).insert(2, step).train()
    initialize(model, "fitted", x=x, y=x.prod(1))
    assert model.training
    fit(model, x, x.prod(1))
    assert model(x[:5])[:, 0].detach() == pytest.approx(x[:5].prod(1), abs=0.01)


def test_rows_of_weight_zero_do_not_use_up_the_sample(brief):
    x = uniform(50_000, 2, 0)
    weights = (torch.arange(50_000) % 500 == 0).double()
    y = x.prod(1).where(weights > 0, 7)
    y[1000] = 3
    among, alone = fitted(x, y, weights=weights), fitted(x[::500], y[::500])
    assert among.predict(x[:9]).equal(alone.predict(x[:9]))
    assert (among.outliers.tolist(), alone.outliers.tolist()) == ([1000], [2])
