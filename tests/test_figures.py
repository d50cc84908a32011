"""The figures, by the numbers that were read back from their axes.

Those that need no training are also drawn afresh, so that a fault in the library fails them.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from scipy.stats import norm

from companion.paths import FIGURES
from companion.tasks.functions import franke


def numbers(folder, name, series, panel=0):
    table = pd.read_csv(folder / f"{name}.csv", keep_default_na=False)
    rows = table[(table["series"] == series) & (table["panel"] == panel)]
    assert len(rows), f"{name} has no {series!r} in panel {panel}"
    return [rows[axis].to_numpy(float) for axis in "xyz" if axis in rows and all(rows[axis] != "")]


published = partial(numbers, FIGURES)


@pytest.fixture(params=["published", "drawn afresh"])
def drawn(request):
    if request.param == "published":
        return published
    if not request.config.getoption("nbval"):
        pytest.skip("needs nbval to draw it first, as in `make test`")
    return partial(numbers, Path(os.environ["MLPINIT_STAGE"]))


def test_xaviers_signal_fades_forwards_and_its_gradient_backwards(drawn):
    for panel, factor in [(0, 1 / 4), (1, 4)]:
        layers, values = drawn("01_spread_and_gradient", "sigmoid, Xavier", panel)
        assert layers.tolist() == [1, 2, 3, 4, 5]
        assert_allclose(values[1:] / values[:-1], factor, rtol=0.15)


def test_the_deviations_follow_their_formulas(drawn):
    inputs, paper = drawn("02_deviation", "paper")
    assert_allclose(paper, 8.41 / 6**0.5 / inputs, rtol=0.05)
    assert_allclose(drawn("02_deviation", "hyperplane")[1], 1.45, rtol=0.05)
    sides, deviations = drawn("02_pole", "paper_data")
    assert sides[deviations.argmax()] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("panel", "std"), [(0, 0.5), (1, 1.45), (2, 3)])
def test_the_density_is_the_logit_normal_and_lies_on_its_histogram(drawn, panel, std):
    for series, tolerance in [("formula", 1e-3), ("sampled", 0.03)]:
        h, f = drawn("03_density", series, panel)
        expected = norm.pdf(logit(h), scale=std) / (h * (1 - h))
        assert_allclose(f[3:-3], expected[3:-3], atol=tolerance)


def test_uniform_coordinates_favour_the_diagonals(drawn):
    degrees, likely = drawn("04_directions", "uniform coordinates")
    to_nearest_axis = np.radians((degrees + 45) % 90 - 45)
    assert_allclose(likely, np.pi / 4 / np.cos(to_nearest_axis) ** 2, rtol=0.04)


def test_the_first_target_is_the_appendixs():
    x, y = published("05_fits_zeroed", "target")
    assert_allclose(y, 1000 * x * np.sin(10 * np.pi * x) / np.pi, atol=0.02)


@pytest.mark.parametrize(
    ("name", "series", "panel"),
    [
        ("05_losses", "paper", 0),
        ("05_losses", "paper_data", 1),
        ("06_losses", "pytorch", 0),
        ("06_losses", "paper", 1),
        ("08_learning_curves", "paper", 0),
        ("09_learning_curves", "Adam", 0),
        ("09_learning_curves", "Gauss–Newton", 0),
    ],
)
def test_a_learning_curve_falls(name, series, panel):
    steps, losses = published(name, series, panel)
    assert (np.diff(steps) > 0).all()
    assert losses[-1] < losses[0] / 10


def test_yams_lines_meet_at_the_centre():
    x, y = (ends.reshape(-1, 2) - 0.5 for ends in published("07_yam", "cutting"))
    assert len(x) == 40
    assert_allclose(x[:, 0] * y[:, 1] - x[:, 1] * y[:, 0], 0, atol=1e-3)


def test_the_error_grows_with_depth_and_falls_with_rows():
    depths, errors = published("08_authors_experiment", "paper")
    assert (depths[0], depths[-1]) == (2, 10)
    assert errors[0] < 0.01 < errors[-1]
    rows, errors = published("09_rows", "fitted")
    assert (np.diff(rows) > 0).all()
    assert (np.diff(errors) < 0).all()


@pytest.mark.parametrize(("name", "panel"), [("08_surfaces", 2), ("09_surfaces", 3)])
def test_a_fitted_surface_is_frankes_the_right_way_up(name, panel):
    x, y, z = published(name, "", panel)
    assert np.corrcoef(z, franke.formula(x, y))[0, 1] > 0.99


def test_the_figure_of_gains_agrees_with_the_table_of_results():
    results = pd.read_csv(FIGURES / "11_results.csv").query("network == '12 x 32 sigmoid'")
    logs = np.log(results.pivot(index=["task", "seed"], columns="method", values="test"))
    gain, _ = published("11_gains", "12 sigmoid layers")
    assert_allclose(gain, np.exp((logs["aligned"] - logs["pytorch"]).mean()), rtol=1e-4)
