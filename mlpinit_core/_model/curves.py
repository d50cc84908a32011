"""Record the elementwise steps that follow a layer, so that they can be replayed as a function."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor

from .._torch import tree_leaves, tree_map_only
from ..activations import ACTIVATIONS, PROBE, Activation, affine_map, is_elementwise, recognise

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "truediv": "/", "pow": "**"}
_LONGEST_DESCRIPTION = 40
_serial_numbers = itertools.count()


@dataclass(eq=False)
class Tape:
    """The steps that have been applied to one pre-activation, in order."""

    steps: list["Curve"] = field(default_factory=list)
    age: int = field(default_factory=lambda: next(_serial_numbers))


@dataclass(frozen=True, eq=False)
class Curve:
    """A function of a pre-activation t: one call, whose arguments are constants and curves."""

    tape: Tape
    values: Tensor = PROBE  # what it gives for the probe
    text: str = "t"
    call: tuple[Any, tuple, dict[str, Any]] | None = None
    core: Activation | None = None  # the sigmoid, tanh or ReLU of t, if all else follows from it

    def __call__(self, t: Tensor) -> Tensor:
        results: dict[Curve, Tensor] = {}
        for step in self.tape.steps:
            results[step] = _replay(step.call, lambda curve: results.get(curve, t))
            if step is self:
                return results[step].to(t.dtype)
        return t

    @cached_property
    def is_straight(self) -> bool:
        """A scale and a shift are no activation."""
        return self.call is None or affine_map(self.values, PROBE) is not None

    @cached_property
    def activation(self) -> Activation:
        return _activation(_Behaviour(self))

    @property
    def order(self) -> tuple[int, int]:
        return self.tape.age, self.tape.steps.index(self)


def extended(name: str, function: Any, args: tuple, kwargs: dict[str, Any]) -> Curve | None:
    """The curve after this call, whose tensors from one tape are given as their curves.

    None if the call is not elementwise, or if it wipes out what it was given.
    """
    args, kwargs = tree_map_only(Tensor, _typical, (args, kwargs))
    call = (function, args, kwargs)
    curves = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Curve)]

    def on_part_of_probe(t: Tensor) -> Tensor:
        places = torch.searchsorted(PROBE.flatten(), t)
        return _replay(call, lambda curve: curve.values.take(places))

    if not is_elementwise(on_part_of_probe):
        return None
    values = on_part_of_probe(PROBE)
    if (values == values[0, 0]).all():
        return None
    text = _described(name, args)
    curve = Curve(curves[0].tape, values, text, call, _core(name, curves))
    curve.tape.steps.append(curve)
    return curve


def _replay(call: Any, value_of: Any) -> Tensor:
    function, args, kwargs = call
    # Copies, because the function may work in place.
    args, kwargs = tree_map_only(Tensor, Tensor.clone, (args, kwargs))
    args, kwargs = tree_map_only(Curve, lambda curve: value_of(curve).clone(), (args, kwargs))
    result = function(*args, **kwargs)
    return args[0] if result is None else result  # as after t[mask] = 0


def _typical(constant: Tensor) -> Tensor:
    """One number for a constant that may differ from unit to unit, such as PReLU's slopes."""
    constant = constant.detach()
    if not constant.is_floating_point() or (constant == constant.flatten()[:1]).all():
        return constant.flatten()[0].clone()
    return constant.abs().mean().copysign(constant.mean())


def _core(name: str, curves: list[Curve]) -> Activation | None:
    cores = {curve.core for curve in curves}
    if cores != {None}:
        return cores.pop() if len(cores) == 1 else None
    factor, _ = affine_map(curves[0].values, PROBE) or (0, 0)
    return ACTIVATIONS.get(name) if abs(factor - 1) < 1e-9 else None


def _described(name: str, args: tuple) -> str:
    terms = [
        term.text if isinstance(term, Curve) else f"{float(term):.3g}"
        for term in args
        if isinstance(term, Curve | Tensor | int | float)
    ]
    if name in _OPERATORS and len(terms) == 2:
        text = f"({terms[0]}{_OPERATORS[name]}{terms[1]})"
    else:
        inner = ", ".join(term.text for term in args if isinstance(term, Curve))
        text = f"{name}({_bare(inner)})"
    return text if len(text) <= _LONGEST_DESCRIPTION else f"{name}(…)"


def _bare(text: str) -> str:
    return text[1:-1] if text.startswith("(") and ", " not in text else text


@dataclass(frozen=True, eq=False)
class _Behaviour:
    """Equal for curves that do the same, so that 500 layers' activations are measured once."""

    curve: Curve

    def __hash__(self) -> int:
        return hash(self.curve.text)

    def __eq__(self, other: Any) -> bool:
        return self.curve.text == other.curve.text and self.curve.values.equal(other.curve.values)


@lru_cache(maxsize=64)
def _activation(behaviour: _Behaviour) -> Activation:
    curve = behaviour.curve
    text = _bare(curve.text)
    one_step = text.endswith("(t)") and text[:-3].isidentifier()
    return recognise(curve, text[:-3] if one_step else text)
