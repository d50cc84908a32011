import joblib
import pytest
import torch
from helpers import HeadFirst, rows

from companion.networks import mlp, seeded_mlp
from mlpinit_lab import compare
from mlpinit_lab.comparison.splits import Part, Split
from mlpinit_lab.comparison.trainers import error
from mlpinit_lab.comparison.tuning import tune

X, Y = rows(200)
QUICK = {"seeds": 4, "steps": 40, "rates": [0, 0.01, 0.1]}


def test_a_real_winner_is_named_and_a_refusal_explained():
    state = torch.get_rng_state()
    result = compare(lambda: mlp([3, 20, 1], "tanh"), X, Y, ["fitted", "paper"], **QUICK)
    default, fitted, paper = result.rows
    assert (
        result.summary == "Better than the default: fitted."
        and fitted.error.high < default.error.low
    )
    assert "only for sigmoid" in paper.refused and paper.refused in str(result)
    assert torch.get_rng_state().equal(state)
    assert [label.get_text() for label in result.plot().axes[0].get_yticklabels()] == [
        "pytorch",
        "fitted",
        "paper (refused)",
    ]


def test_noise_seldom_has_a_winner():
    """At a false-alarm rate of 5%, four or more alarms in 20 tables have a chance below 2%."""
    noises = [rows(200, 1, seed=seed)[0][:, 0] for seed in range(1, 21)]
    with joblib.parallel_config(n_jobs=1):
        results = [
            compare(lambda: mlp([3, 8, 1]), X, y, ["xavier", "anchored"], **QUICK) for y in noises
        ]
    assert (
        sum(result.summary.startswith("No method is distinguishable") for result in results) >= 17
    )


def test_the_plain_loop_agrees_with_the_batched_one():
    makers = [lambda: mlp([3, 8, 1]).double(), lambda: HeadFirst().double()]
    batched, plain = (compare(make, X, Y, ["anchored"], **QUICK).rows[1].errors for make in makers)
    assert plain == pytest.approx(batched, rel=1e-6)


def test_the_rate_is_chosen_on_the_validation_rows_and_divergence_is_counted():
    model, x = seeded_mlp([3, 8, 1], "pytorch", 0), X.float()
    learned, untrained = Part(x, Y.float() + 5), Part(x, model(x).detach())
    (outcome,) = tune(
        [(model, Split(learned, untrained, learned))], [0, 0.1, 1e30], 40, torch.device("cpu")
    )
    assert (outcome.rate, outcome.test, outcome.diverged) == (0, error(model, learned), 1)


def test_targets_stay_in_the_range_of_an_output_activation():
    result = compare(lambda: mlp([3, 8, 1]).append(torch.nn.Sigmoid()), X, X[:, 0], [], **QUICK)
    assert result.rows[0].error.value < 0.1 * X[:, 0].var()


SHARED = mlp([3, 4, 1])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"make_model": SHARED}, "function"),
        ({"make_model": lambda: SHARED}, "new model"),
        ({"make_model": lambda: mlp([3, 4, 5]), "methods": []}, "regression"),
        ({"methods": ["anchord"]}, "Did you mean"),
        ({"make_model": lambda: mlp([3, 4, 1]).half()}, "float32"),
        ({"seeds": 1}, "2 seeds"),
        ({"x": X[:5], "y": Y[:5]}, "10 rows"),
        ({"x": X[:, :2]}, "3 columns"),
    ],
)
def test_bad_calls_are_refused(changes, words):
    with pytest.raises((TypeError, ValueError), match=words):
        compare(**{"make_model": lambda: mlp([3, 4, 1]), "x": X, "y": Y} | changes)


def test_any_method_or_label_can_be_the_baseline_and_the_frame_holds_every_seed():
    def race(baseline):
        methods = {"mine": ("normal", {"std": 3.0}), "he": "he"}
        return compare(lambda: mlp([3, 8, 1]), X, Y, methods, baseline=baseline, **QUICK)

    assert [row.method for row in race("paper").rows] == ["paper", "mine", "he"]
    result = race("he")
    errors = result.to_frame().pivot(index="seed", columns="method", values="error")
    assert errors.shape == (4, 2) and set(result.to_frame()["rate"]) <= set(QUICK["rates"])
    expected = (errors["mine"] / errors["he"]).prod() ** (1 / 4)
    assert [row.ratio.value for row in result.rows] == pytest.approx([1, expected])
    assert "over he" in str(result) and "default" not in str(result)


@pytest.mark.parametrize(("baseline", "words"), [("papr", "'paper'"), ("paper", "cannot run")])
def test_a_baseline_that_is_unknown_or_refuses_is_an_error(baseline, words):
    with pytest.raises(ValueError, match=words):
        compare(lambda: mlp([3, 8, 1], "tanh"), X, Y, baseline=baseline, **QUICK)
