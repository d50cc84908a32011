"""The error that leaving rows out cannot see.

A network can fit a jump with a wall anywhere between two rows. No residual tells where it belongs.
"""

from dataclasses import replace

import torch
from torch import Tensor

from mlpinit_core.internal import Inputs

from .posterior import Fit
from .rows import Rows

_ROWS = 500  # that are probed
_NEIGHBOUR = 6  # nearer ones seldom lie across a wall, as the fit builds it in the widest gap
_PARTS = 8  # of the way from a row to its neighbour
_ABRUPT = 0.7  # of the whole rise, within a quarter of the way; a sine wave has under half
_HEIGHT = 0.1  # of the targets' deviation: a lower jump costs too little to count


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
