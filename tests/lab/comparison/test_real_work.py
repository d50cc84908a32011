"""`compare` with other losses, mini-batches, the caller's own starts, and awkward rows."""

import re

import pytest
import torch
from helpers import Critic, needs_gpu, normal_rows, stack
from sklearn.metrics import accuracy_score, log_loss
from torch import nn

from companion.networks import seeded
from mlpinit_core.internal import distinct_rows
from mlpinit_lab import compare
from mlpinit_lab.comparison.splits import Part, split_at_random

X, Y = normal_rows(300)
CLASSES = X[:, :3].argmax(1)
IS_POSITIVE = X[:, 0] > 0
QUICK = {"methods": ["xavier"], "seeds": 2, "steps": 30, "rates": [0.03]}


def maker(outputs=1, *ending):
    return lambda: stack(4, 16, outputs, nn.Tanh).extend(nn.Sequential(*ending))


def quick(make_model, x=X, y=Y, **changes):
    return compare(make_model, x, y, **QUICK | changes)


@pytest.mark.parametrize("y", [CLASSES, CLASSES.float()[:, None], torch.eye(3)[CLASSES]])
@pytest.mark.parametrize("ending", [[], [nn.Softmax(1)], [nn.LogSoftmax(1)]])
def test_classes_are_scored_alike_however_they_are_coded(y, ending):
    expected = quick(maker(3), y=CLASSES, loss="cross_entropy").rows[0]
    result = quick(maker(3, *ending), y=y, loss="cross_entropy")
    assert result.rows[0].errors == pytest.approx(expected.errors, rel=1e-3)
    assert result.rows[0].accuracy > 0.85 and "accuracy" in str(result)


@pytest.mark.parametrize("ending", [[], [nn.Sigmoid()]])
def test_a_binary_loss_and_accuracy_match_scikit_learn(ending):
    def identity(model):
        model[0].load_state_dict({"weight": torch.eye(1, 4), "bias": torch.zeros(1)})

    tested = []

    def spy(output, y):
        tested.append((output.detach().flatten(), y.flatten()))
        return output.sum()

    noisy = X[:, 0] + X[:, 1] > 0
    untrained = {"methods": [identity], "steps": 0, "y": noisy}
    quick(lambda: nn.Sequential(nn.Linear(4, 1)), loss=spy, **untrained)
    make = lambda: nn.Sequential(nn.Linear(4, 1), *ending)  # noqa: E731
    row = quick(make, loss="binary_cross_entropy", **untrained).rows[1]
    tests = tested[-2:]  # the test rows are scored last, seed by seed
    assert row.errors == pytest.approx([log_loss(y, t.sigmoid()) for t, y in tests], rel=1e-4)
    assert row.accuracy == pytest.approx(sum(accuracy_score(y, t > 0) for t, y in tests) / 2)


def test_labels_under_the_default_loss_get_a_note():
    assert "loss='binary_cross_entropy'" in quick(maker(), y=IS_POSITIVE).notes[0]
    assert quick(maker()).notes == ()


@pytest.mark.parametrize(
    ("outputs", "y", "changes", "words"),
    [
        (3, CLASSES, {}, "loss='cross_entropy'"),
        (3, CLASSES + 1, {"loss": "cross_entropy"}, "labels 0 to 2"),
        (3, Y, {"loss": "cross_entropy"}, "labels 0 to 2"),
        (1, IS_POSITIVE, {"loss": "cross_entropy"}, "loss='binary_cross_entropy'"),
        (1, 2 * IS_POSITIVE - 1, {"loss": "binary_cross_entropy"}, "0 and 1"),
        (1, Y, {"loss": "crossentropy"}, "Did you mean 'cross_entropy'"),
        (1, Y, {"batch_size": 0}, "batch_size"),
        (1, Y, {"methods": {"a": ("normal", {"sdt": 1})}}, "Did you mean 'std'"),
        (1, Y, {"methods": {"a": 3}}, "a name, a pair"),
        (1, Y, {"methods": [lambda model: None, lambda model: None]}, "as a dict"),
    ],
)
def test_a_bad_call_names_its_cause(outputs, y, changes, words):
    with pytest.raises((TypeError, ValueError), match=words):
        quick(maker(outputs), y=y, **changes)


def test_an_own_loss_gets_the_raw_targets_in_the_outputs_shape():
    own = quick(maker(), y=3 * Y, loss=lambda output, y: (output - y) ** 2, standardise=False)
    stock = quick(maker(), y=3 * Y, standardise=False)
    assert own.rows[1].errors == pytest.approx(stock.rows[1].errors, rel=1e-3)


def test_a_loss_below_zero_is_compared_by_differences():
    def shifted(output, y):
        return nn.functional.mse_loss(output, y) - 5

    result = quick(maker(), loss=shifted)
    default, xavier = result.rows
    assert xavier.ratio is None and -5 < xavier.error.value < -4
    assert xavier.difference.value == pytest.approx(xavier.error.value - default.error.value)
    assert result.plot().axes[0].get_xscale() == "linear"


def test_mini_batches_have_their_size_and_cover_the_rows():
    batches = []

    def spy(output, y):
        if output.requires_grad:
            batches.append(y)
        return nn.functional.mse_loss(output, y)

    quick(maker(), loss=spy, batch_size=60, steps=3, methods=[])
    assert [len(batch) for batch in batches] == [60] * 6
    assert len(torch.cat(batches[:3]).unique()) == 180


def test_methods_may_have_options_or_be_the_callers_own():
    def zeros(model):
        for parameter in model.parameters():
            nn.init.zeros_(parameter)

    methods = {"small": ("normal", {"std": 0.01}), "theirs": "mindspore", "$zeros$": zeros}
    result = quick(maker(), methods=methods)
    default, small, theirs, mine = result.rows
    assert [row.method for row in result.rows] == ["pytorch", *methods]
    assert small.errors == theirs.errors and mine.error.value > 1.5 * default.error.value


def test_a_refusal_advises_an_option_that_works():
    refusal = quick(maker(), methods=["paper"]).rows[1].refused
    assert "activation=" in refusal
    assert quick(maker(), methods={"paper": ("paper", {"activation": "sigmoid"})}).rows[1].errors


def test_several_inputs_are_as_the_joined_rows():
    apart = quick(Critic, x={"state": X[:, :3], "action": X[:, 3:]})
    assert apart.rows[1].errors == pytest.approx(quick(maker()).rows[1].errors, rel=1e-3)


def test_a_model_that_no_rule_can_set_is_compared_as_built():
    def make_model():
        return nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(4, 1)))

    result = quick(make_model)
    assert result.rows[0].errors and "parametrized" in result.rows[1].refused
    assert "as built" in result.notes[0]


@pytest.mark.parametrize("ending", [nn.Softplus(), nn.ELU()])
def test_targets_stay_as_they_are_after_any_output_activation(ending):
    untrained = {"y": 100 + Y, "steps": 0}
    assert quick(maker(1, ending), **untrained).rows[0].error.value == pytest.approx(1e4, rel=0.05)
    assert quick(maker(), **untrained).rows[0].error.value < 3


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"y": torch.ones(300)}, "y is constant"),
        ({"rates": [0, 1e30]}, "Every run diverged"),
        ({"rates": [1e5]}, "Every run diverged"),
    ],
)
def test_a_comparison_that_cannot_rank_says_why(changes, words):
    assert quick(maker(), **changes).summary.startswith(words)


def test_the_summary_says_when_the_seeds_are_too_few():
    assert quick(maker()).summary.endswith("2 seeds are too few to tell for: xavier.")
    settled = quick(maker(), y=torch.randn(300), methods=["mindspore"], seeds=8)
    assert "too few" not in settled.summary


def test_duplicate_rows_stay_on_one_side():
    x, y = X[:50].repeat(3, 1), Y[:50].repeat(3)
    split = split_at_random(Part(x, y), distinct_rows([x, y])[1], seeded(0))
    assert [len(part.y) for part in split] == [90, 30, 30]
    assert [len(part.y.unique()) for part in split] == [30, 10, 10]


def test_repeated_noise_cannot_be_learned():
    x, y = X[:50].repeat(5, 1), torch.randn(50).repeat(5)
    result = quick(maker(), x=x, y=y, steps=300)
    assert result.rows[0].error.value > 0.5 and "200 rows are duplicates" in result.notes[0]


def with_dropout():
    return stack(4, 16, 1, nn.Tanh).insert(2, nn.Dropout())


def test_a_plain_loop_is_seeded_whatever_the_default_device():
    expected = quick(with_dropout, device="cpu")
    state = torch.manual_seed(1).get_state()
    with torch.device("meta"):
        assert quick(with_dropout, device="cpu") == expected
    assert torch.get_rng_state().equal(state)


@needs_gpu
def test_dropout_on_a_gpu_is_seeded_and_leaves_the_callers_state():
    expected = quick(with_dropout, device="cuda").rows[0].errors
    torch.cuda.manual_seed(1)
    state = torch.cuda.get_rng_state()
    assert quick(with_dropout, device="cuda").rows[0].errors == pytest.approx(expected, rel=1e-4)
    assert torch.cuda.get_rng_state().equal(state)


def test_a_regression_is_shown_beside_guessing_the_mean_in_its_own_units():
    def make_model():
        return nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1), nn.Sigmoid())

    noise = torch.rand(2000, 3, generator=torch.Generator().manual_seed(0))
    result = compare(make_model, noise[:, :2], noise[:, 2], [], seeds=2, steps=2)
    guess = re.search(r"Guessing the mean gives a test error of (.*)\.", str(result))[1]
    assert float(guess) == pytest.approx(1 / 12, rel=0.1)
