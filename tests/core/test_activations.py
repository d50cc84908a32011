"""Activations are told by what they do, and their constants are measured."""

import math

import numpy as np
import pytest
import torch
from helpers import Apply, Gated, HeadFirst, init, normal_rows, refused, rms, stack
from scipy import integrate, optimize, stats
from torch import nn
from torch.nn import functional as F

from mlpinit_core import METHODS, initialize
from mlpinit_core.activations import read_activation

X = normal_rows()[0].double()
ANY = ["hyperplane", "anchored", "critical"]


def deviation_for_mean_square_one(function):
    def mean_square(s):
        def integrand(z):
            return float(function(torch.tensor([s * z], dtype=torch.float64))) ** 2

        return integrate.quad(lambda z: integrand(z) * stats.norm.pdf(z), -9, 9, points=[0])[0]

    return optimize.brentq(lambda s: mean_square(s) - 1, 0.1, 10, xtol=1e-5)


def swish(t):
    return t * torch.sigmoid(1.7 * t)


@pytest.mark.parametrize("function", [F.gelu, F.silu, F.softplus, F.selu, swish])
def test_an_unbounded_function_gets_outputs_of_mean_square_one(function):
    expected = deviation_for_mean_square_one(function)
    assert read_activation(function, "activation").deviation == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (nn.LeakyReLU(0.2), math.sqrt(2 / 1.04)),
        (lambda t: t.relu() ** 2, (2 / 3) ** 0.25),
        (lambda t: torch.sigmoid(4 * t), 2 * math.acosh(math.sqrt(20)) / 3 / 4),
        (F.softsign, (math.sqrt(20) - 1) / 3),
        (torch.atan, math.sqrt(19) / 3),
        (F.hardtanh, 1 / 3),
        (torch.erf, math.sqrt(math.log(20)) / 3),
        (lambda t: torch.sin(30 * t), 1 / 30),
        (torch.cos, 1),
    ],
)
def test_deviations_have_their_closed_forms(function, expected):
    assert read_activation(function, "activation").deviation == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("function", "name", "deviation"),
    [
        (lambda t: 1 / (1 + torch.exp(-t)), "sigmoid", 1.45),
        (lambda t: 2 * torch.sigmoid(2 * t) - 1, "tanh", 0.725),
        (lambda t: 1.7159 * t.tanh(), "tanh", 0.725),
        (lambda t: t.clamp(min=0), "relu", math.sqrt(2)),
        (lambda t: t * (t > 0).float(), "relu", math.sqrt(2)),
        (lambda t: torch.maximum(t, torch.zeros_like(t)), "relu", math.sqrt(2)),
        (lambda t: (t * torch.rsqrt(t.pow(2).mean(-1, keepdim=True))).tanh(), "tanh", 0.725),
        (lambda t: torch.where(t > 0, t, 0.2 * t), "custom", math.sqrt(2 / 1.04)),
        (nn.LeakyReLU(0.2, inplace=True), "leaky_relu", math.sqrt(2 / 1.04)),
        (nn.PReLU(8), "prelu", math.sqrt(2 / 1.0625)),
        (lambda t: torch.sin(30 * t), "custom", 1 / 30),
        (lambda t: t.clone().mul_(t.sigmoid()), "silu", None),
        (lambda t: t * (1 + torch.erf(t / 2**0.5)) / 2, "gelu", None),
        (lambda t: t * (1 + torch.tanh(0.7978845 * (t + 0.044715 * t**3))) / 2, "gelu", None),
    ],
)
def test_a_function_is_known_however_it_is_written(function, name, deviation):
    model = HeadFirst(function).double()
    found = initialize(model, "anchored", x=X[:, :3]).layers[0].activation
    assert found == name
    deviation = deviation or deviation_for_mean_square_one(function)
    assert rms(model.body(X[:, :3])) == pytest.approx(deviation, rel=0.005)


@pytest.mark.parametrize("method", ANY)
@pytest.mark.parametrize(
    "function", [nn.GELU(), nn.SiLU(), nn.LeakyReLU(0.2), Apply(lambda t: torch.sin(30 * t))]
)
def test_our_methods_reach_the_target_spread_with_any_activation(method, function):
    model = init(stack(4, 200, 200, 1, lambda: function).double(), method, X)
    target = read_activation(function, "activation").deviation
    assert METHODS[method].any_activation
    assert 0.6 < rms(model[0](X)) / target < 1.4
    assert 0.4 < rms(model[:3](X)) / target < 2


@pytest.mark.parametrize("method", ["hyperplane", "critical"])
def test_without_rows_a_sequential_is_read_by_behaviour_too(method):
    model = stack(4, 8, 1, lambda: Apply(lambda t: torch.sin(30 * t)))
    first = initialize(model, method).layers[0]
    assert first.norm == pytest.approx(math.sqrt(6) / 30, rel=0.01)


class Halves(nn.Module):
    def forward(self, t):
        a, b = t.chunk(2, -1)
        return F.silu(a) * b


@pytest.mark.parametrize("method", ANY)
def test_a_gated_pair_gives_outputs_of_about_one(method):
    model = nn.Sequential(Gated(4, 200), nn.Linear(200, 1)).double()
    report = initialize(model, method, x=X)
    assert [layer.activation for layer in report.layers] == ["silu", "gate", None]
    assert 0.5 < rms(model[0](X)) < 2


@pytest.mark.parametrize(("gate", "name"), [(Halves(), "silu"), (nn.GLU(), "sigmoid")])
def test_a_gate_within_one_layer_is_set_for_its_bent_half(gate, name):
    model = nn.Sequential(nn.Linear(4, 16), gate, nn.Linear(8, 1))
    assert initialize(model, "anchored", x=X).layers[0].activation == name


@pytest.mark.parametrize("ending", [nn.Softplus(), Apply(lambda t: t.clamp(-5, 2).exp())])
def test_a_function_that_keeps_the_outputs_in_range_makes_no_hidden_layer(ending):
    model = stack(4, 8, 1, nn.GELU).append(ending)
    assert initialize(model, "anchored", x=X).layers[-1].rule == "pytorch"


def test_a_body_that_ends_in_its_own_activation_is_hidden_throughout():
    model = stack(4, 8, 8, nn.GELU).append(nn.GELU())
    assert [layer.rule for layer in initialize(model, x=X).layers] == ["aligned", "aligned"]


def test_a_printed_rule_still_takes_a_tanh_that_more_steps_follow():
    model = HeadFirst(lambda t: t.tanh().clamp(-0.9, 0.9))
    assert initialize(model, "nguyen_widrow", x=X[:, :3]).layers[0].activation == "tanh"


@pytest.mark.parametrize("given", ["gelu", nn.GELU, nn.GELU(), F.gelu])
def test_any_activation_can_be_named(given):
    model = init(HeadFirst().double(), "anchored", X[:, :3], activation=given)
    assert rms(model.body(X[:, :3])) == pytest.approx(deviation_for_mean_square_one(F.gelu), 1e-3)


def test_a_function_that_mixes_is_no_activation():
    refused(stack(4, 8, 1, nn.Tanh), "hyperplane", "elementwise", activation=nn.Softmax(1))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("named", [None, "tanh"])
def test_an_activation_in_torchscript_is_followed(named):
    model = HeadFirst(torch.jit.trace(nn.Tanh(), X))
    init(model, "anchored", X[:, :3], activation=named)
    assert rms(model.body(X[:, :3].float())) == pytest.approx(0.725, rel=1e-5)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_torchscript_module_with_parameters_is_reported_as_skipped():
    model = HeadFirst(torch.jit.script(nn.PReLU())).double()
    assert "activation" in initialize(model, x=X[:, :3]).skipped


def test_an_activation_that_cannot_be_followed_can_be_named():
    model = HeadFirst(lambda t: torch.from_numpy(np.tanh(t.detach().numpy())))
    refused(model, "anchored", "NumPy.*activation=", x=X[:, :3])
    init(model, "anchored", X[:, :3], activation="tanh")
    assert rms(model.body(X[:, :3].float())) == pytest.approx(0.725, rel=1e-5)


def test_two_activations_that_differ_only_far_out_are_measured_apart():
    def deviation(limit):
        model = stack(4, 8, 1, lambda: Apply(lambda t: F.gelu(t).clamp(max=limit))).double()
        return rms(init(model, "anchored", X)[0](X))

    assert deviation(100) > 5 * deviation(10)
