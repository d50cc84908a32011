"""The model as a function of one vector of weights, which act on standardised rows.

Each layer has a matrix [inputs + 1, units] in the vector, with the bias in its last row.
The output layers come last. Residuals are [outputs, rows], in units of each output's scale.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from .rows import Rows
from .running import Pass, Runner


@dataclass(frozen=True)
class Block:
    """One layer, and how its inputs and its sums are standardised."""

    name: str
    shift: Tensor  # for each input
    scale: Tensor  # likewise; 0 for a constant one
    has_bias: bool
    gain: Tensor  # for each unit
    offset: Tensor  # likewise
    outputs: Tensor | None = None  # of an output layer's units

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.shift) + 1, len(self.gain)

    def inputs(self, x: Tensor) -> Tensor:
        """Return the layer's rows, standardised, and a last column for the bias."""
        inputs = x.new_empty(len(x), len(self.shift) + 1)
        torch.sub(x, self.shift, out=inputs[:, :-1]).mul_(self.scale)
        inputs[:, -1] = self.has_bias
        return inputs

    def write(self, layer: nn.Linear, matrix: Tensor) -> None:
        """Make the layer do to its own rows what `matrix` does to their `inputs`."""
        matrix = matrix * self.gain
        torch.mul(matrix[:-1].T, self.scale, out=layer.weight)
        if self.has_bias:
            torch.addmv(
                matrix[-1] + self.offset, layer.weight, self.shift, alpha=-1, out=layer.bias
            )


@dataclass(frozen=True)
class Jacobian:
    """d outputs / d weights, never multiplied out: an entry is an input times a sensitivity."""

    #: For each layer, its inputs a and d output / d sums, δ. Both have outputs · rows rows.
    layers: list[tuple[Tensor, Tensor]]

    def __len__(self) -> int:
        return len(self.layers[0][0])

    def __getitem__(self, rows: slice) -> "Jacobian":
        return Jacobian([(a[rows], delta[rows]) for a, delta in self.layers])

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(a.shape[1], delta.shape[1]) for a, delta in self.layers]

    def times(self, weights: Tensor) -> Tensor:
        parts = zip(self.layers, unflatten(weights, self.shapes), strict=True)
        return torch.stack([(a @ w).mul_(delta).sum(1) for (a, delta), w in parts]).sum(0)

    def transposed_times(self, values: Tensor) -> Tensor:
        return flatten([a.T @ (delta * values.view(-1, 1)) for a, delta in self.layers])


@dataclass(frozen=True)
class Network:
    runner: Runner
    rows: Rows
    hidden: list[Block]
    heads: list[Block]
    y_scale: Tensor
    dtype: torch.dtype  # the coarsest among the model's weights
    rounded: bool = False  # whether the hidden weights are first rounded to that type
    suspects: Tensor | None = None  # [outputs, all rows]: the targets that may be failed runs

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        return [block.shape for block in self.hidden + self.heads]

    def where_suspect(self, values: Tensor) -> Tensor:
        """Return these [outputs, rows], with 0 for each target that cannot be a failed run."""
        assert self.suspects is not None
        return values * self.suspects[:, : len(self.rows)]

    def load(self, weights: Tensor) -> None:
        blocks = self.hidden + self.heads
        for block, matrix in zip(blocks, unflatten(weights, self.shapes), strict=True):
            block.write(self.runner.layers[block.name], matrix)
        for block in self.hidden if self.rounded else ():
            for parameter in self.runner.layers[block.name].parameters():
                parameter.copy_(parameter.to(self.dtype))

    def residuals(self, weights: Tensor) -> Tensor:
        self.load(weights)
        return self._residuals(self.runner.run(self.rows.x))

    def linearised(self, weights: Tensor) -> tuple[Jacobian, Tensor]:
        """Return the Jacobian and the residuals, by one backward pass for each output."""
        return self._linearised(weights, self.hidden + self.heads, self.y_scale.reciprocal().diag())

    def heads_linearised(self, weights: Tensor) -> tuple[Jacobian, Tensor]:
        """Return those of the output layers alone, for which one backward pass serves all."""
        return self._linearised(weights, self.heads, 1 / self.y_scale[None])

    def _linearised(
        self, weights: Tensor, blocks: list[Block], cotangents: Tensor
    ) -> tuple[Jacobian, Tensor]:
        self.load(weights)
        rows = self.rows
        result = self.runner.run(rows.x, tracked=[block.name for block in blocks])
        pulls = [result.pull_back(each.expand(rows.total, -1)) for each in cotangents]
        layers = []
        for block in blocks:
            a = block.inputs(rows.among(result.inputs[block.name]))
            delta = torch.cat([rows.among(pull[block.name]) for pull in pulls]).mul_(block.gain)
            layers.append((a.expand(len(pulls), -1, -1).flatten(0, 1), delta))
        return Jacobian(layers), self._residuals(result)

    def _residuals(self, result: Pass) -> Tensor:
        outputs = self.rows.among(result.outputs(self.rows.total).detach())
        return ((self.rows.y - outputs) / self.y_scale).T.contiguous()


def flatten(matrices: list[Tensor]) -> Tensor:
    return torch.cat([matrix.flatten() for matrix in matrices])


def unflatten(weights: Tensor, shapes: list[tuple[int, int]]) -> list[Tensor]:
    parts = weights.split([rows * columns for rows, columns in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
