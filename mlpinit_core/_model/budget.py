"""How many rows a model can be run on in bounded memory, measured on its first row or two.

Attention's weights inside PyTorch's own modules are not counted, and grow with the square of a
sequence's length. A model that cannot run on two of its rows, such as a graph network, gets the
whole sample.
"""

import math
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from .._data.inputs import Inputs
from .._data.sample import MAX_ROWS
from .._torch import tensors_in
from .copying import ModelCopy
from .tracer import Listener, Tracer

# In float64 values. A rule holds a few tensors at once, and a backward pass holds them all.
_MAX_TENSOR = 2e7
_MAX_SAVED_FOR_BACKWARD = 2e7
# An allocator may keep what each layer frees, as glibc's does, so their sum is bounded too.
_MAX_OVER_LAYERS = 4e7
_MIN_ROWS = 2  # a unit cannot be scaled on less


class _Sizes(Listener):
    """Counts the values that one pass makes from the rows."""

    rows = 0  # the most that reach one layer
    largest = 0
    held = 0
    over_layers = 0
    has_left = False  # whether the rows have passed out of PyTorch, where they cannot be followed

    def begin(self, x: Inputs) -> None:
        self.growing = WeakTensorKeyDictionary(dict.fromkeys(x.rows))  # with the number of rows

    def call(self, name: str, func: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        result = super().call(name, func, args, kwargs)
        inputs = [each for each in tensors_in((args, kwargs)) if each in self.growing]
        self.has_left |= bool(inputs) and name in ("numpy", "array", "tolist")
        if inputs:
            self._count(inputs[0], tensors_in(args[0] if name == "setitem" else result))
        return result

    def linear(self, name: str, x: Tensor, weight: Tensor, output: Tensor) -> None:
        if x in self.growing or self.has_left:
            self.rows = max(self.rows, math.prod(output.shape[:-1]))
            self.over_layers += output.numel()
            self._count(x, [output])

    def _count(self, given: Tensor, outputs: list[Tensor]) -> None:
        self.growing.update(dict.fromkeys(outputs))
        sizes = [output.numel() for output in outputs if not _is_view(output, given)]
        self.largest = max(self.largest, given.numel(), *sizes)
        self.held += sum(sizes) if any(output.requires_grad for output in outputs) else 0


def affordable_rows(
    model: nn.Module, first: Inputs, *, record: bool = False, most: int = MAX_ROWS
) -> int:
    """Return how many rows bring at most 10,000 to any layer, and fit in bounded memory."""
    # A copy of its own, since a model may set itself up on the first rows that it sees.
    copy = ModelCopy(model)
    for pilot in (first[:1], first):
        meter = _Sizes()
        try:
            copy.run(pilot, Tracer(copy.layers, meter, tracked=copy.layers if record else ()))
        except ValueError:  # batch statistics need two rows, and a graph needs all of its nodes
            continue
        by_rows = MAX_ROWS / max(meter.rows, 1)
        by_largest = _MAX_TENSOR / max(meter.largest, 1)
        by_held = _MAX_SAVED_FOR_BACKWARD / max(meter.held, 1)
        by_layers = _MAX_OVER_LAYERS / max(meter.over_layers, 1)
        rows = int(len(pilot) * min(by_rows, by_largest, by_held, by_layers))
        fewest = len(pilot) if by_held < 1 else _MIN_ROWS
        return min(max(rows, fewest), most)
    return MAX_ROWS  # it may not run on a part of its rows at all


def few_rows(model: nn.Module, x: Inputs, most: int, generator: Generator) -> Tensor:
    """Choose at random at most so many rows, on which a backward pass can be afforded."""
    count = affordable_rows(model, x[:2], record=True, most=most)
    return torch.randperm(len(x), generator=generator)[:count].sort().values


def _is_view(output: Tensor, of: Tensor) -> bool:
    return output.untyped_storage().data_ptr() == of.untyped_storage().data_ptr()
