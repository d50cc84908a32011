"""How good a fit is: the error to expect, the noise, and the values that were set aside."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .averaging import shares
from .evidence import Evidence, misses_on, spread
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
    is_outlier: Tensor  # [outputs, rows]

    @classmethod
    def of(cls, fits: list[Evidence], rows: Rows) -> "Verdict":
        """The best fit's own misses flatter it, since it was chosen by them. So all have a say."""
        judged = [misses_on(each, replace(each.fit.network, rows=rows)) for each in fits]
        misses, variances = judged[0]
        limits = OUTLYING * spread(misses, variances).sqrt()
        is_outlier = misses.abs() > limits.clamp(min=MATERIAL)
        # An outlier may be a failed run or the noise's own tail, so it counts, but only so far.
        misses = torch.stack([each.where(~is_outlier, limits) for each, _ in judged])
        error = (shares(fits) * rows.weights * misses.square()).sum(0).mean(1)
        noise = fits[0].fit.prior.noise[:, 0]
        error += flattery(rows) * (fits[0].errors - noise).clamp(min=0)
        variance = fits[0].fit.network.y_scale.square()
        return cls(variance * error, variance * noise, is_outlier)


def flattery(rows: Rows) -> float:
    """By what share the misses understate the fit's own error, which leaves out the noise."""
    return FLATTERING_ROWS / len(rows)
