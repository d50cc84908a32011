"""What a step costs, and so which form, how many rows and how many steps can be afforded.

Work is counted in multiplications, and never timed, so that a seed always gives the same fit.
One core does about 2e10 of them in a second.
"""

import bisect
import math

from .kernel import DualGP, PrimalGP
from .network import Jacobian, Network
from .posterior import Prior

TOTAL_WORK = 6e11  # about half a minute of one core
MAX_SIDE = 4000  # of a matrix that is factorised: a few of them stay well within 1 GiB
MAX_WEIGHTS = 4e6  # likewise, since a step holds a dozen copies
_ELEMENTWISE = 60  # what one value costs when no matrix product makes it
_PASSES = 6  # over the network in a step: for each output, and as many again


def gaussian_process(jacobian: Jacobian, prior: Prior) -> DualGP | PrimalGP:
    """Return the linearised network as a Gaussian process, in the cheaper form."""
    dual, primal = _factorising(len(jacobian), jacobian.shapes)
    return DualGP(jacobian, prior) if dual < primal else PrimalGP(jacobian, prior)


def step_work(network: Network, rows: int) -> float:
    """Count one step's multiplications, which are infinite if neither form fits in memory."""
    outputs = len(network.y_scale)
    layers = network.runner.layers.values()
    per_row = sum(layer.out_features * (layer.in_features + _ELEMENTWISE) for layer in layers)
    run = rows if network.rows.order is None else network.rows.total
    passes = _PASSES * (1 + outputs) * (run + _ELEMENTWISE) * per_row
    short, long = sorted([rows, max(head.shape[0] for head in network.heads)])
    heads = 2 * outputs * short**2 * (long + short / 3)
    return passes + heads + min(_factorising(rows * outputs, network.shapes))


def rows_within(network: Network, most: int, work: float) -> int:
    """Return the most rows on which one step takes no more than this work."""
    return bisect.bisect(range(1, most + 1), work, key=lambda rows: step_work(network, rows))


def _factorising(values: int, shapes: list[tuple[int, int]]) -> tuple[float, float]:
    """Count the work of each form: so many terms for each entry of a triangle, and its factor."""

    def work(side: int, terms: float) -> float:
        return side**2 * (terms + side / 3 + 4 * _ELEMENTWISE) if side <= MAX_SIDE else math.inf

    weights = sum(inputs * units for inputs, units in shapes)
    dual = work(values, sum(map(sum, shapes)))
    return dual, work(weights, values * 2 / 3) + _ELEMENTWISE * values * weights
