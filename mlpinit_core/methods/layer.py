"""What a rule is: a pure function from the facts of one layer, and a generator, to a weight and a bias."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..activations import ACTIVATIONS, Activation
from ..data import varies
from ..names import choose


class Draw(NamedTuple):
    weight: Tensor  # [fan_out, fan_in]
    bias: Tensor
    note: str | None = None
    head: "Draw | None" = None  # the output layer, from a rule that solves both together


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
    name: str
    fan_in: int
    fan_out: int
    activation: str | None  # None for an output layer
    source: str | None  # the activation, or "norm", that its inputs come from
    depth: int  # the model's number of hidden layers
    outputs: int  # and of outputs
    feeds_output: bool  # its activation goes straight into the output layer
    targets: Tensor | None = None
    rows: Tensor | None = None
    previous: Draw | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.fan_out, self.fan_in

    @property
    def unit(self) -> Activation:
        return ACTIVATIONS[self.activation or "sigmoid"]

    @property
    def x(self) -> Tensor:
        assert self.rows is not None
        if not self.rows.sum().isfinite():
            raise ValueError(f"A NaN or an infinity reaches layer {self.name!r}. Check the steps before it.")
        return self.rows

    @property
    def y(self) -> Tensor:
        """The targets, one row for each of this layer's."""
        assert self.targets is not None
        shape = self.targets.shape
        if len(self.x) not in (math.prod(shape[:end]) for end in range(1, len(shape) + 1)):
            raise ValueError(f"y of shape {tuple(shape)} does not match the rows at {self.name!r}. Use 'anchored'.")
        return self.targets.double().reshape(len(self.x), -1)

    @property
    def box(self) -> Box:
        """Where the inputs lie: an activation's range, or else the data's, or else the unit cube."""
        ones = torch.ones(self.fan_in, dtype=torch.float64)
        if self.source == "norm":  # the uniform law with mean 0 and variance 1
            return Box(-math.sqrt(3) * ones, math.sqrt(12) * ones)
        if self.source:
            before = ACTIVATIONS[self.source]
            return Box(before.low * ones, (before.high - before.low) * ones)
        if self.rows is None:
            return Box(0 * ones, ones)
        return Box(self.x.amin(0), (self.x.amax(0) - self.x.amin(0)) * varies(self.x))


Rule = Callable[..., Draw]


@dataclass(frozen=True)
class Method:
    """One way to initialize. Its rules are internal; the other fields describe it."""

    name: str
    formula: str
    source: str
    _hidden: Rule = field(repr=False)
    _output: Rule = field(repr=False)
    activations: tuple[str, ...] = ()  #: those it has a rule for; empty if it ignores the activation
    needs_x: bool = False
    needs_y: bool = False
    needs_bias: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """The method's own keyword arguments, with their defaults."""
        return _options(self._hidden) | _options(self._output)

    def check(self, options: Mapping[str, Any]) -> None:
        common = ["x", "y", "activation", "output_activation", "generator"]
        for name, value in options.items():
            default = self.options[choose(name, [*self.options, *common], f"option of {self.name!r}:")]
            if isinstance(default, bool):
                if not isinstance(value, bool):
                    raise TypeError(f"{name} must be True or False, not {value!r}.")
            elif not (value is None and default is None):
                kind = Integral if isinstance(default, int) else Real
                if not (isinstance(value, kind) and 0 < float(value) < math.inf):
                    raise ValueError(f"{name} must be a positive {'integer' if kind is Integral else 'number'}.")

    def rule_name(self, layer: Layer) -> str:
        return self._rule(layer).__name__.replace("_output", " output")

    def draw(self, layer: Layer, generator: torch.Generator, options: Mapping[str, Any], *, has_bias: bool) -> Draw:
        rule = self._rule(layer)
        if self.needs_bias and not has_bias and rule.__name__ != "pytorch":
            raise ValueError(f"Layer {layer.name!r} has no bias, which {self.name!r} needs. Add one, or use 'xavier'.")
        draw = rule(layer, generator, **{name: options[name] for name in _options(rule) if name in options})
        if not (draw.weight.sum() + draw.bias.sum()).isfinite():
            raise ValueError(f"{self.name!r} has no finite weights for layer {layer.name!r}. Do its inputs vary?")
        return draw

    def _rule(self, layer: Layer) -> Rule:
        return self._hidden if layer.activation else self._output


def _options(rule: Rule) -> dict[str, Any]:
    parameters = inspect.signature(rule).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
