"""What is known of one Linear layer. A rule asks for these facts by its parameters' names.

A layer's box is its inputs' range after a sigmoid or a tanh, their range within three deviations
after any other activation, and ±√3 after a normalisation. Otherwise it is the rows' range, or the
unit cube if there are no rows.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._data.columns import varies
from .._model.signals import LinearCall
from ..activations import ACTIVATIONS, Activation
from ..rules import Box

#: What a rule may ask for, besides a `generator`. docs/api.md explains each.
FACTS = (
    *("inputs", "units", "x", "y", "deviation", "box", "max_boost", "outputs", "depth"),
    *("activation", "source", "sine", "is_first", "is_last", "has_bias", "after_norm"),
)
# The defaults by which a rule says whether it can do without `x` or `y`.
REQUIRED = inspect.Parameter.empty
OPTIONAL = None
# A ReLU that is on for hardly any row would otherwise get a huge weight, and ruin new rows.
_MAX_BOOST = 4.0


def parameters(function: Callable) -> dict[str, Any]:
    """Return each parameter that we may pass by name, with its default or `REQUIRED`."""
    return {
        each.name: each.default
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and each.name not in getattr(function, "keywords", ())  # which a partial has fixed
    }


@dataclass(frozen=True)
class Layer:
    """One Linear layer that is to be set."""

    name: str
    call: LinearCall  # how it is wired
    inputs: int
    units: int
    activation: Activation | None  # None for an output layer
    source: Activation | None  # the activation that its inputs come from
    is_first: bool  # no other layer comes before it
    is_last: bool  # and none after it
    has_bias: bool
    after_norm: bool
    depth: int  # the model's number of layers with an activation
    dropout: float  # the largest share that is dropped anywhere in the model
    outputs: int  # the model's number of outputs
    targets: Tensor | None = None
    rows: Tensor | None = None  # that reach it through the layers drawn before it

    def fact(self, name: str) -> Any:
        """Return one of `FACTS`. The rows are None if the caller gave none."""
        if name == "x":
            return None if self.rows is None else _without_rounding(self.x)
        if name == "y":
            return None if self.targets is None else self.y
        return getattr(self, name)

    @property
    def deviation(self) -> float:
        """The root mean square that suits its sums. Without an activation it is the sigmoid's."""
        return (self.activation or ACTIVATIONS["sigmoid"]).deviation

    @property
    def sine(self) -> Activation | None:
        """Its activation, or else that of its inputs, if that is periodic."""
        activation = self.activation or self.source
        return activation if activation and activation.is_periodic else None

    @property
    def max_boost(self) -> float:
        """How far a column may be scaled up, over the median one.

        Raw columns may be in any units, and S-shaped units are never nearly off.
        """
        trusts_scales = self.source.is_s_shaped if self.source else self.is_first
        return math.inf if trusts_scales else _MAX_BOOST

    @property
    def x(self) -> Tensor:
        assert self.rows is not None, "Only a method that needs x reads the rows."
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
        assert self.targets is not None, "Only a method that needs y reads the targets."
        if not self.has_y:
            shape = tuple(self.targets.shape)
            raise ValueError(
                f"y of shape {shape} does not match the rows at {self.name!r}. Use 'anchored'."
            )
        return self.targets.double().reshape(len(self.x), -1)

    @property
    def box(self) -> Box:
        """Where the inputs lie: an activation's range, or the data's, or else the unit cube."""
        ones = torch.ones(self.inputs, dtype=torch.float64)
        if self.after_norm:  # the uniform law with mean 0 and variance 1
            return Box(-math.sqrt(3) * ones, math.sqrt(12) * ones)
        if self.source:
            return Box(self.source.low * ones, (self.source.high - self.source.low) * ones)
        if self.rows is None:
            return Box(0 * ones, ones)
        low = self.x.amin(0)
        return Box(low, (self.x.amax(0) - low) * varies(self.x))


def _without_rounding(x: Tensor) -> Tensor:
    """Make constant the columns that vary only by rounding error, which is no signal."""
    do_vary = varies(x)
    return x if do_vary.all() else x.where(do_vary, x[0])
