"""The book's own extension, and what the API reference promises of each entry."""

import base64
import dataclasses
import doctest
import io
import pkgutil
import re

import nbformat
import pytest
from helpers import ROOT
from matplotlib.image import imsave

from mlpinit_core import METHODS

pytest.importorskip("sphinx", reason="needs the extra 'book'")
pytest.importorskip("myst_nb", reason="needs the extra 'book'")

from sphinx.application import Sphinx
from sphinx.pycode import ModuleAnalyzer
from sphinx.util.docutils import docutils_namespace

DOCS = ROOT / "docs"
REFERENCE = (DOCS / "reference.rst").read_text(encoding="utf-8")
ENTRIES = re.findall(r"\.\. auto\w+:: ([\w.]+)", REFERENCE)


def notebook_with_figures(*alts):
    outputs = []
    for width, alt in enumerate(alts, start=1):
        png = io.BytesIO()
        imsave(png, [[0.0] * width])
        data = {"image/png": base64.b64encode(png.getvalue()).decode()}
        metadata = {"image/png": {"alt": alt}}
        outputs.append(nbformat.v4.new_output("display_data", data, metadata=metadata))
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("draw()", outputs=outputs)])


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """The methods' real headings, their list and one notebook, in Sphinx's plainest theme."""
    source = tmp_path_factory.mktemp("book")
    (source / "docs").mkdir()
    lines = (DOCS / "methods.md").read_bytes().splitlines(keepends=True)
    headings = b"".join(line for line in lines if line.startswith(b"#"))
    (source / "docs" / "methods.md").write_bytes(headings)
    (source / "index.rst").write_text(".. method-list::\n")
    nbformat.write(notebook_with_figures("A dot.", "Two dots."), source / "figures.ipynb")
    settings = {
        "extensions": ["myst_nb", "book_extension"],
        "nb_execution_mode": "off",
        "html_theme": "basic",
    }
    built = tmp_path_factory.mktemp("built") / "html"
    with pytest.MonkeyPatch.context() as patch, docutils_namespace():
        patch.syspath_prepend(DOCS)
        Sphinx(source, None, built, built / "trees", "html", settings, None, None).build()
    return lambda page: (built / f"{page}.html").read_text(encoding="utf-8")


def test_every_method_is_listed_and_links_to_its_own_heading(book):
    links = re.findall(r'href="docs/methods.html#([\w-]+)"><span[^>]*>(\w+)<', book("index"))
    assert len(links) >= 27 and all(name in book("index") for name in METHODS)
    for anchor, name in links:
        assert re.search(rf'id="{anchor}">\s*<h3>.*>{name}<', book("docs/methods"))


def test_each_figure_has_its_alt_text_and_links_to_its_file(book):
    linked = re.findall(r'href="(_images/[^"]+)"><img alt="([^"]+)"[^>]* src="\1"', book("figures"))
    assert [alt for _, alt in linked] == ["A dot.", "Two dots."]


@pytest.mark.parametrize("path", ENTRIES)
def test_an_entry_has_an_example_and_describes_all_that_it_gives(path):
    entry = pkgutil.resolve_name(path)
    assert ">>> from mlpinit_" in entry.__doc__
    assert isinstance(entry, type) or "Returns:" in entry.__doc__
    if dataclasses.is_dataclass(entry):
        comments = ModuleAnalyzer.for_module(entry.__module__).find_attr_docs()
        public = [each.name for each in dataclasses.fields(entry) if each.name[0] != "_"]
        assert [name for name in public if (entry.__name__, name) not in comments] == []


def test_the_references_own_example_runs():
    result = doctest.testfile(str(DOCS / "reference.rst"), module_relative=False, encoding="utf-8")
    assert result.attempted and not result.failed
