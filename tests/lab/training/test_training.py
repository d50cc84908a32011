import copy
import shutil
from functools import partial

import pytest
import torch
from helpers import ROOT, cut_short, flat, init, needs_gpu, python, rows, stack, stock_loop
from torch import nn

from companion.networks import mlp
from mlpinit_lab import compare, train
from mlpinit_lab.training import descent

SHAPES = [[1, 20, 1], [3, 7, 3], [40, 5, 2], [2, 6, 5, 4, 2], [3, 2]]


UNITS = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "leaky": partial(nn.LeakyReLU, 0.2),
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "gelu by tanh": partial(nn.GELU, "tanh"),
}


@pytest.fixture(params=["kernel", "products", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    """Each engine in turn. One batch trains in this process, and so sees the patch."""
    if request.param == "products":
        monkeypatch.setattr(descent, "_MAX_KERNEL_WEIGHTS", 0)
    return "cuda" if request.param == "cuda" else "cpu"


def networks(widths, count, activation="sigmoid", dtype=torch.float64):
    models = [stack(*widths, UNITS[activation]).to(dtype) for _ in range(count)]
    return [init(model, "pytorch", seed=seed) for seed, model in enumerate(models)]


def data(widths, count=70, dtype=torch.float64):
    return rows(count, widths[0], dtype=dtype)[0], rows(count, widths[-1], seed=1, dtype=dtype)[0]


def assert_like_stock(models, x, y, device="cpu", tolerance=1e-6, steps=30, **options):
    twins, rates = copy.deepcopy(models), [0.01 / (n + 1) for n in range(len(models))]
    cosine = options.pop("cosine", False)
    losses = train(
        models,
        x,
        y,
        steps=steps,
        lr=rates,
        device=device,
        schedule="cosine" if cosine else None,
        **options,
    )
    for model, twin, rate, loss in zip(models, twins, rates, losses, strict=True):
        expected = stock_loop(twin, x, y, steps, lr=rate, cosine=cosine, **options)
        torch.testing.assert_close(
            (loss, flat(model)), (expected, flat(twin)), rtol=tolerance, atol=tolerance / 100
        )


@pytest.mark.parametrize("widths", SHAPES)
@pytest.mark.parametrize("activation", UNITS)
def test_every_shape_and_activation_matches_a_stock_loop(device, widths, activation):
    assert_like_stock(networks(widths, 2, activation), *data(widths), device, steps=15)


@pytest.mark.parametrize("optimizer", ["rmsprop", "adam"])
@pytest.mark.parametrize("zero_grad", [True, False])
def test_every_loop_matches_a_stock_one(device, optimizer, zero_grad):
    models = networks([2, 6, 5, 2], 2)
    assert_like_stock(models, *data([2, 2]), device, optimizer=optimizer, zero_grad=zero_grad)


def test_layers_may_differ_in_activation_or_have_none(device):
    steps = [nn.Linear(3, 9), nn.GELU(), nn.Linear(9, 5), nn.Linear(5, 6), nn.LeakyReLU(-0.3)]
    model = nn.Sequential(*steps, nn.Linear(6, 2), nn.SiLU()).double()
    assert_like_stock([init(model, "pytorch")], *data([3, 2]), device)


def test_a_very_wide_layer_matches_a_stock_loop():
    assert_like_stock(networks([2, 400, 400, 1], 1), *data([2, 1], 20), steps=3)


@pytest.mark.parametrize("count", [1, 17, 64, 513, 2500])
def test_any_number_of_rows(count):
    assert_like_stock(networks([3, 7, 3], 1), *data([3, 3], count))


def test_fifty_layers_and_an_output_activation():
    assert_like_stock(
        [init(mlp([2, *[8] * 50, 1]).append(nn.Tanh()).double(), "critical", gain=4.0)],
        *data([2, 1]),
        steps=5,
    )


def test_cosine_matches_pytorchs_schedulers():
    assert_like_stock(
        networks([3, 7, 3], 2), *data([3, 3]), steps=80, optimizer="adam", cosine=True
    )


def test_many_chunks_come_back_in_order():
    assert_like_stock(networks([3, 7, 3], 19), *data([3, 3]), steps=5)


@pytest.mark.parametrize("widths", [[3, 7, 3], [3, 5, 5, 3]])
def test_a_diverging_network_disturbs_no_other(widths):
    (x, y), calm, mixed = (
        data(widths, dtype=torch.float32),
        *(networks(widths, 3, "relu", torch.float32) for _ in "ab"),
    )
    expected, losses = (
        train(calm, x, y, steps=20),
        train(mixed, x, y, steps=20, lr=[0.01, 1e30, 0.01]),
    )
    assert (
        not losses[1, -1].isfinite()
        and losses[::2].equal(expected[::2])
        and flat(mixed[2]).equal(flat(calm[2]))
    )


def test_vectors_and_arrays_are_read_as_rows():
    x, y = data([1, 1])
    assert train(networks([1, 4, 1], 1), x[:, 0].numpy(), y[:, 0], steps=3).equal(
        train(networks([1, 4, 1], 1), x, y, steps=3)
    )


X, Y = data([3, 1])


@pytest.mark.parametrize(
    ("second", "changes", "words"),
    [
        (mlp([3, 5, 1]).double(), {}, "one shape"),
        (mlp([3, 4, 1], "tanh").double(), {}, "one shape"),
        (mlp([3, 4, 1]), {}, "dtype"),
        (mlp([3, 4, 1]).double().append(nn.Dropout()), {}, "Dropout"),
        (mlp([3, 4, 1]).double().requires_grad_(False), {}, "trainable"),
        ("same", {}, "twice"),
        (None, {"x": X[:, :2]}, "shape"),
        (None, {"y": Y[:-1]}, "rows"),
        (None, {"y": Y / 0}, "infinity"),
        (None, {"lr": [0.1] * 3}, "lr"),
        (None, {"lr": -1}, "lr"),
        (None, {"steps": 1.5}, "steps"),
        (None, {"optimizer": "adamw"}, "Did you mean 'adam'"),
        (None, {"schedule": "linear"}, "schedule"),
        (None, {"device": "gpu"}, "device"),
        (None, {"device": "cuda:99"}, "no such GPU"),
    ],
)
def test_bad_calls_fail_before_any_network_changes(second, changes, words):
    first, other = networks([3, 4, 1], 2)
    before = flat(first)
    with pytest.raises((ValueError, TypeError), match=words):
        train(
            [first, first if second == "same" else second or other],
            **{"x": X, "y": Y, "steps": 2} | changes,
        )
    assert flat(first).equal(before)


HOOKS = [
    lambda model: model[1].register_forward_hook,
    lambda model: model[1].register_forward_pre_hook,
    lambda model: model[0].register_full_backward_hook,
    lambda model: model.register_full_backward_pre_hook,
    lambda model: model[0].weight.register_hook,
    lambda model: model[2].bias.register_post_accumulate_grad_hook,
    lambda model: nn.modules.module.register_module_forward_hook,
]


@pytest.mark.parametrize("register", HOOKS)
def test_a_hook_is_refused_until_it_is_removed(register):
    (model,) = networks([3, 4, 1], 1)
    handle = register(model)(lambda *arguments: None)
    with pytest.raises(ValueError, match="hooks"):
        train([model], X, Y, steps=1)
    handle.remove()
    assert train([model], X, Y, steps=1).isfinite()


def test_compare_refuses_a_hook_that_its_copies_would_lose():
    def make_model():
        model = mlp([3, 4, 1])
        model[0].weight.register_hook(torch.zeros_like)
        return model

    with pytest.raises(ValueError, match=r"hooks.*run="):
        compare(make_model, X, Y, [], seeds=2, steps=1)


ONE_RUN = """
import torch
from companion.networks import mlp
from mlpinit_lab import train
torch.manual_seed(0)
model = mlp([3, 30, 30, 3], "gelu")
print(train([model], torch.rand(999, 3), torch.rand(999, 3), 50, device="cpu").tolist())
"""


@pytest.mark.slow
def test_the_kernel_gives_the_same_bits_fresh_from_numbas_cache_and_if_that_is_cut_short(tmp_path):
    def run():
        result = python("-c", ONE_RUN, NUMBA_CACHE_DIR=str(tmp_path))
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    fresh = run()
    assert list(tmp_path.rglob("*.nbc")) and run() == fresh != ""
    cut_short(tmp_path, 0.5)
    assert run() == fresh


@pytest.mark.slow
def test_a_read_only_install_trains(tmp_path):
    # Permissions do not bind root, so a file stands wherever numba would make a folder.
    package = shutil.copytree(
        ROOT / "mlpinit_lab",
        tmp_path / "mlpinit_lab",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (package / "training" / "compiled" / "__pycache__").touch()
    nowhere = str(package / "__init__.py")
    result = python(
        "-P",
        "-c",
        ONE_RUN + "import mlpinit_lab; print(mlpinit_lab.__file__)",
        PYTHONPATH=f"{tmp_path}:{ROOT}",
        **dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere),
    )
    assert result.stdout.endswith(f"{nowhere}\n"), result.stderr
    assert not list(tmp_path.rglob("*.nbi"))
