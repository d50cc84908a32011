"""Each surveyed method against its formula, and against what it was designed for."""

import math

import pytest
import torch
from helpers import init, rows
from scipy import stats
from sklearn.metrics import mutual_info_score
from test_methods import follows, lengths, made, symmetric

from companion.networks import mlp


def centre(layer):
    return layer(torch.full([layer.in_features], 0.5, dtype=torch.float64))


@pytest.mark.parametrize("inputs", [1, 2, 5])
def test_nguyen_widrow(inputs):
    first, second = made([inputs, 2000, 30, 2], "nguyen_widrow")[:3:2]
    beta = 0.7 * 2000 ** (1 / inputs)
    assert lengths(first) == pytest.approx(8 * beta)
    assert follows(centre(first), symmetric(4 * beta))
    assert lengths(second) == pytest.approx(8 * 0.7 * 30 ** (1 / 2000))


def test_mittal_does_not_saturate_a_wide_layer():
    layer = made([1, 2000, 1], "mittal")[0]
    assert lengths(layer) == pytest.approx(2 * 0.7 * 4) and follows(centre(layer), symmetric(2.8))
    assert (layer(rows(200, 1)[0]).abs() > 4.36).double().mean() < 0.1
    assert lengths(made([1, 5, 1], "mittal", a=2)[0]) == pytest.approx(2.8)


def test_halawa_shares_half_the_units_by_the_targets_deviation():
    x = torch.linspace(0, 1, 400, dtype=torch.float64)
    y = (-1) ** torch.arange(400) * torch.tensor([0.0, 1, 0, 3]).repeat_interleave(100)
    layer = made([1, 81, 1], "halawa", x, y=y)[0]
    cell = (-layer.bias / layer.weight[:, 0] * 4).long()[:40]
    assert cell.bincount().tolist() == [0, 10, 0, 30]
    assert lengths(layer) == pytest.approx(
        [8 * 0.7 * units for units in [4 * 10] * 10 + [4 * 30] * 30 + [41] * 41]
    )


def test_halawa_visits_only_occupied_cells():
    x, y = rows(50, 200)
    assert made([200, 10, 1], "halawa", x, y=y)[0].weight.isfinite().all()


def test_yam_centres_its_planes_and_scales_by_the_diagonal():
    x = torch.tensor([[0.0, 10], [3, 14]], dtype=torch.float64)
    model = made([2, 2000, 3], "yam", x)
    assert follows(model[0].weight, symmetric(8.72 / 5 * math.sqrt(3 / 2)))
    assert model[0](x.mean(0)).abs().max() < 1e-12 and centre(model[2]).abs().max() < 1e-12
    assert follows(model[2].weight, symmetric(15.10 / 2000))
    assert model[0](x).square().mean().sqrt() < 4.36


@pytest.mark.parametrize(("outputs", "r"), [(1, 1.053), (3, 0.911)])
def test_drago_keeps_paralysis_rare(outputs, r):
    x, _ = rows(200, 20)
    model = made([20, 2000, outputs], "drago", x)
    bound = r * 2 * math.atanh(0.9) / math.sqrt(1 + x.square().mean(0).sum())
    assert model[0].weight.abs().max() == pytest.approx(bound, rel=1e-3) and follows(
        model[0].bias, symmetric(bound)
    )
    assert follows(model[2].weight, symmetric(1.3 / math.sqrt(601)))
    beyond = (model[0](x).abs() > 2 * math.atanh(0.9)).double().mean()
    assert beyond * (1 - 0.5**outputs) == pytest.approx(0.05, abs=0.02)


def test_wessels_uniform():
    layer = made([9, 2000, 1], "wessels_uniform")[0]
    assert follows(layer.weight, symmetric(1)) and not layer.bias.any()


@pytest.mark.parametrize("inputs", [1, 2, 4])
def test_wessels_halves_its_distances_and_keeps_the_corners_active(inputs):
    model = made([inputs, 12, 2], "wessels")
    corners = torch.cartesian_prod(*[torch.tensor([0.0, 1.0]).double()] * inputs).reshape(
        -1, inputs
    )
    assert model[0](corners).abs().amax(0).numpy() == pytest.approx(4.36)
    assert -centre(model[0]).numpy() / lengths(model[0]) == pytest.approx(
        [2.0**-j for j in range(1, 13)]
    )
    assert (model[2].weight == 1).all() and not model[2].bias.any()


def test_wessels_angles_are_even():
    angles = torch.atan2(*made([2, 8, 1], "wessels")[0].weight.T).sort().values
    assert angles.diff().numpy() == pytest.approx(math.pi / 4)


def test_sodhi_gives_each_unit_its_own_interval():
    model = made([30, 100, 20], "sodhi", lam=0.5)
    drawn = torch.cat([model[0].weight / 2, centre(model[0])[:, None]], 1) * 100 / 0.5
    assert (drawn.floor() == torch.arange(100)[:, None]).all() and follows(
        drawn.frac(), stats.uniform()
    )
    assert follows(model[2].weight, symmetric(0.5)) and not model[2].bias.any()


def test_qiao_against_scikit_learns_mutual_information():
    x, _ = rows(500, 2)
    y = torch.stack([x[:, 0] + 0.6 * x[:, 1], x.prod(1)], 1)
    a, b = (((v - v.amin(0)) / (v.amax(0) - v.amin(0)) * 10).long().clamp(max=9).T for v in (x, y))
    information = [sum(mutual_info_score(column, target) for target in b) for column in a]
    bound = 4.36 / (6 * max(information) / sum(information) - 1)
    model = made([2, 5000, 2], "qiao", x, y=y)
    assert model[0].weight.abs().max() == pytest.approx(bound, rel=1e-3) and follows(
        model[0].bias, symmetric(bound)
    )
    assert follows(model[2].weight, symmetric(1))


@pytest.mark.parametrize(
    "method",
    [
        "nguyen_widrow",
        "mittal",
        "halawa",
        "yam",
        "drago",
        "wessels",
        "wessels_uniform",
        "sodhi",
        "qiao",
        "hyperplane",
        "anchored",
        "critical",
        "fitted",
    ],
)
def test_a_tanh_unit_is_half_a_logistic_one(method, short_fits):
    # Over hundreds of steps, two fits that differ only in their rounding drift apart.
    logistic, tanh = (
        init(mlp([3, 6, 1], name).double(), method, *rows())[0] for name in ("sigmoid", "tanh")
    )
    torch.testing.assert_close((2 * tanh.weight, 2 * tanh.bias), (logistic.weight, logistic.bias))
