"""Train many small networks at once, compare initializers, and use `fitted` from scikit-learn.

The submodules are internal.
"""

from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING

for _name in ("joblib", "matplotlib", "numba", "sklearn", "threadpoolctl", "tqdm"):
    if _find_spec(_name) is None:
        raise ModuleNotFoundError(
            f"mlpinit_core.lab needs {_name}, which comes with the extra 'lab': "
            "in a clone, pip install '.[lab]'",
            name=_name,
        )

from .comparison import compare  # noqa: E402
from .training import train  # noqa: E402

__all__ = ["FittedMLPRegressor", "compare", "train"]

if _TYPE_CHECKING:
    from .regressor import FittedMLPRegressor
else:

    def __getattr__(name: str) -> type:
        """scikit-learn takes a second to import, which only the estimator's users should pay."""
        if name != "FittedMLPRegressor":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .regressor import FittedMLPRegressor

        return FittedMLPRegressor
