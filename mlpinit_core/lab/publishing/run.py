"""One run of one notebook: its profile and device, its figures, and its claims."""

import hashlib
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

from ...names import choose
from ..experiments import Bench
from ..stats import Estimate
from ..training import pick_device
from . import claims

T = TypeVar("T")
PROFILES, DEVICES = ("full", "quick"), ("auto", "cpu", "cuda")


class Run:
    """Made in a notebook's folder. Files are written only under the runner, which names a folder in MLPINIT_STAGE."""

    def __init__(self, number: str, profile: str, device: str) -> None:
        self.number, self.full = number, choose(profile, PROFILES, "PROFILE") == "full"
        self.device = pick_device(None if choose(device, DEVICES, "DEVICE") == "auto" else device)
        self.stage = Path(stage) if (stage := os.environ.get("MLPINIT_STAGE")) else None
        cache = os.environ.get("MLPINIT_CACHE", "../build/cache")
        self.bench = Bench(self.device, Path(cache).resolve() / source_digest() if cache else None)
        self.claims: dict[str, claims.Claim] = {}
        self.seed_count = 1
        quick = 'Quick profile: fewer seeds and steps, and no verdicts. Set PROFILE = "full" for the real thing.'
        print(f"Full profile, on {self.device}." if self.full else quick)

    def pick(self, *, full: T, quick: T) -> T:
        return full if self.full else quick

    def seeds(self, *, full: int, quick: int) -> range:
        """Seeds always count from 0."""
        self.seed_count = max(self.seed_count, count := self.pick(full=full, quick=quick))
        return range(count)

    def show(self, name: str, figure: Figure, numbers: pd.DataFrame) -> None:
        """Display a figure, and keep it beside its numbers."""
        if numbers.empty:
            raise ValueError(f"Figure {name!r} has no numbers.")
        png = self.draw(figure, name.replace("_", " "))
        if self.stage:
            (self.stage / f"{self.number}_{name}.png").write_bytes(png)
            numbers.to_csv(self.stage / f"{self.number}_{name}.csv", index=False, float_format="%.6g")

    def draw(self, figure: Figure, alt: str = "figure") -> bytes:
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=110, metadata={"Software": None})
        bundle = {"image/png": b64encode(buffer.getvalue()).decode(), "text/plain": f"<{alt}>"}
        display(bundle, raw=True, metadata={"image/png": {"alt": alt}})
        return buffer.getvalue()

    def sliders(self, plot: Callable[..., Figure], **controls: Any) -> None:
        """Redraw `plot` as its arguments move. A stored widget is dead and has a random id, so none is published."""
        if self.stage:
            print("Run this cell in Jupyter to get the sliders.")
            return
        from ipywidgets import interactive

        def redraw(**values: Any) -> None:
            self.draw(plot(**values))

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
        """Record a claim. Only a trained one may differ from the verdict that the prose explains."""
        measure, value = measured
        estimate = value if value is None or isinstance(value, Estimate) else Estimate(*[float(value)] * 3)
        kind = choose(kind, ["exact", "sampled", "trained"], "kind")
        self.claims[id] = claim = claims.Claim(id, statement, where, kind, measure, estimate, verdict, expected)
        if claim.surprising and kind != "trained":
            raise AssertionError(f"Claim {id!r}: the text explains {expected!r}, but {estimate} gives {verdict!r}.")

    def finish(self) -> None:
        """Show the verdicts, and record them with the device, versions and seeds."""
        if self.claims:
            display(Markdown(claims.table(self.claims.values(), verdicts=self.full)))
        if not (self.stage and self.full):
            return
        if self.claims:
            claims.save(list(self.claims.values()), self.stage / f"{self.number}_claims.json")
        record = {
            "device": torch.cuda.get_device_name() if self.device.type == "cuda" else "cpu",
            "python": platform.python_version(),
            **{package: version(package) for package in ("torch", "numpy", "scipy", "numba", "matplotlib")},
            "seeds": list(range(self.seed_count)),
        }
        (self.stage / f"{self.number}_run.json").write_text(json.dumps(record) + "\n", encoding="utf-8")


def source_digest(package: Path = Path(__file__).parents[2]) -> str:
    """Changes with PyTorch's version, and with any source that computes a result."""
    sources = [path for path in sorted(package.rglob("*.py")) if "publishing" not in path.relative_to(package).parts]
    return hashlib.sha256(b"".join([torch.__version__.encode(), *map(Path.read_bytes, sources)])).hexdigest()[:16]
