"""`fitted` as its user sees it. Errors are on fresh rows within ±2, over the targets' variance."""

import copy
import re
from itertools import pairwise
from unittest.mock import patch

import pytest
import torch
from helpers import flat, init, refused, rows
from torch import nn
from torch.linalg import LinAlgError

from companion.networks import seeded
from companion.tasks import split_task
from mlpinit_core import initialize
from mlpinit_lab.fitting import search


def target(x):
    return (x[:, 0].sin() * x[:, 1] + x[:, 2].tanh())[:, None]


X = torch.randn(400, 4, generator=seeded(0))
Y = target(X)
FRESH = 4 * torch.rand(1000, 4, generator=seeded(1)) - 2
FEW = 150  # rows, where the wiring is what is tested


def mlp(*widths, activation=nn.Tanh):
    steps = [step for pair in pairwise(widths) for step in (nn.Linear(*pair), activation())]
    return nn.Sequential(*steps[:-1])


class Custom(nn.Module):
    """A model from a function and its layers."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.function(self, x)


def fit(model, x=X, y=Y, seed=0, **options):
    """The report, as text."""
    return str(initialize(model, "fitted", x=x, y=y, generator=seeded(seed), **options))


def fit_few(model, **options):
    with patch.object(search, "STEPS_PER_START", 30):
        return fit(model, X[:FEW], Y[:FEW], **options)


def relative_error(outputs, y):
    return float(((outputs.detach().view_as(y) - y).square().mean(0) / y.var(0)).max())


def error(model, x=FRESH):
    return relative_error(model(x), target(x))


def limit_work(monkeypatch, seconds):
    monkeypatch.setattr(search, "TOTAL_WORK", seconds * 2e10)


@pytest.fixture
def brief(monkeypatch):
    """A small budget, for tests that do not ask for the closest fit."""
    limit_work(monkeypatch, seconds=1)
    monkeypatch.setattr(search, "STEPS_PER_START", 50)


def test_every_layer_of_a_deep_network_is_fitted():
    model = mlp(4, 32, 32, 1)
    report = fit(model)
    assert error(model) < 1e-5
    assert "Refinement is training" in report and "Further training may undo the fit" in report
    assert "far better" not in report and "eval()" not in report


def test_relu_works_and_the_report_says_that_smooth_units_do_better(brief):
    model = mlp(4, 64, 64, 1, activation=lambda: nn.ReLU(inplace=True))
    assert "smooth units such as GELU or tanh do far better" in fit(model)
    assert error(model) < 0.02


def test_a_residual_branch_is_fitted(brief):
    def forward(self, x):
        h = self.first(x).tanh()
        return self.head(h + self.mid(h).tanh())

    model = Custom(forward, first=nn.Linear(4, 32), mid=nn.Linear(32, 32), head=nn.Linear(32, 1))
    assert "Layers first, mid: refined" in fit(model)
    assert error(model) < 1e-4


def test_a_layer_without_an_activation_keeps_its_rank(brief):
    model = nn.Sequential(nn.Linear(4, 16), mlp(16, 32, 1))
    fit(model)
    assert error(model) < 1e-3


@pytest.mark.parametrize("bias", [True, False])
def test_batch_norm_gets_its_statistics_and_agrees_in_both_modes(bias):
    model = nn.Sequential(nn.Linear(4, 32, bias), nn.BatchNorm1d(32), nn.Tanh(), nn.Linear(32, 1))
    report = fit(model)
    assert "running statistics of 1 were set" in report and "eval()" not in report
    assert model.training
    assert error(model.eval()) < 1e-3
    assert error(model.train(), X) < 1e-3


def test_batch_norm_without_a_scale_of_its_own_holds_in_eval_only():
    model = mlp(4, 32, 1).insert(1, nn.BatchNorm1d(32, affine=False))
    assert "holds in eval() only" in fit_few(model)
    assert error(model.eval()) < 0.01


@pytest.mark.parametrize(
    "dropout",
    [nn.Dropout(0.5), Custom(lambda self, h: nn.functional.dropout(h, 0.5, self.training))],
)
def test_with_dropout_the_report_says_that_the_fit_holds_in_eval_only(dropout):
    model = mlp(4, 32, 1).insert(2, dropout)
    assert "holds in eval() only" in fit_few(model)
    assert error(model.eval()) < 0.01


def side_first(self, x):
    h = self.body(x).tanh()
    self.logged = self.side(h)
    return self.head(h)


def side_last(self, x):
    h = self.body(x).tanh()
    outputs = self.head(h)
    self.logged = self.side(h)
    return outputs


@pytest.mark.parametrize("forward", [side_first, side_last])
def test_a_side_layer_does_not_get_the_heads_weights(forward):
    model = Custom(forward, body=nn.Linear(4, 32), side=nn.Linear(32, 1), head=nn.Linear(32, 1))
    assert "Layer side: left as it was drawn, since the output does not depend" in fit_few(model)
    assert error(model) < 0.01


WIRINGS = {
    "an indexed head": lambda self, x: self.head(self.body(x).tanh())[:, 0],
    "forward called directly": lambda self, x: self.head.forward(self.body.forward(x).tanh()),
    "a cast": lambda self, x: self.head(self.body(x.float()).tanh()),
    "layer norm": lambda self, x: self.head(nn.functional.layer_norm(self.body(x), [32]).tanh()),
    "a gate": lambda self, x: self.head(self.body(x).tanh() * self.gate(x)),
    "a sine": lambda self, x: self.head((30 * self.body(x)).sin()),
    "a shortcut": lambda self, x: self.head(self.body(x).tanh()) + self.shortcut(x),
    "a layer on a parameter": lambda self, x: (
        self.head(self.body(x).tanh()) + self.shortcut(self.gate.weight[0])
    ),
    "an offset": lambda self, x: self.head(self.body(x).tanh()) + x[:, :1],
}


@pytest.mark.parametrize("wiring", WIRINGS)
def test_any_wiring_that_keeps_rows_apart_is_refined(wiring):
    layers = {"gate": nn.Linear(4, 32), "shortcut": nn.Linear(4, 1), "head": nn.Linear(32, 1)}
    model = Custom(WIRINGS[wiring], body=nn.Linear(4, 32), **layers)
    assert "refined from" in fit_few(model)
    assert error(model) < 0.01


def test_several_inputs_in_raw_units_and_several_heads(brief):
    class Critic(nn.Module):
        def __init__(self):
            super().__init__()
            self.state = nn.Linear(2, 12)
            self.joint = nn.Linear(14, 16)
            self.heads = nn.ModuleList([nn.Linear(16, 1), nn.Linear(16, 1)])

        def forward(self, state, action):
            h = self.joint(torch.cat([self.state(state).tanh(), action], 1)).tanh()
            return self.heads[1](h), self.heads[0](h)

    def task(x):
        return (x[:, :2], 500 + 100 * x[:, 2:]), torch.cat([1000 * target(x), x[:, 3:] / 1000], 1)

    model = Critic()
    fit(model, *task(X[:FEW]))
    inputs, y = task(FRESH)
    assert relative_error(torch.cat(model(*inputs), 1), y) < 0.01


def test_the_steps_of_sequences_are_rows():
    model = mlp(4, 32, 1)
    fit(model, X[:FEW].view(-1, 10, 4), Y[:FEW].view(-1, 10, 1))
    assert error(model) < 0.01


def test_layers_without_a_bias(brief):
    model = nn.Sequential(*mlp(4, 24, 24), nn.Tanh(), nn.Linear(24, 1, bias=False))
    model[2] = nn.Linear(24, 24, bias=False)
    fit(model, X[:FEW], Y[:FEW] + 1)
    assert relative_error(model(FRESH), target(FRESH) + 1) < 0.01


def test_layers_that_are_not_chosen_stay_and_the_rest_are_refined_through_them():
    model = init(mlp(4, 32, 32, 1), "anchored", X)
    before = flat(model[2])
    assert "Layer 0: refined" in fit_few(model, layers=["0", "4"])
    assert torch.equal(flat(model[2]), before)
    assert error(model) < 0.05


def test_a_frozen_body_gets_a_least_squares_head_and_keeps_its_statistics():
    x, y = rows()
    model = init(mlp(3, 30, 1).double(), "hyperplane").insert(1, nn.BatchNorm1d(30).double())
    body = copy.deepcopy(model[:2].requires_grad_(False).state_dict())
    assert "none other was fitted" in fit(model, x, y)
    torch.testing.assert_close(model[:2].state_dict(), body, rtol=0, atol=0)
    assert relative_error(model.eval()(x), y) < 0.1


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda self, h: self.mid(self.mid(h).tanh()), "it is called more than once"),
        (lambda self, h: (t := self.mid(h)) - t.mean(0), "its rows are mixed"),
    ],
)
def test_a_layer_that_cannot_be_refined_is_named_and_later_ones_are_fitted(forward, reason):
    model = nn.Sequential(Custom(forward, mid=nn.Linear(4, 4)), mlp(4, 32, 1))
    report = fit_few(model)
    assert f"Layer 0.mid: left as it was drawn, since {reason}" in report
    assert "Layer 1.0: refined" in report
    assert error(model, X[:FEW]) < 0.1


@pytest.mark.parametrize("hidden", [[30], [12, 30]])
def test_each_stage_lowers_the_held_out_error(hidden, brief):
    def task(count, seed):
        x, y = rows(count, 2, seed, torch.float32)
        return x, torch.cat([1000 + 50 * y, y**2], 1)

    fresh_x, fresh_y = task(200, seed=1)
    errors = []
    for refine in (False, True):
        model = mlp(2, *hidden, 2, activation=nn.Sigmoid)
        fit(model, *task(200, seed=0), refine=refine)
        errors.append(relative_error(model(fresh_x), fresh_y))
    selected, refined = errors
    assert refined < 1e-4 and refined < selected / 5 and selected < 0.1


def test_without_refinement_earlier_layers_are_anchored_and_the_last_is_selected():
    model = mlp(4, 16, 16, 1)
    report = fit(model, refine=False)
    assert "Layer 2: units were selected" in report and "Layer 4: solved by least squares" in report
    assert "training" not in report
    sizes = model[0](X).detach().square().mean(0).sqrt()
    assert sizes.numpy() == pytest.approx(0.725, rel=1e-4)


def test_noise_is_not_fitted_even_if_each_row_is_there_three_times():
    x, y = rows(150, 2)
    fresh, truth = rows(500, 2, seed=1)
    noise = 0.25
    noisy = y + noise**0.5 * torch.randn(y.shape, generator=seeded(2))
    for copies in (1, 3):
        model = mlp(2, 102, 1, activation=nn.Sigmoid).double()
        report = fit(model, x.repeat(copies, 1), noisy.repeat(copies, 1))
        assert ("Merged 300 rows that repeat" in report) == (copies == 3)
        assert (model(x) - noisy).square().mean() > 0.7 * noise
        assert (model(fresh) - truth).square().mean() < 0.2 * noise


def test_on_a_noisy_table_the_network_learns_the_average_of_several_fits():
    split = split_task("grunfeld", 0)
    model = mlp(split.train.x.shape[1], 32, 32, 1, activation=nn.GELU)
    assert "fitted to the average" in fit(model, *split.train)
    assert relative_error(model(split.test.x), split.test.y) < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_noise_with_heavy_tails_is_not_chased(seed):
    generator = seeded(seed)
    x = torch.randn(2200, 4, generator=generator)
    signal = x[:, :1]
    is_wild = torch.rand(2200, 1, generator=generator) < 0.03
    y = signal + torch.randn(2200, 1, generator=generator) * torch.where(is_wild, 10, 0.3)
    model = init(mlp(4, 16, 16, 1), "fitted", x[:200], y[:200], seed=seed)
    assert (model(x[200:]) - signal[200:]).square().mean() < 0.5


def test_fine_structure_is_not_taken_for_noise():
    def ripples(x):
        return ((9 * x[:, 0] * x[:, 1]).sin() * (7 * x[:, 0]).cos() + (11 * x[:, 1]).cos())[:, None]

    x = 1.3 * torch.rand(400, 2, generator=seeded(0))
    noise = 0.01
    model = mlp(2, 40, 40, 1, activation=nn.GELU)
    fit(model, x, ripples(x) + noise**0.5 * torch.randn(400, 1, generator=seeded(1)))
    assert (model(x) - ripples(x)).square().mean() < noise


def test_an_activation_that_is_undefined_for_steep_units_is_fitted():
    model = mlp(4, 32, 1, activation=lambda: Custom(lambda _, t: (t + 20).log() * t.tanh()))
    fit_few(model)
    assert error(model) < 0.1


def test_more_rows_fit_better_and_the_report_says_what_was_left_out(monkeypatch):
    x = 4 * torch.rand(4000, 4, generator=seeded(2)) - 2
    errors = []
    for count in (100, 1500):
        model = mlp(4, 20, 1)
        assert "refined on" not in fit(model, x[:count], target(x[:count]))
        errors.append(error(model))
    assert errors[1] < errors[0] / 2

    limit_work(monkeypatch, seconds=0.05)
    assert re.search(r"refined on [\d,]+ of the 4,000 rows", fit(model, x, target(x)))
    limit_work(monkeypatch, seconds=1e-4)
    assert "too large" in fit(model, x, target(x))
    assert error(model) < 0.5


@pytest.mark.slow
def test_a_fit_leaves_the_allocator_alone(short_fits):
    """Freeing a large block raises glibc's threshold for mapping memory, for the whole process."""
    with torch.profiler.profile(profile_memory=True) as profile:
        fit(mlp(4, 4, 1), X[:30], Y[:30])
    assert max(event.cpu_memory_usage for event in profile.events()) < 2**23


def failing_step(monkeypatch, after, failure):
    calls = iter(range(after))
    step = search.step

    def fail_at_last(*arguments):
        if next(calls, None) is None:
            raise failure
        return step(*arguments)

    monkeypatch.setattr(search, "step", fail_at_last)


def test_a_failed_factorisation_leaves_the_best_fit_so_far(monkeypatch):
    failing_step(monkeypatch, 20, LinAlgError())
    model = mlp(4, 32, 1)
    assert "A factorisation failed" in fit_few(model)
    assert error(model) < 0.05


def test_progress_shows_on_request_and_an_interrupt_leaves_the_model_as_it_was(monkeypatch, capsys):
    model = mlp(4, 8, 1).insert(1, nn.BatchNorm1d(8))
    fit_few(model)
    assert capsys.readouterr() == ("", "")
    before = copy.deepcopy(model.state_dict())
    failing_step(monkeypatch, search.ROUND_STEPS, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        fit_few(model, seed=1, progress=True)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    shown = capsys.readouterr().err
    assert "150 rows, expected error" in shown and shown.endswith("\n")


@pytest.mark.parametrize(
    ("outputs", "labels", "loss"),
    [(3, torch.arange(60) % 3, None), (1, torch.arange(60) % 2 == 0, "binary_cross_entropy")],
)
def test_a_classification_is_refused(outputs, labels, loss):
    refused(mlp(3, 8, outputs), "fitted", "class", x=rows()[0], y=labels, loss=loss)


def test_whole_numbers_that_are_quantities_are_fitted_as_floats_are():
    x, y = rows()
    prices = (1000 * y).long()
    whole, floats = (
        init(mlp(3, 20, 1).double(), "fitted", x, y)(x) for y in (prices, prices.double())
    )
    assert torch.equal(whole, floats)
    assert (whole - prices).abs().median() < 0.5  # what rounding leaves


def test_every_clean_row_is_fitted_closely():
    x, y = rows()
    prices = (1000 * y).long()
    assert (init(mlp(3, 20, 1).double(), "fitted", x, prices)(x) - prices).abs().max() < 50


@pytest.mark.parametrize(
    "after", [nn.Softmax(1), Custom(lambda _, y: y.flip(0)), Custom(lambda _, y: y - y.mean(0))]
)
def test_an_output_that_mixes_the_last_layers_rows_or_units_is_refused(after):
    x, y = rows()
    refused(mlp(3, 8, 2).append(after), "fitted", "mix its rows or its units", x=x, y=x[:, :2] * y)


def test_rows_that_the_model_reorders_are_refused():
    model = Custom(lambda self, x: self.net(x.transpose(0, 1)).transpose(0, 1), net=mlp(3, 8, 1))
    x, y = rows()
    refused(model, "fitted", "mix its rows or its units", x=x.view(15, 4, 3), y=y.view(15, 4, 1))


@pytest.mark.parametrize(("outputs", "targets"), [(2, 1), (1, 3)])
def test_targets_of_another_shape_are_refused(outputs, targets):
    x = rows()[0]
    refused(mlp(3, 8, outputs), "fitted", rf"y has shape \(60, {targets}\)", x=x, y=x[:, :targets])


def test_a_frozen_head_is_refused():
    model = mlp(3, 8, 1)
    model[2].requires_grad_(False)
    x, y = rows()
    refused(model, "fitted", "the last layer, '2', is frozen", x=x, y=y)
