"""`fit` as a scikit-learn estimator."""

import copy
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
from torch import nn

from mlpinit_core.internal import (
    Inputs,
    atomic,
    check_as_held,
    check_columns,
    choose,
    column_labels,
    isolated,
    on_failure,
)

from .fitting import fit
from .storage import from_stored, to_stored
from .training.networks import MODULES

_SEEDS = 2**31 - 1


class FittedMLPRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """An MLP that is trained by `fit`, for a few hundred or thousand rows in any units.

    Args:
        hidden_layer_sizes: The width of each hidden layer.
        activation: "gelu", "silu", "tanh", "sigmoid" (or "logistic"), "softplus" or "relu".
        random_state: A seed or a NumPy `RandomState`, for the starts.
        progress: Whether to show a line of progress on standard error.

    Attributes:
        module_: The float64 `nn.Sequential`, from raw inputs to raw targets.
        report_: The `Report` of the fit.
        error_: For each target, the mean squared error to expect on new rows.
        noise_: For each target, the variance of its noise.
        outliers_: The positions of the rows that were set aside.

    >>> import numpy as np
    >>> from mlpinit_lab import FittedMLPRegressor
    >>> x = np.random.default_rng(0).uniform(1, 2, (100, 2))
    >>> regressor = FittedMLPRegressor((16,), random_state=0).fit(x, x[:, 0] / x[:, 1])
    >>> regressor.predict([[1.5, 1.2]]).round(3)
    array([1.25])
    """

    _columns: Sequence[Any] = ()

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (32, 32, 32),
        activation: str = "gelu",
        random_state: int | np.random.RandomState | None = None,
        *,
        progress: bool = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.random_state = random_state
        self.progress = progress

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a new network to one target or several. After any error, an earlier fit is whole.

        Args:
            X: An array or a DataFrame of shape ``[rows, inputs]``.
            y: The targets, of shape ``[rows]`` or ``[rows, targets]``.
            sample_weight: One number for each row, as `fit` takes its `weights`.

        Returns:
            This estimator, fitted.
        """
        new = copy.copy(self)
        check_as_held(X=X, y=y, sample_weight=sample_weight)
        new._columns = column_labels(X)  # scikit-learn keeps only those that are text
        X, y = validate_data(
            new, X, y, dtype=np.float64, multi_output=True, y_numeric=True, ensure_min_samples=2
        )
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        targets = np.asarray(y, dtype=np.float64).reshape(len(y), -1)
        module = self._new_module(X.shape[1], targets.shape[1])
        seed = int(check_random_state(self.random_state).randint(_SEEDS))
        generator = torch.Generator().manual_seed(seed)
        result = fit(module, X, targets, weights, generator, self.progress)

        new.module_ = module
        new.report_ = result.report
        new.error_ = result.error.numpy()
        new.noise_ = result.noise.numpy()
        new.outliers_ = result.outliers.numpy()
        new._bars = result._bars
        new._target_shape = y.shape[1:]
        on_failure(partial(setattr, self, "__dict__", self.__dict__))
        self.__dict__ = new.__dict__
        return self

    @atomic
    def predict(
        self, X: Any, return_std: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Run the fitted network.

        Args:
            X: An array or a DataFrame with the columns that `fit` was given.
            return_std: Whether to return the standard deviation of a new observation too.

        Returns:
            An array with a row of targets for each row of X, shaped as in `fit`; or two such.
        """
        check_is_fitted(self, "module_")
        check_as_held(X=X)
        labels = column_labels(X)
        X = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        check_columns(labels, self._columns)
        weight = next(self.module_.parameters())  # the caller may have moved or cast the module
        with torch.no_grad():
            outputs = self.module_(weight.new_tensor(X))
        mean = outputs.cpu().numpy().reshape(len(X), *self._target_shape)
        if not return_std:
            return mean
        if not hasattr(self, "_bars"):
            raise NotFittedError("This was fitted by a release without error bars. Fit it again.")
        deviations = self._bars.deviations(self.module_, Inputs((torch.tensor(X),), {}))
        return mean, deviations.numpy().reshape(mean.shape)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R², as scikit-learn's regressors do."""
        check_as_held(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def __getstate__(self) -> dict[str, Any]:
        return to_stored(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_stored(state))

    def _new_module(self, inputs: int, outputs: int) -> nn.Sequential:
        sizes = self.hidden_layer_sizes
        hidden = list(sizes) if isinstance(sizes, Sequence | np.ndarray) else [sizes]
        if not all(isinstance(size, Integral) and size > 0 for size in hidden):
            raise ValueError(f"hidden_layer_sizes must be positive integers, not {sizes!r}.")
        activation = MODULES[choose(self.activation, MODULES, "activation")]
        steps: list[nn.Module] = []
        with isolated(0):  # a new layer draws its default weights
            for fan_in, fan_out in pairwise([inputs, *hidden, outputs]):
                steps += [nn.Linear(fan_in, fan_out, dtype=torch.float64), activation()]
        return nn.Sequential(*steps[:-1])
