"""`make reproduce`: run the notebooks side by side, and publish each once it has ended."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import psutil

from mlpinit_core.internal import choose

from . import claims, summary
from .paths import BUILD, FIGURES, NOTEBOOKS, ROOT, SUMMARIES
from .publishing import number_of, publish
from .settings import is_full, read_device

_OVERVIEW = "00"
# These take most of the time. They start first, so that the short ones fill the gaps at the end.
_LONGEST = ("11", "09", "08", "05", "07")
_MAX_AT_ONCE = 4  # further cores do more good as workers of the long notebooks
_POLL_SECONDS = 0.1
# One thread fixes the order of every sum, so the bytes do not depend on the number of cores.
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    arguments = _read_arguments()
    try:
        full = is_full(arguments.profile)
        device = read_device(arguments.device).type
        sources = select(arguments.notebooks)
    except ValueError as error:
        sys.exit(str(error))

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a kill cleans up as Ctrl-C does
    destination = ROOT if full else BUILD / "quick"
    overview = [source for source in sources if number_of(source) == _OVERVIEW]
    lessons = [source for source in sources if source not in overview]
    for group in filter(None, [lessons, overview]):  # the overview reads the others' verdicts
        reproduce(group, destination, arguments.profile, device)

    if full:
        published = claims.load(FIGURES)
        _update_summaries(published)
        _report_verdicts(published, sources)
    else:
        print("The quick run is in build/quick. It publishes no verdicts.")


def select(wanted: str) -> list[Path]:
    """Return these notebooks, or all."""
    found = {number_of(path): path for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb")}
    numbers = {choose(number, sorted(found), "NB") for number in wanted.replace(",", " ").split()}
    return [found[number] for number in sorted(numbers or found)]


def share_cores(cores: int, notebooks: int) -> tuple[int, int]:
    """Return how many notebooks run at once, and how many workers each may start."""
    at_once = min(cores, notebooks, _MAX_AT_ONCE)
    return at_once, round(cores / at_once)


def reproduce(sources: list[Path], destination: Path, profile: str, device: str) -> None:
    """Run and publish the notebooks. After a failure or Ctrl-C, those still running are stopped."""
    BUILD.mkdir(exist_ok=True)
    _clear_killed_runs()
    at_once, workers = share_cores(joblib.cpu_count(), len(sources))
    waiting = sorted(sources, key=_place_in_queue)
    running: dict[Path, tuple[subprocess.Popen, Path, float]] = {}
    with ExitStack() as stack:
        try:
            while waiting or running:
                if waiting and len(running) < at_once:
                    source = waiting.pop(0)
                    started = stack.enter_context(_started(source, profile, device, workers))
                    running[source] = *started, time.monotonic()
                time.sleep(_POLL_SECONDS)
                for source, (process, stage, began) in list(running.items()):
                    if process.poll():
                        sys.exit(f"{source.name} stopped, and is left as it was.")
                    if process.returncode == 0:
                        publish(stage / source.name, destination)
                        del running[source]
                        print(f"{source.name}: {time.monotonic() - began:.0f} s", flush=True)
        except (OSError, KeyboardInterrupt) as error:
            names = ", ".join(source.name for source in running)
            sys.exit(f"{names} stopped, with nothing changed. {type(error).__name__}: {error}")


def _place_in_queue(source: Path) -> int:
    number = number_of(source)
    return _LONGEST.index(number) if number in _LONGEST else len(_LONGEST)


@contextmanager
def _started(
    source: Path, profile: str, device: str, workers: int
) -> Iterator[tuple[subprocess.Popen, Path]]:
    """Start the notebook in a folder of its own. Neither outlasts this block."""
    with TemporaryDirectory(prefix=f"run-{os.getpid()}-", dir=BUILD) as stage:
        settings = {"MLPINIT_STAGE": stage, "TQDM_DISABLE": "1", "LOKY_MAX_CPU_COUNT": str(workers)}
        if device == "cpu":
            settings["CUDA_VISIBLE_DEVICES"] = ""
        command = [sys.executable, "-m", "companion.execution", source, stage, profile, device]
        process = psutil.Popen(command, env=os.environ | _ONE_THREAD | settings)
        try:
            yield process, Path(stage)
        finally:
            if process.poll() is None:
                for each in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
                process.wait()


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
