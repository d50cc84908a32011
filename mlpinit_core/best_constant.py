"""Step 3 of the plain call, on plain tensors: the output layer starts at the best constant.

With its weights at 0, an output layer gives every row the same sums: its biases. The biases with
the least loss are the targets' mean under squared error, the classes' log shares under
cross-entropy, and each label's log-odds under binary cross-entropy. They are searched for, and not
looked up, so that any loss will do, and any function between the layer and the loss.
"""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor

#: From the biases, the loss's slope by each of them.
Slopes = Callable[[Tensor], Tensor]

_OTHER_STARTS = (1, -1, 10, -10, 100, -100)  # for a bias whose output is flat where it stands
_MAX_ROUNDS = 300
_PRECISION = 1e-7  # of a bias: about that of float32
_PROBES = 16


def best_biases(
    slopes: Slopes, start: Tensor, rows: int, tolerance: float, *, is_squashed: bool = False
) -> Tensor | None:
    """Find where each slope changes sign. Return None if none does, so that no constant is best.

    Each bias walks downhill, and halves its stride when it has gone too far (Riedmiller and Braun's
    Rprop). Only signs are used, so the targets' size does not matter, nor a kink in the loss.

    A label that never occurs would send its bias to −∞, and gets the log-odds of half a row. If the
    outputs are squashed, as by a sigmoid or a softmax, no bias goes further than that.
    """
    half_a_row = math.log(2 * rows)
    limit = half_a_row if is_squashed else math.inf
    bias = start = start.clamp(-limit, limit)
    first = slopes(bias)
    for other in _OTHER_STARTS:
        if not _is_live(first).all():
            bias = bias.where(_is_live(first), other)
            first = slopes(bias)

    best = bias = bias.where(_is_live(first), start)
    downhill = -first.sign().nan_to_num(0)
    stride = downhill * (bias.abs() / 100).clamp(min=1)
    growth = torch.full_like(bias, 2)
    has_turned = torch.zeros_like(bias, dtype=torch.bool)
    for _ in range(_MAX_ROUNDS):
        if (stride.abs() <= tolerance + _PRECISION * bias.abs()).all():
            break
        bias = (bias + stride).clamp(-limit, limit)
        slope = slopes(bias)
        is_live = _is_live(slope)
        has_turned |= slope * first < 0
        best = bias.where(is_live, best)
        downhill = downhill.where(~is_live, -slope.sign())
        # Where the output is flat, as a ReLU's is below 0, the way leads back.
        goes_on = downhill.where(is_live, -downhill) * stride > 0
        growth = growth.where(goes_on, 1.2)  # once it has gone too far, the best is near
        stride = stride * torch.where(goes_on, growth.where(bias.abs() < limit, 0.5), -0.5)

    if not (has_turned & (best.abs() < limit)).any():
        return None
    limited = best.clamp(-half_a_row, half_a_row)
    is_endless = ~has_turned & (slopes(limited).abs() < slopes(0 * start).abs() / 2)
    return limited.where(is_endless, best)


def unit_sizes(outputs: Tensor, bias: Tensor, generator: Generator) -> Tensor:
    """Return how far each bias must move to shift the outputs by 1; or 1, if it shifts none.

    That is 1 over the length of its column of the Jacobian, which random signs measure
    (Hutchinson's estimator). It is exact where each bias reaches one output.
    """
    signs = torch.randn(_PROBES, *outputs.shape, generator=generator).sign().to(outputs)
    sums = (signs * outputs).sum(1)
    columns = [torch.autograd.grad(each, bias, retain_graph=True)[0] for each in sums]
    length = torch.stack(columns).square().mean(0).sqrt()
    return torch.where(length > 0, 1 / length, 1)


def ridge_weights(h: Tensor, y: Tensor) -> Tensor:
    """Return the weights of a cautious regression of y on h. Its penalty is a column's own size."""
    h = h - h.mean(0)
    gram = h @ h.T
    gram.diagonal().add_(gram.trace() / h.shape[1])
    return torch.linalg.solve(gram, y).T @ h


def _is_live(slope: Tensor) -> Tensor:
    return slope.isfinite() & (slope != 0)
