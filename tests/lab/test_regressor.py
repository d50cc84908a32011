import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mlpinit_lab import FittedMLPRegressor
from mlpinit_lab.fitting import search


def gas(rows, seed):
    """An ideal gas, in SI units."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"kelvin": rng.uniform(250, 400, rows), "m3": rng.uniform(1e-3, 2e-3, rows)}
    )
    return table, 8.314 * table["kelvin"] / table["m3"]


@parametrize_with_checks([FittedMLPRegressor((4,))])
def test_scikit_learns_own_checks(estimator, check, short_fits):
    check(estimator)


def test_the_defaults_fit_a_data_frame_in_raw_units_and_pickle():
    state = torch.get_rng_state()
    regressor = FittedMLPRegressor(random_state=0).fit(*gas(80, seed=0))
    assert torch.equal(torch.get_rng_state(), state)
    fresh, pascals = gas(200, seed=1)
    assert regressor.score(fresh, pascals) > 1 - 1e-6
    assert list(regressor.feature_names_in_) == ["kelvin", "m3"]

    predictions = regressor.predict(fresh)
    assert np.array_equal(pickle.loads(pickle.dumps(regressor)).predict(fresh), predictions)
    outputs = regressor.module_(torch.tensor(fresh.to_numpy())).detach()
    assert outputs[:, 0].numpy() == pytest.approx(predictions)


def test_it_names_a_failed_run_and_its_error_bars_survive_a_pickle():
    table, pascals = gas(150, seed=0)
    pascals += np.random.default_rng(2).normal(0, 1e4, 150)
    pascals[7] = 0
    regressor = FittedMLPRegressor((8,), random_state=0).fit(table, pascals)
    assert regressor.outliers_.tolist() == [7]
    assert regressor.noise_ == pytest.approx(1e8, rel=0.4)
    assert regressor.noise_ < regressor.error_ < 2e8
    mean, deviation = pickle.loads(pickle.dumps(regressor)).predict(table, return_std=True)
    assert np.array_equal(mean, regressor.predict(table))
    assert deviation == pytest.approx(np.full(150, 1e4), rel=0.5)


def test_an_interrupted_refit_leaves_the_earlier_fit_whole(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    table, pascals = gas(30, seed=0)
    regressor = FittedMLPRegressor((4,), random_state=0).fit(table, pascals)
    before = regressor.predict(table, return_std=True)
    monkeypatch.setattr(search, "step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        regressor.fit(table[["kelvin"]], pascals)
    assert np.array_equal(regressor.predict(table, return_std=True), before)


def test_it_drops_into_a_pipeline_and_a_cross_validation():
    pipeline = make_pipeline(StandardScaler(), FittedMLPRegressor(8, "tanh", random_state=0))
    assert cross_val_score(pipeline, *gas(90, seed=0), cv=3).min() > 0.999


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"hidden_layer_sizes": (8, 0)}, "hidden_layer_sizes must be positive integers"),
        ({"hidden_layer_sizes": 2.5}, "hidden_layer_sizes must be positive integers"),
        ({"activation": "gelo"}, "activation 'gelo'"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        FittedMLPRegressor(**arguments).fit(*gas(20, seed=0))
