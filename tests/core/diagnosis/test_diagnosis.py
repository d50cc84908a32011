import copy

import pytest
import torch
from helpers import HeadFirst, init, rows
from torch import nn

from companion.networks import mlp
from mlpinit_core import diagnose

X, _ = rows(200)


@pytest.mark.parametrize(("activation", "edge"), [("sigmoid", 4.36), ("tanh", 2.18)])
def test_measurements_match_a_direct_computation(activation, edge):
    model = init(mlp([3, 9, 9, 1], activation).double(), "normal", std=3)
    first, second = model[0](X), model[:3](X).detach()
    layer = diagnose(model, X).layers[1]
    assert (layer.mean, layer.std) == pytest.approx((second.numpy().mean(), second.numpy().std()))
    assert layer.saturated == (second.abs() > edge).double().mean()
    assert layer.cutting == sum(column.min() < 0 < column.max() for column in second.T).item() / 9
    assert layer.spread == pytest.approx(float(model[1](second).std(0, correction=0).median()))
    assert diagnose(model, X).layers[0].preactivations.equal(first)


def test_gradient_ratio_has_its_closed_form():
    model = nn.Sequential(nn.Linear(3, 1), nn.ReLU(inplace=True), *mlp([1, 1, 1], "relu")).double()
    for parameter, value in zip(model.parameters(), [1, 0, 0.25, 0, 2, 0], strict=True):
        nn.init.constant_(parameter, value)
    assert [layer.gradient_ratio for layer in diagnose(model, X).layers] == pytest.approx(
        [0.25, 1, 0.5]
    )


def test_the_preactivation_is_taken_past_a_normalisation_and_before_an_in_place_relu():
    model = nn.Sequential(
        nn.Linear(3, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True), nn.Linear(8, 1)
    )
    layer = diagnose(model, 100 * X).layers[0]
    assert (layer.mean, layer.std, layer.dead) == pytest.approx((0, 1, 0), abs=1e-4)


def test_nothing_changes():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(), HeadFirst())
    model[2].body.requires_grad_(False)
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with torch.no_grad():
        assert diagnose(model, X) == diagnose(model, X)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (
        model.training
        and torch.get_rng_state().equal(state)
        and all(p.grad is None for p in model.parameters())
    )


@pytest.mark.parametrize(
    ("hidden", "activation", "method", "x", "fault"),
    [
        ([20], "sigmoid", "pytorch", 100 * X, "saturated"),
        ([20] * 10, "sigmoid", "pytorch", X, "vanishes"),
        ([20], "relu", "he", 40 * X, "large outputs"),
        ([20], "sigmoid", "mindspore", X, "nearly constant"),
    ],
)
def test_the_advice_names_the_fault_and_a_method_that_cures_it(
    hidden, activation, method, x, fault
):
    model = init(mlp([3, *hidden, 1], activation), method)
    found = diagnose(model, x)
    assert (
        fault in found.advice
        and "initialize(model, x=x)" in found.advice
        and str(found).endswith(found.advice)
    )
    assert diagnose(init(model, found.cure, x), x).advice.startswith("Nothing looks wrong")


def test_histograms_hold_every_value():
    *histograms, _ = diagnose(mlp([3, 8, 8, 1]), X).plot().axes
    totals = [sum(bar.get_height() for bar in axis.patches) for axis in histograms]
    assert totals == pytest.approx([1, 1, 1])
