"""What `fit` returns: how good the fit is, and predictions with error bars."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, overload

import torch
from torch import Tensor, nn

from mlpinit_core.internal import (
    Inputs,
    Report,
    Signature,
    atomic,
    check_as_held,
    check_columns,
    isolated,
)

from .evidence import Evidence, robust_scale, shares
from .kernel import gaussian_process
from .neighbours import LocalVariance
from .network import Block, Network
from .posterior import Prior
from .problem import Problem
from .rows import Rows, data_inputs
from .running import Runner
from .verdict import optimism

_CHUNK = 2000  # new values at a time


@dataclass(frozen=True)
class Member:
    """A fit without its copy of the model."""

    share: Tensor
    hidden: list[Block]
    heads: list[Block]
    prior: Prior
    weights: Tensor
    calibration: Tensor | float = 1.0  # of the kernel's doubt; an older pickle has none

    @classmethod
    def of(cls, found: Evidence, share: Tensor) -> "Member":
        fit, network = found.fit, found.fit.network
        calibration = (1 + optimism(network.rows)) * robust_scale(
            found.loo_residuals, found.variances
        )
        return cls(share, network.hidden, network.heads, fit.prior, fit.weights, calibration)


@dataclass(frozen=True)
class ErrorBars:
    """The fits' normal posteriors, pooled. A pickled `FittedMLPRegressor` holds one."""

    rows: Rows
    y_scale: Tensor
    members: list[Member]
    # An older pickle has none of these:
    added: Tensor | float = 0.0  # to each output's variance: what the fit's own rows do not show
    is_data: dict[str, Tensor] | None = None  # the columns in which rows are near one another
    local: tuple[LocalVariance | None, ...] = ()  # for each output: its noise there, over the usual

    @classmethod
    def of(
        cls, found: list[Evidence], problem: Problem, is_outlier: Tensor, added: Tensor
    ) -> "ErrorBars":
        best, network = found[0], found[0].fit.network
        members = list(map(Member.of, found, shares(found)))
        noise, rows = best.fit.prior.noise, network.rows
        posterior_variance = members[0].calibration * (best.variances - noise / rows.weights)
        squares = best.loo_residuals.square() / (noise + posterior_variance)
        # Noise often grows with the target itself, so the prediction is a column too.
        predictions = rows.among(predicted(network.runner, rows.x, len(noise)).y)
        x = torch.cat([problem.inputs[: len(rows)], predictions], 1)
        is_sound = ~is_outlier[:, : len(rows)]
        pairs = zip(squares, is_sound, strict=True)
        local = tuple(LocalVariance.of(x[sound], each[sound]) for each, sound in pairs)
        return cls(rows, network.y_scale, members, added, problem.anatomy.is_data, local)

    @isolated(0)
    def deviations(self, model: nn.Module, x: Inputs) -> Tensor:
        """Return the standard deviations of new observations, as [rows, outputs]."""
        runner = Runner(model, self.rows.x, {})
        outputs = len(self.y_scale)
        size = max(_CHUNK // outputs, 1) if self.rows.order is None else len(x)
        parts = [predicted(runner, x[i : i + size], outputs) for i in range(0, len(x), size)]
        factors = torch.cat([self._noise_factors(runner, rows) for rows in parts], 1)
        # Quiet neighbours lower only the noise, since they say nothing of places beyond the rows.
        louder = factors.clamp(min=1)
        # A geometric mean, so that a fit that ended far behind does not set the width.
        variances = [
            (factors * each.prior.noise + louder * self._posterior_variance(each, runner, parts))
            ** each.share
            for each in self.members
        ]
        return (torch.stack(variances).prod(0).T * self.y_scale.square() + self.added).sqrt()

    def _noise_factors(self, runner: Runner, rows: Rows) -> Tensor:
        factors = torch.ones_like(rows.y.T)
        if self.is_data and any(self.local):
            x = torch.cat([data_inputs(runner, rows, self.is_data), rows.y], 1)
            for factor, local in zip(factors, self.local, strict=True):
                factor *= local.at(x) if local else 1
        return factors

    def _posterior_variance(self, member: Member, runner: Runner, parts: list[Rows]) -> Tensor:
        """Return the member's posterior variance, plus its squared distance from the prediction."""
        blocks = member.hidden, member.heads
        network = Network(runner, self.rows, *blocks, self.y_scale, torch.float64)
        process = gaussian_process(network.linearised(member.weights)[0], member.prior)
        variances = []
        for rows in parts:
            jacobian, distances = replace(network, rows=rows).linearised(member.weights)
            posterior_variance = member.calibration * process.variance(jacobian).view_as(distances)
            variances.append(posterior_variance + distances.square())
        return torch.cat(variances, 1)


def predicted(runner: Runner, x: Inputs, outputs: int) -> Rows:
    """Return new rows, with the model's outputs as their targets."""
    result = runner.run(x)
    count = sum(each.numel() for each in result.results) // outputs
    y = result.outputs(count).detach()
    return Rows(x, y, torch.ones_like(y[:, 0]), count)


@dataclass(frozen=True, repr=False, eq=False)
class FitResult:
    """What `fit` found. It prints as its report.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_lab import fit
    >>> x = torch.linspace(0, 3, 60)[:, None]
    >>> y = x.sin()
    >>> y[25] = 0
    >>> result = fit(nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1)), x, y)
    >>> result.outliers.tolist(), bool(result.error < 1e-6)
    ([25], True)
    """

    #: For each output, the mean squared error to expect on new rows, noise included.
    error: Tensor
    noise: Tensor  #: For each output, the variance of the noise. Both are in y's units, squared.
    outliers: Tensor  #: The positions of the rows that were set aside, in `x` or its dataset.
    report: Report  #: What each layer got, and remarks on the fit.
    _model: nn.Module = field(repr=False)  # a float64 copy, so that later changes do not reach it
    _bars: ErrorBars = field(repr=False)
    _row_shape: tuple[int, ...] = field(repr=False)
    _columns: list[list[Any]] = field(repr=False)  # the labels of each array of x

    @overload
    def predict(self, x: Any, return_std: Literal[False] = ...) -> Tensor: ...
    @overload
    def predict(self, x: Any, return_std: Literal[True]) -> tuple[Tensor, Tensor]: ...
    @atomic
    def predict(self, x: Any, return_std: bool = False) -> Tensor | tuple[Tensor, Tensor]:
        """Run the network as it was fitted.

        Args:
            x: New inputs, in any form that `fit` takes but a DataLoader.
            return_std: Whether to return the standard deviation of a new observation too.

        Returns:
            A float64 CPU tensor with a row of targets for each row of `x`, or two such.
        """
        with isolated(0):
            signature = Signature(self._model)
            given = signature.read(x)
            check_as_held(**{array.name: array.values for array in given.rows})
            for array, fitted in zip(given.rows, self._columns, strict=False):
                check_columns(array.labels, fitted)
            inputs = signature.as_taken(given.map(lambda array: array.take()))
            rows = predicted(Runner(self._model, inputs, {}), inputs, len(self.error))
            mean = rows.y.reshape(len(inputs), *self._row_shape)
            if not return_std:
                return mean
            return mean, self._bars.deviations(self._model, inputs).reshape(mean.shape)

    def __repr__(self) -> str:
        return repr(self.report)
