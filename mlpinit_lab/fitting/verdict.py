"""How good a fit is: the error to expect, the noise, and the values that were set aside.

The expected error is the mean squared leave-one-out residual. The rows helped to shape the fit, so
the part of it that is not noise is inflated, and more so for few rows.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .averaging import shares
from .evidence import TAIL, Evidence, loo_residuals_on, spread
from .neighbours import LocalVariance
from .problem import Problem
from .rows import Rows

#: A value is named as an outlier if it is missed by so many of the model's deviations,
OUTLYING = 8.0
#: and by this share of the targets' own. At a kink, a close fit has smaller misses as unlikely.
MATERIAL = 0.1
#: Leave-one-out error is optimistic, since the rows shaped the fit. Inflate it by 1 + 150/n.
OPTIMISM_ROWS = 150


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
