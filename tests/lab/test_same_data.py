"""Every public call takes and refuses the same data."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import flat, normal_rows, stack
from torch import nn

from mlpinit_core import initialize
from mlpinit_lab import FittedMLPRegressor, compare, fit, train

pytestmark = pytest.mark.usefixtures("short_fits")

X, Y = (each.double().numpy() for each in normal_rows(30))


def net(outputs=1):
    torch.manual_seed(0)
    return stack(4, 4, outputs, nn.Tanh)


def weights_after(call):
    def result(x, y):
        model = net()
        call(model, x, y)
        return flat(model).tolist()

    return result


CALLS = {
    "initialize": weights_after(lambda model, x, y: initialize(model, "aligned", x=x, y=y)),
    "fit": weights_after(fit),
    "train": weights_after(lambda model, x, y: train([model], x, y, steps=3)),
    "compare": lambda x, y: compare(net, x, y, [], seeds=2, steps=3, rates=[0.1]).rows,
    "estimator": lambda x, y: [*FittedMLPRegressor((4,), random_state=0).fit(x, y).predict(x)],
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@every_call
def test_masked_values_are_refused(call):
    with pytest.raises(ValueError, match=r"[xX] has masked values"):
        call(np.ma.masked_greater(X, 1), Y)
    with pytest.raises(ValueError, match="y has masked values"):
        call(X, np.ma.masked_greater(Y, 1))


@every_call
def test_a_shuffled_index_is_refused(call):
    with pytest.raises(ValueError, match=r"pass y.loc\[[xX].index\]"):
        call(pd.DataFrame(X), pd.Series(Y).sample(frac=1, random_state=0))


@every_call
def test_tables_that_lost_different_rows_are_refused(call):
    with pytest.raises(ValueError, match="another order"):
        call(pd.DataFrame(X).drop(3), pd.Series(Y).drop(20))


@every_call
def test_bool_and_nullable_columns_are_numbers(call):
    frame = pd.DataFrame({"a": X[:, 0] > 0, "b": X[:, 1].round(), "c": X[:, 2], "d": X[:, 3] > 1})
    held = frame.astype({"b": "Int64", "c": "Float64", "d": "boolean"})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert call(held, pd.Series(Y, dtype="Float64")) == call(frame.to_numpy(float), Y)
    held.loc[3, "b"] = pd.NA
    with pytest.raises(ValueError, match="NaN"):
        call(held, Y)


@pytest.mark.parametrize(
    ("hold", "order"),
    [
        (list, ["no", "yes"]),
        (pd.DataFrame, ["no", "yes"]),
        (lambda labels: pd.Series(pd.Categorical(labels, ["yes", "no"])), ["yes", "no"]),
    ],
)
def test_compare_takes_class_names_and_gives_their_order(hold, order):
    labels = np.where(Y > 0, "yes", "no").tolist()
    settings = {"methods": [], "seeds": 2, "steps": 3, "rates": [0.1], "loss": "cross_entropy"}
    named = compare(lambda: net(2), X, hold(labels), **settings)
    numbered = compare(lambda: net(2), X, [order.index(each) for each in labels], **settings)
    assert named.rows == numbered.rows and str(order) in named.notes[0]
    with pytest.raises(TypeError, match="loss='cross_entropy'"):
        compare(net, X, hold(labels))


@pytest.mark.parametrize(
    "call",
    [
        lambda: train([net()], X, Y, steps=10**9),
        lambda: compare(net, X, Y, steps=10**9),
        lambda: compare(net, X, Y, seeds=10**6),
    ],
)
def test_an_absurd_size_is_refused_with_the_limit(call):
    with pytest.raises(ValueError, match=r"The limit is [\d,]+"):
        call()
