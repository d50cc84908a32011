"""One run of one notebook: its profile and device, its figures, and its claims."""

import io
import json
import os
import platform
from base64 import b64encode
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import torch
from IPython.display import Markdown, display
from matplotlib.figure import Figure

from mlpinit_core._names import choose
from mlpinit_core.lab.stats import Estimate

from . import claims
from .cache import cache_folder
from .experiments import Bench
from .settings import is_full, read_device

T = TypeVar("T")

_DOTS_PER_INCH = 110
_RECORDED_PACKAGES = ("torch", "numpy", "scipy", "numba", "matplotlib")
_QUICK_NOTICE = (
    "Quick profile: fewer seeds and steps, and no verdicts. "
    'Set PROFILE = "full" for the real thing.'
)


class Run:
    """Files are written only under the runner, which names a folder for them in MLPINIT_STAGE."""

    def __init__(self, number: str, profile: str, device: str) -> None:
        self.number = number
        self.full = is_full(profile)
        self.device = read_device(device)
        stage = os.environ.get("MLPINIT_STAGE")
        self.stage = Path(stage) if stage else None
        self.bench = Bench(self.device, cache_folder())
        self.claims: dict[str, claims.Claim] = {}
        self.seed_count = 1
        print(f"Full profile, on {self.device}." if self.full else _QUICK_NOTICE)

    def pick(self, *, full: T, quick: T) -> T:
        return full if self.full else quick

    def seeds(self, *, full: int, quick: int) -> range:
        """Seeds always count from 0."""
        count = self.pick(full=full, quick=quick)
        self.seed_count = max(self.seed_count, count)
        return range(count)

    def show(self, name: str, figure: Figure, numbers: pd.DataFrame) -> None:
        """Display a figure, and keep it beside its numbers."""
        if numbers.empty:
            raise ValueError(f"Figure {name!r} has no numbers.")
        png = _display_as_png(figure, alt=name.replace("_", " "))
        if self.stage:
            stem = f"{self.number}_{name}"
            (self.stage / f"{stem}.png").write_bytes(png)
            numbers.to_csv(self.stage / f"{stem}.csv", index=False, float_format="%.6g")

    def sliders(self, plot: Callable[..., Figure], **controls: Any) -> None:
        """Redraw `plot` as its arguments move."""
        if self.stage:  # a stored widget is dead and has a random id, so none is published
            print("Run this cell in Jupyter to get the sliders.")
            return
        from ipywidgets import interactive

        def redraw(**values: Any) -> None:
            _display_as_png(plot(**values), alt="figure")

        widget = interactive(redraw, **controls)
        for control in widget.children:
            control.continuous_update = False
        display(widget)

    def claim(
        self,
        id: str,
        statement: str,
        where: str,
        *,
        measured: tuple[str, Estimate | float | None],
        verdict: str,
        expected: str,
        kind: str,
    ) -> None:
        """Record a claim. Only a trained one may get a verdict that the prose does not explain."""
        choose(kind, claims.KINDS, "kind")
        measure, value = measured
        estimate = _as_estimate(value)
        claim = claims.Claim(id, statement, where, kind, measure, estimate, verdict, expected)
        self.claims[id] = claim
        if claim.surprising and kind != "trained":
            raise AssertionError(
                f"Claim {id!r}: the text explains {expected!r}, but {estimate} gives {verdict!r}."
            )

    def finish(self) -> None:
        """Show the verdicts, and record them with the device, versions and seeds."""
        found = list(self.claims.values())
        if found:
            display(Markdown(claims.table(found, verdicts=self.full)))
        if not (self.stage and self.full):
            return
        if found:
            claims.save(found, self.stage / f"{self.number}_claims.json")
        record = json.dumps(self._conditions()) + "\n"
        (self.stage / f"{self.number}_run.json").write_text(record, encoding="utf-8")

    def _conditions(self) -> dict[str, object]:
        return {
            "device": torch.cuda.get_device_name() if self.device.type == "cuda" else "cpu",
            "python": platform.python_version(),
            **{package: version(package) for package in _RECORDED_PACKAGES},
            "seeds": list(range(self.seed_count)),
        }


def _display_as_png(figure: Figure, alt: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    png = buffer.getvalue()
    bundle = {"image/png": b64encode(png).decode(), "text/plain": f"<{alt}>"}
    display(bundle, raw=True, metadata={"image/png": {"alt": alt}})
    return png


def _as_estimate(value: Estimate | float | None) -> Estimate | None:
    if value is None or isinstance(value, Estimate):
        return value
    exact = float(value)
    return Estimate(exact, low=exact, high=exact)
