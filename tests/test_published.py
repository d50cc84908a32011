"""What is committed: the notebooks, their figures, the README and the manual."""

import re

import nbformat
import pytest
from helpers import ROOT, python

from companion import claims, summary
from mlpinit_core import METHODS

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLISHED = claims.load(ROOT / "figures")


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_ran_cleanly_at_full_size_with_its_figures(path):
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert any(output.get("text", "").startswith("Full profile") for output in outputs)
    assert not any(
        output.output_type == "error" or output.get("name") == "stderr" for output in outputs
    )
    assert not any("widget" in kind for output in outputs for kind in output.get("data", {}))
    figures = list((ROOT / "figures").glob(f"{path.name[:2]}_*.png"))
    assert len(figures) == sum("image/png" in output.get("data", {}) for output in outputs) > 0
    assert all(figure.with_suffix(".csv").exists() for figure in figures)


def test_every_verdict_is_the_one_that_its_text_explains():
    found = [claim for each in PUBLISHED.values() for claim in each]
    assert len({claim.id for claim in found}) == len(found) > 0
    assert [claim.id for claim in found if claim.surprising] == []


def test_the_readmes_numbers_are_current():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert summary.refreshed(readme, PUBLISHED) == readme and summary.advice(PUBLISHED) in readme


def test_the_manual_lists_every_method_and_option():
    page = (ROOT / "docs" / "methods.md").read_text(encoding="utf-8")
    for name, method in METHODS.items():
        assert f"`{name}`" in page and all(f"`{option}=" in page for option in method.options)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    source = "\n".join(examples(page))
    if "dask" in source:
        pytest.importorskip("distributed", reason="needs the extra 'cluster'")
    (tmp_path / "example.py").write_text(source, encoding="utf-8")
    result = python(tmp_path / "example.py")
    assert result.returncode == 0, result.stderr
