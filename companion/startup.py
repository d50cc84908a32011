"""`make lab` runs this in each new kernel, for a reader who begins with an exercise."""

from IPython.core.error import UsageError
from IPython.core.getipython import get_ipython


def _too_early(line: str, cell: str = "") -> None:
    raise UsageError("The exercises need the lesson above them. Choose Run > Run All Cells first.")


if _shell := get_ipython():  # a notebook's `Run` replaces both
    _shell.register_magic_function(_too_early, "cell", "exercise")
    _shell.register_magic_function(_too_early, "line", "answer")
