"""`aligned`: its probe against independent fits, what it reports, and that it does no harm."""

import math
import re

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Apply, Residual, flat, init, refused, rms, stack, stock_loop
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from companion.networks import seeded
from mlpinit_core import aligned as steps
from mlpinit_core import diagnose, initialize
from mlpinit_lab import compare

X = 2 * torch.rand(240, 4, generator=seeded(0), dtype=torch.float64) - 1
RIDGE = torch.tensor([0.6, 0, -0.8, 0], dtype=torch.float64)
Y = (5 * X @ RIDGE).sin()
NOISE = torch.randn(len(X), generator=seeded(1), dtype=torch.float64)
CLASSES = torch.bucketize(X[:, :2].norm(dim=1), torch.tensor([0.6, 0.9]).double())


def network(outputs=1, activation=nn.Tanh):
    return stack(4, 32, 32, outputs, activation).double()


def report(model, x=X, y=Y, **options):
    return str(initialize(model, "aligned", x=x, y=y, generator=seeded(0), **options))


def test_the_kernel_ridge_is_scikit_learns_process_at_its_most_likely_noise():
    y = (Y + 0.3 * NOISE)[:100]
    fit = steps.kernel_ridge(torch.cdist(X, X), y[:, None], rate=2)

    def process(noise):
        return GaussianProcessRegressor(Matern(1 / 2, "fixed", nu=2.5), alpha=noise).fit(X[:100], y)

    def cost(process):  # with the kernel's scale at its best
        return math.log(y.numpy() @ process.alpha_) + 2 * np.log(process.L_.diagonal()).mean()

    best = min(map(process, 10.0 ** np.arange(-9, 3)), key=cost)
    assert fit.values[:, 0].numpy() == pytest.approx(best.predict(X), abs=1e-6)
    assert fit.neg_log_evidence == pytest.approx(cost(best))


def test_the_probes_gradients_are_the_targets():
    gradients = steps.probe(X, Y[:, None]).gradients[0]
    truth = (5 * X @ RIDGE).cos()[:, None] * RIDGE
    assert torch.cosine_similarity(gradients.flatten(), truth.flatten(), dim=0) > 0.99


def test_units_face_a_ridge_and_pass_through_rows():
    model = network()
    text = report(model)
    facing = torch.cosine_similarity(model[0].weight, RIDGE).abs()
    assert (facing[:8] > 0.95).all()  # a random direction has one chance in 75
    assert model[0](X).abs().amin(0)[:8].max() < 1e-9
    shares = re.search(r"counting from 0, are 2 \((\d+)%\), 0 \((\d+)%\)\.", text).groups()
    assert list(map(int, shares)) == pytest.approx([100 * 0.8**2, 100 * 0.6**2], abs=3)


def test_a_steeper_target_gets_steeper_units():
    def deviation(frequency):
        x = X[:, :1]
        model = init(stack(1, 32, 1, nn.Tanh).double(), "aligned", x, (frequency * x).sin())
        return rms(model[0](x)[:, :8])

    assert deviation(15) > 1.5 * deviation(2)


@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU, nn.GELU])
def test_it_trains_better_than_the_default_at_the_usual_rate(activation):
    def error(method, seed):
        model = init(network(1, activation), method, X[:200], Y[:200], seed)
        stock_loop(model, X[:200], Y[:200, None], 150, "adam", 1e-3)
        return rms(model(X[200:])[:, 0] - Y[200:])

    assert all(error("aligned", seed) < error("pytorch", seed) / 2 for seed in range(3))


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, NOISE),
        (X[:60].repeat(4, 1), NOISE[:60].repeat(4)),
        (X, X @ RIDGE),
        (X, torch.ones(len(X))),
        (X[:8], Y[:8]),
    ],
    ids=["noise", "repeated noise", "a straight line", "a constant", "eight rows"],
)
def test_where_it_finds_nothing_it_keeps_the_default_for_standardised_inputs(x, y):
    model = network()
    assert "kept the usual start" in report(model, 5 + 100 * x, y)
    default = init(network(), "pytorch")
    standardised = (x - x.mean(0)) / x.std(0, correction=0)
    torch.testing.assert_close(model[:-1](5 + 100 * x), default[:-1](standardised))


def test_the_outputs_follow_the_targets_units_and_ignore_the_inputs():
    raw = X * torch.tensor([1e-3, 1, 1e4, 7]) + 100
    plain = init(network(), "aligned", X, Y)
    outputs = init(network(), "aligned", raw, 1e6 + 1e3 * Y)(raw)
    torch.testing.assert_close((outputs - 1e6) / 1e3, plain(X), atol=1e-3, rtol=0)


NAMES = np.array(["inner", "middle", "outer"])[CLASSES]


@pytest.mark.parametrize(
    "labels",
    [
        CLASSES.float()[:, None],
        CLASSES + 1,
        nn.functional.one_hot(CLASSES),
        NAMES,
        NAMES.tolist(),
        pd.Series(NAMES),
        pd.DataFrame({"class": NAMES}),
        pd.Series(CLASSES).astype("category"),
    ],
    ids=["floats", "from 1", "one-hot", "names", "list", "Series", "frame", "categories"],
)
def test_class_labels_as_people_hold_them(labels):
    expected = network(3)
    assert "were aligned" in report(expected, y=CLASSES)
    torch.testing.assert_close(flat(init(network(3), "aligned", X, labels)), flat(expected))


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_missing_label_is_refused(dtype):
    labels = pd.Series([None, *NAMES[1:]], dtype=dtype)
    refused(network(3), "aligned", "Drop or fill", x=X, y=labels)


def test_a_loader_gives_its_targets():
    assert "were aligned" in report(network(), DataLoader(TensorDataset(X, Y), 32), None)


def test_without_targets_the_steepness_is_the_callers():
    model = network()
    assert "steepness of 8" in report(model, y=None, steepness=8)
    t = model[0](X).detach()
    assert t.square().mean(0).sqrt().numpy() == pytest.approx(8 * 0.725)
    assert t.abs().amin(0).max() < 1e-9


def behind_a_frozen_layer():
    model = nn.Sequential(stack(4, 16, nn.Tanh).requires_grad_(False), nn.Tanh())
    return model.append(stack(16, 32, 1, nn.Tanh)), "2.0"


def in_a_residual_block():
    return nn.Sequential(
        nn.Linear(4, 8), Residual(*stack(8, 32, 8, nn.GELU)), nn.Linear(8, 1)
    ), "1.0"


def behind_features():
    return nn.Sequential(Apply(lambda x: torch.cat([x, x**3], 1)), stack(8, 32, 1, nn.ReLU)), "1.0"


@pytest.mark.parametrize("make", [behind_a_frozen_layer, in_a_residual_block, behind_features])
def test_it_works_on_what_the_first_layer_with_an_activation_sees(make):
    model, name = make()
    note, _, _ = initialize(model, x=X, y=Y).notes
    assert note.startswith(f"First layer ({name}):") and "were aligned" in note
    assert not diagnose(model, X).faults


def test_pooled_sequences_keep_the_usual_start():
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), Apply(lambda h: h.mean(1)), nn.Linear(8, 1))
    assert "kept the usual start" in report(model, X.view(40, 6, 4), Y[:40])


def test_more_inputs_than_rows():
    mixing = torch.randn(4, 500, generator=seeded(2), dtype=torch.float64)
    model = stack(500, 32, 1, nn.Tanh).double()
    assert "were aligned" in report(model, X @ mixing)
    assert torch.cosine_similarity(mixing @ model[0].weight[0], RIDGE, dim=0).abs() > 0.99


def test_a_sine_network_falls_back_on_sitzmanns_rule():
    model = stack(4, 256, 256, 1, lambda: Apply(lambda t: torch.sin(30 * t)))
    assert "kept the usual start" in report(model, y=NOISE)
    bounds = [float(layer.weight.detach().abs().max()) for layer in model[::2]]
    assert bounds == pytest.approx([1 / 4, *[math.sqrt(6 / 256) / 30] * 2], rel=0.06)


def test_compare_gives_it_the_targets():
    result = compare(network, X, Y, seeds=2, steps=50, rates=[1e-3], device="cpu")
    assert result.rows[1].ratio.high < 1


def test_it_is_the_default_and_reports_a_line_for_each_step():
    found = initialize(network(), x=X, y=Y)
    assert found.method == "aligned"
    assert [note.split(" (")[0] for note in found.notes] == [
        "First layer",
        "Later layers",
        "Output layer",
    ]
    assert "mean squared error" in found.notes[2]


def test_without_targets_or_a_steepness_it_is_the_default_for_standardised_inputs():
    model = init(network(), "aligned", 5 + 100 * X)
    standardised = (X - X.mean(0)) / X.std(0, correction=0)
    expected = init(network(), "pytorch")[:-1](standardised)
    torch.testing.assert_close(model[:-1](5 + 100 * X), expected)


@pytest.mark.parametrize("activation", [nn.Tanh, nn.Sigmoid, nn.ReLU])
@pytest.mark.parametrize("frequency", [3, 30])
def test_diagnose_passes_the_steep_units_that_a_wave_gets(activation, frequency):
    x = X[:, :1]
    y = (frequency * x).sin()
    assert diagnose(init(stack(1, 64, 64, 1, activation), "aligned", x, y), x, y).faults == ()
