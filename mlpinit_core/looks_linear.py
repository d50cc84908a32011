"""Step 2 of the plain call, on plain tensors: a layer that starts as a nearly linear map.

However many such layers follow each other, the signal and the gradient keep their size, so a deep
network starts like a shallow one. The weights are orthogonal (Saxe et al., 2014), and rectifiers
come in opposite pairs (Balduzzi et al., 2017; Burkholz and Dubatovka, 2019).
"""

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from .rules import through


def looks_linear(
    x: Tensor,
    units: int,
    generator: Generator | None,
    deviation: float,
    *,
    reads_pairs: bool,
    makes_pairs: bool,
) -> tuple[Tensor, Tensor]:
    """Draw orthogonal units whose t has mean 0 and this deviation on the rows x.

    For ReLU, GELU and SiLU, φ(t) − φ(−t) = t. So if one layer `makes_pairs` of opposite units, and
    the next `reads_pairs` by their differences, the two together are linear.
    """
    inputs = x.shape[1]
    rows = units - units // 2 if makes_pairs else units
    columns = inputs // 2 if reads_pairs else inputs
    weight = torch.empty(rows, columns, dtype=x.dtype)
    torch.nn.init.orthogonal_(weight, generator=generator)
    if reads_pairs:  # of an odd number of units, the middle one has no opposite
        weight = torch.cat([weight, weight.new_zeros(rows, inputs % 2), -weight], 1)
    if makes_pairs:
        weight = torch.cat([weight, -weight[: units // 2]])

    mean = x.mean(0)
    spread = ((x - mean) @ weight.T).square().mean().sqrt()
    return through(deviation / spread * weight, mean)


def straightness(function: Callable[[Tensor], Tensor], deviation: float) -> float:
    """Return the share of f(t)'s variance that a straight line explains, for a normal t."""
    t = deviation * torch.special.ndtri(torch.linspace(0, 1, 1000, dtype=torch.float64)[1:-1])
    correlation = torch.corrcoef(torch.stack([t, function(t)]))[0, 1]
    return float(correlation.square().nan_to_num(0))
