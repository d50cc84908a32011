import numpy as np
import pytest
import torch
from helpers import flat, init, rows
from scipy.optimize import approx_fprime
from sklearn.gaussian_process.kernels import Matern

from companion import rivals
from companion.networks import mlp
from companion.rivals import process
from companion.tasks import split_task
from mlpinit_core.lab.tuning import error


def test_swim_is_the_packages_own_network():
    from swimnetworks import Dense

    split = split_task("Franke", 0)
    x, y = (tensor.double().numpy() for tensor in split.train)
    theirs = (
        Dense(layer_width=40, activation="tanh", parameter_sampler="tanh", random_seed=3)
        .fit(x, y)
        .transform(x)
    )
    model = rivals.seeded_contestant([2, 40, 1], "swimnetworks", 3, split)
    assert 2 * model[:2](split.train.x).detach().numpy() - 1 == pytest.approx(theirs, abs=1e-5)
    assert error(model, split.test) < 0.02


@pytest.mark.parametrize("finish", [rivals.lbfgs, rivals.levenberg_marquardt])
def test_the_control_optimisers_recover_a_network(finish):
    part = split_task("Franke", 0).train
    part = part._replace(y=init(mlp([2, 2, 1]), "anchored", part.x)(part.x).detach())
    finish(model := init(mlp([2, 8, 1]), "pytorch", seed=1), part)
    assert error(model, part) < 1e-6 * part.y.var()


def test_the_least_squares_control_keeps_the_hidden_layer():
    split = split_task("Franke", 0)
    model = init(mlp([2, 12, 1]), "anchored", split.train.x)
    start = flat(model[0])
    rivals.least_squares(model, split.train)
    torch.testing.assert_close(flat(model[0]), start)
    assert error(model, split.test) < 0.2


def test_the_refinement_control_goes_on_from_the_start_that_it_is_given():
    part = split_task("Franke", 0).train
    model = init(mlp([2, 3, 1]), "anchored", part.x)
    part = part._replace(y=model(part.x).detach())
    truth = flat(model[0])
    model[0].weight.detach().add_(0.1)
    rivals.refinement(model, part)
    torch.testing.assert_close(flat(model[0]), truth, rtol=0, atol=0.01)


@pytest.mark.parametrize("kernel", [process.squared_exponential, process.matern_five_halves])
def test_the_process_has_scikit_learns_likelihood_and_its_true_gradient(kernel):
    x, y = rows(30)
    logs = np.log([0.5, 1, 2, 1e-3])
    smoothness = np.inf if kernel is process.squared_exponential else 2.5
    correlation = Matern(np.exp(logs[:-1]), nu=smoothness)(x) + 1e-3 * np.eye(30)
    signal = float(y[:, 0].numpy() @ np.linalg.solve(correlation, y[:, 0].numpy())) / 30
    value, gradient = process.surprise(logs, kernel, x, y)
    assert value == pytest.approx(np.linalg.slogdet(signal * correlation)[1] / 30)
    differences = approx_fprime(logs, lambda at: process.surprise(at, kernel, x, y)[0], 1e-6)
    assert gradient == pytest.approx(differences, abs=1e-4)


def test_the_process_is_a_strong_rival():
    split = split_task("Franke", 0)
    predictions = rivals.gaussian_process(split.train, split.validation)(split.test.x)
    assert (predictions - split.test.y).square().mean() < 1e-8
