"""A method: a rule for the layers with an activation, one for the others, and perhaps a step."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal

import torch
from torch import Generator

from .._names import choose
from .._random import reseeded
from ..activations import ACTIVATIONS, Activation
from ..baselines import pytorch
from ..rules import Draw, Rule
from .layer import FACTS, Layer
from .tracer import Tracer

_GIVEN = (*FACTS, "generator", "plan")
# A misspelt keyword of `initialize` arrives among the options.
_KEYWORDS = ("x", "y", "loss", "layers", "activation", "output_activation", "generator")
_REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Method:
    """One way to initialize, and what it needs.

    >>> from mlpinit_core import METHODS
    >>> method = METHODS["mittal"]
    >>> method.activations, method.needs_x, method.options
    (('sigmoid', 'tanh'), False, {'a': 4.0})
    """

    name: str  #: The name by which `initialize` and `compare` take the method.
    formula: str  #: The rule in one line, in the symbols of the manual's page on methods.
    source: str  #: The paper or the framework that the rule comes from.
    _rule: Rule = field(repr=False)
    # For layers without an activation; by default the same rule.
    _output_rule: Rule | None = field(default=None, repr=False)
    # Gets the `Plan` once every layer is drawn, and changes its draws.
    _step: Callable[..., Any] | None = field(default=None, repr=False)
    # What the step reads. The rules say what they read by their parameters.
    _reads: Literal["", "x and y", "x and any y"] = field(default="", repr=False)
    _remark: Callable[[Layer, Draw], str | None] = field(default=lambda *_: None, repr=False)
    #: The names, among "sigmoid", "tanh" and "relu", of the activations that it has a rule for.
    #: The tuple is empty if the method ignores the activation.
    activations: tuple[str, ...] = ()
    needs_bias: bool = False  #: Whether it places units by their biases, and so needs them.
    any_activation: bool = False  #: Whether it also has a rule for every other activation.

    @property
    def needs_x(self) -> bool:
        """Whether `initialize` must be given the inputs `x`."""
        return bool(self._reads) or self.needs_y or _defaults(self._rule).get("x") is _REQUIRED

    @property
    def needs_y(self) -> bool:
        """Whether `initialize` must be given the targets `y`."""
        return self._reads == "x and y" or _defaults(self._rule).get("y") is _REQUIRED

    @property
    def reads_y(self) -> bool:
        """Whether it uses numbers or class labels as `y`, but can do without."""
        return self._reads == "x and any y" or _defaults(self._rule).get("y", 0) is None

    @property
    def options(self) -> dict[str, Any]:
        """A dict from each of the method's own keyword arguments to its default."""
        defaults = _defaults(self._rule) | (_defaults(self._step) if self._step else {})
        return {name: default for name, default in defaults.items() if name not in _GIVEN}

    @classmethod
    def of(cls, rule: Rule) -> "Method":
        """Make a method of the caller's own rule. Layers without an activation get the default."""
        name = getattr(getattr(rule, "func", rule), "__name__", type(rule).__name__)
        facts: dict[str, Any] = {"needs_bias": True, "any_activation": True}
        return cls(name, "", "", rule, pytorch, activations=tuple(ACTIVATIONS), **facts)

    def check(self, options: Mapping[str, Any]) -> None:
        """Refuse options that the method lacks, or that it needs and was not given."""
        for name, value in options.items():
            choose(name, [*self.options, *_KEYWORDS], f"option of {self.name!r}:")
            if name not in self.options:
                raise ValueError(f"{name} is an argument of initialize, not an option.")
            if self.source:  # a caller's own rule may take anything
                _check_option(name, value, self.options[name])
        for name, default in self.options.items():
            if default is _REQUIRED and name not in options:
                choose(name, [*FACTS, "generator"], f"argument of the rule {self.name!r}:")

    def takes(self, activation: Activation) -> bool:
        return self.any_activation or not self.activations or activation.name in self.activations

    def rule(self, layer: Layer) -> Rule:
        return self._rule if layer.activation else self._output_rule or self._rule

    def draw(self, layer: Layer, generator: Generator, options: Mapping[str, Any]) -> Draw:
        """Call the layer's rule with what it names, and check what it returns."""
        rule = self.rule(layer)
        facts = {name: layer.fact(name) for name in _defaults(rule) if name in FACTS}
        given = facts | _named_by(rule, {"generator": generator, **options})
        if self.source:
            return _checked(rule(**given), layer, self.name)
        # A caller's rule may change its rows, mix float32 with them, and use the global generator.
        given |= {name: each.clone() for name, each in facts.items() if torch.is_tensor(each)}
        with reseeded(hash((generator.initial_seed(), *layer.name.encode()))), Tracer():
            result = rule(**given)
        return _checked(result, layer, self.name)

    def finish(self, plan: Any, generator: Generator, options: Mapping[str, Any]) -> Any:
        """Take the method's step over the whole network, if it has one, and return its result."""
        return self._step and self._step(plan, generator, **_named_by(self._step, options))


def _defaults(function: Callable) -> dict[str, Any]:
    """Return the default of each parameter that we may pass by name."""
    return {
        each.name: each.default
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and each.name not in getattr(function, "keywords", ())  # which a partial has fixed
    }


def _named_by(function: Callable, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in _defaults(function) if name in values}


def _checked(result: Any, layer: Layer, name: str) -> Draw:
    wanted = [(layer.units, layer.inputs), (layer.units,)]
    is_pair = isinstance(result, tuple | list) and all(hasattr(each, "shape") for each in result)
    found = [tuple(each.shape) for each in result] if is_pair else type(result).__name__
    if found != wanted:
        raise ValueError(
            f"The rule {name!r} must return a weight and a bias of shapes {wanted} for layer "
            f"{layer.name!r}, but it returned {found}."
        )
    draw = Draw(*(torch.as_tensor(each).detach().cpu().double() for each in result))
    if not (draw.weight.sum() + draw.bias.sum()).isfinite():
        raise ValueError(
            f"{name!r} has no finite weights for layer {layer.name!r}: it gave a NaN or an "
            "infinity. Do the layer's inputs vary?"
        )
    return draw


def _check_option(name: str, value: Any, default: Any) -> None:
    """Refuse a value that is not of its default's kind: a switch, or a positive number."""
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise TypeError(f"{name} must be True or False, not {value!r}.")
    elif value is not None or default is not None:
        kind, noun = (Integral, "integer") if isinstance(default, int) else (Real, "number")
        if not (isinstance(value, kind) and 0 < float(value) < math.inf):
            raise ValueError(f"{name} must be a positive {noun}.")
