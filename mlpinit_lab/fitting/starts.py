"""Where refinement starts: `anchored` units that are gentle, steep, or selected for the targets.

A gentle start is `anchored` at a fraction of the usual steepness. In a sparse one, each first-layer
unit looks at one input, and a steep one is sparse at the full steepness. A deep network gets these
three. One hidden layer gets a gentle start and a selected one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from mlpinit_core.internal import DEVIATION, Activation, forward_selection

from .evidence import TAIL, evidence
from .kernel import MAX_SIDE
from .network import Block, Network, flatten, unflatten
from .posterior import Factors, Fit, Prior
from .problem import Problem

#: Of `anchored`'s steepness. A nearly linear network bends only as far as the data ask.
GENTLE = 0.17
STRAY = 0.1  # a sparse unit's weights on the other inputs, against 1 on its own
MAX_SPARSE_WEIGHTS = 700  # in the first layer; more would make the kernel too slow
CANDIDATES_PER_UNIT = 6  # half or twice as many select about as well
STEEPEST = 10  # of the candidates, against `anchored`'s steepness

# The noise that is first assumed. A low one finds fine structure, which a high one takes for noise.
BOLD = 0.01
CAUTIOUS = 0.3

#: A layer's matrix, from the problem, its block, and the standardised inputs that reach it.
Units = Callable[[Problem, Block, Tensor, Generator], Tensor]


@dataclass(frozen=True)
class StartRule:
    name: str
    noise: float
    first: Units  # for the first layer that is drawn
    later: Units
    is_sparse: bool = False  # whether each weight of the first layer has a variance of its own


def anchored(steepness: float, *, sparse: bool = False) -> Units:
    """Return a rule for `anchored` units of this steepness.

    Formulas bend each input alone before they mix them, so `sparse` units look at one each.
    """

    def units(problem: Problem, block: Block, inputs: Tensor, generator: Generator) -> Tensor:
        activation = problem.layers[block.name].activation
        deviation = steepness * (activation.deviation if activation else DEVIATION)
        return deviation * _through_rows(inputs, block.shape[1], generator, sparse=sparse)

    return units


def selected(problem: Problem, block: Block, inputs: Tensor, generator: Generator) -> Tensor:
    """Select the best units for the targets, from `anchored` ones that are made ever steeper."""
    if block.name not in problem.selectable:
        return anchored(GENTLE)(problem, block, inputs, generator)
    activation = problem.layers[block.name].activation
    assert isinstance(activation, Activation)
    count = block.shape[1]
    inputs = inputs[:MAX_SIDE]
    size = max(count, min(CANDIDATES_PER_UNIT * count, MAX_SIDE))
    # With few inputs, many units can each take a thin slice.
    slices = count ** (1 / max(int(block.scale.count_nonzero()), 1))
    steepness = torch.logspace(0, math.log10(max(STEEPEST, slices / 2)), size, dtype=inputs.dtype)
    pool = activation.deviation * steepness * _through_rows(inputs, size, generator)
    if size == count:
        return pool
    features = activation.function(inputs @ pool)
    is_unsound = ~features.square().sum(0).isfinite()  # a steep exp overflows, a log is undefined
    features[:, is_unsound] = 0
    pool[:, is_unsound] = 0
    y = problem.targets[:, :MAX_SIDE].T
    return pool[:, forward_selection(features, y, count, torch.finfo().eps * len(features))]


def start_rules(problem: Problem) -> list[StartRule]:
    """Return the starts to race.

    Gentle starts find the structure of a smooth target, and a steep one a wiggly target's.
    """
    gentle = anchored(GENTLE)
    dense = StartRule("gentle", CAUTIOUS, gentle, gentle)
    if len(problem.anatomy.hidden) == 1:
        return [StartRule("selected", BOLD, selected, gentle), dense]
    sparse = StartRule("sparse", BOLD, anchored(GENTLE, sparse=True), gentle, is_sparse=True)
    return [sparse, dense, StartRule("steep", BOLD / 10, anchored(1, sparse=True), gentle)]


def draw(
    problem: Problem, rule: StartRule, names: list[str], generator: Generator
) -> tuple[Network, Tensor]:
    """Draw these layers, each for the rows that reach it. The output layers' weights are 0."""
    base = problem.base
    blocks: list[Block] = []
    matrices: list[Tensor] = []

    def draw_layer(name: str, x: Tensor) -> None:
        if name in names:
            x = base.rows.among(x)
            block = problem.block(name, x)
            units = rule.later if blocks else rule.first
            blocks.append(block)
            matrices.append(units(problem, block, block.inputs(x), generator))
            block.write(base.runner.layers[name], matrices[-1])

    reached = base.runner.run(base.rows.x, observer=draw_layer).inputs
    heads = []
    for head in base.heads:
        block = problem.block(head.name, base.rows.among(reached[head.name]))
        heads.append(replace(head, shift=block.shift, scale=block.scale))
    matrices += [torch.zeros(head.shape, dtype=torch.float64) for head in heads]
    return replace(base, hidden=blocks, heads=heads), flatten(matrices)


def begin(network: Network, weights: Tensor, rule: StartRule) -> Fit:
    """Begin a fit, with a prior as wide as the weights, and outliers doubted from the first."""
    hidden: list[Factors] = []
    for matrix in unflatten(weights, network.shapes)[: len(network.hidden)]:
        by_input = torch.full_like(matrix[:, :1], matrix.square().mean().item() or 1)
        by_unit = torch.ones_like(matrix[:1])
        is_sparse = rule.is_sparse and not hidden and matrix.numel() <= MAX_SPARSE_WEIGHTS
        hidden.append((by_input * by_unit,) if is_sparse else (by_input, by_unit))
    residuals = network.residuals(weights)
    noise = torch.full_like(residuals[:, :1], rule.noise)
    outlier_variance = network.where_suspect((residuals.square() / TAIL**2 - 1).clamp(min=0))
    fit = Fit.of(network, Prior.of(network, hidden, noise, outlier_variance), weights)
    outlier_variance = evidence(fit).next_prior.outlier_variance
    return Fit.of(network, Prior.of(network, hidden, noise, outlier_variance), fit.weights)


def _through_rows(
    inputs: Tensor, count: int, generator: Generator, *, sparse: bool = False
) -> Tensor:
    """Draw units of root mean square 1 through rows, or without a bias through the origin."""
    x = inputs[:, :-1]
    is_live = x.any(0)
    directions = torch.randn(x.shape[1], count, dtype=x.dtype, generator=generator)
    if sparse:
        is_own = torch.arange(count) % is_live.sum().clamp(min=1) == is_live.cumsum(0)[:, None] - 1
        directions = torch.where(is_own, directions.sign(), STRAY * directions)
    directions *= is_live[:, None]
    anchors = x[torch.randint(len(x), (count,), generator=generator)]
    biases = -(directions * anchors.T).sum(0) * inputs[0, -1]
    units = torch.cat([directions, biases[None]])
    size = (inputs @ units).square_().mean(0).sqrt()
    return units.mul_(torch.where(size > 0, 1 / size, 0))
