"""What a wheel and an editable install hold, and a notebook outside the clone."""

import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import nbformat
import pytest
from helpers import ROOT, python


@pytest.fixture
def clone(tmp_path):
    root = tmp_path / "a clone"
    for folder in ("mlpinit_core", "mlpinit_lab", "companion", "benchmarks", "tests"):
        shutil.copytree(ROOT / folder, root / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, root)
    return root


def build(clone, hook):
    """Call the build backend as pip does, but with no download."""
    pytest.importorskip("setuptools", minversion="77")
    script = f"from setuptools import build_meta; build_meta.{hook}('dist')"
    subprocess.run([sys.executable, "-c", script], cwd=clone, check=True, capture_output=True)
    (wheel,) = (clone / "dist").glob("*.whl")
    return ZipFile(wheel)


def test_the_wheel_holds_all_of_the_library_and_nothing_else(clone):
    library = [*clone.glob("mlpinit_*/**/*.py"), *clone.glob("mlpinit_*/py.typed")]
    with build(clone, "build_wheel") as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {path.relative_to(clone).as_posix() for path in library}


def test_an_editable_install_finds_the_companion_and_its_clone(clone, tmp_path):
    site = tmp_path / "site-packages"
    with build(clone, "build_editable") as wheel:
        wheel.extractall(site)
    script = (
        f"import site; site.addsitedir({str(site)!r}); "
        "from companion.paths import FIGURES; print(FIGURES)"
    )
    result = python("-I", "-S", "-c", script)  # nothing else is on the path
    assert Path(result.stdout.strip()) == clone.resolve() / "figures", result.stderr


@pytest.mark.slow
def test_papermill_runs_a_copy_of_the_overview_in_another_folder(tmp_path):
    """The overview is the one notebook that reads the clone's files."""
    copy = shutil.copy(ROOT / "notebooks" / "00_overview.ipynb", tmp_path)
    result = python("-m", "papermill", "--cwd", tmp_path, copy, tmp_path / "out.ipynb")
    assert result.returncode == 0, result.stderr
    cells = nbformat.read(tmp_path / "out.ipynb", 4).cells
    assert "The derivation has an error" in str([cell.get("outputs") for cell in cells])
