"""What one call of a PyTorch function does to the history of its tensors.

Functions that only move or join values are known by name. Activations are not: any call that
proves to be elementwise extends a curve, and any other mixes.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from .._torch import tensors_in, tree_map_only
from . import curves, signals
from .signals import Signal
from .tracer import Listener

_RESHAPES = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"),
    *("ravel", "contiguous", "clone", "requires_grad", "cpu"),
}
_CASTS = {"to", "float", "double", "half", "bfloat16", "type", "type_as"}
_REORDERS = {
    *("transpose", "permute", "movedim", "swapaxes", "t", "mt", "flip", "roll", "getitem"),
    *("chunk", "split", "tensor_split", "unbind", "narrow", "select", "index_select", "gather"),
    *("expand", "expand_as", "broadcast_to", "repeat", "repeat_interleave", "tile"),
}
_SUMS = {"add", "sub", "isub", "rsub"}
_PRODUCTS = {"mul", "multiply"}
_PICKS = {"setitem", "where", "masked_fill"}
_JOINS = {"cat", "concat", "stack", "hstack", "div", "truediv", *_PICKS}
_LINEAR_MIXERS = {"mean", "sum"}
_NORMS = ("batch_norm", "layer_norm", "group_norm", "instance_norm", "rms_norm")


def is_norm(name: str) -> bool:
    """Whether a function or a module of this name is a normalisation."""
    return any(norm in name or norm.replace("_", "") in name for norm in _NORMS)


class Follower(Listener):
    """Keeps the history of each tensor that depends on those that it already knows."""

    def __init__(self, *, record: bool = False) -> None:
        self.record = record
        self.starts: dict[curves.Tape, Tensor] = {}  # each tape's pre-activation, if recorded
        self.histories = WeakTensorKeyDictionary()

    def call(self, name: str, func: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        if name == "glu":  # two steps in one, which are followed apart
            return self._glu(*args, **kwargs)
        result = super().call(name, func, args, kwargs)
        reads_only_shape = name.endswith("_like") or name.startswith("new_")
        if reads_only_shape or not self._followed((args, kwargs)):
            return result
        outputs = tensors_in(args[0] if name == "setitem" else result)
        found = [self._history(name, func, args, kwargs, output) for output in outputs]
        for output, signal in zip(outputs, found, strict=True):
            self.histories[output] = signal
            if self.record and signal.awaiting and signal.curve.tape not in self.starts:
                self.starts[signal.curve.tape] = output.detach().clone()
        return result

    def _history(
        self, name: str, func: Any, args: tuple, kwargs: dict[str, Any], output: Tensor
    ) -> Signal:
        if name in _RESHAPES | _CASTS | _REORDERS:
            return self._moved(name, tensors_in((args, kwargs))[0], output)
        inputs = self._followed((args, kwargs))
        histories = [self.histories[tensor] for tensor in inputs]
        if is_norm(name):
            return histories[0].after_norm()
        if curve := self._curve(name, func, args, kwargs, output):
            return histories[0].bent(curve)
        if name not in _SUMS | _PRODUCTS | _JOINS:
            smaller = output.numel() < inputs[0].numel() or all(s.summary for s in histories)
            return signals.mixed(histories, name, summary=smaller, linear=name in _LINEAR_MIXERS)
        if whole := _beside_own_summary(histories):
            return signals.rescaled(whole)
        if name in _SUMS:
            return signals.added(histories)
        if name in _PRODUCTS:
            return signals.multiplied(histories)
        return signals.joined(histories)

    def _moved(self, name: str, tensor: Tensor, output: Tensor) -> Signal:
        signal = self.histories.get(tensor, Signal())
        if name in _CASTS and output.is_floating_point() and not tensor.is_floating_point():
            curve = curves.extended(name, Tensor.double, (signal.curve,), {})  # a mask, as numbers
            return signal.bent(curve or signal.curve)
        return signal.reordered() if name in _REORDERS else signal

    def _curve(
        self, name: str, func: Any, args: tuple, kwargs: dict[str, Any], output: Tensor
    ) -> curves.Curve | None:
        """Return the curve that this call extends, if it is elementwise in one pre-activation."""
        inputs = self._followed((args, kwargs))
        histories = [self.histories[tensor] for tensor in inputs]
        if any(tensor.shape != output.shape for tensor in inputs):
            return None
        if len({(signal.curve.tape, signal.layout) for signal in histories}) > 1:
            return None
        constants = [t for t in tensors_in((args, kwargs)) if t not in self.histories]
        if any(constant.layout != torch.strided for constant in constants):
            return None
        # Noise, a table of positions or a fixed mask differs by place, and is no part of a curve.
        if name in _SUMS | _PICKS and any(map(_differs, constants)):
            return None

        def as_curve(tensor: Tensor) -> Any:
            return self.histories[tensor].curve if tensor in self.histories else tensor

        return curves.extended(name, func, *tree_map_only(Tensor, as_curve, (args, kwargs)))

    def _glu(self, input: Tensor, dim: int = -1) -> Tensor:
        value, gate = self.call("chunk", Tensor.chunk, (input, 2, dim), {})
        opening = self.call("sigmoid", Tensor.sigmoid, (gate,), {})
        return self.call("mul", Tensor.mul, (value, opening), {})

    def _followed(self, tree: Any) -> list[Tensor]:
        return [tensor for tensor in tensors_in(tree) if tensor in self.histories]


def _differs(constant: Tensor) -> bool:
    return constant.numel() == 0 or bool((constant != constant.flatten()[0]).any())


def _beside_own_summary(histories: list[Signal]) -> Signal | None:
    """Return the one of two signals that the other sums up, if any."""
    if len(histories) != 2:
        return None
    whole, summary = sorted(histories, key=lambda signal: signal.summary)
    is_own = summary.summary and not whole.summary and summary.layers <= whole.layers
    return whole if is_own else None
