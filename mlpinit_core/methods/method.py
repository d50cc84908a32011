"""A method: a hidden rule, an output rule and, optionally, a check and a step over the network."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from torch import Generator

from .._names import choose
from ..activations import ACTIVATIONS, Activation
from .layer import Draw, Layer, Rule, Start

if TYPE_CHECKING:
    from .._model.planning import Plan

#: The facts of a method that has a rule for every activation.
ANY_ACTIVATION: dict[str, Any] = {"activations": tuple(ACTIVATIONS), "any_activation": True}
# A misspelt keyword of `initialize` arrives among the options.
_KEYWORDS = ("x", "y", "loss", "layers", "activation", "output_activation", "generator")


@dataclass(frozen=True)
class Method:
    """One way to initialize. Its rules are internal; the other fields describe it.

    >>> from mlpinit_core import METHODS
    >>> method = METHODS["mittal"]
    >>> method.activations, method.needs_x, method.options
    (('sigmoid', 'tanh'), False, {'a': 4.0})
    """

    name: str  #: The name by which `initialize` and `compare` take the method.
    formula: str  #: The rule in one line, in the symbols of the manual's page on methods.
    source: str  #: The paper or the framework that the rule comes from.
    _hidden: Rule = field(repr=False)
    _output: Rule = field(repr=False)
    #: The names, among "sigmoid", "tanh" and "relu", of the activations that it has a rule for.
    #: The tuple is empty if the method ignores the activation.
    activations: tuple[str, ...] = ()
    needs_x: bool = False  #: Whether `initialize` must be given the inputs `x`.
    needs_y: bool = False  #: Whether `initialize` must be given the targets `y`.
    needs_bias: bool = False  #: Whether it places units by their biases, and so needs them.
    any_activation: bool = False  #: Whether it also has a rule for every other activation.
    reads_y: bool = False  #: Whether it uses numbers or class labels as `y`, but can do without.
    _check: Callable[["Plan"], None] | None = field(default=None, repr=False)
    _step: Callable[..., Start] | None = field(default=None, repr=False)

    @property
    def options(self) -> dict[str, Any]:
        """A dict from each of the method's own keyword arguments to its default."""
        return _options(self._hidden) | _options(self._output) | _options(self._step)

    def check(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            choose(name, [*self.options, *_KEYWORDS], f"option of {self.name!r}:")
            if name not in self.options:
                raise ValueError(f"{name} is an argument of initialize, not an option.")
            _check_option(name, value, self.options[name])

    def takes(self, activation: Activation) -> bool:
        return self.any_activation or not self.activations or activation.name in self.activations

    def check_network(self, plan: "Plan") -> None:
        if self._check:
            self._check(plan)

    def rule(self, layer: Layer) -> Rule:
        return self._hidden if layer.activation else self._output

    def draw(self, layer: Layer, generator: Generator, options: Mapping[str, Any]) -> Draw:
        rule = self.rule(layer)
        draw = Draw(*rule(layer, generator, **_own(rule, options)))  # a plain pair will do too
        if not (draw.weight.sum() + draw.bias.sum()).isfinite():
            raise ValueError(
                f"{self.name!r} has no finite weights for layer {layer.name!r}. Do its inputs vary?"
            )
        return draw

    def finish(
        self, plan: "Plan", start: Start, generator: Generator, options: Mapping[str, Any]
    ) -> Start:
        if self._step is None:
            return start
        return self._step(plan, start, generator, **_own(self._step, options))


class Family:
    """The methods of one file. `shared` gives the defaults of `method`'s keywords for them all."""

    def __init__(self, **shared: Any) -> None:
        self.shared = shared
        self.methods: list[Method] = []

    def method(self, formula: str, source: str, **keywords: Any) -> Callable[[Rule], Rule]:
        """Declare a rule to be a method. The keywords are `Method`'s public fields, and these:

        output: The rule for layers without an activation; by default the same.
        check: Refuses a plan, before anything is drawn.
        step: Gets the plan and all the drawn values, and returns better ones.
        """

        def declare(rule: Rule) -> Rule:
            facts = {"name": rule.__name__, "output": rule, **self.shared, **keywords}
            functions = {f"_{key}": facts.pop(key, None) for key in ("output", "check", "step")}
            self.methods.append(
                Method(formula=formula, source=source, _hidden=rule, **functions, **facts)
            )
            return rule

        return declare


def _options(function: Callable | None) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values() if function else ()
    return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}


def _own(function: Callable, options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in _options(function) if name in options}


def _check_option(name: str, value: Any, default: Any) -> None:
    """An option is of its default's kind."""
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise TypeError(f"{name} must be True or False, not {value!r}.")
    elif value is not None or default is not None:
        kind, noun = (Integral, "integer") if isinstance(default, int) else (Real, "number")
        if not (isinstance(value, kind) and 0 < float(value) < math.inf):
            raise ValueError(f"{name} must be a positive {noun}.")
