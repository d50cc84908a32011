import numpy as np
import pytest
import torch
from helpers import flat, init, rows
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.linear_model import LinearRegression

from companion import rivals
from companion.experiments import Bench, regressor_error
from companion.networks import mlp
from companion.protocol import Protocol
from companion.rivals import process
from companion.tasks import split_task
from mlpinit_core import diagnose
from mlpinit_lab.comparison import tuning as search
from mlpinit_lab.comparison.splits import Part, Split
from mlpinit_lab.comparison.trainers import error


@pytest.mark.parametrize(
    ("name", "bound"),
    [("swimnetworks", 1e-5), ("Gaussian process", 1e-8), ("default + Adam", 1e-4)],
)
@pytest.mark.slow
def test_a_rival_is_strong_on_frankes_function(name, bound):
    assert regressor_error("Franke", 0, name) < bound


def test_the_trees_beat_a_straight_line_on_a_bent_target():
    split = split_task("Franke", 0, training_rows=150)
    line = LinearRegression().fit(*split.train).score(*split.test)
    assert regressor_error("Franke", 0, "boosted trees", rows=150) < (1 - line) / 4


def test_levenberg_marquardt_recovers_a_network():
    split = split_task("Franke", 0, training_rows=90)
    truth = init(mlp([2, 2, 1]), "anchored", split.train.x).requires_grad_(False)
    split = Split(*(Part(part.x, truth(part.x)) for part in split))
    model = rivals.levenberg_marquardt(init(mlp([2, 8, 8, 1]), "pytorch", seed=1), split, 200)
    assert error(model.float(), split.test) < 1e-6 * split.test.y.var()


def test_centred_lsuv_centres_and_scales_every_layer():
    split = split_task("Franke", 0)
    model = rivals.seeded_contestant([2, *[8] * 12, 1], "centred LSUV", 0, split)
    for end in range(1, len(model) + 1, 2):
        sums = model[:end](split.train.x).detach()
        assert sums.mean(0).abs().max() < 1e-4
        assert float(sums.std()) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("name", ["default + skips", "default + norm"])
def test_the_other_architectures_have_as_many_sigmoid_layers(name):
    split = split_task("Franke", 0)
    model = rivals.seeded_contestant([2, *[8] * 5, 1], name, 0, split)
    assert [layer.activation for layer in diagnose(model, split.train.x).layers].count(
        "sigmoid"
    ) == 5


def test_a_rate_on_the_edge_of_its_grid_fails_the_experiment(monkeypatch):
    def run():
        protocol = Protocol(hidden=(8,), steps=50, rates=(1e-3, 3e-3))
        return Bench(torch.device("cpu"), None).tuned(["Franke"], ["pytorch"], [0], protocol)

    assert run()["rate"].item() > 3e-3
    monkeypatch.setattr(search, "RATE_GRID", (1e-3, 3e-3, 1e-2))
    with pytest.raises(AssertionError, match="ends on the edge of its grid"):
        run()


def test_the_least_squares_control_keeps_the_hidden_layer():
    split = split_task("Franke", 0)
    model = init(mlp([2, 12, 1]), "anchored", split.train.x)
    start = flat(model[0])
    rivals.least_squares(model, split.train)
    torch.testing.assert_close(flat(model[0]), start)
    hidden = model[:2](split.train.x).detach().double()
    best = 1 - LinearRegression().fit(hidden, split.train.y).score(hidden, split.train.y)
    assert error(model, split.train) < 1.1 * best
    assert error(model, split.test) < 0.2


def test_the_refinement_control_goes_on_from_the_start_that_it_is_given(monkeypatch):
    part = split_task("Franke", 0).train
    model = init(mlp([2, 3, 1]), "anchored", part.x)
    part = part._replace(y=model(part.x).detach())
    truth = flat(model[0])
    model[0].weight.detach().add_(0.1)
    start = flat(model[0])
    with monkeypatch.context() as patch:
        patch.setattr("mlpinit_lab.fitting.search.step", lambda *unmoved: unmoved[:2])
        rivals.refinement(model, part)
    torch.testing.assert_close(flat(model[0]), start)
    rivals.refinement(model, part)
    # A sigmoid unit that is turned round gives the same fit.
    torch.testing.assert_close(flat(model[0]).abs(), truth.abs(), rtol=0, atol=0.01)


@pytest.mark.parametrize("kernel", [process.squared_exponential, process.matern_five_halves])
def test_the_process_has_scikit_learns_likelihood_and_its_true_gradient(kernel):
    x, y = rows(30)
    logs = np.log([0.5, 1, 2, 1e-3])
    smoothness = np.inf if kernel is process.squared_exponential else 2.5
    correlation = Matern(np.exp(logs[:-1]), nu=smoothness)(x) + 1e-3 * np.eye(30)
    signal = float(y[:, 0].numpy() @ np.linalg.solve(correlation, y[:, 0].numpy())) / 30
    value, gradient = process.neg_log_evidence(logs, kernel, x, y)
    assert value == pytest.approx(np.linalg.slogdet(signal * correlation)[1] / 30)
    differences = approx_fprime(
        logs, lambda at: process.neg_log_evidence(at, kernel, x, y)[0], 1e-6
    )
    assert gradient == pytest.approx(differences, abs=1e-4)


def test_the_processs_deviations_are_scikit_learns_with_the_signal_and_noise_written_out():
    x, y = rows(40)
    y = 5 * y + rows(40, 1, seed=1)[0]
    tuned = process.gaussian_process(Part(x[:30], y[:30]), Part(x[30:], y[30:]))
    correlation = tuned.kernel_(x[:30]) + tuned.alpha * np.eye(30)
    signal = float(y[:30, 0].numpy() @ np.linalg.solve(correlation, y[:30, 0].numpy())) / 30
    kernel = signal * (tuned.kernel_ + WhiteKernel(tuned.alpha))
    plain = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(x[:30], y[:30])
    ours = torch.cat(process.with_deviations(tuned, x[30:]), 1).T
    np.testing.assert_allclose(ours, plain.predict(x[30:], return_std=True), rtol=1e-5)


@pytest.mark.slow
def test_early_stopping_beats_training_to_the_end_on_a_small_noisy_table():
    stopped, to_the_end = (
        np.mean([regressor_error("diabetes", seed, name) for seed in range(2)])
        for name in ("default + early stopping", "default + Adam")
    )
    assert stopped < min(to_the_end, 0.6)


def data_driven(method, units):
    split = split_task("Franke", 0)
    model = rivals.seeded_contestant([2, 16, 16, 1], method, 0, split, units)
    return model.requires_grad_(False), split


def test_lsuv_gives_each_layer_a_deviation_of_1():
    model, split = data_driven("LSUV", "relu")
    assert [float(model[:end](split.train.x).std()) for end in (1, 3, 5)] == pytest.approx([1] * 3)


def test_realmlps_units_have_a_deviation_of_1_and_cut_the_rows():
    model, split = data_driven("RealMLP", "gelu")
    for t in (model[:end](split.train.x) for end in (1, 3)):
        assert t.std(0, correction=0).numpy() == pytest.approx(1, rel=1e-4)
        assert (t.amin(0) < 0).all() and (t.amax(0) > 0).all()


def test_swims_tanh_units_are_a_half_at_two_rows_and_its_head_is_solved():
    model, split = data_driven("SWIM", "tanh")
    h = model[:2](split.train.x)
    assert max((h - half).abs().amin(0).max() for half in (-0.5, 0.5)) < 1e-4
    assert (model(split.test.x) - split.test.y).square().mean() < 0.2
