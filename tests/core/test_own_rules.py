"""A rule is a plain function, whether it is ours or the caller's."""

from functools import partial

import numpy as np
import pytest
import torch
from helpers import flat, init, refused, rows, stack
from torch import nn

from mlpinit_core import initialize, rules, survey
from mlpinit_lab import compare

X, Y = rows()


def net(activation=nn.Tanh):
    return stack(3, 8, 8, 1, activation).double()


@pytest.mark.parametrize(
    "rule", [rules.anchored, rules.hyperplane, survey.nguyen_widrow, survey.mittal, survey.halawa]
)
def test_one_of_our_rules_gives_what_its_name_gives(rule):
    assert flat(init(net(), rule, X, Y)).equal(flat(init(net(), rule.__name__, X, Y)))


def test_a_rule_gets_what_it_names_and_sets_the_layers_with_an_activation():
    seen = []

    def mine(units, x, y, inputs, slope=1.0):
        seen.append((inputs, x, y))
        return np.full((units, inputs), slope), torch.zeros(units)

    model = net(nn.ReLU)
    report = initialize(model, mine, x=X, y=Y, slope=0.5)
    assert [layer.rule for layer in report.layers] == ["mine", "mine", "pytorch"]
    torch.testing.assert_close(seen, [(3, X, Y), (8, X.sum(1, True).expand(-1, 8) / 2, Y)])
    assert model[4].weight.abs().max() < 8**-0.5


def careless(x, units):
    """It names no dtype, draws from the global generator, and changes its rows."""
    weight = torch.randn(units, x.shape[1])
    return weight, -weight @ x.add_(1).mean(0)


def test_a_rule_that_uses_the_global_generator_still_follows_the_seed():
    first, again, other = (init(stack(3, 3, 3, 1, nn.Tanh), careless, X, seed=s) for s in (0, 0, 1))
    assert flat(first).equal(flat(again)) and not first[0].weight.equal(other[0].weight)
    assert not first[0].weight.equal(first[2].weight)
    assert first[0](X.float() + 1).mean(0).abs().max() < 1e-5 and X.equal(rows()[0])


def test_a_rule_may_fill_its_tensors_in_place():
    def filled(inputs, units):
        weight = torch.from_numpy(np.zeros((units, inputs), "float32"))
        return nn.init.constant_(weight, 2) + torch.Tensor(units, inputs).fill_(1), None

    model = init(net(), filled, X)
    assert (model[0].weight == 3).all() and not model[0].bias.any()
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize("name", ["pytorch", "paper_data", "siren"])
def test_a_rules_name_does_not_change_how_it_is_treated(name):
    def rule(inputs, units):
        return torch.full((units, inputs), 99.0), torch.ones(units)

    rule.__name__ = name
    assert initialize(net(), rule).notes == ()
    refused(nn.Sequential(nn.Linear(3, 8, bias=False), nn.Tanh()), rule, "has no bias")


def test_a_partial_keeps_its_arguments():
    model = init(net(), partial(rules.anchored, deviation=3.0), X)
    assert model[0](X).square().mean(0).sqrt().detach() == pytest.approx(3)


@pytest.mark.parametrize(
    ("rule", "arguments", "cause"),
    [
        (lambda unit: None, {}, "asks for 'unit'. Pass unit= .* inputs, units"),
        (lambda units, loss="a": None, {}, "loss is an argument of initialize"),
        (rules.anchored, {"x": X, "deviation": 1}, "works out deviation"),
        (careless, {"x": X, "layers": "4"}, "none of these has"),
        (lambda units: None, {}, "returned NoneType"),
        (lambda inputs, units: torch.ones(units, inputs), {}, "a weight and a bias"),
        (lambda inputs, units: (torch.ones(inputs, units), torch.ones(units)), {}, r"\(8, 3\)"),
        (lambda x, units: (x[:units] / (x.shape[1] == 3), x[:units, 0]), {"x": X}, "'2'.*NaN"),
        (careless, {}, "Pass x="),
        (survey.halawa, {"x": X}, "Pass y="),
        (careless, {"x": X, "slope": 2}, "option of 'careless'"),
    ],
)
def test_a_faulty_rule_is_named_and_the_model_is_left_as_it_was(rule, arguments, cause):
    refused(net(), rule, cause, **arguments)


def test_a_rules_own_error_is_not_blamed_on_the_model():
    with pytest.raises(IndexError):
        initialize(net(), lambda x: x[1000], x=X)


def test_compare_says_how_to_race_a_rule():
    with pytest.raises(TypeError, match=r"initialize\(model, rule"):
        compare(net, X, Y, [careless])
