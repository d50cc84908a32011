"""The notebooks as a reader meets them: short cells, exercises, and room to change things."""

import ast
import contextlib
import io
import re
from unittest.mock import Mock

import nbformat
import papermill
import pytest
from helpers import ROOT, python
from nbclient import NotebookClient

from companion.notebook.exercises import Exercises

NOTEBOOKS = {path.name[:2]: path for path in sorted((ROOT / "notebooks").glob("*.ipynb"))}
MARKER = "Swap this cell"
SMALL_SINE = """
x = torch.linspace(0, 1, 20)[:, None]
y = torch.sin(6 * x)
def make_model():
    return nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
"""
BINARY_COLUMNS_AND_CLASSES = """
x = torch.rand(60, 4).round().numpy()
y = x[:, :2].sum(1).astype(int)
def make_model():
    return nn.Sequential(nn.Linear(4, 8, bias=False), nn.ReLU(), nn.Linear(8, 3))
"""
TWO_INPUTS = """
x = (torch.randn(40, 2), torch.randn(40, 1))
y = x[0] * x[1]
class make_model(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.SiLU(), nn.Linear(4, 2))
    def forward(self, state, action):
        return self.body(torch.cat([state, action], 1))
"""


def cells(number, kind="code"):
    notebook = nbformat.read(NOTEBOOKS[number], 4)
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def python_of(cell):
    return re.sub(r"^%.*", "", cell.source, flags=re.MULTILINE)


@pytest.mark.parametrize("number", NOTEBOOKS)
def test_cells_are_short_and_no_check_is_a_bare_assertion(number):
    lengths = [len(cell.source.splitlines()) for cell in cells(number)]
    assert max(lengths) <= 40
    assert sum(length < 15 for length in lengths) > len(lengths) / 2
    nodes = [node for cell in cells(number) for node in ast.walk(ast.parse(python_of(cell)))]
    assert not any(isinstance(node, ast.Assert) for node in nodes)


@pytest.mark.parametrize("number", sorted(NOTEBOOKS.keys() - {"00", "10"}))
def test_each_exercise_has_a_blank_cell_and_an_answer_that_is_not_on_the_page(number):
    """Under nbval, `run.finish` tries each check on its answer and on a wrong one."""
    prose = "\n".join(cell.source for cell in cells(number, "markdown"))
    questions = re.findall(r"^\*\*\d\.\*\*", prose.partition("## Exercises")[2], re.MULTILINE)
    exercises = Exercises(number, {}, is_live=False).load().values()
    blanks = [cell for cell in cells(number) if cell.source.startswith("%%exercise")]
    assert len(questions) == len(exercises) == len(blanks) in (2, 3)
    assert not any(blank.outputs for blank in blanks)
    page = "\n".join(cell.source for cell in cells(number))
    assert not any(exercise.right in page for exercise in exercises)


def test_an_exercise_that_is_run_first_asks_for_the_lesson():
    shell = "from IPython import InteractiveShell; shell = InteractiveShell.instance()"
    early = "import companion.startup; shell.run_cell('%%exercise 1\\nshare = 1')"
    assert "Run All Cells" in python("-c", f"{shell}; {early}").stderr


@pytest.mark.parametrize("number", NOTEBOOKS)
def test_it_opens_with_its_aim_its_needs_and_its_minutes(number):
    lines = r"# .*\n\n.*You will be able to.*\n.*You need.*\n.*It takes.* \d+ minutes"
    assert re.match(lines, cells(number, "markdown")[0].source)


@pytest.mark.parametrize("number", ["04", "05"])
def test_a_film_adds_at_most_a_megabyte(number):
    (film,) = (cell for cell in cells(number) if "plots.film(" in cell.source)
    assert 10**5 < len(nbformat.v4.writes(nbformat.v4.new_notebook(cells=[film]))) < 10**6


@pytest.mark.slow
def test_the_first_experiment_runs_to_its_end_with_other_numbers():
    notebook = nbformat.read(NOTEBOOKS["05"], 4)
    (settings,) = (cell for cell in notebook.cells if "WIDTH = 100" in cell.source)
    settings.source = settings.source.replace("WIDTH = 100", "WIDTH = 3")
    settings.source = re.sub("STEPS = .*", "STEPS = 4", settings.source)
    settings.source = re.sub("SEEDS = .*", "SEEDS = 2", settings.source)
    notebook.cells.append(nbformat.v4.new_code_cell("run.check(WIDTH == 100, 'it is wide')"))
    client = NotebookClient(notebook)
    with client.setup_kernel():
        client.kc.allow_stdin = True  # as Jupyter does, where a person can type
        for place, cell in enumerate(notebook.cells):
            client.execute_cell(cell, place)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    said = " ".join(output.get("data", {}).get("text/plain", "") for output in outputs)
    assert "his quick run" in said and "it is wide. In yours that is not so" in said
    assert not re.search(r"\bnan\b", said)


@pytest.mark.slow
def test_a_check_raises_under_papermill_whatever_its_parameters(tmp_path):
    code = ["from companion.notebook import Run", "Run('05', 'quick', DEVICE).check(False, 'so')"]
    notebook = nbformat.read(NOTEBOOKS["05"], 4)
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in code]
    nbformat.write(notebook, tmp_path / "a.ipynb")
    with pytest.raises(papermill.PapermillExecutionError, match="The text says that so"):
        papermill.execute_notebook(tmp_path / "a.ipynb", None, {"DEVICE": "cpu"})


def test_the_template_imports_only_public_names():
    imports = re.findall(r"^from (\S+) import (.*)", "\n".join(map(python_of, cells("10"))), re.M)
    ours = {module: names for module, names in imports if re.match("mlpinit|companion", module)}
    assert ours == {"mlpinit_core": "diagnose, initialize", "mlpinit_lab": "compare"}


def run_template(swap, stand_in=""):
    """Its variables, and what it printed. Fewer steps keep this quick."""
    sources = [swap if MARKER in cell.source else python_of(cell) for cell in cells("10")]
    assert sources.count(swap) == 1
    sources[sources.index(swap)] += stand_in
    variables = {"Mock": Mock}
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec("\n".join(sources).replace("else 200", "else 20"), variables)
    return variables, printed.getvalue()


@pytest.mark.parametrize(
    ("swap", "loss", "inputs"),
    [
        (SMALL_SINE, "mse", 1),
        (BINARY_COLUMNS_AND_CLASSES, "cross_entropy", 4),
        (TWO_INPUTS, "mse", 3),
    ],
    ids=["20 rows of a sine", "classes, with no bias", "two inputs"],
)
@pytest.mark.slow
def test_the_template_takes_other_rows_and_models(swap, loss, inputs):
    found, printed = run_template(swap)
    assert found["chosen_loss"] == loss
    assert len(found["after"].layers) == 2
    assert next(found["model"].parameters()).shape[1] == inputs
    assert len(found["result"].rows[0].errors) == 5
    assert ("stays as it was" in printed) == ("bias=False" in swap)


DEEP_WITH_ITS_OWN_LOSS = """
x = torch.rand(40, 2)
y = x[:, :1]
loss = nn.functional.l1_loss
def make_model():
    steps = [step for _ in range(11) for step in (nn.Linear(8, 8), nn.Sigmoid())]
    return nn.Sequential(nn.Linear(2, 8), nn.Sigmoid(), *steps, nn.Linear(8, 1))
"""


def test_the_template_compares_the_plain_call_and_the_model_as_built_by_the_readers_loss():
    found, _ = run_template(DEEP_WITH_ITS_OWN_LOSS, "compare = lambda *given, **named: Mock()")
    assert {"aligned", "as built"} <= found["methods"].keys()
    assert found["chosen_loss"] is found["nn"].functional.l1_loss


def test_the_template_forgets_the_loss_of_an_earlier_model():
    found, _ = run_template(DEEP_WITH_ITS_OWN_LOSS, "compare = lambda *given, **named: Mock()")
    exec(SMALL_SINE, found)
    assert found["given_loss"]() is None


def test_the_template_says_what_make_model_must_be():
    with pytest.raises(TypeError, match="a function that returns a new model"):
        run_template(SMALL_SINE + "make_model = make_model()")
