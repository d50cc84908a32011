"""Racing a rule of one's own on the paper's tasks."""

import pytest
import torch
from helpers import stock_loop

from companion import paper_race
from companion.experiments import Bench
from companion.networks import seeded_mlp
from companion.tasks import paper_task


def typed_in(inputs, units, generator):
    Q = torch.randn(units, inputs, generator=generator)
    P = torch.rand(units, inputs, generator=generator)
    w = -8.41 / inputs * Q / Q.norm(dim=1, keepdim=True)
    return w, -(w * P).sum(dim=1)


@pytest.mark.parametrize("protocol", paper_race.PROTOCOLS)
def test_the_papers_rule_typed_in_ties_with_it(protocol):
    starts = {"paper": "paper", "default": "pytorch", "mine": paper_race.every_layer(typed_in)}
    results = paper_race.race(starts, protocol, seeds=2, steps=10)
    errors = results.pivot(index=["task", "seed"], columns="method", values="test")
    assert errors.shape == (4, 3)
    assert errors["mine"].tolist() == pytest.approx(errors["paper"].tolist(), rel=1e-4)
    assert (errors["default"] != errors["paper"]).all()
    assert paper_race.ratios(results).loc["mine"].tolist() == ["1.0", "1.0"]


@pytest.mark.parametrize("protocol", ["as published", "gradients zeroed"])
def test_a_row_of_the_results_is_what_a_stock_loop_gives(protocol):
    results = paper_race.race(["pytorch", "paper"], protocol, seeds=2, steps=5)
    (x, y), (held_x, held_y) = paper_task("appendix 3", 1)
    model = seeded_mlp([3, 300, 3], "pytorch", 1)
    stock_loop(model, x, y, 5, zero_grad=protocol == "gradients zeroed")
    row = results.query("task == 'appendix 3' and seed == 1 and method == 'pytorch'")
    assert row["test"].item() == pytest.approx(
        (model(held_x) - held_y).square().mean().item(), 1e-3
    )


def test_an_edited_rule_is_not_taken_from_the_cache_and_no_race_draws_a_number(tmp_path):
    def errors(length):
        def rule(inputs, units):
            return length * torch.randn(units, inputs), None

        starts = {"paper": "paper", "mine": paper_race.every_layer(rule)}
        bench = Bench(torch.device("cpu"), tmp_path, check=lambda *_: None)
        found = paper_race.race(starts, seeds=2, steps=5, tasks=["appendix 1"], bench=bench)
        return found["test"].tolist()

    state = torch.get_rng_state()
    assert errors(0.1) == errors(0.1) != errors(1)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"protocol": "zeroed"}, "gradients zeroed"),
        ({"seeds": 1}, "2 seeds"),
        ({"starts": {"mine": typed_in}}, "every_layer"),
        ({"starts": ["papr"]}, "'paper'"),
    ],
)
def test_a_mistake_is_named(arguments, words):
    with pytest.raises((ValueError, TypeError), match=words):
        paper_race.race(**arguments)
