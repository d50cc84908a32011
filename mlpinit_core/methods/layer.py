"""What a rule is given, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from .._data.columns import varies
from ..activations import ACTIVATIONS, Activation


class Draw(NamedTuple):
    """One layer's values, in float64."""

    weight: Tensor  # [fan_out, fan_in]
    bias: Tensor
    note: str | None = None

    def times(self, factor: float) -> "Draw":
        """The same hyperplanes, this many times as steep."""
        return self._replace(weight=factor * self.weight, bias=factor * self.bias)


@dataclass(frozen=True)
class Start:
    """All that will be written to a model, by name, and remarks on the whole."""

    draws: dict[str, Draw]
    buffers: dict[str, Tensor] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


class Box(NamedTuple):
    """A box of inputs. A side of length 0 marks a constant column."""

    low: Tensor
    side: Tensor

    @property
    def per_side(self) -> Tensor:
        return torch.where(self.side > 0, 1 / self.side, 0)

    @property
    def centre(self) -> Tensor:
        return self.low + self.side / 2


@dataclass(frozen=True)
class Layer:
    """The facts of one Linear layer."""

    name: str
    fan_in: int
    fan_out: int
    activation: Activation | None  # None for an output layer
    source: Activation | None  # the activation that its inputs come from
    is_first: bool  # no other layer comes before it
    is_last: bool  # and none after it
    has_bias: bool
    after_norm: bool
    before_norm: bool
    depth: int  # the model's number of layers with an activation
    dropout: float  # the largest share that is dropped anywhere in the model
    outputs: int  # the model's number of outputs
    targets: Tensor | None = None
    rows: Tensor | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.fan_out, self.fan_in

    @property
    def deviation(self) -> float:
        """The target root mean square s of t. Without an activation it is the sigmoid's."""
        return (self.activation or ACTIVATIONS["sigmoid"]).deviation

    @property
    def has_sines(self) -> bool:
        """Whether its units, or else its inputs, are periodic."""
        activation = self.activation or self.source
        return activation is not None and activation.is_periodic

    @property
    def x(self) -> Tensor:
        assert self.rows is not None, "A rule that reads the rows must say that it needs x."
        if not self.rows.sum().isfinite():
            raise ValueError(
                f"A NaN or an infinity reaches layer {self.name!r}. Check the steps before it."
            )
        return self.rows

    @property
    def has_y(self) -> bool:
        """Whether there are targets, one row for each of this layer's."""
        shape = () if self.targets is None else self.targets.shape
        return len(self.x) in (math.prod(shape[:end]) for end in range(1, len(shape) + 1))

    @property
    def y(self) -> Tensor:
        assert self.targets is not None, "A rule that reads the targets must say that it needs y."
        if not self.has_y:
            shape = tuple(self.targets.shape)
            raise ValueError(
                f"y of shape {shape} does not match the rows at {self.name!r}. Use 'anchored'."
            )
        return self.targets.double().reshape(len(self.x), -1)

    @property
    def box(self) -> Box:
        """Where the inputs lie: an activation's range, or the data's, or else the unit cube."""
        ones = torch.ones(self.fan_in, dtype=torch.float64)
        if self.after_norm:  # the uniform law with mean 0 and variance 1
            return Box(-math.sqrt(3) * ones, math.sqrt(12) * ones)
        if self.source:
            return Box(self.source.low * ones, (self.source.high - self.source.low) * ones)
        if self.rows is None:
            return Box(0 * ones, ones)
        low = self.x.amin(0)
        return Box(low, (self.x.amax(0) - low) * varies(self.x))


#: A pure function of a layer and a generator. Its keyword-only arguments are the method's options.
Rule = Callable[..., Draw]
