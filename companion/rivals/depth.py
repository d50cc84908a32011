"""What an expert does about depth: change the network, by skips or by a normalisation."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from mlpinit_core.internal import isolated


class Skipped(nn.Module):
    """Adds its units' outputs to its input, less ½ so that the sum does not drift with depth."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = nn.Linear(width, width)

    def forward(self, h: Tensor) -> Tensor:
        return h + (self.layer(h).sigmoid() - 0.5)


def residual(widths: Sequence[int], seed: int) -> nn.Sequential:
    """Build sigmoid layers of one width with a skip round each, from PyTorch's default."""
    inputs, *hidden, outputs = widths
    with isolated(seed):
        first = nn.Linear(inputs, hidden[0])
        return nn.Sequential(first, *map(Skipped, hidden), nn.Linear(hidden[0], outputs))


def normalised(widths: Sequence[int], seed: int) -> nn.Sequential:
    """Build sigmoid layers with batch normalisation before each, from PyTorch's default."""
    with isolated(seed):
        *hidden, last = (nn.Linear(*pair) for pair in pairwise(widths))
    steps = [
        step
        for layer in hidden
        for step in (layer, nn.BatchNorm1d(layer.out_features), nn.Sigmoid())
    ]
    return nn.Sequential(*steps, last)
