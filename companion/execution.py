"""Execute one notebook into a folder, in a process of its own, for the runner."""

import sys
from pathlib import Path

import nbformat
import papermill
from traitlets.config import Config

from .publishing import tidy

# Without this, every kernel warns that it talks in plain text.
_KERNEL = Config({"KernelManager": {"transport_encryption": "auto"}})


def execute(source: Path, stage: Path, profile: str, device: str) -> None:
    parameters = {"PROFILE": profile, "DEVICE": device}
    notebook = papermill.execute_notebook(
        source, None, parameters, cwd=source.parent, progress_bar=False, config=_KERNEL
    )
    nbformat.write(tidy(notebook), stage / source.name)


if __name__ == "__main__":
    source, stage, profile, device = sys.argv[1:]
    try:
        execute(Path(source), Path(stage), profile, device)
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(f"{type(error).__name__}: {error}")
