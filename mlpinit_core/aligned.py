"""The three steps of the plain call, `aligned`, on plain tensors. Notebook 11 goes through them.

1. The first layer faces the target. A kernel ridge is fitted to standardised rows in random order,
   and its gradients show where the target changes (`probe`). Thousands of hyperplanes are drawn
   through the rows to face that way (`candidates`), and the best are kept (`forward_selection`).
2. Later layers start as nearly linear maps (`looks_linear`), so a deep network starts like a
   shallow one. The weights are orthogonal (Saxe et al., 2014), and rectifiers come in opposite
   pairs (Balduzzi et al., 2017; Burkholz and Dubatovka, 2019).
3. The output layer starts at the constant with the least loss (`best_biases`): the targets' mean
   under squared error, and the classes' log shares under cross-entropy. It is searched for, and
   not looked up, so that any loss will do, and any function between the layer and the loss.

`_network_steps/aligned.py` applies them to a model.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from .rules import Draw, through

MIN_ROWS = 12  # fewer can earn no trust
_ROUNDS = 3
_RATES = (0.125, 0.25, 0.5, 1, 2, 4, 8)  # inverse bandwidths, for rows of total variance 1
_PENALTIES = torch.logspace(-9, 2, 12, dtype=torch.float64, device="cpu")
_CAUTION = 6  # trust is a share of the variance to this power
_CANDIDATES = 1000  # of each kind
_FEW_CHOSEN = 12  # columns for each one that is chosen
_TINY = 1e-100

_OTHER_STARTS = (1, -1, 10, -10, 100, -100)  # for a bias whose output is flat where it stands
_MAX_ROUNDS = 300
_PRECISION = 1e-7  # of a bias: about that of float32
_PROBES = 16


class Ridge(NamedTuple):
    neg_log_evidence: float
    rate: float
    values: Tensor  # at every row
    pulls: Tensor  # [outputs, rows, fitted rows]: row i's gradient is Σⱼ pullsᵢⱼ·(zⱼ − zᵢ)


class Probe(NamedTuple):
    metric: Tensor  # y is smoothest as a function of x @ metric
    gradients: Tensor  # [outputs, rows, inputs], up to a common factor
    steepness: float  # that units should have, as a multiple of their usual one
    unexplained: float  # the held-out error over a straight line's, or a constant's if that is less
    trust: float  # from 0, for nothing found, to nearly 1


def kernel_ridge(distances: Tensor, y: Tensor, rate: float) -> Ridge:
    """Fit a Matérn 5/2 kernel to the first len(y) rows, at the penalty with most evidence."""
    r = math.sqrt(5) * rate * distances[:, : len(y)]
    decay = (-r).exp()
    kernel = (1 + r + r * r / 3) * decay
    strengths, axes = torch.linalg.eigh(kernel[: len(y)])
    rotated = axes.T @ y
    inverses = 1 / (strengths.clamp(min=0) + _PENALTIES[:, None])
    costs = (inverses @ rotated.square().sum(1)).log() - inverses.log().mean(1)
    coefficients = axes @ (inverses[costs.argmin(), :, None] * rotated)
    pulls = (1 + r) * decay * coefficients.T[:, None]
    return Ridge(float(costs.min()), rate, kernel @ coefficients, pulls)


def probe(x: Tensor, y: Tensor) -> Probe:
    """Fit two thirds of the rows, stretch the inputs along that fit's gradients, and fit again."""
    n = 2 * len(x) // 3
    metric = torch.eye(x.shape[1], dtype=x.dtype)
    rounds = []
    for _ in range(_ROUNDS):
        metric = metric / (x @ metric).var(0).sum().sqrt()
        distances = torch.cdist(x @ metric, x @ metric)
        fits = (kernel_ridge(distances, y[:n], rate) for rate in _RATES)
        fit = min(fits, key=lambda each: each.neg_log_evidence)
        gradients = (fit.pulls @ x[:n] - fit.pulls.sum(2, keepdim=True) * x) @ (metric @ metric.T)
        rounds.append((fit, metric, gradients, distances))
        metric = _cube_root(gradients.flatten(0, 1).T @ gradients.flatten(0, 1))
    fit, metric, gradients, distances = min(rounds, key=lambda each: each[0].neg_log_evidence)

    # Steep units pay where the target is steep, and the rows are dense enough to pin them down.
    spacing = float(distances.fill_diagonal_(math.inf).amin(1).median())
    steepness = 1.2 * (fit.rate / max(spacing, 0.01)) ** 0.3

    # What a straight line can do, the default learns well.
    errors = [float((y - guess)[n:].square().sum()) for guess in (fit.values, _line(x, y, n), 0)]
    unexplained = errors[0] / max(min(errors[1:]), _TINY)
    unseen = 3 / (len(x) - n)  # the rule of three: so much could hide between the held-out rows
    trust = max(0, 1 - unexplained - unseen) ** _CAUTION
    return Probe(metric, gradients, steepness, unexplained, trust)


def candidates(x: Tensor, found: Probe, axes: Tensor, generator: Generator) -> Draw:
    """Draw units of deviation 1 through random rows. `axes` has each input's direction."""

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=x.dtype, generator=generator)

    anchors = torch.randint(len(x), (3 * _CANDIDATES,), generator=generator)
    others = torch.randint(len(x), (_CANDIDATES,), generator=generator)
    odds = relevance(found, axes) ** 0.25
    inputs = torch.multinomial(odds, _CANDIDATES, replacement=True, generator=generator)

    # A unit changes the gradient only along its own direction, so a change of gradient shows one.
    changes = found.gradients[:, anchors[:_CANDIDATES]] - found.gradients[:, others]
    across_bends = (changes * normal(len(changes), _CANDIDATES, 1)).sum(0)
    under_metric = normal(_CANDIDATES, x.shape[1]) @ found.metric
    along_inputs = axes[inputs] * normal(_CANDIDATES, 1)

    weight = torch.cat([across_bends, under_metric, along_inputs])
    return through(weight / (x @ weight.T).std(0)[:, None].clamp(min=_TINY), x[anchors])


def relevance(found: Probe, axes: Tensor) -> Tensor:
    """Return each input's share of the mean squared gradient."""
    gradients = found.gradients.flatten(0, 1)
    squares = (axes @ (gradients.T @ gradients) * axes).sum(1).clamp(min=0)
    return squares / squares.sum()


def forward_selection(features: Tensor, y: Tensor, count: int, penalty: float) -> Tensor:
    """Choose columns by orthogonal least squares (Chen et al., 1991), the best first."""
    features = features - features.mean(0)
    # For a few columns among many, the Gram matrix's rows are cheaper one by one.
    gram = features.T @ features if _FEW_CHOSEN * count > features.shape[1] else None
    reach = features.T @ y
    lengths = features.square().sum(0) if gram is None else gram.diagonal()
    unexplained = lengths + penalty  # so that a near copy of a chosen column is no discovery
    basis = features.new_zeros(count, features.shape[1])
    chosen = torch.zeros(count, dtype=torch.long)
    for k in range(count):
        gain = reach.square().sum(1) / unexplained
        best = gain.index_fill_(0, chosen[:k], -math.inf).argmax()
        chosen[k] = best
        length = unexplained[best].sqrt()
        overlaps = features[:, best] @ features if gram is None else gram[best]
        basis[k] = (overlaps - basis[:k, best] @ basis[:k]) / length
        reach -= basis[k, :, None] * (reach[best] / length)
        unexplained -= basis[k].square()
    return chosen


def _cube_root(matrix: Tensor) -> Tensor:
    """Return the cube root of a positive matrix.

    A square root would match the gradients. Less, so that a rough fit shuts out no direction.
    """
    strengths, axes = torch.linalg.eigh(matrix)
    return axes * (strengths + 1e-6 * strengths.max() + _TINY) ** (1 / 3) @ axes.T


def _line(x: Tensor, y: Tensor, n: int) -> Tensor:
    """Return the least-squares fit to the first n rows, at every row."""
    x = torch.column_stack([x, torch.ones_like(x[:, 0])])
    return x @ torch.linalg.lstsq(x[:n], y[:n], driver="gelsd").solution


def looks_linear(
    x: Tensor,
    units: int,
    generator: Generator | None,
    deviation: float,
    *,
    reads_pairs: bool,
    makes_pairs: bool,
) -> Draw:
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


def best_biases(
    slopes: Callable[[Tensor], Tensor],
    start: Tensor,
    rows: int,
    tolerance: float,
    *,
    is_squashed: bool = False,
) -> Tensor | None:
    """Find where the loss's slope by each bias changes sign. Return None if none does.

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
