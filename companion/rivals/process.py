"""The rival of `fitted`: scikit-learn's Gaussian process, with a length scale for each input.

Its own optimizer stops early, and each of its steps is slow. So the same marginal likelihood is
maximised here, from several starts and down to a tiny noise, and scikit-learn gets the result.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from mlpinit_lab.comparison.splits import Part

if TYPE_CHECKING:  # it takes seconds to import, which only its users should pay
    from sklearn.gaussian_process import GaussianProcessRegressor

#: From squared scaled distances: the correlations, and -2 times their slopes.
Kernel = Callable[[Tensor], tuple[Tensor, Tensor]]

LEAST_NUGGET = 1e-13  # noise over signal: about the least that a float64 factor can bear
NUGGET_GROWTH = 3  # each time that a factor fails
LENGTHS = (1e-2, 1e4)  # in standard deviations; at the longest, an input has dropped out
STARTS = ((0.5, 1e-4), (2.0, 1e-6), (6.0, 1e-9))  # a length for all inputs, and a nugget
SCOUTING_ROWS = 200  # each start is first tuned on these, which is 20 times as quick
# Near the least nugget the likelihood is rough with rounding, so a longer search finds nothing.
SEARCH = {"maxfun": 100, "ftol": 1e-7, "maxls": 10}


def squared_exponential(squares: Tensor) -> tuple[Tensor, Tensor]:
    correlation = (squares / -2).exp_()
    return correlation, correlation


def matern_five_halves(squares: Tensor) -> tuple[Tensor, Tensor]:
    distance = (5 * squares).sqrt_()
    decay = (-distance).exp_()
    return (1 + distance + distance**2 / 3) * decay, 5 / 3 * (1 + distance) * decay


#: Each kernel's smoothness, as a member of the Matérn family.
SMOOTHNESS: dict[Kernel, float] = {squared_exponential: math.inf, matern_five_halves: 2.5}


def gaussian_process(train: Part, validation: Part) -> "GaussianProcessRegressor":
    """Tune each kernel by marginal likelihood, and keep the better on the validation rows."""
    x = train.x.double()
    y = train.y.double()
    processes = [_tuned(kernel, x, y) for kernel in SMOOTHNESS]
    rows = [tensor.double().numpy() for tensor in validation]
    return max(processes, key=lambda process: process.score(*rows))


def with_deviations(process: "GaussianProcessRegressor", x: Tensor) -> tuple[Tensor, Tensor]:
    """Predict, with a new observation's deviation at the signal's most likely variance."""
    mean, doubt = process.predict(x.double().numpy(), return_std=True)
    signal = np.mean(process.y_train_ * process.alpha_)
    deviation = np.sqrt(signal * (doubt**2 + process.alpha))
    return torch.from_numpy(mean).view(len(x), 1), torch.from_numpy(deviation).view(len(x), 1)


def _tuned(kernel: Kernel, x: Tensor, y: Tensor) -> "GaussianProcessRegressor":
    starts = [np.log([*[length] * x.shape[1], nugget]) for length, nugget in STARTS]
    scouted = [_search(start, kernel, x[:SCOUTING_ROWS], y[:SCOUTING_ROWS]) for start in starts]
    best_scout = min(scouted, key=lambda logs: neg_log_evidence(logs, kernel, x, y)[0])
    found = [_search(start, kernel, x, y) for start in (best_scout, starts[1])]
    logs = min(found, key=lambda logs: neg_log_evidence(logs, kernel, x, y)[0])
    return _solved(kernel, np.exp(logs[:-1]), math.exp(logs[-1]), x.numpy(), y.numpy())


def _solved(
    kernel: Kernel, lengths: np.ndarray, nugget: float, x: np.ndarray, y: np.ndarray
) -> "GaussianProcessRegressor":
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    shape = kernels.Matern(lengths, "fixed", nu=SMOOTHNESS[kernel])
    try:
        return GaussianProcessRegressor(shape, alpha=nugget).fit(x, y)
    except np.linalg.LinAlgError:
        return _solved(kernel, lengths, NUGGET_GROWTH * nugget, x, y)


def _search(start: np.ndarray, kernel: Kernel, x: Tensor, y: Tensor) -> np.ndarray:
    bounds = np.log([*[LENGTHS] * x.shape[1], (LEAST_NUGGET, 10)])
    found = minimize(
        neg_log_evidence, start, (kernel, x, y), "L-BFGS-B", jac=True, bounds=bounds, options=SEARCH
    )
    return found.x


def neg_log_evidence(
    logs: np.ndarray, kernel: Kernel, x: Tensor, y: Tensor
) -> tuple[float, np.ndarray]:
    """Return minus twice a row's log marginal likelihood, up to a constant, and its slope.

    `logs` are the logarithms of the lengths and the nugget. The signal's variance is at its best.
    """
    scaled = x / torch.tensor(logs[:-1]).exp()
    correlation, slope = kernel(_squared_distances(scaled, scaled))
    factor, nugget = _factor(correlation, math.exp(logs[-1]))
    weights = torch.cholesky_solve(y, factor)
    signal = float((y * weights).mean())
    value = math.log(signal) + 2 * float(factor.diagonal().log().mean())
    pull = torch.cholesky_inverse(factor).T.addmm_(weights, weights.T, alpha=-1 / signal)
    by_nugget = nugget * float(pull.trace())
    pull *= slope
    pull.fill_diagonal_(0)
    by_length = 2 * (pull.sum(1) @ scaled**2 - (scaled * (pull @ scaled)).sum(0))
    return value, np.append(by_length.numpy(), by_nugget) / len(x)


def _factor(correlation: Tensor, nugget: float) -> tuple[Tensor, float]:
    """Return the Cholesky factor, and the nugget, which grows if rounding has swamped it."""
    identity = torch.eye(len(correlation), dtype=correlation.dtype)
    factor, failed = torch.linalg.cholesky_ex(correlation.add(identity, alpha=nugget))
    return _factor(correlation, NUGGET_GROWTH * nugget) if failed else (factor, nugget)


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    # The quicker form, by a matrix product, loses the digits that a tiny nugget needs.
    return torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist").square_()
