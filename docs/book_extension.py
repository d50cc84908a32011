"""What the book adds to Sphinx: a list of the methods, links by short names, and its figures."""

import base64
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import nbformat
from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util.docutils import SphinxDirective
from sphinx.util.nodes import make_refnode

from mlpinit_core import METHODS

METHODS_PAGE = "docs/methods"
PNG = "image/png"


class MethodList(SphinxDirective):
    """Every method, linked to its heading. One that has no heading shows its formula."""

    def run(self) -> list[nodes.Node]:
        manual = Path(__file__).with_name("methods.md").read_text(encoding="utf-8")
        lines = [".. list-table::", "   :header-rows: 1", ""]
        for row in [("Name", "Needs", "Source"), *method_rows(manual)]:
            lines += [f"   * - {row[0]}", *(f"     - {cell}" for cell in row[1:])]
        return self.parse_text_to_nodes("\n".join(lines))


def method_rows(manual: str) -> Iterator[tuple[str, str, str]]:
    for name, method in METHODS.items():
        needs = "``x``, ``y``" if method.needs_y else "``x``" if method.needs_x else "–"
        has_heading = re.search(rf"^#+ .*`{name}`", manual, re.MULTILINE)
        link = f":ref:`{name} <method-{name}>`" if has_heading else f"{name}: {method.formula}"
        yield link, needs, method.source


def label_methods(app: Sphinx, doctree: nodes.document) -> None:
    """A heading that starts with methods' names gets the label `method-<name>` for each."""
    if app.env.docname != METHODS_PAGE:
        return
    labels = app.env.domains.standard_domain
    for section in doctree.findall(nodes.section):
        names = section[0].astext().partition(":")[0].split(", ")
        for name in METHODS.keys() & names:
            labels.note_hyperlink_target(f"method-{name}", METHODS_PAGE, section["ids"][0], name)


def link_short_name(
    app: Sphinx, env: BuildEnvironment, node: pending_xref, text: nodes.TextElement
) -> nodes.reference | None:
    """Docstrings say `Report` or `fitted`, which read well in `help()`, and get a link here."""
    if node.get("refdomain") != "py":
        return None
    name = node["reftarget"]
    if label := env.domains.standard_domain.labels.get(f"method-{name}"):
        page, anchor, _ = label
        return make_refnode(app.builder, node["refdoc"], page, anchor, text)
    for path, entry in env.domains.python_domain.objects.items():
        # A bare `layers` is an argument, so a field is linked only as `Report.layers`.
        is_meant = "." in name or entry.objtype in ("class", "data", "function")
        if is_meant and path.endswith(f".{name}"):
            return make_refnode(app.builder, node["refdoc"], entry.docname, entry.node_id, text)
    return None


def prepare_figures(app: Sphinx, doctree: nodes.document) -> None:
    """Give each figure its alt text, which myst-nb drops, and a link to itself at full size."""
    source = Path(app.env.doc2path(app.env.docname))
    described = alt_texts(source) if source.suffix == ".ipynb" else {}
    for image in doctree.findall(nodes.image):
        if alt := described.get(Path(image["uri"]).stem):
            image["alt"] = alt
        # Sphinx links an image that has a scale. It also writes its size, so the page holds still.
        if "width" not in image:
            image.setdefault("scale", 100)


def alt_texts(notebook: Path) -> dict[str, str]:
    """By the hash of the image, which is the name that myst-nb gives its file."""
    texts = {}
    for cell in nbformat.read(notebook, as_version=4).cells:
        for output in cell.get("outputs", []):
            if PNG in output.get("data", {}):
                digest = hashlib.sha256(base64.b64decode(output.data[PNG])).hexdigest()
                texts[digest] = output.metadata.get(PNG, {}).get("alt", "")
    return texts


def drop_download(app: Sphinx, page: str, template: str, context: dict, doctree: object) -> None:
    """The first page's source only includes the README, so it is not worth a button."""
    if page == "index":
        buttons = context.get("header_buttons", [])
        buttons[:] = [each for each in buttons if each.get("label") != "download-buttons"]


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("method-list", MethodList)
    app.connect("doctree-read", label_methods)
    app.connect("doctree-read", prepare_figures)
    app.connect("html-page-context", drop_download, priority=900)  # after the theme adds it
    app.connect("missing-reference", link_short_name)
    return {"parallel_read_safe": True}
