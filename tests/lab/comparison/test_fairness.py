"""`compare` gives the same answer however a start, a column or a loss is written."""

import math

import numpy as np
import pytest
import torch
from helpers import Apply, needs_gpu, rows, stack
from scipy.stats import ttest_1samp
from sklearn.datasets import load_wine
from torch import nn

from mlpinit_core import initialize
from mlpinit_lab import compare
from mlpinit_lab.comparison import tuning

X, Y = rows(200, 2, dtype=torch.float32)
QUICK = {"seeds": 2, "steps": 30, "rates": [0.03]}


def make_model():
    return stack(2, 32, 1, nn.Tanh)


def test_a_classifier_that_gets_every_row_right_is_compared_by_plain_means():
    x, y = load_wine(return_X_y=True)
    settings = {"loss": "cross_entropy", "search": True, "steps": 100}
    result = compare(lambda: stack(13, 16, 3, nn.ReLU), x, y, ["he"], **settings)
    default, he = result.rows
    assert min(default.errors + he.errors) < 0.01
    assert he.error.value == pytest.approx(np.mean(he.errors)) and he.error.low >= 0
    assert he.difference.value == pytest.approx(he.error.value - default.error.value)


def test_an_error_rate_of_zero_is_compared_by_plain_means():
    (row,) = compare(make_model, X, methods=[], run=lambda model, rate, seed: seed / 10).rows
    assert row.error.value == pytest.approx(0.2) and row.ratio is None


def test_a_start_gets_the_training_rows_as_the_network_will():
    given = []
    starts = {
        "named": lambda model, x, y: given.append((x, y)),
        "swapped": lambda model, y, x: given.append((x, y)),
        "in order": lambda model, inputs, targets: given.append((inputs, targets)),
    }
    compare(make_model, 1000 + 50 * X, 300 + Y, starts, **QUICK)
    x, y = given[0]
    torch.testing.assert_close(given[::2], [(x, y)] * 3)
    assert (x.shape, y.shape, x.dtype) == ((120, 2), (120, 1), torch.float32)
    assert torch.cat([x, y], 1).mean(0) == pytest.approx(0, abs=1e-4)
    assert torch.cat([x, y], 1).std(0) == pytest.approx(1, abs=0.01)


def test_a_method_does_as_well_given_as_a_function():
    methods = {"name": "anchored", "function": lambda model, x: initialize(model, "anchored", x=x)}
    result = compare(make_model, 1000 + 50 * X, Y, methods, seeds=5, steps=200, rates=[0.03])
    _, name, function = result.rows
    assert 1 / 2 < function.error.value / name.error.value < 2


RAW = {
    "offset": (1000 + 50 * X, Y),
    "large": (1000 * X - 500, Y),
    "small": (X / 1000, Y),
    "unlike": ((X - 0.5) * torch.tensor([3, 300]), Y),
}


@pytest.mark.parametrize("units", [*RAW, "targets"])
def test_a_start_that_was_made_for_the_raw_rows_is_refused(units):
    x, y = RAW.get(units, (3.5 * (X - 0.5), 1000 + Y))
    method = "aligned" if units == "targets" else "anchored"
    start = {"mine": lambda model: initialize(model, method, x=x, y=y)}
    with pytest.raises(ValueError, match=r"start\(model, x, y\)"):
        compare(make_model, x, y, start, **QUICK)
    assert compare(make_model, x, y, start, standardise=False, **QUICK).rows[1].errors


@pytest.mark.parametrize("units", RAW)
def test_a_start_that_ignores_the_rows_is_not(units):
    names = ["xavier", "he", "normal", "hyperplane"]
    starts = {name: lambda model, name=name: initialize(model, name) for name in names}
    result = compare(make_model, *RAW[units], starts | {"as built": lambda model: None}, **QUICK)
    assert all(row.errors for row in result.rows)


class Joined(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = make_model()

    def forward(self, size, year):
        return self.net(torch.cat([size, year], 1))


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.size, self.year, self.head = nn.Linear(1, 8), nn.Linear(1, 8), nn.Linear(8, 1)
        self.kind = nn.Embedding(5, 8)

    def forward(self, size, year, kind, mask):
        return self.head((self.size(size) * mask + self.year(year) + self.kind(kind.long())).tanh())


YEARS = (1990 + 30 * X[:, 1:]).long()
KINDS = torch.arange(200) % 5


@pytest.mark.parametrize(("make", "others"), [(Joined, ()), (Branches, (KINDS, X[:, :1] > 0.1))])
def test_whole_numbers_are_scaled_as_floats_are_but_indices_and_masks_never(make, others):
    given = []
    methods = {"spy": lambda model, x: given.append(x)}
    arrays = (X[:, :1], YEARS, *others)
    whole = compare(make, arrays, Y, methods, **QUICK)
    floats = compare(make, tuple(each.float() for each in arrays), Y, methods, **QUICK)
    assert whole.rows == floats.rows
    for _, years, *rest in given:
        assert years.std() == pytest.approx(1, abs=0.01)
        assert [len(each.long().unique()) for each in rest] == [5, 2][: len(rest)]
        assert all(each.min() == 0 for each in rest)


@pytest.mark.parametrize(
    "own",
    [
        torch.log,
        lambda x: (x - 550) / 29,
        lambda x: nn.functional.one_hot(x.long() % 2).mean(1, dtype=x.dtype),
    ],
    ids=["a logarithm", "a scaling", "classes"],
)
def test_inputs_that_the_model_prepares_itself_are_left_to_it(own):
    def make():
        return make_model().insert(0, Apply(own))

    x, y = 500 + 100 * X, (Y - Y.mean()) / Y.std()
    given = []
    result = compare(make, x, y, {"spy": lambda model, x: given.append(x)}, **QUICK)
    assert given[0].min() >= 500 and "Not standardised" in result.notes[0]


def test_a_note_says_when_the_best_rate_is_the_last_that_was_tried():
    result = compare(make_model, X, methods=[], run=lambda model, rate, seed: 1 / (1 + rate))
    assert result.rows[0].rate == 30 and "highest one tried for: pytorch" in result.notes[-1]


def test_intervals_of_ones_own_training_are_plain_t_intervals():
    def run(model, rate, seed):
        return model[0].weight.abs().max().item()

    default, he = compare(make_model, X, methods=["he"], run=run, seeds=10, rates=[0.1]).rows
    logs = np.log(np.divide(he.errors, default.errors))
    expected = np.exp(ttest_1samp(logs, 0).confidence_interval())
    assert (he.ratio.low, he.ratio.high) == pytest.approx(expected)


def test_the_default_rates_extend_themselves_and_given_ones_do_not():
    def run(model, rate, seed):
        return 0.01 + math.log(rate / 3) ** 2 if rate else 100

    assert compare(make_model, X, methods=[], run=run, seeds=2).rows[0].rate == 3
    assert compare(make_model, X, methods=[], run=run, seeds=2, rates=[0.1]).rows[0].rate == 0.1
    (row,) = compare(
        lambda: nn.Sequential(nn.Linear(2, 1)),
        X,
        100 * X[:, 0],
        [],
        seeds=2,
        steps=100,
        standardise=False,
    ).rows
    assert row.rate > 0.3


def test_outcomes_at_one_input_are_observations_and_near_copies_are_copies():
    groups = torch.stack([torch.arange(200) % 4, torch.arange(200) % 5], 1).float()
    assert (
        compare(make_model, groups, X[:, 0].round(), [], loss="binary_cross_entropy", **QUICK).notes
        == ()
    )
    x, y = (torch.cat([each, each.round(decimals=4)]) for each in (X, Y))
    assert "200 rows are duplicates" in compare(make_model, x, y, [], **QUICK).notes[0]


class Shifted(nn.Sequential):
    def __init__(self):
        super().__init__(*stack(2, 8, 2, nn.Tanh))
        self.shift = torch.tensor([0.1, 0.2])

    def forward(self, x):
        return super().forward(x + self.shift)


WEIGHTED = {"loss": nn.CrossEntropyLoss(torch.tensor([1.0, 3.0])), **QUICK}


def test_what_cannot_be_batched_stays_on_the_cpu(monkeypatch):
    monkeypatch.setattr(tuning, "pick_device", lambda _: torch.device("meta"))
    assert compare(Shifted, X, X[:, 0].round().long(), [], **WEIGHTED).rows[0].error.value < 0.5


@needs_gpu
def test_a_loss_and_a_model_with_tensors_of_their_own_train_on_a_gpu():
    on_cpu, on_gpu = (
        compare(Shifted, X, X[:, 0].round().long(), [], device=device, **WEIGHTED).rows[0].errors
        for device in ("cpu", "cuda")
    )
    assert on_gpu == pytest.approx(on_cpu, rel=0.01)
