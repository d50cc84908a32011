import pytest
from helpers import init

from companion import rivals
from companion.networks import mlp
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
