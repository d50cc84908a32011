"""What the notebooks share: their words, verdicts, checks and sliders."""

import html
import json
import re

import pytest
import torch

from companion import claims, plots
from companion.notebook import Run, above, agrees, beats, every, off, sliders, some
from companion.notebook.exercises import Exercise
from companion.words import plain, sentence
from mlpinit_lab.comparison.stats import Estimate


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Estimate(1780, 969, 3280), "1800 (970 to 3300)"),
        (Estimate(0.5, 0.499, 0.501), "0.50"),
        (9.96, "10"),
        (-0.0184, "-0.018"),
        (1.17e-11, "1.2 × 10⁻¹¹"),
        (float("inf"), "inf"),
        (1234, "1234"),
    ],
)
def test_numbers_are_written_for_a_reader(value, text):
    assert plain(value) == text == sentence("{value}", value=value)


@pytest.mark.parametrize(
    ("holds", "narrowly", "verdict"),
    [
        (True, False, "holds"),
        (False, True, "holds only if there is one input"),
        (False, False, "does not hold"),
        (None, True, "cannot tell"),
        (False, None, "cannot tell"),
    ],
)
def test_a_verdict_follows_from_the_measurement(holds, narrowly, verdict):
    claim = claims.judge("uniform-planes", holds, narrowly, {"excess": 1.87})
    assert (claim.verdict, claim.surprising) == (verdict, "only if" not in verdict)
    assert "1.9 times" in claim.found


@pytest.mark.parametrize(
    ("ratio", "outcome"),
    [
        (Estimate(0.5, 0.3, 0.8), True),
        (Estimate(0.048, 0.0013, 1.7), None),
        (Estimate(0.999, 0.998, 0.9995), False),
        (Estimate(3, 2, 4), False),
        (Estimate(float("inf"), 0, float("inf")), None),
    ],
)
def test_an_outcome_follows_the_interval_alone(ratio, outcome):
    assert beats(ratio) is outcome
    assert above(ratio, 0.95) is (None if outcome is None else not outcome)
    assert (every(outcome, True), some(outcome, False)) == (outcome, outcome)
    assert (every(outcome, False), some(outcome, True)) == (False, True)


def test_a_count_takes_its_nouns_number():
    assert sentence("{a:formula}, {b:table}, {b:d}", a=1, b=3) == "1 formula, 3 tables, 3"


def test_no_measurement_spells_out_a_size_that_a_run_may_change():
    sizes = r"\b(two|three|four|five|six|seven|eight) (formula|task|table|seed|regression|network)"
    texts = [text for entry in claims.CATALOGUE.values() for text in entry.values()]
    assert [text for text in map(str, texts) if re.search(sizes, text)] == []


@pytest.fixture
def run():
    return Run("05", "quick", "cpu")


def test_a_run_is_held_to_its_text(run):
    with pytest.raises(AssertionError, match="The text says that it converges"):
        run.check(False, "it converges")
    with pytest.raises(AssertionError, match="Most frameworks draw"):
        run.judge("uniform-defaults", False, count=1)


@pytest.mark.parametrize(
    ("holds", "words"),
    [(False, "In this quick run it does not hold"), (None, "This quick run cannot tell")],
)
def test_a_verdict_says_whose_each_figure_is(run, capsys, holds, words):
    run.judge("steepness-explains", holds, ratio=77.0)
    published, own = capsys.readouterr().out.split(words)[:2]
    assert "In the published run it holds" in published and "77" not in published
    assert "77" in own


@pytest.mark.parametrize(
    ("count", "steps", "name"), [(1, 9, "SEEDS"), (2.5, 9, "SEEDS"), (5, 0, "STEPS")]
)
def test_a_wrong_size_is_refused_by_name(run, count, steps, name):
    with pytest.raises(ValueError, match=f"Set {name} to"):
        run.seeds(count, STEPS=steps)
    assert run.seeds(5, STEPS=1) == range(5)


def half_check(share):
    return off(share, 0.5, "Think of a coin.")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("share = ...", None),
        ("share = torch.ones(2)[..., 0] / 2", "**Right.**"),
        ("r = 4\nshare = 2 / r", "**Right.**"),
        ("share = 0.9", "**Not yet.** 0.9 is too large. Think of a coin."),
        ("share = torch.randn(()) * float('nan')", "**Not yet.**"),
        ("other = 0.5", "should define `share`"),
        ("share = 1 / 2\nleft = ...", "no `...` is left"),
        ("x += 1\nshare = x[0] / 2", "**Right.**"),
        ("share = torch.ones(2)", "Give one number."),
        ("share = 1 / 0", "`share = 1 / 0` gave `ZeroDivisionError"),
        ("share = (", "SyntaxError"),
    ],
)
def test_an_exercise_says_what_is_off_and_leaves_the_lesson_alone(capsys, code, said):
    lesson = {"torch": torch, "r": "a symbol", "x": torch.zeros(1)}
    state = torch.get_rng_state()
    Exercise(half_check, "share = 1 / 2", "It is fair.", lesson).attempt(
        code, is_live=code != "share = ..."
    )
    *verdict, answer = capsys.readouterr().out.splitlines()
    assert [said in line for line in verdict] == ([True] if said else [])
    assert "<details>" in answer and "It is fair." in answer
    assert (
        lesson["r"] == "a symbol" and lesson["x"] == 0 and torch.equal(state, torch.get_rng_state())
    )


@pytest.mark.parametrize(("right", "wrong"), [("share = 1", "share = 0"), ("share = 0.5",) * 2])
def test_a_check_must_take_its_answer_and_refuse_a_wrong_one(run, right, wrong):
    with pytest.raises(AssertionError, match="exercise 1"):
        run.exercise(1, half_check, right=right, wrong=wrong, why="")


def test_a_film_holds_the_network_after_each_number_of_steps():
    def count_up(model):
        for _ in range(4):
            model(torch.ones(1))
            model.bias.data += 1
        return [0.0] * 4

    layer = torch.nn.Linear(1, 1)
    layer.bias.data.zero_()
    found = plots.film(layer, count_up, [0, 3, 4]).models
    assert {step: model.bias.item() for step, model in found.items()} == {0: 0, 3: 3, 4: 4}


def test_a_histogram_says_what_lies_off_its_axis():
    figure = plots.histograms({"": {1: torch.tensor([0.5, 0.5, 0.5, 7]), 2: torch.rand(9)}})
    assert [[text.get_text()[:7] for text in axis.texts] for axis in figure.axes] == [
        ["25% off"],
        [],
    ]


@pytest.mark.parametrize(("std", "is_same"), [(0.5, True), (0.501, False)])
def test_agreement_needs_the_very_weights(std, is_same):
    def plain_rule():
        return std * torch.randn(3, 4), torch.zeros(3)

    assert agrees(plain_rule, "lecun", [4, 3, 1]) == is_same
    assert torch.get_default_dtype() == torch.float32


def test_sliders_start_at_the_coded_values_even_if_those_are_not_listed():
    def draw(mean=0, std=1.45):
        figure, axis = plots.panel(height=1)
        axis.set_title(f"{mean} {std}")
        return figure

    page = sliders.as_html(draw, 'A "<b>" bell', {"mean": [-1, 0], "std": [1, 2]})
    frames = json.loads(re.search("data-frames='(.*?)'", page)[1])
    assert len(set(frames)) == 6
    assert re.findall(r'value="(\d)"', html.unescape(page)) == ["1", "1"]
    assert re.search(' src="(.*?)"', page)[1] == frames[4]
    assert html.escape('A "<b>" bell') in page
