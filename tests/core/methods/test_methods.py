"""The paper's rules, their corrections and the standard ones: formulas and distributions."""

import math

import pytest
import torch
from helpers import init, rows
from scipy import stats
from torch import nn

from companion.networks import mlp, seeded
from mlpinit_core import METHODS, diagnose, initialize
from mlpinit_core.critical import critical_gain


def made(widths, method, x=None, activation="sigmoid", **options):
    return init(mlp(widths, activation).double(), method, x, **options).requires_grad_(False)


def follows(values, law):
    return stats.kstest(values.flatten(), law.cdf).pvalue > 1e-4


def lengths(layer):
    return layer.weight.norm(dim=1).numpy()


@pytest.mark.parametrize("inputs", [1, 3, 50])
def test_paper_has_length_8_41_over_fan_in_in_every_layer(inputs):
    for layer in made([inputs, 20, 7, 2], "paper")[::2]:
        assert lengths(layer) == pytest.approx(8.41 / layer.in_features, rel=1e-12)


def test_paper_data_follows_the_appendix_layer_by_layer():
    x, _ = rows()
    for layer in made([3, 20, 7, 2], "paper_data", x)[::2]:
        expected = 2.1025 / ((x * x).sum() / len(x) - layer.in_features / 12)
        assert lengths(layer) == pytest.approx(abs(float(expected)), rel=1e-12)
        x = layer(x).sigmoid()


def test_paper_data_warns_near_its_pole_and_keeps_the_value():
    x = torch.linspace(0, 0.5, 500, dtype=torch.float64)
    with pytest.warns(RuntimeWarning, match="pole"):
        model = made([1, 5, 1], "paper_data", x)
    assert lengths(model[0]) == pytest.approx(float(2.1025 / ((x * x).mean() - 1 / 12)))


@pytest.mark.parametrize("method", ["paper", "paper_data", "hyperplane"])
def test_directions_and_points_are_uniform(method):
    x = torch.linspace(0, 1, 30)[:, None]
    line, space = made([1, 5000, 1], method, x)[0], made([3, 5000, 1], method, x.expand(-1, 3))[0]
    assert follows(-line.bias / line.weight[:, 0], stats.uniform())
    # On a sphere in three dimensions, each coordinate is uniform (Archimedes).
    assert follows(space.weight[:, 0] / space.weight.norm(dim=1), stats.uniform(-1, 2))


@pytest.mark.parametrize("inputs", [1, 4, 100])
def test_hyperplane_has_the_corrected_length_and_the_target_deviation(inputs):
    layer = made([inputs, 4000, 1], "hyperplane")[0]
    assert lengths(layer) == pytest.approx(1.45 * math.sqrt(6), rel=1e-12)
    assert layer(rows(1000, inputs)[0]).square().mean().sqrt() == pytest.approx(1.45, rel=0.04)


@pytest.mark.parametrize(
    ("activation", "target"), [("sigmoid", 1.45), ("tanh", 0.725), ("relu", math.sqrt(2))]
)
def test_anchored_passes_through_a_row_at_the_target_spread(activation, target):
    x, _ = rows()
    model = made([3, 9, 9, 1], "anchored", x, activation)
    for t in (model[:1](x), model[:3](x)):
        assert t.square().mean(0).sqrt().numpy() == pytest.approx(target, rel=1e-9)
        assert t.abs().amin(0).max() < 1e-9


def test_anchored_draws_uniform_directions_in_standard_units_and_uniform_rows():
    x = rows(10)[0] * torch.tensor([1, 100, 0.01])
    layer = made([3, 5000, 1], "anchored", x)[0]
    direction = layer.weight * x.std(0)
    assert follows(direction[:, 1] / direction.norm(dim=1), stats.uniform(-1, 2))
    assert stats.chisquare(layer(x).abs().argmin(0).bincount()).pvalue > 1e-4


def test_the_next_box_is_the_activations_range():
    assert lengths(made([3, 9, 9, 1], "hyperplane", activation="tanh")[2]) == pytest.approx(
        0.725 * math.sqrt(6) / 2
    )


@pytest.mark.parametrize("method", ["hyperplane", "critical"])
def test_deep_relu_networks_neither_explode_nor_die(method):
    t = made([3, *[200] * 15, 1], method, activation="relu")[:-2](rows()[0])
    assert 0.3 < t.square().mean().sqrt() < 4


def test_critical_is_orthogonal_and_centred_after_its_first_layer():
    model = made([2, *[16] * 5, 3], "critical")
    assert lengths(model[0]) == pytest.approx(1.45 * math.sqrt(6))
    for layer in model[2::2]:
        torch.testing.assert_close(
            layer.weight @ layer.weight.T,
            critical_gain(5) ** 2 * torch.eye(layer.out_features).double(),
        )
        torch.testing.assert_close(layer.bias, -layer.weight.sum(1) / 2)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
@pytest.mark.parametrize("depth", [5, 50])
def test_critical_keeps_the_gradient_level(activation, depth):
    model = made([30, *[100] * depth, 1], "critical", activation=activation)
    assert diagnose(model, rows(200, 30)[0]).layers[0].gradient_ratio == pytest.approx(1, rel=0.25)


def symmetric(bound):
    return stats.uniform(-bound, 2 * bound)


GLOROT = symmetric(math.sqrt(6 / 500))
LAWS = {
    "pytorch": symmetric(0.1),
    **dict.fromkeys(["keras", "cntk", "paddle"], GLOROT),
    "mxnet": symmetric(0.07),
    "mindspore": stats.norm(0, 0.01),
    "normal": stats.norm(0, 1),
    "lecun": stats.norm(0, 0.1),
    "xavier": stats.norm(0, math.sqrt(2 / 500)),
    "he": stats.norm(0, math.sqrt(2 / 100)),
}


@pytest.mark.parametrize("method", LAWS)
def test_standard_laws(method):
    layer = made([100, 400], method)[0]
    assert follows(layer.weight, LAWS[method])
    assert follows(layer.bias, LAWS[method]) if method == "pytorch" else not layer.bias.any()


@pytest.mark.parametrize(
    ("method", "peer"),
    [
        ("xavier", nn.init.xavier_normal_),
        ("keras", nn.init.xavier_uniform_),
        ("he", nn.init.kaiming_normal_),
    ],
)
def test_standard_laws_match_pytorchs_own(method, peer):
    theirs = peer(torch.empty(400, 100), generator=seeded(1))
    assert (
        stats.ks_2samp(made([100, 400], method)[0].weight.flatten(), theirs.flatten()).pvalue > 1e-4
    )


def test_normal_takes_a_deviation():
    assert follows(made([100, 400], "normal", std=0.01)[0].weight, stats.norm(0, 0.01))


@pytest.mark.parametrize(
    "method", ["hyperplane", "anchored", "nguyen_widrow", "mittal", "halawa", "wessels_uniform"]
)
def test_the_output_layer_defaults_to_pytorchs(method):
    model, (x, y) = mlp([3, 100, 50]), rows()
    assert initialize(model, method, x=x, y=y, generator=seeded(0)).layers[-1].rule == "pytorch"
    assert follows(model[2].weight.detach(), symmetric(0.1))


def test_the_catalogue_is_read_only():
    with pytest.raises(TypeError):
        METHODS["mine"] = METHODS["he"]
    with pytest.raises(AttributeError):
        METHODS["he"].needs_x = True


@pytest.mark.parametrize("seed", range(3))
def test_anchored_gives_no_huge_weight_to_a_relu_that_is_nearly_always_off(seed):
    model = init(mlp([3, 256, 256, 256, 1], "relu"), "anchored", rows(300)[0], seed=seed)
    new_rows = rows(300, seed=1, dtype=torch.float32)[0]
    assert model[:5](new_rows).square().mean().sqrt() < 2 * math.sqrt(2)
