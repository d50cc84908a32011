"""A method: a rule for the layers with an activation, one for the others, and perhaps a step."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal

import torch
from torch import Generator

from .._names import choose
from .._random import reseeded
from .._undoing import undone_by
from ..activations import ACTIVATIONS, Activation
from ..baselines import pytorch
from ..rules import Draw, Rule
from .facts import FACTS, Layer

_GIVEN = (*FACTS, "generator")
_KEYWORDS = ("loss", "layers", "output_activation")  # of `initialize`, which no rule can be given
_REQUIRED = inspect.Parameter.empty
_FEW_ROWS = 10  # as after long sequences are pooled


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
    _is_callers: bool = field(default=False, repr=False)  # whether the rule is the caller's own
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
        of_step = [*_defaults(self._step).items()][1:] if self._step else []  # after the plan
        defaults = _defaults(self._rule) | dict(of_step)
        return {name: default for name, default in defaults.items() if name not in _GIVEN}

    @classmethod
    def of(cls, rule: Rule) -> "Method":
        """Make a method of the caller's own rule. Layers without an activation get the default."""
        name = getattr(getattr(rule, "func", rule), "__name__", type(rule).__name__)
        if taken := [each for each in _defaults(rule) if each in _KEYWORDS]:
            raise ValueError(f"{taken[0]} is an argument of initialize. Rename that of {name!r}.")
        return cls(
            name,
            formula="",
            source="",
            _rule=rule,
            _output_rule=pytorch,
            _is_callers=True,
            activations=tuple(ACTIVATIONS),
            needs_bias=True,
            any_activation=True,
        )

    def check(self, options: Mapping[str, Any]) -> None:
        """Refuse options that the method lacks, or that it needs and was not given."""
        for name, value in options.items():
            if name in _GIVEN:
                raise ValueError(f"initialize works out {name} for each layer, so it is no option.")
            # A misspelt keyword of `initialize` arrives among the options.
            choose(
                name,
                [*self.options, "activation", "generator", *_KEYWORDS],
                f"option of {self.name!r}:",
            )
            if name not in self.options:
                raise ValueError(f"{name} is an argument of initialize, not an option.")
            if not self._is_callers:
                _check_option(name, value, self.options[name])
        for name, default in self.options.items():
            if default is _REQUIRED and name not in options:
                raise ValueError(
                    f"The rule {self.name!r} asks for {name!r}. Pass {name}= to initialize, or ask "
                    f"for one of these: {', '.join(_GIVEN)}."
                )

    def takes(self, activation: Activation) -> bool:
        return self.any_activation or not self.activations or activation.name in self.activations

    def rule(self, layer: Layer) -> Rule:
        return self._rule if layer.activation else self._output_rule or self._rule

    def draw(self, layer: Layer, generator: Generator, options: Mapping[str, Any]) -> Draw:
        """Call the layer's rule with what it names, and check what it returns."""
        rule = self.rule(layer)
        facts = {name: layer.fact(name) for name in _defaults(rule) if name in FACTS}
        given = facts | _named_by(rule, {"generator": generator, **options})
        if not self._is_callers:
            return _checked(rule(**given), layer, self.name)
        # A caller's rule may change its rows, use the global generator, and name no dtype.
        given |= {name: each.clone() for name, each in facts.items() if torch.is_tensor(each)}
        seed = hash((generator.initial_seed(), *layer.name.encode()))
        with reseeded(seed), undone_by(partial(torch.set_default_dtype, torch.get_default_dtype())):
            torch.set_default_dtype(torch.float64)
            return _checked(rule(**given), layer, self.name)

    def rule_name(self, layer: Layer) -> str:
        """Name the method, or the rule that it has for layers without an activation."""
        if layer.activation or not self._output_rule:
            return self.name
        return "pytorch" if self._output_rule is pytorch else f"{self.name} output"

    def remarks(self, layer: Layer, draw: Draw) -> Iterator[str]:
        """Say what the caller should know of a draw. Refuse one that needs a bias in vain."""
        needs_bias = self.needs_bias and self.rule_name(layer) != "pytorch" and draw.bias.any()
        if needs_bias and not layer.has_bias:
            if not layer.before_norm:
                raise ValueError(
                    f"Layer {layer.name!r} has no bias, which {self.name!r} needs. "
                    "Add one, or use 'xavier'."
                )
            yield "it has no bias; the normalisation after it does the centring."
        if note := self._remark(layer, draw):
            yield note
        elif self.needs_x and layer.rows is not None and len(layer.rows) < _FEW_ROWS:
            yield f"only {len(layer.rows)} rows reach it, which are too few to scale it well."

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
    if isinstance(result, tuple | list) and len(result) == 2 and result[1] is None:
        result = result[0], torch.zeros(layer.units)
    found: Any = type(result).__name__
    if isinstance(result, tuple | list):
        found = [tuple(each.shape) if hasattr(each, "shape") else each for each in result]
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
