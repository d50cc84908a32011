"""A float64 CPU copy of a model, which is run so that the model itself never is."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .._data.inputs import Inputs
from .._names import listed
from .._random import Seeded
from .._torch import tensors_in, tree_map_only, without_compiling
from .._undoing import on_failure
from .layers import linear_layers
from .registering import leaves

_ALIASES = {"special_expit": "sigmoid", "iadd": "add", "radd": "add", "imul": "mul", "rmul": "mul"}
#: What a model raises when its inputs do not suit it.
_INPUT_ERRORS = (RuntimeError, LookupError, AssertionError, TypeError, AttributeError, ValueError)


class _OwnError(Exception):
    """Carries an error of ours out through a model's forward."""


@contextmanager
def own_errors() -> Iterator[None]:
    """For our code inside a forward pass, whose errors must not be blamed on the model."""
    try:
        yield
    except Exception as error:
        raise _OwnError(error) from error


class Twin:
    """Runs with dropout off, the same draws each time, and batch statistics as in training."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.copy = float64_copy(model).eval().requires_grad_(False)
        self.layers = linear_layers(self.copy)
        self._differentiates_inputs = False
        for module in self.copy.modules():
            if hasattr(module, "track_running_stats"):
                module.training = True

    def run(self, x: Inputs, mode: Callable[[Inputs], "InFloat64"] = lambda _: InFloat64()) -> Any:
        """The model's output. `mode` is given the very tensors that the model will get."""
        try:
            return self._run(x, mode)
        except _OwnError as carrier:
            raise carrier.args[0] from None
        except _INPUT_ERRORS as error:
            # A force field differentiates its output by inputs that its caller must mark.
            if "require grad" in str(error) and not self._differentiates_inputs:
                self._differentiates_inputs = True
                return self.run(x, mode)
            if f'[{type(self.copy).__name__}] is missing the required "forward"' in str(error):
                raise ValueError(self._without_forward()) from None
            raise ValueError(f"The model cannot run on x of shape {x.shapes}: {error}") from error

    def _run(self, x: Inputs, mode: Callable[[Inputs], "InFloat64"]) -> Any:
        def own(tensor: Tensor) -> Tensor:
            is_marked = self._differentiates_inputs and tensor.is_floating_point()
            return tensor.clone().requires_grad_() if is_marked else tensor.clone()

        with torch.enable_grad():
            x = x.map(own)
            with without_compiling(on_failure), Seeded(0), mode(x):
                return x.feed(self.copy)

    def _without_forward(self) -> str:
        parts = [f"model.{n}" for n, child in self.copy.named_children() if linear_layers(child)]
        return (
            f"{type(self.copy).__name__} has no forward. Give it one, or pass the part that takes "
            f"x in its place: {listed(parts)}."
        )


class InFloat64(TorchFunctionMode):
    """Keeps a forward pass in float64 on the CPU, whatever the model casts or moves on the way."""

    dropout = 0.0  # the largest share that any call would have dropped

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function_name(func)
        kwargs = dict(kwargs or {})
        if "dropout" in name:
            share = args[1] if len(args) > 1 else kwargs.get("p")
            self.dropout = max(self.dropout, share if isinstance(share, float) else 0)
            return tensors_in((args, kwargs))[0]
        if name == "grad" and "create_graph" in kwargs:
            kwargs |= {"create_graph": True, "retain_graph": True}  # as in training
        args, kwargs = tree_map_only((Tensor, torch.device), _promoted, (args, kwargs))
        return self.call(name, func, args, kwargs)

    def call(self, name: str, func: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        # Mapping would turn a torch.Size into a plain tuple.
        return tree_map_only(Tensor, _promoted, result) if tensors_in(result) else result


def function_name(function: Any) -> str:
    """One name for a module, a function, a tensor's method or property, and in-place forms."""
    name = getattr(function, "__name__", type(function).__name__)
    if name == "__get__":
        name = function.__self__.__name__ if hasattr(function.__self__, "__name__") else name
    name = name.strip("_").lower()
    return _ALIASES.get(name, name)


def float64_copy(model: nn.Module) -> nn.Module:
    return _deep_copy(model, _widened)


def exact_copy(model: nn.Module) -> nn.Module:
    return _deep_copy(model, Tensor.clone)


def _deep_copy(model: nn.Module, convert: Callable[[Tensor], Tensor]) -> nn.Module:
    """A deep copy, which also gets past kept results, and shares what cannot be copied."""

    def copied(tensor: Tensor) -> Tensor:
        twin = convert(tensor.detach())
        is_parameter = isinstance(tensor, nn.Parameter)
        return nn.Parameter(twin, tensor.requires_grad) if is_parameter else twin

    attributes = [value for module in model.modules() for value in vars(module).values()]
    copies: dict[int, Any] = {id(tensor): copied(tensor) for tensor in tensors_in(attributes)}
    registered = set(model.parameters())
    for tensor in tensors_in(attributes):
        # A trainable tensor in a plain attribute is a weight, though no optimizer will see it.
        if tensor.requires_grad and not leaves([tensor]) & registered:
            copies[id(tensor)] = nn.Parameter(copies[id(tensor)])
    with _CopyingTensors(copied):
        try:
            return copy.deepcopy(model, dict(copies))
        except TypeError:  # a lock, a file or a generator cannot be pickled
            shared = {id(value): value for value in attributes if not _can_copy(value)}
            return copy.deepcopy(model, copies | shared)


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
        copy.deepcopy(value)
    except TypeError:
        return False
    return True


def _promoted(value: Tensor | torch.device) -> Tensor | torch.device:
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if value.is_cpu and (value.dtype == torch.float64 or not value.is_floating_point()):
        return value
    value = value.cpu()  # move before the cast: Apple's GPU has no float64
    return value.double() if value.is_floating_point() else value


def _widened(tensor: Tensor) -> Tensor:
    return tensor.cpu().to(torch.float64 if tensor.is_floating_point() else None, copy=True)
