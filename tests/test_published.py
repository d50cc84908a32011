"""What is committed: the notebooks, their figures, the README and the manual."""

import html
import re
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, large_in_memory, python

from companion import claims, summary
from companion.paths import SUMMARIES
from companion.publishing import code_digest
from companion.words import plain
from mlpinit_core import METHODS

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLISHED = claims.load(ROOT / "figures")


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_ran_cleanly_at_full_size_with_alt_text(path):
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert notebook.metadata.papermill.parameters["PROFILE"] == "full"
    assert not any(
        output.output_type == "error" or output.get("name") == "stderr" for output in outputs
    )
    assert not any("widget" in kind for output in outputs for kind in output.get("data", {}))
    images = [output for output in outputs if "image/png" in output.get("data", {})]
    assert images
    assert all(len(image.metadata["image/png"]["alt"].split()) > 5 for image in images)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebooks_code_is_what_made_its_figures(path):
    number, notebook = path.name[:2], nbformat.read(path, 4)
    assert code_digest(notebook) == notebook.metadata.code_digest, f"make reproduce NB={number}"
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output.get("data", {}) for cell in code for output in cell.outputs]
    figures = list((ROOT / "figures").glob(f"{number}_*.png"))
    shown = sum("image/png" in output for output in outputs)
    assert len(figures) == (0 if number == "10" else shown)  # the template keeps no files
    assert all(figure.with_suffix(".csv").exists() for figure in figures)


def test_every_verdict_is_the_one_that_its_text_explains():
    found = [claim for each in PUBLISHED.values() for claim in each]
    assert sorted(claim.id for claim in found) == sorted(claims.CATALOGUE)
    assert [claim.id for claim in found if claim.surprising] == []


@pytest.mark.parametrize("path", SUMMARIES, ids=lambda path: path.name)
def test_a_summarys_numbers_are_current(path):
    page = path.read_text(encoding="utf-8")
    assert summary.refreshed(page, PUBLISHED) == page
    assert summary.refreshed(page, PUBLISHED | {"09": doctored(PUBLISHED["09"])}) != page


@pytest.mark.parametrize("path", [*PAGES, *NOTEBOOKS], ids=lambda path: path.name)
def test_every_formula_survives_commonmark(path):
    """GitHub reads the Markdown first, and sets what is left of a formula."""
    parser = pytest.importorskip("markdown_it", reason="needs the extra 'book'").MarkdownIt()
    texts = [path.read_text(encoding="utf-8")]
    if path.suffix == ".ipynb":
        texts = [cell.source for cell in nbformat.read(path, 4).cells if "outputs" not in cell]
    for text in texts:
        rendered = html.unescape(parser.render(text))
        prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
        formulas = re.findall(r"\$\$.*?\$\$|\$[^$\n]+\$", prose, re.DOTALL)
        assert [formula for formula in formulas if formula not in rendered] == []


@pytest.mark.parametrize("number", ["05", "06", "07", "08", "09", "11"])
def test_a_notebook_that_trains_keeps_every_seeds_result(number):
    results = pd.read_csv(ROOT / "figures" / f"{number}_results.csv")
    experiments = results.groupby(["training", "task", "method"])["seed"]
    assert experiments.nunique().min() >= 3 and (results["test"] > 0).all()


def test_the_table_by_protocol_follows_from_the_results():
    results = pd.read_csv(ROOT / "figures" / "06_results.csv")
    zeroed = results.query("task == 'appendix 3' and training == 'RMSprop, gradients zeroed'")
    logs = np.log(zeroed.pivot(index="seed", columns="method", values="final_loss"))
    ratio = plain(np.exp((logs["paper"] - logs["pytorch"]).mean()))
    assert summary.protocols(PUBLISHED).splitlines()[3].split(" | ")[2].startswith(f"{ratio} (")


def doctored(found):
    return [
        replace(claim, found="Something else.", brief="Another.", figure="0") for claim in found
    ]


def test_the_manual_gives_the_options_of_each_method_that_it_explains():
    page = (ROOT / "docs" / "methods.md").read_text(encoding="utf-8")
    for name, method in METHODS.items():
        assert f"`{name}`" not in page or all(f"`{option}=" in page for option in method.options)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
@pytest.mark.slow
@large_in_memory
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source in examples(page):
        if "dask" in source:  # its workers import the script, so it must be one
            pytest.importorskip("distributed", reason="needs the extra 'cluster'")
            Path("example.py").write_text(source, encoding="utf-8")
            result = python("example.py")
            assert result.returncode == 0, result.stderr
    source = "\n".join(each for each in examples(page) if "dask" not in each)
    briefer = source.replace("seeds=5", "seeds=2, steps=9").replace("steps=300", "steps=30")
    exec(briefer, {"__name__": "__main__"})
