"""What the notebooks share: their words, verdicts, checks and sliders."""

import html
import json
import re

import pytest
import torch
from IPython.core.error import UsageError

from companion import claims, plots
from companion.notebook import Run, above, agrees, beats, every, exercises, sliders
from companion.plots.learning import Film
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
    assert (every(outcome, True), every(outcome, False)) == (outcome, False)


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
    [(False, "In this quick run, no"), (None, "This quick run cannot tell")],
)
def test_a_verdict_says_whose_each_figure_is(run, capsys, holds, words):
    run.judge("steepness-explains", holds, ratio=77.0)
    published, own = capsys.readouterr().out.split(words)[:2]
    assert "In the published run, yes" in published and "77" not in published
    assert "77" in own


@pytest.mark.parametrize(
    ("count", "steps", "name"), [(1, 9, "SEEDS"), (2.5, 9, "SEEDS"), (5, 0, "STEPS")]
)
def test_a_wrong_size_is_refused_by_name(run, count, steps, name):
    with pytest.raises(ValueError, match=f"Set {name} to"):
        run.seeds(count, STEPS=steps)
    assert run.seeds(5, STEPS=1) == range(5)


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """Write notebook 05's file of answers, with one exercise."""

    def write(right="share = 1 / 2", wrong="share = 0"):
        texts = f"@exercise(1, right={right!r}, wrong={wrong!r}, why='It is fair.')"
        check = "def check(share): return off(share, 0.5, 'Think of a coin.')"
        (tmp_path / "05_a.py").write_text(f"{texts}\n{check}")

    monkeypatch.setattr(exercises, "ANSWERS", tmp_path)
    write()
    return write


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
        ("import sympy; share = sympy.Rational(1, 2)", "**Right.**"),
        ("import sympy; share = sympy.sqrt(2) * torch.ones(3)", "in `float()`"),
        ("share = unknown", "Run All Cells"),
    ],
)
def test_an_exercise_says_what_is_off_and_leaves_the_lesson_alone(capsys, answers, code, said):
    lesson = {"torch": torch, "r": "a symbol", "x": torch.zeros(1)}
    state = torch.get_rng_state()
    exercises.Exercises("05", lesson, is_live=code != "share = ...").attempt("1", code)
    shown = capsys.readouterr().out
    assert said in shown if said else not shown
    assert ("It is fair." in shown) == (said == "**Right.**")
    assert (
        lesson["r"] == "a symbol" and lesson["x"] == 0 and torch.equal(state, torch.get_rng_state())
    )


@pytest.mark.parametrize(("right", "wrong"), [("share = 1", "share = 0"), ("share = 0.5",) * 2])
def test_a_check_must_take_its_answer_and_refuse_a_wrong_one(run, answers, right, wrong):
    answers(right, wrong)
    with pytest.raises(AssertionError, match="exercise 1"):
        run.finish()


def test_a_reader_can_ask_for_an_answer(answers, capsys):
    lesson = exercises.Exercises("05", {}, is_live=True)
    lesson.show_answer("1")
    assert "share = 1 / 2" in capsys.readouterr().out
    with pytest.raises(UsageError, match="number: 1"):
        lesson.show_answer("7")


def test_a_run_keeps_its_results_its_numbers_and_its_share_on_a_gpu(answers, tmp_path, monkeypatch):
    monkeypatch.setenv("MLPINIT_STAGE", str(tmp_path))
    run = Run("05", "full", "cpu")
    cases = [("a", seed, "paper") for seed in range(4)]
    run.bench.keep(cases, {"steps": 9}, test=[1, 2, 3, 4], device=["cuda", "cpu", "cpu", "cpu"])
    run.record("second-task", True, ratio=Estimate(1.0, 0.9, 1.1))
    run.finish()
    assert (tmp_path / "05_results.csv").read_text().splitlines()[:2] == [
        "task,seed,method,steps,test,device",
        "a,0,paper,9,1,cuda",
    ]
    assert claims.load(tmp_path)["05"][0].estimate("ratio") == Estimate(1.0, 0.9, 1.1)
    assert json.loads((tmp_path / "05_run.json").read_text())["gpu_share"] == 0.25


def test_our_own_claims_are_questions_and_each_verdict_has_its_own_mark():
    ours = [entry for entry in claims.CATALOGUE.values() if entry["where"] == claims.OURS]
    assert all(entry["says"].endswith("?") for entry in ours)
    cases = [(True, False), (False, True), (False, False), (None, None)]
    judged = [claims.judge("uniform-planes", *case, {"excess": 2}) for case in cases]
    assert len({claim.mark for claim in judged}) == 4


def test_films_beside_each_other_share_one_labelled_loss_axis():
    model = torch.nn.Sequential(torch.nn.Linear(1, 1))
    slow, fast = (Film({0: model}, losses) for losses in ([90, 60], [90, 0.5]))
    x = torch.rand(5, 1)
    for shown, other in [(slow, fast), (fast, slow)]:
        axis = plots.frame({"paper": shown}, 0, x, x, beside=[other]).axes[1]
        assert [*axis.get_ylim()] == [*axis.get_yticks()] == pytest.approx([0.1, 100])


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
