"""Has the reader run any code but the published notebook's?"""

import hashlib
import json
from collections.abc import Iterable

from IPython.core.getipython import get_ipython

from ..paths import FIGURES

_DIGEST_LENGTH = 8


def digests(cells: Iterable[str]) -> set[str]:
    """Choosing a profile or a device is no edit, so the cells that do so are left out."""
    code = [cell.strip() for cell in cells if cell.strip() and "PROFILE" not in cell]
    return {hashlib.sha256(cell.encode()).hexdigest()[:_DIGEST_LENGTH] for cell in code}


def executed() -> set[str]:
    """Of every cell that this kernel has run, the present one included."""
    shell = get_ipython()
    history = shell and shell.history_manager
    return digests(history.input_hist_raw if history else [])


def published(number: str) -> set[str] | None:
    """None for a notebook that has never been published."""
    record = FIGURES / f"{number}_run.json"
    return set(json.loads(record.read_bytes())["cells"]) if record.exists() else None
