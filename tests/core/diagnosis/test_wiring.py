"""Mistakes in the wiring and the data, each beside a sound model that looks like it."""

import pandas as pd
import pytest
import torch
from helpers import Apply, Residual, flat, init, normal_rows, stack, stock_loop
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

from mlpinit_core import diagnose, initialize

X, Y = normal_rows()


class Module(nn.Module):
    """A model of these attributes, with this function of itself and x as its forward."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, features):
        return self.function(self, features)


def kinds(model, x=X):
    return [fault.kind for fault in diagnose(model, x).faults]


def notes(model, x=X):
    found = diagnose(model, x)
    assert found.faults == ()
    return " ".join(found.notes)


def through(container):
    def forward(self, h):
        for layer in self.hidden.values() if hasattr(self.hidden, "values") else self.hidden:
            h = layer(h).relu()
        return self.head(h)

    return Module(forward, hidden=container(stack(4, 32, 32, nn.ReLU)[::2]), head=nn.Linear(32, 1))


def with_matrix(matrix):
    return Module(lambda m, x: m.head((x @ m.w).tanh()), w=matrix, head=nn.Linear(8, 1))


UNREGISTERED = {
    "a list": (lambda: through(list), "self.hidden"),
    "a dict": (lambda: through(lambda layers: dict(enumerate(layers))), "self.hidden"),
    "a tensor": (lambda: with_matrix(torch.randn(4, 8, requires_grad=True)), "self.w"),
    "a scaled one": (lambda: with_matrix(0.5 * nn.Parameter(torch.randn(4, 8))), "self.w"),
    "a new layer": (
        lambda: Module(lambda m, x: nn.Linear(8, 1)(m.body(x).relu()), body=nn.Linear(4, 8)),
        "made in forward",
    ),
}


@pytest.mark.parametrize(("make", "place"), UNREGISTERED.values(), ids=UNREGISTERED)
def test_both_calls_name_weights_that_no_optimizer_will_see(make, place):
    model = make()
    fault = diagnose(model, X).faults[0]
    assert fault.kind == "unregistered weights"
    assert place in fault.text and "nn.ModuleList" in fault.text
    assert fault.text in initialize(model, "xavier", x=X).notes


def test_a_plain_list_is_named_without_rows_and_gets_no_gradient_from_us():
    model = through(list)
    assert "nn.ModuleList" in initialize(model, "pytorch").notes[0]
    diagnose(model, X)
    assert model.hidden[0].weight.grad is None


def test_a_module_list_a_kept_result_and_an_idle_copy_are_not_unregistered():
    model = through(nn.ModuleList)
    model.latest, model.average = model(X), [through(nn.ModuleList)]
    assert notes(model) == "" and initialize(model, "anchored", x=X).notes == ()


def between(step, *ending):
    return nn.Sequential(nn.Linear(4, 32), nn.GELU(), step, nn.Linear(32, 2), *ending)


@pytest.mark.parametrize(
    "model",
    [
        stack(4, 32, 2, nn.LeakyReLU).append(nn.Softmax(0)),
        between(nn.Identity(), nn.LogSoftmax(0)),
        between(nn.Identity(), Apply(lambda advantage: advantage - advantage.mean())),
        between(Apply(lambda h: functional.normalize(h, dim=0))),
        between(Apply(lambda h: h.T.reshape(h.shape))),
    ],
)
def test_an_output_that_depends_on_the_other_rows_is_a_fault(model):
    assert kinds(model)[0] == "mixed rows"


def attention(**options):
    block = nn.TransformerEncoderLayer(4, 2, 16, **options)
    return nn.Sequential(block, nn.Linear(4, 1))


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (between(nn.Identity(), nn.Softmax(1)), X),
        (between(nn.BatchNorm1d(32)), X),
        (between(nn.Dropout()), X),
        (between(Apply(lambda h: h + torch.randn_like(h))), X),
        (attention(batch_first=True), X.view(40, 10, 4)),
        (between(Apply(lambda h: h - h.mean(1, keepdim=True))), X.view(40, 10, 4)),
        (between(Apply(lambda h: h.mean(0, keepdim=True))), X),
    ],
)
def test_rows_that_stay_apart_get_no_word(model, x):
    assert "other rows" not in notes(model, x)


RING = (torch.eye(400).roll(1, 0) + torch.eye(400) + torch.eye(400).roll(-1, 0)) / 3


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (attention(), X.view(40, 10, 4)),
        (attention(), X),
        (between(nn.BatchNorm1d(32, track_running_stats=False)), X),
        (between(Apply(lambda h: h - h.amax(0))), X),
        (between(Apply(lambda h: RING @ h), Apply(lambda h: RING @ h)), X),
    ],
)
def test_rows_that_may_be_one_sequence_set_or_graph_get_a_note(model, x):
    assert "other rows" in notes(model, x)


def erase_in_place(x):
    x[:, 2] = 0
    return x


@pytest.mark.parametrize(
    "erase",
    [
        lambda x: x * torch.tensor([1, 1, 0, 1]),
        lambda x: x[:, [0, 1, 1, 3]],
        lambda x: torch.from_numpy(x.numpy() * [1, 1, 0, 1]),
        erase_in_place,
    ],
)
def test_an_input_that_cannot_reach_the_output_is_named(erase):
    model = nn.Sequential(Apply(erase), stack(4, 32, 1, nn.ReLU))
    assert "no effect on the output: column 2 of x." in notes(model)
    assert "column 'c' of x." in notes(model, pd.DataFrame(X, columns=[*"abcd"]))


def test_an_input_without_a_slope_or_behind_a_zero_head_is_not_erased():
    model = nn.Sequential(Apply(torch.round), stack(4, 32, 1, nn.ReLU))
    assert notes(model) == ""
    model = stack(4, 32, 1, nn.ReLU)
    nn.init.zeros_(model[2].weight)
    assert "no effect" not in notes(model)


def sampled(features):
    def forward(self, x):
        weights = torch.softmax(x, 1)
        return self.net(weights @ self.features)

    net = nn.Sequential(nn.Linear(8, 32, bias=False), nn.ReLU(), nn.Linear(32, 1, bias=False))
    return Module(forward, features=nn.Parameter(features), net=net)


def test_a_start_that_no_step_can_leave_is_a_fault_and_its_advice_works():
    model = sampled(torch.zeros(4, 8))
    found = diagnose(model, X)
    assert found.faults[0].kind == "stuck at zero" and "features" in found.advice
    assert "after one step" not in str(found)
    before = flat(model)
    stock_loop(model, X, Y[:, None], 3, "adam")
    assert flat(model).equal(before)
    assert kinds(sampled(0.01 * torch.randn(4, 8))) == []


def test_zeros_that_wake_one_after_another_are_not_stuck():
    branch = Residual(nn.Linear(16, 16), nn.GELU(), nn.Linear(16, 16))
    model = nn.Sequential(nn.Linear(4, 16), branch, nn.Linear(16, 1))
    for layer in (branch[2], model[2]):
        nn.init.zeros_(layer.weight)
    assert "No gradient" not in notes(model)


def test_a_parameter_that_is_cut_off_or_frozen_is_named():
    scale = nn.Parameter(torch.ones(4))
    model = Module(lambda m, x: m.net(x * m.scale.data), scale=scale, net=stack(4, 8, 1, nn.Tanh))
    assert "now or after a step: scale." in notes(model)
    scale.requires_grad_(False)
    assert notes(model) == "These are frozen, and will not train: scale."


def test_a_layer_too_narrow_to_survive_gets_a_note():
    assert "Layer 2 has a width of only 1" in diagnose(stack(4, 32, 1, 1, nn.ReLU), X).notes[0]
    assert "width" not in notes(stack(4, 32, 1, 1, nn.Tanh))


def test_a_layer_in_three_places_gets_a_note_and_one_in_a_loop_does_not():
    model = nn.Sequential(nn.Linear(4, 32), *[nn.Linear(32, 32), nn.ReLU()] * 3, nn.Linear(32, 1))
    assert "Layer 1 stands in 3 places (1, 3, 5)" in notes(model)
    cell = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    looped = Module(lambda m, x: m.head(m.cell(m.cell(x))), cell=cell, head=nn.Linear(4, 1))
    assert notes(looped) == ""


def curvature(activation, *, plus_value=False):
    def forward(self, x):
        x = x.clone().requires_grad_()
        u = self.net(x)
        (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        (bend,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
        return bend + u if plus_value else bend

    return Module(forward, net=stack(4, 32, 32, 1, activation))


@pytest.mark.parametrize("plus_value", [False, True])
@pytest.mark.parametrize("activation", [nn.ReLU, nn.LeakyReLU, nn.Hardtanh])
def test_a_derivative_that_is_always_zero_is_blamed_on_the_activation(activation, plus_value):
    (fault,) = diagnose(curvature(activation, plus_value=plus_value), X).faults
    assert fault.kind == "zero derivative" and "smooth" in fault.text
    assert kinds(curvature(nn.Tanh, plus_value=plus_value)) == []


def marked(value=-9999):
    x = X.clone()
    x[::20, 1] = value
    return x


@pytest.mark.parametrize("value", [-9999, 999, -99])
def test_a_marker_for_missing_values_is_named_and_standardising_is_not_advised(value):
    model = stack(4, 32, 1, nn.ReLU)
    found = diagnose(model, marked(value))
    assert [fault.kind for fault in found.faults] == ["far value"]
    named = f"{value} in column 1 of x (5% of the rows)"
    assert named in found.advice and "standardise them" not in found.advice
    note = initialize(model, x=marked(value)).notes[0]
    assert named in note


def test_markers_are_found_after_standardising_in_pairs_and_among_two_values():
    x = marked()
    assert kinds(stack(4, 32, 1, nn.ReLU), (x - x.mean(0)) / x.std(0)) == ["far value"]
    x[1::20, 1] = 9999
    x[:, 3] = (X[:, 3] > 0).float().masked_fill(X[:, 0] > 2, -999)
    advice = diagnose(stack(4, 32, 1, nn.ReLU), x).advice
    assert all(each in advice for each in ["-9999 in", " 9999 in", "-999 in column 3"])


def test_a_marker_that_the_model_masks_and_a_heavy_tail_are_not_far_values():
    model = stack(4, 32, 1, nn.Tanh)
    masking = nn.Sequential(Apply(lambda x: x.masked_fill(x == -9999, 0)), model)
    assert notes(masking, marked()) == ""
    for x in (X.exp(), (2 * X).exp(), X / X.flip(0), (X > 2).float(), X.relu()):
        assert "far value" not in kinds(model, x)


def test_a_layer_whose_arguments_are_given_by_name_is_set():
    def forward(self, x):
        h = functional.linear(x, bias=self.body.bias, weight=self.body.weight).tanh()
        return functional.linear(bias=self.head.bias, weight=self.head.weight, input=h)

    plain = stack(4, 8, 1, nn.Tanh)
    named = Module(forward, body=nn.Linear(4, 8), head=nn.Linear(8, 1))
    assert flat(init(named, "anchored", X)).equal(flat(init(plain, "anchored", X)))


def test_a_dict_batch_gives_the_entry_that_forward_takes_and_its_target():
    items = [
        {"id": n, "features": x, "target": y} for n, (x, y) in enumerate(zip(X, Y, strict=True))
    ]
    loader = DataLoader(items, batch_size=100)
    model = Module(lambda m, x: m.net(x), net=stack(4, 8, 1, nn.Tanh))
    expected = flat(init(model, "fitted", X, Y, refine=False))
    assert flat(init(model, "fitted", loader, refine=False)).equal(expected)
    assert diagnose(model, loader) == diagnose(model, X, Y)


def test_a_sequential_takes_the_entry_that_is_no_target():
    loader = DataLoader([{"x": x, "y": y} for x, y in zip(X, Y, strict=True)], batch_size=100)
    model = stack(4, 8, 1, nn.Tanh)
    assert diagnose(model, loader) == diagnose(model, X, Y)


def test_a_model_that_takes_the_whole_dict_still_gets_it():
    model = Module(lambda m, x: m.net(x["size"] * x["scale"]), net=stack(4, 8, 1, nn.Tanh))
    assert kinds(model, DataLoader([{"size": x, "scale": x} for x in X], batch_size=100)) == []


@pytest.mark.parametrize("call", [diagnose, lambda model, x: initialize(model, x=x)])
def test_a_module_with_no_forward_is_refused_with_the_child_to_pass(call):
    class Lightning(nn.Module):
        def __init__(self):
            super().__init__()
            self.net, self.loss = stack(4, 8, 1, nn.Tanh), nn.MSELoss()

    with pytest.raises(ValueError, match=r"has no forward.*: model\.net\.$"):
        call(Lightning(), X)
    call(Lightning().net, X)
