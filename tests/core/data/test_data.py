"""Rows as people hold them."""

import contextlib
import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import OURS, every_method, flat, init, refused, rows
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from companion.networks import mlp, seeded
from mlpinit_core import METHODS, initialize

X, Y = rows(40)
WHOLE = (100 * X).long()
RAW = X * torch.tensor([10, 1e3, 1e-3]) + torch.tensor([10, -5e3, 0])


def weights(method, x, y=Y, inputs=3):
    return flat(init(mlp([inputs, 6, 1]).double(), method, x, y))


@pytest.mark.parametrize("method", ["hyperplane", "anchored", "aligned", "halawa"])
def test_every_container_gives_the_same_weights(method):
    """These read the box, the rows, any targets and required targets. One reader serves all."""
    array, expected = WHOLE.numpy(), weights(method, WHOLE.double())
    frame = pd.DataFrame(array, index=range(40, 0, -1))
    forms = [
        WHOLE,
        WHOLE.float().requires_grad_(),
        np.broadcast_to(array, array.shape),
        array[::-1].copy()[::-1],
    ]
    forms += [
        array.astype(">u2"),
        np.asfortranarray(array),
        array.tolist(),
        list(WHOLE),
        frame,
        frame.astype({0: "Int64", 1: "Float32"}),
    ]
    assert all(weights(method, x).equal(expected) for x in forms)
    assert all(
        weights(method, WHOLE, y).equal(expected) for y in [Y[:, 0], pd.Series(Y[:, 0]), Y.tolist()]
    )
    assert weights(method, DataLoader(TensorDataset(WHOLE, Y), batch_size=7), None).equal(expected)


def test_a_loader_of_inputs_alone_and_boolean_columns():
    assert weights("anchored", DataLoader(X, batch_size=7), None).equal(weights("anchored", X))
    frame = pd.DataFrame(
        {
            "a": X[:, 0],
            "b": (X[:, 1] > 0.5).numpy(),
            "c": pd.array((X[:, 2] > 0.5).numpy(), "boolean"),
        }
    )
    assert weights("anchored", frame).equal(weights("anchored", frame.to_numpy(float)))


@every_method
@pytest.mark.usefixtures("short_fits")
def test_a_vector_is_read_as_rows(method):
    assert weights(method, X[:, 0], Y[:, 0], inputs=1).equal(weights(method, X[:, :1], Y, inputs=1))


@every_method
@pytest.mark.usefixtures("short_fits")
def test_sequences_and_images_reach_the_model_in_their_own_shape(method):
    expected = weights(method, X)
    assert weights(method, X.view(10, 4, 3), Y.view(10, 4, 1)).equal(expected)
    model = nn.Sequential(nn.Flatten(), *mlp([3, 6, 1])).double()
    assert flat(init(model, method, X.view(40, 1, 3, 1), Y)).equal(expected)


@pytest.mark.parametrize("method", OURS)
@pytest.mark.parametrize("seed", range(3))
def test_raw_units_give_the_same_preactivations_and_a_warning(method, seed, monkeypatch):
    # In a long training, rounding moves the weights along a valley where the outputs are the same.
    monkeypatch.setattr("mlpinit_lab.fitting.search.STEPS_PER_START", 24)
    model, usual = mlp([3, 6, 1]).double(), init(mlp([3, 6, 1]).double(), method, X, Y, seed)
    assert "normalised" in str(initialize(model, method, x=RAW, y=Y, generator=seeded(seed)))
    torch.testing.assert_close(model[0](RAW), usual[0](X), rtol=1e-5, atol=1e-5)
    assert "normalised" not in str(initialize(model, method, x=X, y=Y))


@pytest.mark.parametrize("seed", range(3))
def test_raw_units_give_the_same_outputs_after_a_whole_fit(seed):
    raw, usual = (init(mlp([3, 6, 1]).double(), "fitted", x, Y, seed)(x) for x in (RAW, X))
    torch.testing.assert_close(raw, usual, rtol=0, atol=1e-5)


@every_method
@pytest.mark.filterwarnings("ignore:.*pole")
@pytest.mark.usefixtures("short_fits")
def test_awkward_rows_give_finite_weights(method):
    constant = torch.cat([X[:, :2], torch.full_like(Y, 0.1)], 1)
    one_hot = torch.eye(3)[torch.arange(40) % 3]
    for x, y in [
        (constant, Y),
        (X[:4].repeat(10, 1), Y),
        (one_hot, Y),
        (X, torch.full_like(Y, 7)),
        (X[:2], Y[:2]),
    ]:
        assert flat(init(mlp([3, 9, 9, 1]), method, x, y)).isfinite().all()


@pytest.mark.parametrize("method", OURS)
def test_a_column_constant_up_to_rounding_gets_no_weight(method):
    x = torch.cat(
        [X[:, :2], torch.tensor([[0.3], [0.1 + 0.2]], dtype=torch.float64).repeat(20, 1)], 1
    )
    assert not init(mlp([3, 6, 1]), method, x, Y)[0].weight[:, 2].any()


def spoiled(value):
    x = X.clone()
    x[5, 1] = value
    return x


@every_method
def test_bad_rows_are_refused(method):
    frame = pd.DataFrame(X.numpy(), columns=["a", "b", "c"])
    cases = [
        (spoiled(torch.nan), Y, "row 5, column 1"),
        (spoiled(-torch.inf).numpy(), Y, "infinity"),
        (X, Y / 0, "in y"),
        (X[:0], Y[:0], "no rows"),
        (X[:1].repeat(40, 1), Y, "equal"),
        (X[:2].repeat(40, 1, 1), Y, "equal"),
        (X[:, :2], Y, "'0' takes 3 columns"),
        (X, Y[:-1], "40 rows but y has 39"),
        ([[1, 2, 3], [1, 2]], Y[:2], "differ in length"),
        ({"a": X[:, :2], "b": X[:, :1]}, Y, "not dict"),
        ({1, 2}, Y, "real numbers"),
        (np.ma.masked_greater(X.numpy(), 0.9), Y, "masked"),
        (frame.assign(b="1,5"), Y, "'b'"),
        (frame.assign(c=pd.Timestamp("2020-01-01")), Y, "'c'"),
        (frame.assign(a=pd.array([None, *range(39)], "Int64")), Y, "'a'"),
        (DataLoader(X.tolist(), batch_size=8), None, "columns"),
        (TensorDataset(X, Y), None, "DataLoader"),
        (DataLoader(X[:0], batch_size=2), None, "no rows"),
    ]
    for x, y, words in cases:
        refused(mlp([3, 6, 1]), method, words, x=x, y=y)


@pytest.mark.parametrize("method", [name for name in METHODS if METHODS[name].needs_x])
def test_missing_data_is_refused(method):
    refused(mlp([3, 6, 1]), method, "x=")
    if METHODS[method].needs_y:
        refused(mlp([3, 6, 1]), method, "y=", x=X)


def test_a_method_that_does_not_use_y_takes_class_names_but_not_y_alone():
    assert weights("anchored", X, ["a", "b"] * 20).equal(weights("anchored", X, None))
    refused(mlp([3, 6, 1]), "he", "y was given without its inputs", y=Y)


def test_a_long_array_is_sampled_throughout_and_checked_whole():
    x, model = np.linspace(0, 1, 1_000_000), mlp([1, 200, 1]).double()
    assert "Sampled 10,000 of the 1,000,000" in str(
        initialize(model, "anchored", x=x, generator=seeded(0))
    )
    assert (-model[0].bias / model[0].weight[:, 0]).max() > 0.9
    assert weights("anchored", pd.Series(x), None, inputs=1).equal(
        weights("anchored", x, None, inputs=1)
    )
    x[-1] = np.nan
    refused(model, "anchored", "NaN", x=x)


def test_an_endless_loader_is_read_only_so_far():
    served = itertools.count()

    class Endless(IterableDataset):
        def __iter__(self):
            return (torch.rand(3) for _ in served)

    assert "10,000 of 300,000" in str(
        initialize(mlp([3, 6, 1]), "anchored", x=DataLoader(Endless(), batch_size=500))
    )
    assert next(served) == 300_000


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    method=st.sampled_from(list(METHODS)),
    widths=st.lists(st.integers(1, 9), min_size=2, max_size=5),
    activation=st.sampled_from(["sigmoid", "tanh", "relu"]),
    dtype=st.sampled_from([torch.float16, torch.bfloat16, torch.float32, torch.float64]),
    count=st.integers(1, 30),
    scale=st.sampled_from([1e-200, 1e-6, 1, 1, 1, 1e6, 1e200]),
    offset=st.sampled_from([0, 0, -3, 1e9]),
    levels=st.sampled_from([1, 3, 1000]),
)
@pytest.mark.filterwarnings("ignore:.*pole")
@pytest.mark.usefixtures("short_fits")
def test_weights_are_finite_or_the_model_is_unchanged(
    method, widths, activation, dtype, count, scale, offset, levels
):
    x, y = (
        (rows(count, n, seed=n)[0] * levels).round() / levels * scale + offset
        for n in (widths[0], widths[-1])
    )
    model = mlp(widths, activation).to(dtype)
    before, report = flat(model), None
    with contextlib.suppress(ValueError):
        report = initialize(model, method, x=x, y=y, generator=seeded(0))
    assert flat(model).isfinite().all() and flat(model).equal(before) == (report is None)
