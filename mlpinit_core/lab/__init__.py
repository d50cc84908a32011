"""Train many small networks at once, and compare initializers. The submodules are internal."""

from importlib.util import find_spec as _find_spec

for _name in ("joblib", "matplotlib", "numba", "threadpoolctl", "tqdm"):
    if _find_spec(_name) is None:
        raise ModuleNotFoundError(
            f"mlpinit_core.lab needs {_name}, which comes with the extra 'lab': "
            "in a clone, pip install '.[lab]'",
            name=_name,
        )

from .comparison import compare  # noqa: E402
from .training import train  # noqa: E402

__all__ = ["compare", "train"]
