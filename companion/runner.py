"""`make reproduce`: run each notebook aside, and publish it only once it has run to its end."""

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
import psutil
from traitlets.config import Config

from mlpinit_core.internal import choose

from . import claims, summary
from .paths import BUILD, FIGURES, NOTEBOOKS, ROOT, SUMMARIES
from .publishing import number_of, publish, tidy
from .settings import is_full, read_device

_OVERVIEW = "00"
# Without this, every kernel warns that it talks in plain text.
_KERNEL = Config({"KernelManager": {"transport_encryption": "auto"}})


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    arguments = _read_arguments()
    try:
        full = is_full(arguments.profile)
        read_device(arguments.device)
        sources = select(arguments.notebooks)
    except ValueError as error:
        sys.exit(str(error))

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a kill cleans up as Ctrl-C does
    destination = ROOT if full else BUILD / "quick"
    parameters = {"PROFILE": arguments.profile, "DEVICE": arguments.device}
    for source in sources:
        began = time.monotonic()
        try:
            reproduce(source, destination, parameters)
        except (Exception, KeyboardInterrupt) as error:
            cause = f"{type(error).__name__}: {error}"
            sys.exit(f"{source.name} stopped, and is left as it was. {cause}")
        print(f"{source.name}: {time.monotonic() - began:.0f} s", flush=True)

    if full:
        published = claims.load(FIGURES)
        _update_summaries(published)
        _report_verdicts(published, sources)
    else:
        print("The quick run is in build/quick. It publishes no verdicts.")


def select(wanted: str) -> list[Path]:
    """Return these notebooks, or all. The overview reads the others, so it comes last."""
    found = {number_of(path): path for path in sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))}
    numbers = {choose(number, found, "NB") for number in wanted.replace(",", " ").split()}
    ordered = sorted(numbers or found, key=lambda number: (number == _OVERVIEW, number))
    return [found[number] for number in ordered]


def reproduce(source: Path, destination: Path, parameters: dict[str, str]) -> None:
    BUILD.mkdir(exist_ok=True)
    _clear_killed_runs()
    with TemporaryDirectory(prefix=f"run-{os.getpid()}-", dir=BUILD) as folder:
        os.environ.update(MLPINIT_STAGE=folder, TQDM_DISABLE="1")  # the kernel inherits these
        bar = {"desc": source.stem, "leave": False} if sys.stderr.isatty() else False
        notebook = papermill.execute_notebook(
            source, None, parameters, cwd=source.parent, progress_bar=bar, config=_KERNEL
        )
        staged = Path(folder) / source.name
        nbformat.write(tidy(notebook), staged)
        publish(staged, destination)


def _clear_killed_runs() -> None:
    for folder in BUILD.glob("run-[0-9]*-*"):
        if not psutil.pid_exists(int(folder.name.split("-")[1])):
            shutil.rmtree(folder, ignore_errors=True)


def _read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", default="full")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--notebooks", default="", help="such as '05' or '05 06'; all by default")
    return parser.parse_args()


def _update_summaries(published: claims.Published) -> None:
    for page in SUMMARIES:
        try:
            summary.update(page, published)
        except KeyError as missing:
            print(
                f"{page.name} is left as it was: the claim {missing} is not in figures/. "
                "Run every notebook."
            )


def _report_verdicts(published: claims.Published, sources: list[Path]) -> None:
    """Print these notebooks' verdicts, and fail if one is not what its notebook explains."""
    judged = [claim for source in sources for claim in published.get(number_of(source), [])]
    for claim in judged:
        print(f"{claim.statement} {claim.outcome}")
    surprises = [
        f"{claim.id}: measured '{claim.verdict}', explained '{claim.expected}'"
        for claim in judged
        if claim.surprising
    ]
    if surprises:
        heading = "These verdicts differ from the ones that the notebooks explain:"
        sys.exit("\n".join([heading, *surprises]))


if __name__ == "__main__":
    main()
