"""Calls of several arguments, and rows in awkward forms."""

import pandas as pd
import pytest
import torch
from helpers import OURS, Critic, flat, init, normal_rows, refused, stack
from scipy import sparse
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from mlpinit_core import diagnose, initialize

X, Y = normal_rows(60)
STATE, ACTION = X[:, :3], X[:, 3:]


def weights(x, method="anchored", y=None):
    return flat(init(stack(4, 16, 1, nn.Tanh), method, x, y))


def loader(items):
    return DataLoader(items, batch_size=7)


@pytest.mark.parametrize(
    "x",
    [
        (STATE, ACTION),
        [STATE.numpy(), pd.DataFrame(ACTION.numpy())],
        {"action": ACTION, "state": STATE},
        loader(TensorDataset(STATE, ACTION)),
        loader(TensorDataset(STATE, ACTION, Y)),
        loader([((s, a), y) for s, a, y in zip(STATE, ACTION, Y, strict=True)]),
        loader([{"state": s, "action": a, "id": "k"} for s, a in zip(STATE, ACTION, strict=True)]),
    ],
)
def test_several_inputs_give_the_weights_of_the_joined_rows(x):
    model = init(Critic(), "anchored", x)
    assert flat(model).equal(weights(X))
    assert diagnose(model, x).layers == diagnose(model, (STATE, ACTION)).layers


def test_a_loader_of_several_inputs_carries_the_targets_after_them():
    model = init(Critic(), "halawa", loader(TensorDataset(STATE, ACTION, Y)))
    assert flat(model).equal(weights(X, "halawa", Y))


def test_several_long_inputs_are_sampled_row_for_row():
    class Checks(Critic):
        def forward(self, state, action):
            assert state[:, :1].equal(action)
            return super().forward(state, action)

    state = torch.rand(30_000, 3)
    assert "Sampled 10,000" in str(initialize(Checks(), x=(state, state[:, :1])))


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (X, "needs state, action.*tuple"),
        ({"state": STATE}, "lacks 'action'"),
        ({"state": STATE, "action": ACTION, "reward": Y}, "has 'reward'"),
        ((STATE, ACTION[:-1]), r"\(60, 3\) and \(59, 1\)"),
        ((STATE, ACTION / 0), r"infinity in x\[1\]"),
    ],
)
def test_inputs_that_do_not_suit_forward_are_refused(x, words):
    refused(Critic(), "anchored", words, x=x)


class TakesADict(Critic):
    def forward(self, observation):
        return super().forward(**observation)


class Masked(Critic):
    def forward(self, x, mask=None, scale=1.0):
        return self.net(scale * x[~mask])


def test_for_one_argument_a_tuple_is_rows_and_a_dict_is_that_argument():
    assert weights(tuple(X)).equal(weights(X))
    model = init(TakesADict(), "anchored", {"state": STATE, "action": ACTION})
    assert flat(model).equal(weights(X))


@pytest.mark.parametrize("x", [(X, Y > 0), {"x": X / 2, "mask": Y > 0, "scale": 2}])
def test_optional_arguments_may_be_masks_and_numbers(x):
    assert flat(init(Masked(), "anchored", x)).equal(weights(X[Y <= 0]))


def test_a_graph_is_run_whole():
    class Graph(Critic):
        def forward(self, nodes, edges):
            return self.net(nodes.index_add(0, edges[0], nodes[edges[1]]))

    edges = torch.randint(60, (2, 200))
    expected = weights(X.double().index_add(0, edges[0], X.double()[edges[1]]))
    assert flat(init(Graph(), "anchored", (X, edges))).equal(expected)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("count", [60, 12_000])
@pytest.mark.parametrize(
    "convert",
    [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, sparse.coo_matrix, sparse.csc_array],
)
def test_sparse_rows_are_as_the_dense_ones(convert, count):
    x = normal_rows(count)[0].relu()
    assert weights(convert(x)).equal(weights(x))
    x[3, 1] = torch.nan
    refused(stack(4, 8, 1, nn.Tanh), "anchored", "NaN", x=convert(x))


@pytest.mark.parametrize("method", OURS)
@pytest.mark.parametrize(
    "convert",
    [torch.clone, torch.Tensor.double, lambda x: pd.DataFrame(x.numpy()).astype({0: float})],
)
def test_a_float32_column_that_differs_in_its_last_bit_is_constant(method, convert):
    x = X.clone()
    x[:, 3] = 0.3
    x[::2, 3] = torch.nextafter(x[0, 3], torch.tensor(1.0))
    assert not init(stack(4, 8, 1, nn.Tanh), method, convert(x), Y)[0].weight[:, 3].any()


def test_large_whole_numbers_that_differ_by_little_still_vary():
    x = X.double()
    x[:, 3] = 1e7 + torch.arange(60) % 3
    assert init(stack(4, 8, 1, nn.Tanh).double(), "anchored", x)[0].weight[:, 3].all()


@pytest.mark.parametrize("index", [range(60), range(100, 160)])
def test_an_equal_or_unrelated_index_is_paired_by_position(index):
    y = pd.Series(Y.numpy(), index=index)
    assert weights(pd.DataFrame(X.numpy()), "halawa", y).equal(weights(X, "halawa", Y))


def test_a_loader_with_two_candidates_for_the_target_is_refused():
    with pytest.raises(ValueError, match="any of them may be the target"):
        weights(loader(TensorDataset(X, -Y, Y**2)), "fitted")


def test_one_argument_may_be_a_tuple_of_unlike_arrays():
    class TakesAPair(Critic):
        def forward(self, pair):
            return super().forward(*pair)

    assert flat(init(TakesAPair(), "anchored", (STATE, ACTION))).equal(weights(X))


def test_an_optional_argument_may_have_the_first_ones_shape():
    class Conditioned(Critic):
        def forward(self, x, context=None):
            return super().forward(x, context)

    assert flat(init(Conditioned(), "anchored", X.chunk(2, 1))).equal(weights(X))
