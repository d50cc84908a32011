"""Call a rule with the arguments that it names, and check its options and what it returns."""

import math
from collections.abc import Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

import torch
from torch import Generator

from .._isolation import reseeded, undone_by
from .._text import choose
from ..methods import METHODS, Method
from ..rules import Draw, Rule
from .facts import FACTS, REQUIRED, Layer, parameters

_KEYWORDS = ("loss", "layers", "output_activation")  # of `initialize`, which no rule can be given


def arguments_for(
    rule: Rule, layer: Layer, generator: Generator, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return what the rule's parameters name: the layer's facts, `generator`, and any options."""
    named = parameters(rule)
    facts = {name: layer.fact(name) for name in named if name in FACTS}
    offered = {"generator": generator, **options}
    return facts | {name: offered[name] for name in named if name in offered}


def guarded(rule: Rule, layer: Layer, generator: Generator) -> Rule:
    """Let a caller's rule change its rows, use the global generator, and name no dtype."""

    def call(**arguments: Any) -> Any:
        rows = {name: arguments.get(name) for name in ("x", "y")}
        arguments |= {name: each.clone() for name, each in rows.items() if each is not None}
        seed = hash((generator.initial_seed(), *layer.name.encode()))
        with reseeded(seed), undone_by(partial(torch.set_default_dtype, torch.get_default_dtype())):
            torch.set_default_dtype(torch.float64)
            return rule(**arguments)

    return call


def read_method(given: str | Rule, options: Mapping[str, Any]) -> Method:
    """Return the method of this name or rule. Refuse options that it lacks, or needs in vain."""
    method = Method.of(given) if callable(given) else METHODS[choose(given, METHODS, "method")]
    for name, default in method.options.items():
        if name in _KEYWORDS:
            raise ValueError(
                f"{name} is an argument of initialize. Rename that of {method.name!r}."
            )
        if default is REQUIRED and name not in options:
            raise ValueError(
                f"The rule {method.name!r} asks for {name!r}. Pass {name}= to initialize, or ask "
                f"for one of these: {', '.join(FACTS)}, generator."
            )
    for name, value in options.items():
        if name in FACTS:
            raise ValueError(f"initialize works out {name} for each layer, so it is no option.")
        # A misspelt keyword of `initialize` arrives among the options.
        known = [*method.options, "activation", "generator", *_KEYWORDS]
        if choose(name, known, f"option of {method.name!r}:") not in method.options:
            raise ValueError(f"{name} is an argument of initialize, not an option.")
        if not method.is_callers:
            _check_option(name, value, method.options[name])
    return method


def checked_draw(result: Any, layer: Layer, name: str) -> Draw:
    """Refuse what is not a finite weight and bias of the layer's shapes."""
    wanted = [(layer.units, layer.inputs), (layer.units,)]
    if isinstance(result, tuple | list) and len(result) == 2 and result[1] is None:
        result = result[0], torch.zeros(layer.units)
    found: Any = type(result).__name__
    if isinstance(result, tuple | list):
        found = [
            tuple(each.shape) if hasattr(each, "shape") else type(each).__name__ for each in result
        ]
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
        if isinstance(value, bool) or not (isinstance(value, kind) and 0 < float(value) < math.inf):
            raise ValueError(f"{name} must be a positive {noun}.")
