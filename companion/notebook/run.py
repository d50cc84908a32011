"""One run of one notebook: its profile and device, its figures, and its checks."""

import json
import os
import platform
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import pandas as pd
import torch
from IPython.core.getipython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from .. import claims
from ..cache import cache_folder
from ..experiments import Bench
from ..paths import FIGURES
from ..settings import is_full, read_device
from . import pictures, sliders
from .exercises import Exercises
from .showing import markdown

T = TypeVar("T")

_RECORDED_PACKAGES = ("torch", "numpy", "scipy", "numba", "matplotlib")
_FULL = "The outputs below are from the full profile, on {}."
_QUICK = (
    "Quick profile: any training has fewer seeds and steps than in the full run, "
    'which the text describes. Set PROFILE = "full" for that.'
)


class Run:
    """Files are written only under the runner, which names a folder for them in MLPINIT_STAGE."""

    def __init__(self, number: str, profile: str, device: str, *, quiet: bool = False) -> None:
        self.number = number
        self.full = is_full(profile)
        self.device = read_device(device)
        stage = os.environ.get("MLPINIT_STAGE")
        self.stage = Path(stage) if stage else None
        self.bench = Bench(self.device, cache_folder(), self.check)
        self.claims: dict[str, claims.Claim] = {}
        self.seed_count = 1
        self._is_live = _is_live()
        shell = get_ipython()
        self._exercises = Exercises(number, shell.user_ns if shell else {}, self._is_live)
        if shell:
            shell.register_magic_function(self._exercises.attempt, "cell", "exercise")
            shell.register_magic_function(self._exercises.show_answer, "line", "answer")
        torch.manual_seed(0)
        # joblib replaces a worker that was idle or has grown. It does so between jobs, losing none.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        if not quiet:
            print(_FULL.format(self.device) if self.full else _QUICK)

    def pick(self, *, full: T, quick: T) -> T:
        return full if self.full else quick

    def seeds(self, count: int, **sizes: int) -> range:
        """Return so many seeds from 0, and refuse a reader's wrong size beside where it is set."""
        for name, size in {"SEEDS": count, **sizes}.items():
            least = 2 if name == "SEEDS" else 1  # an interval needs two
            if not isinstance(size, int) or size < least:
                raise ValueError(f"Set {name} to a whole number, {least} or more, not {size!r}.")
        self.seed_count = max(self.seed_count, count)
        return range(count)

    def show(self, name: str, figure: Figure, alt: str) -> None:
        """Display a figure, and keep it beside the numbers that its axes hold."""
        numbers = pictures.read_back(figure)
        png = pictures.show(figure, alt)
        if self.stage:
            stem = f"{self.number}_{name}"
            (self.stage / f"{stem}.png").write_bytes(png)
            numbers.to_csv(self.stage / f"{stem}.csv", index=False, float_format="%.6g")
            if self.full:
                figure.savefig(self.stage / f"{stem}.pdf", metadata={"CreationDate": None})

    def sliders(self, draw: Callable[..., Figure], alt: str, **choices: Sequence) -> None:
        """Let the reader move `draw`'s arguments through these values."""
        display({"text/html": sliders.as_html(draw, alt, choices), "text/plain": alt}, raw=True)

    def check(self, condition: object, statement: str) -> None:
        """Hold the text to what it says. In Jupyter, where readers change things, only remark."""
        if condition:
            return
        if not self._is_live:
            raise AssertionError(f"The text says that {statement}, but this run does not.")
        markdown(f"> In the published run {statement}. In yours that is not so.")

    def record(self, id: str, holds: object, narrowly: object = False, **values: object) -> None:
        """Judge a claim of claims.toml. A trained one may surprise; `make reproduce` reports it."""
        claim = self.claims[id] = claims.judge(id, holds, narrowly, values)
        if claim.kind != "trained":
            self.check(
                not claim.surprising, f"“{claim.statement}” has the verdict “{claim.expected}”"
            )

    def judge(self, id: str, holds: object, narrowly: object = False, **values: object) -> None:
        """Record a claim, and tell the reader."""
        self.record(id, holds, narrowly, **values)
        claim = self.claims[id]
        outcome = claim.judged
        published = {each.id: each for each in claims.load(FIGURES).get(self.number, [])}
        if not (self.stage and self.full) and published.get(id, claim) != claim:
            own = "your run" if self.full else "this quick run"
            outcome = f"{published[id].found_in('the published run')}\n>\n> {claim.found_in(own)}"
        markdown(f"> {claim.quoted}\n>\n> {outcome}")

    def finish(self) -> None:
        """Test the exercises. Keep the results and the verdicts, with what gave them."""
        if not self._is_live:
            for number, exercise in self._exercises.load().items():
                self.check(exercise.is_sound(), f"exercise {number} tells right from wrong")
        if not self.stage:
            return
        stem = self.stage / self.number
        if self.bench.log:
            results = pd.concat(self.bench.log).drop_duplicates()
            results.to_csv(f"{stem}_results.csv", index=False, float_format="%.6g")
        if self.full:
            if self.claims:
                claims.save([*self.claims.values()], Path(f"{stem}_claims.json"))
            record = json.dumps(self._conditions()) + "\n"
            Path(f"{stem}_run.json").write_text(record, encoding="utf-8")

    def _conditions(self) -> dict[str, object]:
        on_gpu = [device == "cuda" for table in self.bench.log for device in table["device"]]
        return {
            "device": torch.cuda.get_device_name() if self.device.type == "cuda" else "cpu",
            "gpu_share": fmean(on_gpu) if on_gpu else None,  # of the rows of its results
            "python": platform.python_version(),
            **{package: version(package) for package in _RECORDED_PACKAGES},
            "seeds": list(range(self.seed_count)),
        }


def _is_live() -> bool:
    """Whether a person runs this. papermill and nbval tell the kernel that nobody can type."""
    kernel = getattr(get_ipython(), "kernel", None)
    return bool(kernel and kernel.get_parent()["content"].get("allow_stdin"))
