"""`make reproduce`: run each notebook aside with papermill, and publish it only once it has run to its end."""

import argparse
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import papermill
from traitlets.config import Config

from ...names import choose
from ..training import pick_device
from . import claims, summary
from .run import DEVICES, PROFILES

# Without this, every kernel warns that it talks in plain text.
_KERNEL = Config({"KernelManager": {"transport_encryption": "auto"}})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", default="full")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--notebooks", default="", help="numbers such as '05' or '05 06'; all by default")
    arguments, root = parser.parse_args(), Path.cwd()
    try:
        full = choose(arguments.profile, PROFILES, "PROFILE") == "full"
        pick_device(None if choose(arguments.device, DEVICES, "DEVICE") == "auto" else arguments.device)
        sources = select(root, arguments.notebooks)
    except ValueError as error:
        sys.exit(str(error))

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    destination = root if full else root / "build" / "quick"
    for source in sources:
        began = time.monotonic()
        try:
            reproduce(source, destination, {"PROFILE": arguments.profile, "DEVICE": arguments.device})
        except (Exception, KeyboardInterrupt) as error:
            sys.exit(f"{source.name} stopped, and is left as it was. {type(error).__name__}: {error}")
        print(f"{source.name}: {time.monotonic() - began:.0f} s", flush=True)
    if not full:
        print("The quick run is in build/quick. It publishes no verdicts.")
        return
    published = claims.load(root / "figures")
    try:
        summary.update_readme(root / "README.md", published)
    except KeyError as missing:
        print(f"README.md is left as it was: the claim {missing} is not in figures/. Run every notebook.")
    ran = [claim for source in sources for claim in published.get(source.name[:2], [])]
    print(*(f"{claim.statement}: {claim.verdict}" for claim in ran), sep="\n")
    if surprises := [f"{c.id}: measured '{c.verdict}', explained '{c.expected}'" for c in ran if c.surprising]:
        sys.exit("\n".join(["These verdicts differ from the ones that the notebooks explain:", *surprises]))


def select(root: Path, wanted: str) -> list[Path]:
    """The overview comes last, because it reads the others' claims."""
    found = {path.name[:2]: path for path in sorted((root / "notebooks").glob("[0-9][0-9]_*.ipynb"))}
    numbers = {choose(number, found, "NB") for number in wanted.replace(",", " ").split()} or found
    return [found[number] for number in sorted(numbers, key=lambda number: (number == "00", number))]


def reproduce(source: Path, destination: Path, parameters: dict[str, str]) -> None:
    (destination / "build").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=destination / "build") as folder:
        stage = Path(folder)
        os.environ.update(MLPINIT_STAGE=folder, TQDM_DISABLE="1")  # the kernel inherits these
        bar = sys.stderr.isatty() and {"desc": source.stem, "leave": False}
        notebook = papermill.execute_notebook(
            source, None, parameters, cwd=source.parent, progress_bar=bar, config=_KERNEL
        )
        nbformat.write(tidy(notebook), stage / source.name)
        publish(stage, source.name, destination)


def tidy(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Remove whatever differs between two runs, and the injected cell that would override later ones."""
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    code = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    if any(cell.execution_count is None for cell in code):
        raise RuntimeError("It did not run to its end.")
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
    for count, cell in enumerate(code, 1):
        merged: list[nbformat.NotebookNode] = []
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
            if merged and output.output_type == "stream" and merged[-1].get("name") == output.name:
                merged[-1].text += output.text
            else:
                merged.append(output)
        cell.execution_count, cell.outputs = count, merged
    notebook.metadata.pop("widgets", None)
    notebook.metadata.papermill = {key: notebook.metadata.papermill[key] for key in ("parameters", "version")}
    return notebook


def publish(stage: Path, name: str, destination: Path) -> None:
    """A few renames, which Ctrl-C must not part."""
    figures, notebooks = destination / "figures", destination / "notebooks"
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        figures.mkdir(exist_ok=True)
        notebooks.mkdir(exist_ok=True)
        for old in figures.glob(f"{name[:2]}_*"):
            old.unlink()
        for path in stage.iterdir():
            shutil.move(path, (notebooks if path.name == name else figures) / path.name)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


if __name__ == "__main__":
    main()
