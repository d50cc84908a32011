"""Where trained networks are kept: in a folder named for all that could change them."""

import hashlib
import os
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from .paths import BUILD, ROOT

PACKAGES = (ROOT / "mlpinit_core", ROOT / "mlpinit_lab", ROOT / "companion")
#: Their versions shape a result: they compute it, or supply a rival or a task's rows.
DEPENDENCIES = (
    "torch",
    "numpy",
    "scipy",
    "numba",
    "llvmlite",
    "swimnetworks",
    "scikit-learn",
    "statsmodels",
    "pandas",
)
#: These files and folders only show results, so editing one retrains nothing.
PRESENTATION = (
    "companion/claims.py",
    "companion/execution.py",
    "companion/notebook",
    "companion/paper_race.py",
    "companion/plots",
    "companion/publishing.py",
    "companion/runner.py",
    "companion/startup.py",
    "companion/summary.py",
    "companion/words.py",
    "mlpinit_lab/comparison/plotting.py",
)
KEY_LENGTH = 16


def cache_folder() -> Path | None:
    """Return the folder under build/cache or MLPINIT_CACHE, or None if that is set but empty."""
    parent = os.environ.get("MLPINIT_CACHE", BUILD / "cache")
    return Path(parent).resolve() / cache_key() if parent else None


def cache_key(packages: Sequence[Path] = PACKAGES) -> str:
    """Return a key that changes with any computing source, and any dependency's version."""
    digest = hashlib.sha256()
    for name in DEPENDENCIES:
        digest.update(f"{name} {_version(name)}\n".encode())
    for package in packages:
        for source in _computing_sources(package):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:KEY_LENGTH]


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "absent"  # most notebooks run without the rivals


def _computing_sources(package: Path) -> list[Path]:
    left_out = [package.parent / name for name in PRESENTATION]
    return [
        source
        for source in sorted(package.rglob("*.py"))
        if not any(source.is_relative_to(place) for place in left_out)
        and ".ipynb_checkpoints" not in source.parts
    ]
