"""Models as people write them."""

import copy
import warnings

import numpy as np
import pytest
import torch
from helpers import SCALED, HeadFirst, every_method, flat, init, needs_gpu, refused, rows
from scipy.stats import gmean
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune

from companion.networks import mlp, seeded
from mlpinit_core import METHODS, initialize

X, Y = rows(dtype=torch.float32)


def spread(t):
    return float(t.detach().square().mean().sqrt())


@every_method
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.usefixtures("short_fits")
def test_only_linear_parameters_change(method, training):
    body = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Sigmoid())
    model = nn.Sequential(
        body, nn.Linear(8, 8), nn.LayerNorm(8), nn.Sigmoid(), nn.Dropout(), nn.Linear(8, 1)
    )
    before, parameters = copy.deepcopy(model.train(training).state_dict()), list(model.parameters())
    report = initialize(model, method, x=X, y=Y)
    assert [(layer.name, layer.activation) for layer in report.layers] == [
        ("0.0", "sigmoid"),
        ("1", "sigmoid"),
        ("5", None),
    ]
    changed = {
        name.rpartition(".")[0]
        for name, value in model.state_dict().items()
        if not value.equal(before[name])
    }
    batch_norm = {"0.1"} if method == "fitted" else set()  # its fit needs the rows' statistics
    assert changed == {"0.0", "1", "5"} | batch_norm and set(report.skipped) == {"0.1", "2"}
    assert all(
        module.training == training and not module._forward_pre_hooks for module in model.modules()
    )
    assert all(
        a is b and a.requires_grad and a.grad is None
        for a, b in zip(parameters, model.parameters(), strict=True)
    )


@every_method
@pytest.mark.usefixtures("short_fits")
def test_layers_are_taken_in_the_order_they_run(method):
    custom, plain = init(HeadFirst(), method, X, Y), init(mlp([3, 8, 1]), method, X, Y)
    assert custom(X).equal(plain(X))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (torch.sigmoid_, "sigmoid"),
        (torch.special.expit, "sigmoid"),
        (F.sigmoid, "sigmoid"),
        (lambda t: t.tanh_(), "tanh"),
        (F.tanh, "tanh"),
        (nn.ReLU(inplace=True), "relu"),
        (lambda t: F.relu(F.dropout(t.view(t.size(0), t.shape[1]), 0.5).float()), "relu"),
        (lambda t: F.layer_norm(t, [8]).relu(), "relu"),
        (lambda t: (t + torch.from_numpy(np.zeros(8, "float32"))).tanh(), "tanh"),
        (lambda t: torch.cat(t.chunk(2, 1), 1).tanh(), "tanh"),
        (lambda t: None if t.detach().isnan().any() else t.tanh(), "tanh"),
    ],
)
def test_activations_are_found_in_any_form(function, name):
    model = init(HeadFirst(function), "anchored", X)
    assert model.body.weight.equal(init(mlp([3, 8, 1], name), "anchored", X)[0].weight)


@pytest.mark.parametrize("method", [name for name in SCALED if not METHODS[name].any_activation])
@pytest.mark.parametrize(
    ("function", "name"),
    [
        (F.gelu, "gelu"),
        (lambda t: torch.sin(30 * t), "custom"),
        (lambda t: t * t.sigmoid(), "silu"),
    ],
)
def test_a_printed_rule_refuses_any_other_activation(method, function, name):
    refused(HeadFirst(function), method, f"'body' is followed by '{name}", x=X, y=Y)


@pytest.mark.parametrize("method", SCALED)
@pytest.mark.parametrize("function", [lambda t: t, lambda t: t.relu() - (-t).relu()])
def test_a_network_without_an_activation_is_refused(method, function):
    refused(HeadFirst(function), method, "No activation was found after layer 'body'", x=X, y=Y)


@pytest.mark.parametrize("method", [name for name in SCALED if not METHODS[name].any_activation])
def test_rules_for_s_shaped_units_refuse_relu(method):
    refused(mlp([3, 8, 1], "relu"), method, "'0'.*activation=", x=X, y=Y)


@pytest.mark.parametrize("given", ["relu", nn.ReLU, nn.ReLU(), F.relu])
def test_activation_overrides_what_is_found(given):
    model = init(HeadFirst(F.gelu), "anchored", X, activation=given)
    assert spread(model.body(X)) == pytest.approx(2**0.5)


def test_a_custom_module_without_x_needs_its_activation_named():
    refused(HeadFirst(), "hyperplane", "activation=")
    assert [
        layer.name for layer in initialize(HeadFirst(), "hyperplane", activation="tanh").layers
    ] == ["head", "body"]
    assert len(initialize(HeadFirst(), "xavier").layers) == 2


def test_a_bare_linear_is_hidden_when_an_activation_follows():
    assert spread(
        init(nn.Linear(3, 8), "anchored", X, output_activation="sigmoid")(X)
    ) == pytest.approx(1.45)


@pytest.mark.parametrize("method", ["anchored", "hyperplane"])
def test_a_layer_after_batch_norm_has_its_spread_in_training(method):
    model = nn.Sequential(
        nn.Linear(3, 50), nn.Sigmoid(), nn.BatchNorm1d(50), nn.Linear(50, 500), nn.Sigmoid()
    )
    init(model.eval(), method, X)
    assert spread(model.train()[:4](X)) == pytest.approx(1.45, rel=0.05)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "fitted"])
def test_without_a_bias(method):
    model = nn.Sequential(nn.Linear(3, 8, bias=False), nn.Sigmoid(), nn.Linear(8, 1))
    with_bias = init(mlp([3, 8, 1]), method, X, Y)[0]
    if METHODS[method].needs_bias and with_bias.bias.any():
        refused(model, method, "'0' has no bias", x=X, y=Y)
    else:
        assert init(model, method, X, Y)[0].weight.equal(with_bias.weight)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.conv, self.spare = nn.Embedding(10, 4), nn.Conv1d(3, 2, 1), nn.Linear(2, 2)
        self.frozen, self.rest = nn.Linear(8, 8).requires_grad_(False), mlp([8, 8, 1])
        self.offset = torch.ones(8)

    def forward(self, x):
        self.kept = self.frozen(self.conv(self.words(x)).flatten(1))
        return self.rest(self.kept.sigmoid() + self.offset)


@every_method
def test_other_modules_are_untouched_and_listed(method):
    model, words = Mixed(), torch.randint(10, (60, 3), generator=seeded(0))
    model(words)  # leaves a result on the model, which deepcopy alone would refuse
    before = copy.deepcopy(model.state_dict())
    report = initialize(model, method, x=words.numpy(), y=Y)
    assert report.skipped == {
        "frozen": "frozen",
        "spare": "never called",
        "words": "Embedding, not a plain Linear",
        "conv": "Conv1d, not a plain Linear",
    }
    assert all(
        value.equal(before[name])
        for name, value in model.state_dict().items()
        if "rest" not in name
    )


def test_a_repeated_or_tied_layer_is_set_once():
    shared, tied = nn.Linear(3, 3), nn.Linear(3, 3)
    tied.weight = shared.weight
    model = nn.Sequential(
        shared, nn.Sigmoid(), shared, nn.Sigmoid(), tied, nn.Sigmoid(), nn.Linear(3, 1)
    )
    report = initialize(model, "anchored", x=X)
    assert [layer.name for layer in report.layers] == ["0", "6"] and report.skipped == {
        "4": "tied to 0"
    }
    assert spread(shared(X)) == pytest.approx(1.45)


def test_a_head_tied_to_an_embedding_is_left_alone():
    model = nn.Sequential(nn.Embedding(10, 4), *mlp([4, 4, 10]))
    model[3].weight = model[0].weight
    assert initialize(model, "anchored", x=torch.arange(10)).skipped["3"] == "tied to 0"


@pytest.mark.parametrize(
    "wrap",
    [
        parametrizations.weight_norm,
        parametrizations.spectral_norm,
        nn.utils.weight_norm,
        lambda layer: prune.random_unstructured(layer, "bias", 0.5),
    ],
)
@pytest.mark.parametrize("data", [{}, {"x": X}])
def test_a_parametrized_layer_is_refused(wrap, data):
    model = mlp([3, 8, 1])
    with warnings.catch_warnings(action="ignore"):
        wrap(model[2])
    refused(model, "hyperplane", "'2' is parametrized", **data)


def test_a_subclass_that_masks_its_weight_is_refused():
    class Masked(nn.Linear):
        def forward(self, x):
            return F.linear(x, self.weight.tril(), self.bias)

    refused(
        nn.Sequential(Masked(3, 8), nn.Sigmoid(), nn.Linear(8, 1)),
        "anchored",
        "'0' transforms",
        x=X,
    )


@every_method
@pytest.mark.filterwarnings("ignore:Initializing zero-element")
def test_models_without_usable_layers_are_refused(method):
    cases = {
        "lazy": nn.LazyLinear(3),
        "meta": nn.Linear(3, 3, device="meta"),
        "no inputs": nn.Linear(0, 3),
        "no nn.Linear": nn.ReLU(),
        "frozen": nn.Linear(3, 1).requires_grad_(False),
    }
    for words, model in cases.items():
        with pytest.raises(ValueError, match=words):
            initialize(model, method, x=X, y=Y)


def test_fitted_allows_for_the_rounding_of_its_weights():
    def fits(dtype):
        return [init(mlp([3, 30, 1]).to(dtype), "fitted", X, Y, seed) for seed in range(6)]

    def error(models, dtype):
        rounded = [copy.deepcopy(model).to(dtype).double() for model in models]
        return gmean([(model(X.double()) - Y).square().mean().item() for model in rounded])

    exact = fits(torch.float64)
    for dtype in (torch.float16, torch.bfloat16):
        assert error(fits(dtype), dtype) < error(exact, dtype) / 4


@pytest.mark.parametrize("method", [name for name in METHODS if name != "fitted"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_weights_are_computed_in_float64_and_cast_once(method, dtype):
    exact, cast = (
        flat(init(mlp([3, 6, 6, 1]).to(kind), method, X, Y)) for kind in (torch.float64, dtype)
    )
    assert cast.dtype == dtype and cast.equal(exact.to(dtype))
    assert not exact[:18].float().double().equal(exact[:18])  # the first layer's weights


def test_overflow_is_refused():
    refused(mlp([3, 8, 1]).half(), "anchored", "'0' overflows", x=X * 1e-7)


def test_an_interrupted_write_is_undone(monkeypatch):
    model, copy_, calls = mlp([3, 8, 1]), torch.Tensor.copy_, []

    def interrupting(tensor, value):
        calls.append(tensor)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return copy_(tensor, value)

    before = flat(model)
    monkeypatch.setattr(torch.Tensor, "copy_", interrupting)
    with pytest.raises(KeyboardInterrupt):
        initialize(model, "hyperplane")
    assert flat(model).equal(before)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("method", ["anchored", "hyperplane", "critical", "he"])
def test_a_transformer_has_every_layer_set_or_listed(method, norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first)
    model = nn.Sequential(
        nn.Linear(8, 8), nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    ).eval()
    report = initialize(model, method, x=torch.randn(20, 5, 8, generator=seeded(0)))
    assert [layer.activation for layer in report.layers] == [None, "relu", None, "relu", None]
    holders = {
        name for name, module in model.named_modules() if list(module.parameters(recurse=False))
    }
    assert {layer.name for layer in report.layers} | set(report.skipped) == holders


@every_method
@pytest.mark.usefixtures("short_fits")
def test_randomness(method):
    def weights(global_seed, **generator):
        model = (
            HeadFirst(lambda t: t.sigmoid() + torch.rand_like(t))
            if method != "fitted"
            else HeadFirst()
        )
        state = torch.manual_seed(global_seed).get_state()
        initialize(model, method, x=X, y=Y, **generator)
        assert torch.get_rng_state().equal(state) == bool(generator)
        return flat(model.body), flat(model.head)

    assert all(map(torch.equal, weights(1, generator=seeded(5)), weights(2, generator=seeded(5))))
    first = weights(1)
    assert all(map(torch.equal, first, weights(1))) and not first[0].equal(weights(2)[0])


def test_it_works_under_inference_mode_and_another_default_device():
    expected, model = init(mlp([3, 8, 1]), "anchored", X), mlp([3, 8, 1])
    with torch.inference_mode(), torch.device("meta"):
        init(model, "anchored", X)
    assert flat(model).equal(flat(expected))


@pytest.mark.parametrize(
    ("method", "arguments", "words"),
    [
        ("anchord", {}, "Did you mean 'anchored'"),
        ("normal", {"sdt": 1}, "Did you mean 'std'"),
        ("he", {"activaton": "relu"}, "Did you mean 'activation'"),
        ("hyperplane", {"activation": "sigmod"}, "Did you mean 'sigmoid'"),
        ("normal", {"std": -1}, "std must be"),
        ("normal", {"std": True}, "std must be"),
        ("normal", {"std": float("nan")}, "std must be"),
        ("fitted", {"refine": "no"}, "True or False"),
        ("he", {"generator": 0}, "CPU torch.Generator"),
    ],
)
def test_bad_calls_are_refused(method, arguments, words):
    refused(mlp([3, 8, 1]), method, words, **arguments)


def test_names_stay_text_in_a_report():
    model = nn.Sequential()
    model.add_module("<b>&", nn.Linear(3, 1))
    report = initialize(model, "he")
    assert "<td>&lt;b&gt;&amp;</td>" in report._repr_html_() and "<b>&" in str(report)


@needs_gpu
@every_method
def test_a_cuda_model_gets_the_cpus_weights(method):
    model = init(mlp([3, 8, 1]).cuda(), method, X.cuda(), Y.cuda())
    assert flat(model).is_cuda and flat(model).cpu().equal(flat(init(mlp([3, 8, 1]), method, X, Y)))
    refused(model, method, "CPU", x=X, y=Y, generator=torch.Generator("cuda"))
