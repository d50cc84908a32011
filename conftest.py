import gc
import os
import runpy
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

# The notebooks write their figures here under nbval, and tests/test_figures.py reads them.
_STAGE = TemporaryDirectory()
_DRAWN_AFRESH = ("01", "02", "03", "04", "test_figures")

# Kernels inherit these: tests never read the cache, and always run the quick profile.
os.environ.update(MLPINIT_CACHE="", MLPINIT_PROFILE="quick", MLPINIT_STAGE=_STAGE.name)
# Workers take seconds to start, so only the tests that ask for `two_workers` get them.
os.environ.update(LOKY_MAX_CPU_COUNT="1")
os.environ.update(PYTHONSTARTUP=str(Path(__file__).parent / "tests" / "seldom_collect.py"))
runpy.run_path(os.environ["PYTHONSTARTUP"])  # a notebook's kernel runs it by itself


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a notebook's cells in one process, and with the tests that read its figures."""
    items.sort(key=lambda item: item.path.suffix != ".ipynb")  # the notebooks come first
    for item in items:
        if item.path.name.startswith(_DRAWN_AFRESH):
            item.add_marker(pytest.mark.xdist_group("figures"))
        elif item.path.suffix == ".ipynb":
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def pytest_collection_finish():
    """Spare every later collection of garbage the million objects that the imports made."""
    gc.freeze()
