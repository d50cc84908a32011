"""The clone's folders, found from this file's place, so that a notebook may run anywhere."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = ROOT / "notebooks"
ANSWERS = NOTEBOOKS / "answers"
FIGURES = ROOT / "figures"
BUILD = ROOT / "build"
#: Parts of these are written from the published claims.
SUMMARIES = (ROOT / "README.md", ROOT / "docs" / "verdicts.md", ROOT / "docs" / "chinese.md")
#: `make benchmark` writes its tables into this page.
MEASUREMENTS = ROOT / "docs" / "measurements.md"
