"""Record the elementwise steps that follow a layer, so that they can be replayed as a function."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor

from .._torch import tree_flatten, tree_unflatten
from ..activations import (
    ACTIVATIONS,
    LINE,
    PROBE,
    Activation,
    affine_map,
    is_elementwise,
    recognise,
)

_UNNAMED = "custom"
_serial_numbers = itertools.count()


@dataclass(eq=False)
class Tape:
    """The steps that have been applied to one pre-activation, in order."""

    steps: list["Curve"] = field(default_factory=list)
    age: int = field(default_factory=lambda: next(_serial_numbers))


class Call:
    """A function with its arguments, which are constants and curves."""

    def __init__(self, function: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> None:
        self.function = function
        leaves, self.nesting = tree_flatten((args, kwargs))
        self.leaves = [_typical(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        self.curves = [leaf for leaf in leaves if isinstance(leaf, Curve)]

    def replay(self, value_of: Callable[["Curve"], Tensor]) -> Tensor:
        values = [value_of(leaf) if isinstance(leaf, Curve) else leaf for leaf in self.leaves]
        # Copies, because the function may work in place.
        copies = [value.clone() if isinstance(value, Tensor) else value for value in values]
        args, kwargs = tree_unflatten(copies, self.nesting)
        result = self.function(*args, **kwargs)
        return args[0] if result is None else result  # as after t[mask] = 0


@dataclass(frozen=True, eq=False)
class Curve:
    """A function of a pre-activation t: the last step of it, and the tape that holds the rest."""

    tape: Tape
    values: Tensor = PROBE  # what it gives for the probe
    text: str = "t"  # the function's name, if it is a single step
    call: Call | None = None  # None for t itself
    core: Activation | None = None  # the sigmoid, tanh or ReLU of t, if all else follows from it

    def __call__(self, t: Tensor) -> Tensor:
        results: dict[Curve, Tensor] = {}
        for step in self.tape.steps:
            if step.call:
                results[step] = step.call.replay(lambda curve: results.get(curve, t))
            if step is self:
                return results[step].to(t.dtype)
        return t

    @cached_property
    def is_straight(self) -> bool:
        """A scale and a shift are no activation."""
        return self.call is None or affine_map(self.values, PROBE) is not None

    @cached_property
    def activation(self) -> Activation:
        return _activation(_CacheKey(self.text, self(LINE).numpy().tobytes(), self))

    @property
    def order(self) -> tuple[int, int]:
        return self.tape.age, self.tape.steps.index(self)


def extended(name: str, function: Any, args: tuple, kwargs: dict[str, Any]) -> Curve | None:
    """Return the curve after this call, whose tensors from one tape are given as their curves.

    None if the call is not elementwise, or if it wipes out what it was given.
    """
    call = Call(function, args, kwargs)

    def on_part_of_probe(t: Tensor) -> Tensor:
        places = torch.searchsorted(PROBE.flatten(), t)
        return call.replay(lambda curve: curve.values.take(places))

    if not is_elementwise(on_part_of_probe):
        return None
    values = on_part_of_probe(PROBE)
    if (values == values[0, 0]).all():
        return None
    text = name if all(each.call is None for each in call.curves) else _UNNAMED
    curve = Curve(call.curves[0].tape, values, text, call, _core(name, call.curves))
    curve.tape.steps.append(curve)
    return curve


def _typical(constant: Tensor) -> Tensor:
    """Return one number for a constant that may differ by unit, as PReLU's slopes do."""
    constant = constant.detach()
    if not constant.numel():
        return constant
    if not constant.is_floating_point() or (constant == constant.flatten()[:1]).all():
        return constant.flatten()[0].clone()
    return constant.abs().mean().copysign(constant.mean())


def _core(name: str, curves: list[Curve]) -> Activation | None:
    cores = {curve.core for curve in curves}
    if cores != {None}:
        return cores.pop() if len(cores) == 1 else None
    if name not in ACTIVATIONS:
        return None
    factor, _ = affine_map(curves[0].values, PROBE) or (0, 0)
    return ACTIVATIONS[name] if math.isclose(factor, 1) else None


@dataclass(frozen=True)
class _CacheKey:
    """Equal for curves that agree at every scale, so that 500 layers' are measured once."""

    text: str
    values: bytes
    curve: Curve = field(compare=False)


@lru_cache(maxsize=64)
def _activation(key: _CacheKey) -> Activation:
    return recognise(key.curve, key.text)
