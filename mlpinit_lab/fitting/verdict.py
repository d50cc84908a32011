"""How good a fit is: the error to expect, the noise, and the values that were set aside.

The expected error is the mean squared leave-one-out residual. The rows helped to shape the fit, so
the part of it that is not noise is inflated, and more so for few rows.

Leaving rows out cannot show two further errors. A network can fit a jump with a wall anywhere
between two rows (`jump_errors`). And the fit is made on a float64 copy without dropout, which can
be far closer than the model itself (`rehearse`).
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from mlpinit_core.internal import (
    Draft,
    Inputs,
    exact_copy,
    on_failure,
    reseeded,
    tensors_in,
    without_compiling,
    write,
)

from .evidence import TAIL, Evidence, loo_residuals_on, shares, spread
from .neighbours import LocalVariance
from .network import Network
from .posterior import Fit
from .problem import Problem
from .rows import Rows

#: A value is named as an outlier if it is missed by so many of the model's deviations,
OUTLYING = 8.0
#: and by this share of the targets' own. At a kink, a close fit has smaller misses as unlikely.
MATERIAL = 0.1
#: Leave-one-out error is optimistic, since the rows shaped the fit. Inflate it by 1 + 150/n.
OPTIMISM_ROWS = 150

_ROWS = 500  # that are probed
_NEIGHBOUR = 6  # nearer ones seldom lie across a wall, as the fit builds it in the widest gap
_PARTS = 8  # of the way from a row to its neighbour
_ABRUPT = 0.7  # of the whole rise, within a quarter of the way; a sine wave has under half
_HEIGHT = 0.1  # of the targets' deviation: a lower jump costs too little to count

_SAME = 1e-8  # a mean squared difference, over the targets' variance
_SPOILT = 0.01  # likewise


@dataclass(frozen=True)
class Verdict:
    error: Tensor  # for each output, in its own units
    noise: Tensor  # likewise
    # [outputs, rows], in y's units: 0, but for those that cost a row its weight in the fit.
    outlying_residuals: Tensor
    is_outlier: Tensor  # [outputs, rows]: missed by enough to be named
    unseen: Tensor | float = 0.0  # a further error, which only held-out rows showed

    @classmethod
    def of(cls, fits: list[Evidence], problem: Problem) -> "Verdict":
        """Judge the fits together, since the best one's own residuals flatter it."""
        rows = problem.base.rows
        networks = [replace(each.fit.network, rows=rows) for each in fits]
        judged = list(map(loo_residuals_on, fits, networks))
        loo_residuals, variances = judged[0]
        deviations = spread(loo_residuals, variances).sqrt()
        squares = (loo_residuals / deviations).square().clamp(max=TAIL**2)
        louder = torch.stack([_louder(problem.inputs, each) for each in squares])
        limits = OUTLYING * deviations * louder
        sizes = networks[0].where_suspect(loo_residuals.abs())
        outlying_residuals = loo_residuals * (sizes > (TAIL * deviations).clamp(min=MATERIAL))
        is_outlier = sizes > limits.clamp(min=MATERIAL)
        # An outlier may be a failed run or the noise's own tail, so it counts, but only so far.
        loo_residuals = torch.stack([each.where(~is_outlier, limits) for each, _ in judged])
        error = (shares(fits) * rows.weights * loo_residuals.square()).sum(0).mean(1)
        noise = fits[0].fit.prior.noise[:, 0]
        error += optimism(rows) * (fits[0].errors - noise).clamp(min=0)
        # A jump that any close fit found is in the targets, and so costs every fit as much.
        error += torch.stack([each.misplaced - each.errors for each in fits]).amax(0).clamp(min=0)
        error += fits[0].overshoot
        scale = fits[0].fit.network.y_scale
        return cls(
            scale**2 * error, scale**2 * noise, scale[:, None] * outlying_residuals, is_outlier
        )


def _louder(x: Tensor, squares: Tensor) -> Tensor:
    """Return how many times the usual deviation each row's neighbours show, or 1 if fewer."""
    local = LocalVariance.of(x, squares)
    return local.at(x).sqrt().clamp(min=1) if local else torch.ones_like(squares)


def optimism(rows: Rows) -> float:
    """Return the share by which leave-one-out error understates the fit's own, noise aside."""
    return OPTIMISM_ROWS / len(rows)


def jump_errors(fit: Fit, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Return each output's mean squared error from misplaced walls, and from overshooting ones.

    `inputs` are the rows' standardised columns. A smooth fit gets exactly 0 for both.
    """
    rows = fit.network.rows
    none = torch.zeros_like(fit.network.y_scale)
    if rows.order is not None or len(rows) <= _NEIGHBOUR:
        return none, none
    distances = torch.cdist(inputs[: len(rows)][:_ROWS], inputs[: len(rows)])
    near = distances.topk(_NEIGHBOUR + 1, largest=False).indices[:, -1]

    def between(share: float) -> Inputs:
        def blend(x: Tensor) -> Tensor:
            return x[:_ROWS].lerp(x[near], share) if x.is_floating_point() else x[:_ROWS]

        return rows.x.map_rows(blend)

    path = torch.stack([_outputs(fit, between(part / _PARTS)) for part in range(_PARTS + 1)])
    rises = (path[2:] - path[:-2]).abs()  # over each quarter of the way
    whole = path.diff(dim=0).abs().sum(0)
    abrupt = rises * (rises > (_ABRUPT * whole).clamp(min=_HEIGHT))
    if not abrupt.any():
        return none, none
    # A rise at either end may be a kink. A wall at a random place is a third of the way out.
    misplaced = abrupt[1:-1].amax(0).square().mean(1) / 3
    return misplaced, _overshoot(fit) * abrupt.any(0).any(1)


def edge_error(heights: Tensor) -> Tensor:
    """Return the least error to expect from a regime of these heights, with 0 for rows outside it.

    About the square root of its rows lie on its edge. One that rises gradually has no such edge.
    """
    inside = heights[heights != 0].abs()
    if not len(inside) or inside.min() < inside.median() / 2:
        return heights.new_zeros(())
    return inside.min() ** 2 * len(inside) ** 0.5 / len(heights) / 2


def _overshoot(fit: Fit) -> Tensor:
    """Return how far steep walls run past the targets, on rows whose columns are shuffled."""
    rows = fit.network.rows
    generator = torch.Generator().manual_seed(0)
    x = rows.x.map_rows(lambda x: x.gather(0, torch.randint(len(x), x.shape, generator=generator)))
    low, high = (rows.y / fit.network.y_scale).T.aminmax(dim=1, keepdim=True)
    margin = (high - low) / 2
    outputs = _outputs(fit, x)
    return (outputs - outputs.clamp(low - margin, high + margin)).square().nanmean(1)


def _outputs(fit: Fit, x: Inputs) -> Tensor:
    """Run the fit on x, and return [outputs, rows] in units of each output's scale."""
    zeros = fit.network.y_scale.new_zeros(len(x), len(fit.network.y_scale))
    network = replace(fit.network, rows=Rows(x, zeros, zeros[:, 0], len(x)))
    return -network.residuals(fit.weights).nan_to_num()


def rehearse(draft: Draft, network: Network, error: Tensor) -> tuple[Tensor, list[str]]:
    """Return the variance that the model adds to each output of the fit, and remarks on it.

    Raise ValueError if rounding spoils the fit.
    """
    copy = exact_copy(draft.model)
    write(draft, copy)
    rows = network.rows
    fitted = network.runner.run(rows.x).outputs(rows.total).detach()
    variance = network.y_scale.square()

    def run(*, training: bool, seed: int) -> Tensor:
        with without_compiling(on_failure), reseeded(seed):
            results = tensors_in(_output(copy.train(training), rows.x, network.dtype))
        return torch.cat([each.detach().cpu().reshape(rows.total, -1) for each in results], 1)

    def differs(*, training: bool, seed: int) -> bool:
        changes = (run(training=training, seed=seed) - outputs).square().mean(0)
        return bool((changes > _SAME * variance).any())

    outputs = run(training=False, seed=0).double()
    added = (outputs - fitted).square().mean(0).nan_to_num(math.inf)
    share = float((added / variance).max())
    if differs(training=False, seed=1):
        return added, [
            "The model draws random numbers even in eval(), as F.dropout does without "
            f"training=self.training. That adds {share:.2g} of the variance to the expected error."
        ]
    if (added > error.maximum(_SPOILT * variance)).any():
        raise ValueError(
            f"Rounding to {network.dtype} would add {share:.2g} of the targets' variance to the "
            "error. Subtract any large offset from x and y, or fit model.double()."
        )
    with suppress(RuntimeError, ValueError):  # in training it may return, or need, something else
        if not differs(training=True, seed=0):
            return added, []
    return added, ["The fit holds in eval() only: training mode computes something else."]


def _output(model: nn.Module, x: Inputs, dtype: torch.dtype) -> Any:
    """Run the model on x in float64 if it casts that itself, and otherwise in its dtype."""
    device = next(model.parameters()).device

    def fed(dtype: torch.dtype) -> Any:
        def own(rows: Tensor) -> Tensor:
            return rows.to(dtype if rows.is_floating_point() else None, copy=True).to(device)

        with torch.enable_grad():
            return x.map(own).feed(model)

    try:
        return fed(torch.float64)
    except (RuntimeError, TypeError):
        return fed(dtype)
