"""A float64 CPU copy of a model, which is run so that the model itself never is."""

from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .._data.inputs import Inputs
from .._isolation import on_failure
from .._text import listed
from .._torch import ThroughPython, tensors_in, without_compiling
from ..rules import Draw
from .modules import leaves, linear_layers
from .tracer import Observer, OwnError, Tracer

#: What a model raises when its inputs do not suit it.
_INPUT_ERRORS = (RuntimeError, LookupError, AssertionError, TypeError, AttributeError, ValueError)


class ModelCopy:
    """Runs with dropout off, the same draws each time, and batch statistics as in training."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.module = float64_copy(model).eval().requires_grad_(False)
        self.layers = linear_layers(self.module)
        self._differentiates_inputs = False
        for module in self.module.modules():
            if hasattr(module, "track_running_stats"):
                module.training = True

    def run(self, x: Inputs, tracer: Tracer | None = None) -> Any:
        """Return the copy's output. An error that the inputs cause becomes a ValueError."""
        try:
            return self._run(x, tracer or Tracer())
        except OwnError as carrier:
            raise carrier.args[0] from None
        except _INPUT_ERRORS as error:
            # A force field differentiates its output by inputs that its caller must mark.
            if "require grad" in str(error) and not self._differentiates_inputs:
                self._differentiates_inputs = True
                return self.run(x, tracer)
            if f'[{type(self.module).__name__}] is missing the required "forward"' in str(error):
                raise ValueError(self._without_forward()) from None
            raise ValueError(f"The model cannot run on x of shape {x.shapes}: {error}") from error

    def needs_guard(self, x: Inputs) -> bool:
        """Whether the copy gives anything else without the tracer's guard, which is slow."""
        guarded = tensors_in(self.run(x))
        try:
            plain = tensors_in(self.run(x, Tracer(guard=False)))
        except ValueError:
            return True
        pairs = zip(plain, guarded, strict=False)
        return not guarded or not all(a.dtype == b.dtype and a.equal(b) for a, b in pairs)

    def observe(self, x: Inputs, observer: Observer) -> None:
        """Run the copy, and call `observer(name, rows)` just before each layer's first use."""
        self.run(x, Tracer(self.layers, observer=observer))

    def layer_inputs(self, x: Inputs) -> dict[str, Tensor]:
        """Return the rows that reach each layer."""
        reached: dict[str, Tensor] = {}
        self.observe(x, lambda name, rows: reached.update({name: rows.clone()}))
        return reached

    def load(self, name: str, draw: Draw) -> None:
        """Set one of the copy's layers."""
        layer = self.layers[name]
        layer.weight.detach().copy_(draw.weight)
        if layer.bias is not None:
            layer.bias.detach().copy_(draw.bias)

    def _run(self, x: Inputs, tracer: Tracer) -> Any:
        def own(tensor: Tensor) -> Tensor:
            is_marked = self._differentiates_inputs and tensor.is_floating_point()
            return tensor.clone().requires_grad_() if is_marked else tensor.clone()

        # Every public call is `isolated`, which guards the caller's generator against Ctrl-C.
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            x = x.map(own)
            tracer.begin(x)
            into_scripts = ThroughPython() if tracer.guard else nullcontext()
            with without_compiling(on_failure), into_scripts, tracer:
                return x.feed(self.module)

    def _without_forward(self) -> str:
        parts = [f"model.{n}" for n, child in self.module.named_children() if linear_layers(child)]
        return (
            f"{type(self.module).__name__} has no forward. Give it one, or pass the part that "
            f"takes x in its place: {listed(parts)}."
        )


def float64_copy(model: nn.Module) -> nn.Module:
    return _deep_copy(model, _widened)


def exact_copy(model: nn.Module) -> nn.Module:
    return _deep_copy(model, Tensor.clone)


def _deep_copy(model: nn.Module, convert: Callable[[Tensor], Tensor]) -> nn.Module:
    """Copy the model, with its kept results too. Share what cannot be copied."""

    def copied(tensor: Tensor) -> Tensor:
        copy = convert(tensor.detach())
        is_parameter = isinstance(tensor, nn.Parameter)
        return nn.Parameter(copy, tensor.requires_grad) if is_parameter else copy

    attributes = [value for module in model.modules() for value in vars(module).values()]
    copies: dict[int, Any] = {id(tensor): copied(tensor) for tensor in tensors_in(attributes)}
    registered = set(model.parameters())
    for tensor in tensors_in(attributes):
        # A trainable tensor in a plain attribute is a weight, though no optimizer will see it.
        if tensor.requires_grad and not leaves([tensor]) & registered:
            copies[id(tensor)] = nn.Parameter(copies[id(tensor)])
    with _CopyingTensors(copied):
        try:
            return deepcopy(model, dict(copies))
        except TypeError:  # a lock, a file or a generator cannot be pickled
            shared = {id(value): value for value in attributes if not _can_copy(value)}
            return deepcopy(model, copies | shared)


class _CopyingTensors(TorchFunctionMode):
    """Reaches tensors inside other objects. deepcopy alone refuses those that have a history."""

    def __init__(self, copied: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._copied = copied

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__:
            return self._copied(args[0])
        return func(*args, **(kwargs or {}))


def _can_copy(value: Any) -> bool:
    if isinstance(value, dict) and any(isinstance(item, nn.Module) for item in value.values()):
        return True  # a module's children are judged attribute by attribute
    try:
        deepcopy(value)
    except TypeError:
        return False
    return True


def _widened(tensor: Tensor) -> Tensor:
    return tensor.cpu().to(torch.float64 if tensor.is_floating_point() else None, copy=True)
