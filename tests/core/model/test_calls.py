"""Models that are wrapped, partly chosen, called in odd ways, or large."""

import copy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import Apply, flat, init, large_in_memory, normal_rows, python, refused, rms, stack
from torch import nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from companion.networks import seeded
from mlpinit_core import diagnose, initialize

X, Y = normal_rows()
TANH = 0.725


def pretrained():
    model = nn.Sequential()
    model.add_module("encoder", stack(4, 8, 8, nn.Tanh).append(nn.Tanh()))
    model.add_module("head", stack(8, 8, 1, nn.Tanh))
    return model


@pytest.mark.parametrize(
    "choose",
    [
        lambda model: ["head.0", "head.2"],
        lambda model: ["head.*"],
        lambda model: "head",
        lambda model: model.head,
        lambda model: (layer for layer in [model.head[2], "h*.0"]),
    ],
)
def test_only_the_chosen_layers_are_set_for_the_rows_that_reach_them(choose):
    model = pretrained()
    before = flat(model.encoder)
    report = initialize(model, "anchored", x=X, layers=choose(model))
    assert [layer.name for layer in report.layers] == ["head.0", "head.2"]
    assert report.skipped == dict.fromkeys(["encoder.0", "encoder.2"], "not in layers=")
    assert flat(model.encoder).equal(before)
    assert rms(model.head[0](model.encoder(X))) == pytest.approx(TANH)


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        (["head.0", "haed.2"], "Unknown layer 'haed.2'. Did you mean 'head.2'"),
        (["decoder.*"], "Unknown layer 'decoder"),
        (["head.1"], "'head.1' in layers= picks no Linear"),
        ([nn.Linear(2, 2)], "picks no Linear layer of this model"),
        ([], "empty"),
        ([0], "names, patterns or modules"),
    ],
)
def test_a_choice_that_matches_nothing_is_refused(layers, words):
    refused(pretrained(), "anchored", words, x=X, layers=layers)


def test_a_weight_shared_with_an_unchosen_layer_is_left_alone():
    model = pretrained()
    model.head[0].weight = model.encoder[2].weight
    assert initialize(model, x=X, layers="head").skipped["head.0"] == "tied to encoder.2"


@pytest.mark.parametrize("method", ["hyperplane", "anchored", "critical"])
def test_a_norm_stands_in_for_a_missing_bias(method):
    block = [nn.Linear(4, 32, bias=False), nn.BatchNorm1d(32), nn.ReLU()]
    model = nn.Sequential(*block, nn.Linear(32, 1))
    assert "Layer 0: it has no bias; the normalisation" in str(initialize(model, method, x=X))
    assert not diagnose(model, X).faults


class ForceField(nn.Sequential):
    marks_inputs = True

    def forward(self, x):
        x = x.requires_grad_() if self.marks_inputs else x
        return -torch.autograd.grad(super().forward(x).sum(), x, create_graph=self.training)[0]


@pytest.mark.parametrize("marks_inputs", [True, False])
def test_a_forward_may_differentiate_its_own_output(marks_inputs):
    model = ForceField(*stack(4, 16, 16, 1, nn.Tanh))
    model.marks_inputs = marks_inputs
    init(model, "anchored", X)
    assert flat(model).equal(flat(init(stack(4, 16, 16, 1, nn.Tanh), "anchored", X)))
    assert diagnose(model, X).faults == ()


@pytest.mark.parametrize(
    "keep",
    [
        lambda model: torch.distributions.Normal(model(X), 1.0),
        lambda model: {"log": [model(X)]},
        lambda model: threading.Lock(),
    ],
)
def test_a_model_may_keep_what_cannot_be_copied(keep):
    model = stack(4, 8, 1, nn.Tanh)
    model.last = model[0].last = keep(model)
    assert rms(init(model, "anchored", X)[0](X)) == pytest.approx(TANH)
    assert len(diagnose(model, X).layers) == 2


def test_a_compiled_model_or_part_is_set():
    model = stack(4, 8, 1, nn.Tanh)
    report = initialize(torch.compile(model, backend="eager"), "anchored", x=X)
    assert [layer.name for layer in report.layers] == ["0", "2"]
    assert rms(model[0](X)) == pytest.approx(TANH)
    if not hasattr(torch.compiler, "set_stance"):
        pytest.skip("a compiled part needs PyTorch 2.6")
    outer = nn.Sequential(torch.compile(init(model, "he"), backend="eager"))
    assert [layer.name for layer in initialize(outer, "anchored", x=X).layers] == ["0.0", "0.2"]
    assert rms(model[0](X)) == pytest.approx(TANH)


class Direct(nn.Sequential):
    def forward(self, x):
        return F.linear(self[0].forward(x).tanh(), self[1].weight, self[1].bias)


def test_layers_that_are_called_past_their_hooks_are_set():
    model = init(Direct(nn.Linear(4, 8), nn.Linear(8, 1)), "anchored", X)
    assert flat(model).equal(flat(init(stack(4, 8, 1, nn.Tanh), "anchored", X)))


class Foreign(nn.Module):
    def __init__(self):
        super().__init__()
        self.kernel = nn.Parameter(torch.randn(4, 4))

    def forward(self, x):
        return x @ self.kernel


class Masked(nn.Linear):
    def forward(self, x):
        return F.linear(x, self.weight.tril(), self.bias)


class Sine(nn.Linear):
    def forward(self, x):
        return torch.sin(30 * super().forward(x))


@pytest.mark.parametrize("call", [lambda model: initialize(model, x=X), lambda m: diagnose(m, X)])
def test_another_librarys_layer_is_named(call):
    assert "0 (Foreign)" in " ".join(call(nn.Sequential(Foreign(), stack(4, 8, 1, nn.Tanh))).notes)
    with pytest.raises(ValueError, match=r"no nn.Linear.*0 \(Foreign\)"):
        call(nn.Sequential(Foreign()))


def test_a_masked_layer_is_named_and_can_be_left_out():
    model = nn.Sequential(Masked(4, 4), nn.Tanh(), stack(4, 8, 1, nn.Tanh))
    refused(model, "anchored", "'0' transforms its weight.*Masked.*layers=", x=X)
    assert "masked or derived weight" in diagnose(model, X).notes[0]
    assert rms(init(model, "anchored", X, layers="2")[2][0](model[:2](X))) == pytest.approx(TANH)


def test_a_subclass_with_its_activation_inside_is_set():
    model = init(nn.Sequential(Sine(4, 8), nn.Linear(8, 1)), "anchored", X)
    assert rms(F.linear(X, model[0].weight, model[0].bias)) == pytest.approx(1 / 30, rel=0.01)


def test_attentions_own_projection_is_not_said_to_be_never_called():
    model = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    reason = initialize(model, x=X.view(40, 10, 4)).skipped["self_attn.out_proj"]
    assert "multi_head_attention" in reason


def test_threads_get_the_weights_that_they_would_alone():
    def run(model, seed):
        return flat(init(model, "anchored", X, seed=seed))

    noisy = stack(4, 16, 16, 1, lambda: Apply(lambda t: t.tanh() + torch.randn_like(t)))
    models = [copy.deepcopy(noisy) for _ in range(8)]
    alone = list(map(run, models, range(8)))
    state = torch.get_rng_state()
    with ThreadPoolExecutor(8) as pool:
        for _ in range(3):
            assert all(map(torch.equal, pool.map(run, models, range(8)), alone))
    assert torch.get_rng_state().equal(state)


class NoFloat64(TorchFunctionMode):
    """Stands in for Apple's GPU: its tensors cannot be cast to float64 until they are moved."""

    def __init__(self, tensors):
        super().__init__()
        self.addresses = {tensor.data_ptr() for tensor in tensors}

    def __torch_function__(self, func, types, args=(), kwargs=None):
        given = [*args, *(kwargs or {}).values()]
        if args and isinstance(args[0], torch.Tensor) and args[0].data_ptr() in self.addresses:
            dtypes = [getattr(each, "dtype", each) for each in given]
            if func is torch.Tensor.double or any(each is torch.float64 for each in dtypes):
                raise TypeError("Cannot convert a MPS Tensor to float64")
            if func is torch.Tensor.cpu:
                return args[0].clone()
        return func(*args, **(kwargs or {}))


def test_nothing_is_cast_to_float64_before_it_is_moved():
    model = stack(4, 8, 1, nn.Tanh)
    with NoFloat64([X, *model.parameters()]):
        with pytest.raises(TypeError, match="MPS"):
            X.to("cpu", torch.float64)
        initialize(model, x=X, y=X.cpu().sum(1))
        assert diagnose(model, X, X.cpu().sum(1)).faults == ()
        initialize(model, "anchored", x=X)
    assert rms(model[0](X)) == pytest.approx(TANH)


@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs Apple's GPU")
def test_a_model_on_apples_gpu_gets_the_cpus_weights():
    model = init(stack(4, 8, 1, nn.Tanh).to("mps"), "anchored", X.to("mps"))
    assert flat(model).cpu().equal(flat(init(stack(4, 8, 1, nn.Tanh), "anchored", X)))


@pytest.mark.parametrize("as_loader", [False, True])
def test_the_cap_counts_the_rows_that_reach_a_layer(as_loader):
    model = nn.Sequential(nn.Embedding(50, 4), *stack(4, 8, 1, nn.Tanh))
    seen = []
    model[1].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[:-1].numel()))
    tokens = torch.randint(50, (400, 200), generator=seeded(0))
    x = torch.utils.data.DataLoader(tokens, batch_size=32) if as_loader else tokens
    assert " 50 " in initialize(model, x=x).notes[0]
    assert " 50 " in diagnose(model, x).notes[0]
    assert max(seen) == 10_000


SEQUENCES = """
import re, torch
from torch import nn
from mlpinit_core import diagnose, initialize
model = nn.Sequential(nn.Linear(8, 256), nn.GELU(), nn.Linear(256, 1))
x = torch.randn(4000, 200, 8)
initialize(model, x=x)
diagnose(model, x)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory")
@pytest.mark.slow
@large_in_memory
def test_many_sequences_stay_under_a_gigabyte_and_a_half():
    assert int(python("-c", SEQUENCES).stdout) * 1024 < 1.5e9


def test_a_layer_that_few_pooled_rows_reach_is_named():
    pooling = Apply(lambda h: h.mean(1))
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), pooling, *stack(8, 8, 1, nn.Tanh))
    assert "Layer 3: only 5 rows reach it" in str(initialize(model, x=torch.randn(20, 2000, 4)))


def test_a_checkpointed_model_is_measured_as_a_plain_one():
    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=False)

    model = stack(4, 8, 8, 1, nn.Tanh)
    assert diagnose(Checkpointed(*model), X) == diagnose(model, X)


def test_a_model_may_mix_its_rows_by_a_sparse_matrix():
    adjacency = torch.eye(len(X)).roll(1, 0).to_sparse()
    model = stack(4, 8, 1, nn.Tanh).insert(0, Apply(lambda x: torch.sparse.mm(adjacency, x)))
    assert rms(init(model, "anchored", X)[1](X)) == pytest.approx(TANH)


@pytest.mark.parametrize("method", ["he", "critical"])
def test_without_rows_a_step_that_needs_real_ones_is_passed_over(method):
    def only_images(x):
        assert x.ndim == 4

    body = [Apply(only_images), nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten()]
    report = initialize(nn.Sequential(*body, *stack(4, 8, 8, 1, nn.GELU)), method)
    assert [layer.activation for layer in report.layers] == ["gelu", "gelu", None]


def test_a_lone_layer_is_set_for_the_activation_that_is_named():
    layer = init(nn.Linear(3, 64), "hyperplane", activation="sigmoid")
    assert layer.weight.norm(dim=1).tolist() == pytest.approx([1.45 * 6**0.5] * 64)


DEEP = """
from benchmarks.scaling import layers
from benchmarks.measuring import seconds_and_peak_mib
from mlpinit_core import initialize
model, x = layers(500)
both = lambda: [initialize(model, m, x=x, y=x[:, 0].sin()) for m in ("anchored", "aligned")]
print(seconds_and_peak_mib(both)[1])
"""


@pytest.mark.slow
@large_in_memory
def test_five_hundred_layers_need_under_a_gibibyte():
    assert float(python("-c", DEEP).stdout) < 1024


class Routed(nn.Module):
    """Calls its expert only if the router's first unit is on for some row."""

    def __init__(self):
        super().__init__()
        self.router, self.expert, self.head = nn.Linear(4, 8), nn.Linear(8, 8), nn.Linear(8, 1)

    def forward(self, x):
        h = self.router(x).tanh()
        return self.head(self.expert(h).tanh() if (h[:, 0] > 0).any() else h)


def test_a_layer_that_the_new_weights_route_no_row_to_is_reported():
    def all_off(inputs, units):
        return torch.zeros(units, inputs), -torch.ones(units)

    report = initialize(Routed(), all_off, x=X)
    assert [layer.name for layer in report.layers] == ["router", "head"]
    assert "no row reached it" in report.skipped["expert"]


def test_long_sequences_are_sampled_even_if_they_pass_through_numpy():
    model = stack(4, 8, 1, nn.Tanh).insert(0, Apply(lambda x: torch.from_numpy(x.numpy() * 2)))
    assert "Sampled 5 of the 20" in str(initialize(model, "anchored", x=torch.randn(20, 2000, 4)))
