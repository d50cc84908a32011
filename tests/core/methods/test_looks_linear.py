"""Step 2 of the plain call: the signal and the gradient get through, where that helps."""

import pytest
import torch
from helpers import Apply, Residual, init, normal_rows, rms, stack, stock_loop
from torch import nn

from mlpinit_core import diagnose, initialize

X, Y = normal_rows(200)
UNITS = [nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.ELU, nn.Softplus, nn.LeakyReLU, nn.Mish]


def second_line(model, y=None):
    return initialize(model, x=X, y=y).notes[1]


def unexplained(x, y):
    """The share of y's variance that no linear map of x gives."""
    x, y = (each.detach() - each.detach().mean(0) for each in (x, y))
    return float((y - x @ torch.linalg.lstsq(x, y, driver="gelsd").solution).var() / y.var())


@pytest.mark.parametrize("activation", [nn.ReLU, nn.GELU, nn.SiLU])
@pytest.mark.parametrize("width", [16, 17])
def test_pairs_of_rectifiers_are_an_exactly_linear_map(activation, width):
    x = X.double()
    model = init(stack(4, *[width] * 12, 1, activation).double(), "aligned", x)
    assert unexplained(model[:2](x), model[:-2](x)) < 1e-20


@pytest.mark.parametrize(
    ("activation", "has_y"),
    [*((each, False) for each in UNITS), (nn.ReLU, True), (nn.GELU, True), (nn.Sigmoid, True)],
)
def test_a_deep_network_keeps_its_signal_and_its_gradient(activation, has_y):
    y = Y if has_y else None
    model = init(stack(4, *[32] * 24, 1, activation), "aligned", X, y)
    found = diagnose(model, X, y)
    assert found.faults == ()
    assert all(0.2 < layer.gradient_ratio < 5 for layer in found.layers[1:-1])
    assert found.layers[-2].std == pytest.approx(found.layers[1].std, rel=1e-3)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Sigmoid])
def test_a_deep_network_trains_where_the_default_does_not(activation):
    def error(method):
        model = init(stack(4, *[16] * 24, 1, activation), method, X, Y)
        stock_loop(model, X, Y[:, None], 100, "adam", 1e-3)
        return rms(model(X)[:, 0] - Y) / Y.std()

    assert error("aligned") < 0.5 < 0.9 < error("pytorch")


def with_dropout(depth, share):
    return stack(4, *[16] * depth, 1, lambda: nn.Sequential(nn.ReLU(), nn.Dropout(share)))


def blocks():
    branches = [Residual(nn.LayerNorm(8), *stack(8, 16, 8, nn.GELU)) for _ in range(5)]
    return nn.Sequential(nn.Linear(4, 8), *branches, nn.Linear(8, 1))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: stack(4, 16, 16, 16, 1, nn.ReLU), "the network is shallow"),
        (lambda: with_dropout(6, 0.1), "dropout's noise"),
        (blocks, "paths meet"),
        (lambda: stack(4, *[16] * 6, 1, lambda: Apply(torch.abs)), "nowhere near straight"),
        (lambda: stack(4, *[16] * 6, 1, lambda: Apply(torch.sin)), "sines"),
    ],
)
def test_where_a_linear_start_would_not_help_the_report_says_why(make, words):
    line = second_line(make())
    assert words in line and "nearly linear" not in line


@pytest.mark.parametrize(("depth", "share"), [(6, 0.0), (30, 0.1)])
def test_dropout_does_not_count_if_it_is_off_or_the_signal_would_be_lost(depth, share):
    assert "nearly linear" in second_line(with_dropout(depth, share))


def test_dropout_keeps_rectifiers_at_their_usual_size():
    x = X[:, :1]

    def deviation(share):
        model = nn.Sequential(nn.Linear(1, 16), nn.ReLU(), nn.Dropout(share), nn.Linear(16, 1))
        return init(model, "aligned", x, (5 * x).sin())[0](x).std(0)[:8].mean().item()

    assert deviation(0.1) == pytest.approx(0.5**0.5, rel=0.01) and deviation(0) > 2


def test_a_stem_keeps_its_bias_so_that_a_layer_norm_sees_the_rows_length():
    model = init(blocks(), "aligned", X - X.mean(0), Y)
    near, far = (nn.functional.layer_norm(model[0](size * X), [8]) for size in (1, 2))
    assert rms(near - far) > 0.1


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_dropout_does_not_blow_up_a_deep_linear_start(share):
    model = init(with_dropout(25, share), "aligned", X, Y)
    assert rms(model.train()(X)[:, 0] - Y) < 1.5 * Y.std()
