"""The linear algebra, each part against a plain and independent computation."""

import math

import pytest
import torch
from helpers import rows
from scipy.optimize import brentq
from torch import nn
from torch.linalg import LinAlgError

from companion.networks import seeded
from mlpinit_core import METHODS
from mlpinit_core.internal import begin_draft, forward_selection, isolated
from mlpinit_lab.fitting import kernel
from mlpinit_lab.fitting.evidence import TAIL, ard_update, evidence, robust_scale
from mlpinit_lab.fitting.kernel import DualGP, PrimalGP
from mlpinit_lab.fitting.network import unflatten
from mlpinit_lab.fitting.posterior import Cholesky, Fit, Prior, ridge_solution
from mlpinit_lab.fitting.problem import Problem
from mlpinit_lab.fitting.running import Runner
from mlpinit_lab.fitting.search import step
from mlpinit_lab.fitting.starts import draw, start_rules

both_forms = pytest.mark.parametrize("form", [DualGP, PrimalGP])


class Tangled(nn.Module):
    """A normalisation, a residual branch, a skip from the inputs, and two outputs."""

    def __init__(self):
        super().__init__()
        self.first = nn.Linear(3, 4)
        self.branch = nn.Linear(4, 4)
        self.head = nn.Linear(7, 2)

    def forward(self, x):
        # With a tiny eps the prior would shrink this layer for ever, and leave no optimum.
        h = nn.functional.layer_norm(self.first(x), [4], eps=1).tanh()
        return self.head(torch.cat([h + nn.functional.gelu(self.branch(h)), x], 1))


@pytest.fixture(params=[False, True], ids=["by input and unit", "by weight"])
def fit(request, monkeypatch):
    """Every variance differs from the others, and so does every row's weight."""
    monkeypatch.setattr(kernel, "_STRIP", 3)  # so that these small matrices have several parts
    model = Tangled().double()
    x = 5 + 100 * rows(20)[0]
    y = 3 + 10 * rows(20, 2, seed=1)[0]
    with isolated(0) as generator:
        draft = begin_draft(model, METHODS["fitted"], x, y, generator, row_weights=uneven(20))
        problem = Problem.of(draft, Runner(model, draft.sample.x, {}), generator)
        network, weights = draw(problem, start_rules(problem)[1], problem.anatomy.hidden, generator)
        hidden = [(uneven(rows, 1), uneven(1, units)) for rows, units in network.shapes[:2]]
        if request.param:
            hidden[0] = (uneven(*network.shapes[0]),)
        prior = Prior.of(network, hidden, uneven(2, 1) / 100, uneven(2, 20) / 100)
    return Fit.of(network, prior, weights)


def uneven(*shape):
    return 0.5 + torch.rand(shape, dtype=torch.float64)


def standardised_outputs(network, weights):
    """`Tangled`, written out again on standardised rows, so that autograd can follow it."""
    first, branch, head = unflatten(weights, network.shapes)

    def apply(block, matrix, x):
        sums = ((x - block.shift) * block.scale) @ matrix[:-1] + matrix[-1]
        return block.gain * sums + block.offset

    (x,) = network.rows.x.args
    h = nn.functional.layer_norm(apply(network.hidden[0], first, x), [4], eps=1).tanh()
    h = h + nn.functional.gelu(apply(network.hidden[1], branch, h))
    return (apply(network.heads[0], head, torch.cat([h, x], 1)) / network.y_scale).T.flatten()


def by_autograd(fit):
    """The Jacobian and the residuals."""
    network = fit.network
    jacobian = torch.func.jacrev(lambda w: standardised_outputs(network, w))(fit.weights)
    targets = (network.rows.y / network.y_scale).T.flatten()
    return jacobian, targets - standardised_outputs(network, fit.weights)


def as_process(fit):
    """The linearised network's covariance with the noise, and what it must explain."""
    full, residuals = by_autograd(fit)
    covariance = full * fit.prior.variances @ full.T + fit.prior.total_noise.flatten().diag()
    return covariance, residuals + full @ fit.weights


def test_the_factored_jacobian_is_autograds(fit):
    full, expected = by_autograd(fit)
    jacobian, residuals = fit.network.linearised(fit.weights)
    direction = fit.weights.cos()
    torch.testing.assert_close(residuals.flatten(), expected)
    torch.testing.assert_close(jacobian.times(direction), full @ direction)
    torch.testing.assert_close(jacobian.transposed_times(expected), full.T @ expected)


@both_forms
def test_both_forms_solve_the_linearised_problem(fit, form):
    full, residuals = by_autograd(fit)
    weighted = full.T / fit.prior.total_noise.flatten()
    penalty = torch.diag(1 / fit.prior.variances)
    posterior = torch.linalg.inv(weighted @ full + penalty)
    centre = fit.weights.sin()
    jacobian = fit.network.linearised(fit.weights)[0]
    linear = form(jacobian, fit.prior)
    expected = posterior @ (weighted @ residuals + penalty @ centre)
    torch.testing.assert_close(linear.solve(residuals, centre), expected)
    torch.testing.assert_close(linear.variance(jacobian), (full @ posterior @ full.T).diagonal())
    assert linear.log_determinant() == pytest.approx(float(as_process(fit)[0].logdet()))

    shares = torch.linalg.solve(weighted @ full + penalty, weighted @ full).diagonal()
    for layer, matrix in enumerate(unflatten(shares, fit.network.shapes)):
        expected = [matrix.sum_to_size(factor.shape) for factor in fit.prior.layers[layer]]
        torch.testing.assert_close(linear.determined(layer), expected)


@both_forms
def test_a_miss_is_that_of_a_process_that_never_saw_the_value(fit, form):
    covariance, targets = as_process(fit)
    jacobian, residuals = fit.network.linearised(fit.weights)
    loo_residuals, variances = form(jacobian, fit.prior).left_out(residuals, centre=-fit.weights)
    for i, (miss, variance) in enumerate(
        zip(loo_residuals.flatten(), variances.flatten(), strict=True)
    ):
        others = torch.arange(len(targets)) != i
        smoother = torch.linalg.solve(covariance[others][:, others], covariance[i, others])
        torch.testing.assert_close(miss, targets[i] - smoother @ targets[others])
        torch.testing.assert_close(variance, covariance[i, i] - smoother @ covariance[i, others])


def test_a_damped_step_is_levenberg_and_marquardts(fit, monkeypatch):
    """It minimises the linearised cost, plus the damping times its own squared length."""
    monkeypatch.setattr("mlpinit_lab.fitting.search.curvature", lambda *_: 0 * fit.residuals)
    damping = 1e3
    full, residuals = by_autograd(fit)
    weighted = full.T / fit.prior.total_noise.flatten()
    penalty = torch.diag(1 / fit.prior.variances)
    move = torch.linalg.solve(
        weighted @ full + (1 + damping) * penalty,
        weighted @ residuals - penalty @ fit.weights,
    )
    expected = Fit.of(fit.network, fit.prior, fit.weights + move)
    torch.testing.assert_close(step(fit, damping)[0].weights, expected.weights)
    assert not torch.allclose(step(fit, 2 * damping)[0].weights, expected.weights)


def test_at_an_optimum_the_evidence_is_that_of_the_gaussian_process(fit):
    damping = 1.0
    costs = [fit.cost]
    while len(costs) <= 100 or costs[-100] - fit.cost > 1e-3:
        fit, damping = step(fit, min(damping, 1e6))
        costs.append(fit.cost)
    assert fit.cost < costs[0] / 2
    covariance, targets = as_process(fit)
    process = torch.distributions.MultivariateNormal(0 * targets, covariance)
    expected = -2 * float(process.log_prob(targets)) / len(targets) - math.log(2 * math.pi)
    assert evidence(fit).neg_log_evidence == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("outliers", [0, 1, 5])
def test_the_robust_scale_is_the_root_of_hubers_equation(outliers):
    loo_residuals = 3 * torch.randn(1, 200, generator=seeded(0), dtype=torch.float64)
    loo_residuals[0, :outliers] = 1000

    def excess(variance):
        return float((loo_residuals.square() / variance).clamp(max=TAIL**2).mean()) - 1

    scale = robust_scale(loo_residuals, torch.ones_like(loo_residuals))
    assert scale.item() == pytest.approx(brentq(excess, 1, 1e3))


def test_the_evidence_rule_drops_an_input_and_a_unit_that_do_nothing():
    weights = torch.ones(5, 40, dtype=torch.float64)
    weights[0] = 0
    weights[:, 0] = 0
    determined = torch.ones_like(weights)
    factors = (torch.ones_like(weights[:, :1]), torch.ones_like(weights[:1]))
    counts = [determined.sum_to_size(factor.shape) for factor in factors]
    by_input, by_unit = ard_update(weights, factors, counts)
    assert by_input[0] < 0.01 and by_unit[0, 0] < 0.1
    assert (by_input * by_unit)[1:, 1:].numpy() == pytest.approx(1, rel=0.05)


def test_a_failed_factor_is_never_returned():
    barely = torch.tensor([[1, 1 + 1e-10], [1 + 1e-10, 1]], dtype=torch.float64)
    lower = Cholesky(barely.clone(), 0).lower
    torch.testing.assert_close(lower @ lower.T, barely, rtol=0, atol=1e-8)
    for hopeless in ([[1, 2], [2, 1]], [[1, math.nan], [math.nan, 1]], [[math.inf, 0], [0, 1]]):
        with pytest.raises(LinAlgError, match="not positive definite"):
            Cholesky(torch.tensor(hopeless, dtype=torch.float64), 0)


@pytest.mark.parametrize("columns", [5, 50])
def test_the_ridge_solution_has_no_gradient_left(columns):
    features = rows(30, columns)[0]
    targets = rows(30, 1, seed=1)[0][:, 0]
    solution = ridge_solution(features, targets, 0.1)
    torch.testing.assert_close(features.T @ (targets - features @ solution), 0.1 * solution)


def test_selection_matches_a_search_by_least_squares():
    features = rows(40, 12)[0]
    features -= features.mean(0)
    y = rows(40, 2, seed=1)[0]
    y -= y.mean(0)
    chosen = []

    def left_after(candidate):
        columns = features[:, [*chosen, candidate]]
        return (y - columns @ torch.linalg.lstsq(columns, y).solution).norm()

    for _ in range(5):
        chosen.append(min(set(range(12)) - set(chosen), key=left_after))
    assert forward_selection(features, y, 5, 1e-9).tolist() == chosen
