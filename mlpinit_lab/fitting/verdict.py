"""How good a fit is: the error to expect, the noise, and the values that were set aside."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .averaging import shares
from .evidence import TAIL, Evidence, misses_on, spread
from .neighbours import LocalVariance
from .problem import Problem
from .rows import Rows

#: A value is named as an outlier if it is missed by so many of the model's deviations,
OUTLYING = 8.0
#: and by this share of the targets' own. At a kink, a close fit has smaller misses as unlikely.
MATERIAL = 0.1
#: With so many rows, a fit is twice as wrong as its misses say, since they helped to shape it.
FLATTERING_ROWS = 150


@dataclass(frozen=True)
class Verdict:
    error: Tensor  # for each output, in its own units
    noise: Tensor  # likewise
    wild_misses: Tensor  # [outputs, rows], in y's units; 0 but for those that cost a row its weight
    is_outlier: Tensor  # [outputs, rows]: missed by enough to be named
    unseen: Tensor | float = 0.0  # a further error, which only held-out rows showed

    @classmethod
    def of(cls, fits: list[Evidence], problem: Problem) -> "Verdict":
        """The best fit's own misses flatter it, since it was chosen by them. So all have a say."""
        rows = problem.base.rows
        networks = [replace(each.fit.network, rows=rows) for each in fits]
        judged = list(map(misses_on, fits, networks))
        misses, variances = judged[0]
        deviations = spread(misses, variances).sqrt()
        squares = (misses / deviations).square().clamp(max=TAIL**2)
        limits = (
            OUTLYING * deviations * torch.stack([_louder(problem.inputs, each) for each in squares])
        )
        sizes = networks[0].where_suspect(misses.abs())
        wild_misses = misses * (sizes > (TAIL * deviations).clamp(min=MATERIAL))
        is_outlier = sizes > limits.clamp(min=MATERIAL)
        # An outlier may be a failed run or the noise's own tail, so it counts, but only so far.
        misses = torch.stack([each.where(~is_outlier, limits) for each, _ in judged])
        error = (shares(fits) * rows.weights * misses.square()).sum(0).mean(1)
        noise = fits[0].fit.prior.noise[:, 0]
        error += flattery(rows) * (fits[0].errors - noise).clamp(min=0)
        # A jump that any close fit found is in the targets, and so costs every fit as much.
        error += torch.stack([each.misplaced - each.errors for each in fits]).amax(0).clamp(min=0)
        error += fits[0].overshoot
        scale = fits[0].fit.network.y_scale
        return cls(scale**2 * error, scale**2 * noise, scale[:, None] * wild_misses, is_outlier)


def _louder(x: Tensor, squares: Tensor) -> Tensor:
    """Return how many times the usual deviation each row's neighbours show, or 1 if fewer."""
    local = LocalVariance.of(x, squares)
    return local.at(x).sqrt().clamp(min=1) if local else torch.ones_like(squares)


def flattery(rows: Rows) -> float:
    """By what share the misses understate the fit's own error, which leaves out the noise."""
    return FLATTERING_ROWS / len(rows)
