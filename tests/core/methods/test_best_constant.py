"""Step 3 of the plain call, against each loss's closed form."""

import math

import pytest
import torch
from helpers import Apply, flat, init, refused, rms, stack, stock_loop
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from companion.networks import seeded
from mlpinit_core import diagnose, initialize
from mlpinit_lab import compare

X = torch.randn(120, 4, generator=seeded(0))
Y = X.sum(1, keepdim=True) / 2  # straight, so the probe adds nothing
COUNTS = torch.poisson(torch.full((len(X), 1), 60.0), seeded(1))
LABELS = torch.tensor([0] * 84 + [1] * 24 + [2] * 12)
SHARES = torch.tensor([0.7, 0.2, 0.1])


def network(outputs=1, *ending):
    return stack(4, 32, outputs, nn.Tanh).extend(ending)


def started(model, y, x=X, **options):
    """The model's outputs after the plain call, which `diagnose` must pass."""
    initialize(model, x=x, y=y, generator=seeded(0), **options)
    assert diagnose(model, x, y, **options).faults == ()
    return model(x).detach()


def last_line(model, **arguments):
    return initialize(model, **{"x": X} | arguments).notes[-1]


@pytest.mark.parametrize(
    ("mean", "size", "fault"),
    [
        (1000, 3, "off target"),
        (0, 300, "small output"),
        (0, 1e-3, "large output"),
        (1e9, 1e6, "off target"),
    ],
)
def test_outputs_start_at_the_targets_mean_and_size(mean, size, fault):
    model, y = network(), mean + size * Y.double()
    found = diagnose(model, X, y)
    assert found.faults[0].kind == fault
    assert found.cure == "aligned" and "initialize(model, x=x, y=y)" in found.advice
    outputs = started(model, y).double()
    assert outputs.mean().item() == pytest.approx(y.mean().item(), abs=1e-3 * size)
    assert 0.1 < outputs.std() / y.std() < 1


def test_dropout_that_stays_on_does_not_disturb_the_search():
    dropping = network(1, Apply(lambda t: functional.dropout(t, 0.1)))
    assert flat(init(dropping, "aligned", X, 9 + Y)).equal(
        flat(init(network(), "aligned", X, 9 + Y))
    )


def test_each_output_gets_its_own_mean_and_size():
    y = torch.tensor([1e4, 0, -5]) + torch.tensor([100, 1e-4, 0]) * Y
    outputs = started(network(3), y)
    assert ((outputs.mean(0) - y.mean(0)).abs() < torch.tensor([0.1, 1e-7, 1e-4])).all()
    assert (outputs.std(0) < torch.tensor([100, 1e-4, 1e-4])).all()


def test_targets_far_from_zero_are_learned():
    x = torch.randn(800, 8, generator=seeded(0))
    y = 1000 + x.sum(1, keepdim=True)
    model = init(stack(8, 32, 1, nn.Tanh), "aligned", x[:600], y[:600])
    stock_loop(model, x[:600], y[:600], 500, "adam", 1e-3)
    assert (model(x[600:]) - y[600:]).square().mean() < 0.05 * y.var()


def test_small_targets_train_better_than_from_the_default():
    x = torch.rand(500, 3, generator=seeded(0))
    y = (x - 0.5).norm(dim=1, keepdim=True) - 0.35

    def error(method, seed):
        model = init(stack(3, 64, 64, 64, 1, nn.ReLU), method, x[:400], y[:400], seed)
        stock_loop(model, x[:400], y[:400], 400, "adam", 1e-3)
        return rms(model(x[400:]) - y[400:])

    assert all(error("aligned", seed) < error("pytorch", seed) for seed in range(3))


def test_only_small_targets_are_told_to_be_scaled():
    assert "standardise" in last_line(network(), y=Y / 1000)
    assert "standardise" not in last_line(network(), y=Y)


def test_rare_labels_start_at_their_log_odds():
    x = torch.randn(800, 4, generator=seeded(0))
    y = (torch.rand(800, 10, generator=seeded(1)) < 0.025).float()
    y[:, 0] = 0  # it gets the odds of half a row
    odds = y.mean(0).logit().clamp(min=-math.log(2 * len(y)))
    torch.testing.assert_close(started(network(10), y, x).mean(0), odds, atol=1e-3, rtol=0)
    assert "binary cross-entropy (guessed" in last_line(network(10), x=x, y=y)


@pytest.mark.parametrize(
    ("ending", "loss"),
    [
        ([], None),
        ([], "cross_entropy"),
        ([], nn.CrossEntropyLoss()),
        ([nn.Softmax(1)], None),
        ([nn.LogSoftmax(1)], None),
        ([nn.LogSoftmax(1)], nn.NLLLoss()),
    ],
)
def test_classes_start_at_their_log_shares(ending, loss):
    model = network(3, *ending)
    started(model, LABELS, loss=loss)
    torch.testing.assert_close(model[:3](X).mean(0).softmax(0), SHARES, atol=1e-4, rtol=0)


def test_a_weighted_loss_moves_the_shares():
    outputs = started(network(3), LABELS, loss=nn.CrossEntropyLoss(1 / SHARES))
    assert outputs.mean(0).softmax(0).numpy() == pytest.approx(1 / 3, abs=1e-4)


def test_a_class_that_the_sample_lacks_is_unlikely_but_not_impossible():
    shares = started(network(5), 2 * LABELS).mean(0).softmax(0)
    assert 1e-4 < shares[3] < 1 / len(X) and shares[::2].numpy() == pytest.approx(
        SHARES.numpy(), abs=0.01
    )


def pinball(output, y):
    return torch.maximum(0.9 * (y - output), 0.1 * (output - y)).mean()


@pytest.mark.parametrize(
    ("loss", "y", "best", "within"),
    [
        (nn.PoissonNLLLoss(), COUNTS, COUNTS.mean().log(), 1e-4),
        (nn.PoissonNLLLoss(), 1e4 * COUNTS, (1e4 * COUNTS).mean().log(), 1e-4),
        (nn.L1Loss(), 500 + Y.exp(), 500 + Y.exp().median(), 0.05),
        (pinball, 10 * Y, 10 * Y.quantile(0.9), 0.5),
        ("mse", (LABELS == 2).float(), 0.1, 1e-4),
        (nn.BCEWithLogitsLoss(pos_weight=torch.tensor(9.0)), (LABELS == 2).float(), 0, 1e-4),
    ],
)
def test_a_given_loss_gets_its_own_best_constant(loss, y, best, within):
    outputs = started(network(), y, loss=loss)
    assert outputs.mean().item() == pytest.approx(float(best), abs=within)


def test_log_counts_do_not_get_weights_of_the_counts_size():
    assert started(network(), 100 * COUNTS, loss=nn.PoissonNLLLoss()).std() < 1


@pytest.mark.parametrize(
    ("ending", "y"),
    [
        (lambda t: 300 * t + 1000, 1000 + 300 * Y),
        (lambda t: -1e-3 * t + 7, 5 * Y),
        (functional.softplus, 1e-6 * (5 + Y)),
        (functional.softplus, 1000 + 100 * Y),
        (torch.exp, 1e4 * (10 + Y)),
        (torch.sigmoid, (LABELS == 2).float()),
        (lambda t: 4 * t.sigmoid() + 1, 4 + Y / 5),
        (lambda t: t.clamp(min=5), 50 + Y),
    ],
)
def test_whatever_follows_the_last_layer_counts(ending, y):
    outputs = started(network(1, Apply(ending)), y)
    assert outputs.mean().item() == pytest.approx(y.mean().item(), abs=0.1 * float(y.std()))
    assert 0.02 < outputs.std() / y.std() < 1


@pytest.mark.parametrize("seed", range(5))
def test_an_autoencoder_that_ends_in_a_relu_starts_alive(seed):
    x = torch.rand(100, 6, generator=seeded(seed))
    model = stack(6, 16, 3, 16, 6, nn.ReLU).append(nn.ReLU())
    assert (init(model, "aligned", x, seed=seed)(x) > 0).any(0).all()
    outputs = init(model, "aligned", x, x, seed)(x).detach()
    assert (outputs > 0).float().mean(0).min() > 0.9
    torch.testing.assert_close(outputs.mean(0), x.mean(0), atol=0.01, rtol=0)


class WithSkip(nn.Sequential):
    def forward(self, x):
        return 100 * x[:, :1] + super().forward(x)


def test_a_path_that_skips_the_layer_leaves_it_only_the_rest():
    rest = 7 + Y / 100
    found = started(WithSkip(*network()), 100 * X[:, :1] + rest) - 100 * X[:, :1]
    assert (
        found.mean().item() == pytest.approx(rest.mean().item(), abs=1e-4)
        and found.std() < rest.std()
    )


class MeanAndVariance(nn.Sequential):
    def forward(self, x):
        mean, log_variance = super().forward(x).unbind(1)
        return mean, log_variance.exp()


def test_a_head_for_a_mean_and_a_variance_is_solved_only_given_its_loss():
    model, y = MeanAndVariance(*network(2)), 50 + 3 * Y[:, 0]
    assert "does not pair" in last_line(model, y=y) and model[2].bias.abs().max() < 1
    initialize(model, x=X, y=y, loss=lambda out, y: functional.gaussian_nll_loss(out[0], y, out[1]))
    mean, variance = model(X)
    assert mean.mean().item() == pytest.approx(y.mean().item(), abs=1e-3)
    assert variance.log().mean().item() == pytest.approx(y.var(correction=0).log().item(), abs=1e-3)


def test_ratings_with_one_output_are_numbers():
    assert started(network(), LABELS + 1).mean().item() == pytest.approx(1.4, abs=1e-4)


@pytest.mark.parametrize(
    ("outputs", "y"),
    [(2, 100 + Y), (2, COUNTS.long()), (4, LABELS), (20, LABELS)],
    ids=["two outputs", "two outputs and counts", "an autoencoder", "far too many outputs"],
)
def test_targets_that_do_not_pair_leave_the_usual_output_layer(outputs, y):
    model = stack(4, 32, outputs, nn.Tanh)
    assert "does not pair" in last_line(model, x=DataLoader(TensorDataset(X, y), 32))
    assert not model[2].bias.any() and model[2].weight.abs().max() < 32**-0.5


@pytest.mark.parametrize("beside", ["a name", {"id": 3}, math.nan])
def test_a_loader_may_hold_anything_beside_x(beside):
    model = init(network(), "aligned", DataLoader([(row, beside) for row in X], 32))
    assert flat(model).equal(flat(init(network(), "aligned", X)))


def test_a_sorted_loader_gives_the_mean_of_all_its_rows():
    x = torch.linspace(0, 1, 30_000)[:, None]
    model = init(stack(1, 8, 1, nn.Tanh), "aligned", DataLoader(TensorDataset(x, 100 * x), 5000))
    assert model(x).mean().item() == pytest.approx(50, abs=1.5)


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        ("mae", "Unknown loss 'mae'"),
        (nn.MSELoss, r"MSELoss\(\)"),
        ("cross_entropy", "an output for each class"),
        (nn.BCELoss(), r"loss\(output, y\) fails"),
    ],
)
def test_a_loss_that_cannot_be_used_is_refused(loss, words):
    refused(network(), "aligned", words, x=X, y=Y, loss=loss)


def test_without_targets_an_offset_is_no_fault_and_the_cure_keeps_it():
    model = stack(4, 32, 1, nn.ReLU)
    nn.init.constant_(model[2].bias, 1000)
    assert diagnose(model, X).faults == ()
    nn.init.constant_(model[0].bias, -9)
    assert init(model, diagnose(model, X).cure, X)(X).mean().item() == pytest.approx(1000, abs=1)


def test_compare_hands_on_its_loss_with_run_or_without():
    def run(model, rate, seed):
        return abs(model(X).mean().item() - math.log(COUNTS.mean())) + 1e-9

    settings = {"loss": nn.PoissonNLLLoss(), "seeds": 2, "rates": [1e-9]}
    default, aligned = compare(network, X, COUNTS, run=run, **settings).rows
    assert (default.method, aligned.method) == ("pytorch", "aligned")
    assert aligned.error.value < 1e-4
    _, aligned = compare(network, X, COUNTS, steps=1, device="cpu", **settings).rows
    assert aligned.error.value == pytest.approx(60 - 60 * math.log(60), rel=0.05)


def test_compare_hands_on_the_scaled_targets():
    _, aligned = compare(network, X, 1000 + Y, seeds=2, steps=1, rates=[1e-9], device="cpu").rows
    assert aligned.error.value < 3


@pytest.mark.parametrize("mean", [0.003, 0.02, 0.1, 0.7, 40])
def test_a_relu_head_finds_targets_of_any_size(mean):
    outputs = started(network(1, nn.ReLU()), mean * (1 + Y / 5))
    assert outputs.mean().item() == pytest.approx(mean, rel=0.05)


def ranking_loss(output, y):
    risks = output.view(-1)[y.view(-1).argsort(descending=True)]
    return (risks.logcumsumexp(0) - risks).mean()


@pytest.mark.parametrize(
    ("outputs", "ending", "y", "loss"),
    [
        (1, [nn.Sigmoid()], 500 + Y, None),
        (1, [nn.ReLU()], Y - 30, None),
        (1, [], Y, ranking_loss),
        (2, [nn.Softmax(1)], LABELS.clamp(max=1) * (LABELS == 2), nn.CrossEntropyLoss()),
    ],
    ids=["beyond a sigmoid", "below a relu", "a ranking loss", "two softmaxes"],
)
def test_where_no_constant_is_best_the_usual_start_stays(outputs, ending, y, loss):
    model = network(outputs, *ending)
    assert "no bias gives a best constant" in last_line(model, y=y, loss=loss)
    assert model[2].bias.abs().max() < 1


@pytest.mark.parametrize("size", [1e-3, 0.02, 50])
def test_a_head_for_a_mean_and_a_variance_starts_near_the_constants_loss(size):
    def loss(output, y):
        return -torch.distributions.Normal(output[:, :1], output[:, 1:].exp()).log_prob(y).mean()

    y = size * Y
    best = math.log(y.std(correction=0) * math.sqrt(2 * math.pi * math.e))
    assert loss(started(network(2), y, loss=loss), y) < best + abs(best) / 2


def test_compare_leaves_the_targets_to_a_model_that_scales_its_outputs():
    def scaled():
        return network(2, Apply(lambda t: t * torch.tensor([100, 10]) + torch.tensor([500, 0])))

    y = torch.cat([500 + 100 * Y, 10 * Y], 1)
    result = compare(scaled, X, y, seeds=2, steps=1, rates=[1e-9], device="cpu")
    assert 0.3 < result.rows[1].ratio.value < 3
