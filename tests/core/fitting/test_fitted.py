from unittest import mock

import pytest
import torch
from helpers import init, refused, rows
from torch import nn

from companion.networks import mlp, seeded
from companion.tasks import split_task
from mlpinit_core import initialize
from mlpinit_core.fitting import refinement
from mlpinit_core.fitting.linearised import ByRows, ByWeights, Fit, Prior
from mlpinit_core.fitting.selection import _greedy, ridge


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
@pytest.mark.parametrize("hidden", [[30], [12, 30]])
def test_each_stage_lowers_the_held_out_error(activation, hidden):
    (x, y), (new_x, new_y) = (
        rows(400, 2, dtype=torch.float32),
        rows(200, 2, seed=1, dtype=torch.float32),
    )
    y, new_y = (torch.cat([1000 + 50 * v, v**2], 1) for v in (y, new_y))
    models = [
        init(mlp([2, *hidden, 2], activation), "fitted", x, y, refine=refine)
        for refine in (False, True)
    ]
    selected, refined = (
        ((model(new_x) - new_y).square().mean(0) / new_y.var(0)).max() for model in models
    )
    assert refined < 1e-4 and refined < selected / 5 and selected < 0.1


def test_noise_is_not_fitted():
    (x, y), (new_x, truth) = rows(150, 2), rows(500, 2, seed=1)
    noisy = y + 0.5 * torch.randn(y.shape, generator=seeded(2))
    model = init(mlp([2, 102, 1]).double(), "fitted", x, noisy)
    assert (model(x) - noisy).square().mean() > 0.7 * 0.25
    assert (model(new_x) - truth).square().mean() < 0.2 * 0.25


def test_a_small_noisy_table_gets_a_committee_even_if_one_network_could_interpolate_it():
    with mock.patch.object(refinement, "_committee", wraps=refinement._committee) as committee:
        for seed in range(5):
            init(mlp([3, 100, 1]), "fitted", *split_task("grunfeld", seed).train)
        assert committee.call_count == 5
        init(mlp([2, 100, 1]), "fitted", *split_task("Ackley", 0).train)
        assert committee.call_count == 5


@pytest.mark.parametrize("form", [ByRows, ByWeights])
def test_both_forms_solve_the_linearised_problem_of_autograd(form):
    x, y = rows(20)[0], rows(20, 2, seed=1)[0]
    w, prior = (
        torch.randn(3, 4, generator=seeded(0)).double(),
        Prior(0.01, torch.tensor([[1.0], [2.0], [3.0]]).double()),
    )
    fit = Fit(x, y, w, prior)

    def network(w, v):
        return (torch.cat([torch.sigmoid(x @ w) - 0.5, fit.h[:, -1:]], 1) @ v).flatten()

    jacobian = torch.cat(
        [part.flatten(1) for part in torch.autograd.functional.jacobian(network, (w, fit.v))], 1
    )
    variances = torch.cat(
        [prior.inner.expand(3, 4).flatten(), torch.full([10], prior.outer, dtype=torch.float64)]
    )
    inverse = torch.linalg.solve(
        jacobian.T @ jacobian + torch.diag(prior.noise / variances), jacobian.T
    )
    determined = (inverse @ jacobian).diagonal()
    linear = form(x, fit, prior, 1)
    torch.testing.assert_close(linear.solve(y), (inverse @ y.flatten())[:12].view(3, 4))
    torch.testing.assert_close(linear.determined()[0][:, 0], determined[:12].view(3, 4).sum(1))
    assert linear.determined()[1] == pytest.approx(float(determined.sum()))


def test_selection_matches_a_search_by_least_squares():
    h, y = rows(40, 12)[0], rows(40, 2, seed=1)[0]
    h, y, chosen = h - h.mean(0), y - y.mean(0), []

    def left(k):
        columns = h[:, [*chosen, k]]
        return (y - columns @ torch.linalg.lstsq(columns, y).solution).norm()

    for _ in range(5):
        chosen.append(min(set(range(12)) - set(chosen), key=left))
    assert _greedy(h, y, 5).tolist() == chosen


@pytest.mark.parametrize("columns", [5, 50])
def test_ridge_matches_scikit_learns_leave_one_out(columns):
    from sklearn.linear_model import RidgeCV

    h, y = rows(30, columns)[0], rows(30, 1, seed=1)[0]
    h, y = h - h.mean(0), 0.3 * (h[:, :1] - h[:, :1].mean()) + y - y.mean()
    penalties = torch.logspace(-12, 2, 15).double() * h.square().sum() / min(h.shape)
    theirs, (coefficients, left_out) = RidgeCV(penalties.numpy()).fit(h, y), ridge(h, y)
    assert left_out == pytest.approx(-theirs.best_score_, rel=1e-4)
    assert coefficients.numpy().ravel() == pytest.approx(theirs.coef_.ravel(), rel=1e-3)


def test_the_report_says_when_refinement_is_cut_short(monkeypatch):
    x, y = rows(1000)
    for work, words in [(2e6, "refined on"), (1e3, "too large to refine")]:
        monkeypatch.setattr(refinement, "_WORK", work)
        assert words in str(initialize(mlp([3, 10, 1]), "fitted", x=x, y=y))


@pytest.mark.parametrize(
    "labels", [torch.arange(60) % 3, torch.arange(60) % 2 == 0, (torch.arange(60) % 2).float()]
)
def test_class_labels_are_refused(labels):
    for outputs in (1, 3):
        refused(mlp([3, 8, outputs]), "fitted", "anchored", x=rows()[0], y=labels)


def test_whole_numbers_that_are_quantities_work():
    x, y = rows()
    prices = (1000 * y).long()
    assert (init(mlp([3, 20, 1]).double(), "fitted", x, prices)(x) - prices).abs().max() < 50


class Scaled(nn.Sequential):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    "model",
    [
        mlp([3, 8, 1]).append(nn.Sigmoid()),
        mlp([3, 8, 1]).append(nn.Softplus()),
        mlp([3, 8, 1]).append(nn.BatchNorm1d(1)),
        Scaled(*mlp([3, 8, 1])),
        mlp([3, 8, 2]),
    ],
)
def test_models_that_least_squares_would_misfit_are_refused(model):
    x, y = rows()
    refused(model, "fitted", "anchored", x=x, y=y)


class TimeFirst(nn.Sequential):
    def forward(self, x):
        return super().forward(x.transpose(0, 1)).transpose(0, 1)


def test_rows_that_the_model_reorders_are_refused():
    x, y = rows()
    refused(
        TimeFirst(*mlp([3, 8, 1])), "fitted", "anchored", x=x.view(15, 4, 3), y=y.view(15, 4, 1)
    )


@pytest.mark.parametrize(("place", "between"), [(1, nn.LayerNorm(30)), (2, nn.BatchNorm1d(30))])
def test_past_a_normalisation_only_the_head_is_fitted_and_the_report_says_so(place, between):
    (x, y), model = rows(), mlp([3, 30, 1]).insert(place, between).double()
    assert "none other was fitted" in str(
        initialize(model, "fitted", x=x, y=y, generator=seeded(0))
    )
    assert (model(x) - y).square().mean() < 0.1 * y.var()


def test_more_targets_than_outputs_are_refused():
    refused(mlp([3, 8, 1]), "fitted", "anchored", x=rows()[0], y=rows()[0])


def test_a_frozen_body_gets_a_least_squares_head():
    (x, y), model = rows(), init(mlp([3, 30, 1]).double(), "hyperplane")
    model[0].requires_grad_(False)
    assert (init(model, "fitted", x, y)(x) - y).square().mean() < 0.1 * y.var()
