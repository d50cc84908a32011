"""Make an executed notebook the same from run to run, and put it in place with its figures."""

import hashlib
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from nbformat import NotebookNode

# What the book folds away or leaves out, JupyterLab folds too.
_FOLDED = {"hide-input", "remove-input"}


def number_of(notebook: Path) -> str:
    return notebook.name.partition("_")[0]


def tidy(notebook: NotebookNode) -> NotebookNode:
    """Remove whatever differs between two runs."""
    # papermill's cell would override the parameters of every later run.
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in _tags(cell)]
    code = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    if any(cell.execution_count is None for cell in code):
        raise RuntimeError("It did not run to its end.")

    for cell in notebook.cells:
        cell.metadata = {"tags": _tags(cell)} if _tags(cell) else {}
        if _FOLDED & set(_tags(cell)):
            cell.metadata["jupyter"] = {"source_hidden": True}
    for count, cell in enumerate(code, 1):
        _renumber(cell, count)
        cell.outputs = _with_streams_joined(cell.outputs)
    notebook.metadata.pop("widgets", None)
    record = notebook.metadata.papermill
    notebook.metadata.papermill = {"parameters": record["parameters"], "version": record["version"]}
    notebook.metadata.code_digest = code_digest(notebook)
    return notebook


def code_digest(notebook: NotebookNode) -> str:
    """Hash the code, so that a test can tell that a notebook's outputs come from it."""
    code = "\0".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def publish(staged: Path, destination: Path) -> None:
    """Replace a notebook by the staged one, and its figures by the files beside that."""
    figures = destination / "figures"
    notebooks = destination / "notebooks"
    files = {
        (notebooks if path == staged else figures) / path.name: path.read_bytes()
        for path in staged.parent.iterdir()
    }
    with _uninterrupted():
        write_all(files)
        for old in set(figures.glob(f"{number_of(staged)}_*")) - set(files):
            old.unlink()


def write_all(files: Mapping[Path, bytes]) -> None:
    """Write all of these files, or none. Each is whole beside its place before any is renamed."""
    drafts = {path: path.with_name(f".{path.name}.draft") for path in files}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(files[path])
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def _renumber(cell: NotebookNode, count: int) -> None:
    cell.execution_count = count
    for output in cell.outputs:
        if "execution_count" in output:
            output.execution_count = count


def _with_streams_joined(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Join printed text, which a kernel cuts into pieces as timing has it."""
    joined: list[NotebookNode] = []
    for output in outputs:
        if joined and output.output_type == "stream" and joined[-1].get("name") == output.name:
            joined[-1].text += output.text
        else:
            joined.append(output)
    return joined


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C, which must not part a notebook from its figures."""
    stops = (signal.SIGINT, signal.SIGTERM)
    handlers = {stop: signal.signal(stop, signal.SIG_IGN) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
