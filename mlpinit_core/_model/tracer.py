"""The one class that intercepts a forward pass. `initialize`, `diagnose` and `fit` all use it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .._data.inputs import Inputs
from .._torch import tensors_in, tree_map_only

#: Is called before a layer's first use, with its name and the rows that reach it.
Observer = Callable[[str, Tensor], None]

_ALIASES = {"special_expit": "sigmoid", "iadd": "add", "radd": "add", "imul": "mul", "rmul": "mul"}


class OwnError(Exception):
    """Carries an error of ours out through a model's forward."""


@contextmanager
def own_errors() -> Iterator[None]:
    """Mark errors of our code inside a forward pass, so that they are not blamed on the model."""
    try:
        yield
    except Exception as error:
        raise OwnError(error) from error


class Listener:
    """Is handed each call that a `Tracer` intercepts. This one only makes the call."""

    def begin(self, x: Inputs) -> None:
        """Take note of the very tensors that the model will get."""

    def call(self, name: str, func: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        # Mapping would turn a torch.Size into a plain tuple.
        return tree_map_only(Tensor, _promoted, result) if tensors_in(result) else result

    def linear(self, name: str, x: Tensor, weight: Tensor, output: Tensor) -> None:
        """Take note of a Linear layer's call, which the tracer has made."""


class Tracer(TorchFunctionMode):
    """Keeps a pass in float64 on the CPU, turns dropout off, and sees each of these layers' calls.

    Gradients are recorded from the outputs of the `tracked` layers on. A tracer that does not
    `guard` leaves every other call alone, which is much quicker.
    """

    def __init__(
        self,
        layers: Mapping[str, nn.Linear] | None = None,
        listener: Listener | None = None,
        observer: Observer | None = None,
        tracked: Collection[str] = (),
        *,
        guard: bool = True,
    ) -> None:
        super().__init__()
        self.layers, self.listener = layers or {}, listener or Listener()
        self.observer, self.tracked, self.guard = observer, tracked, guard
        self.calls: Counter[str] = Counter()
        self.outputs: dict[str, Tensor] = {}  # of each tracked layer's first call
        self.returned: WeakValueDictionary[str, Tensor] = WeakValueDictionary()
        self.dropout = 0.0  # the largest share that any call would have dropped
        self._owners = weight_owners(self.layers)
        self._entered: str | None = None
        self._hooks: list[Any] = []

    def begin(self, x: Inputs) -> None:
        """Forget any earlier pass. `x` holds the very tensors that the model will get."""
        self.calls.clear()
        self.outputs.clear()
        self.listener.begin(x)

    def __enter__(self) -> Any:
        # A layer that derives its weight, as a pruned one does, is known only by these hooks.
        for name, layer in self.layers.items() if self.guard else ():
            self._hooks.append(layer.register_forward_pre_hook(self._entering(name)))
            self._hooks.append(layer.register_forward_hook(self._entering(None)))
        return super().__enter__()

    def __exit__(self, *details: Any) -> None:
        while self._hooks:
            self._hooks.pop().remove()
        super().__exit__(*details)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if not self.guard and func is not nn.functional.linear:
            return func(*args, **kwargs)
        name = function_name(func)
        if "dropout" in name:
            share = args[1] if len(args) > 1 else kwargs.get("p")
            self.dropout = max(self.dropout, share if isinstance(share, float) else 0)
            return tensors_in((args, kwargs))[0]
        if name == "grad" and "create_graph" in kwargs:
            kwargs |= {"create_graph": True, "retain_graph": True}  # as in training
        if self.guard:
            args, kwargs = tree_map_only((Tensor, torch.device), _promoted, (args, kwargs))
        if name == "linear":
            given = dict(zip(("input", "weight", "bias"), args, strict=False)) | kwargs
            if layer := self._entered or self._owner(given["weight"], given.get("bias")):
                self._entered = None
                return self._linear(layer, given["input"], given["weight"], given.get("bias"))
        return self.listener.call(name, func, args, kwargs)

    def _entering(self, name: str | None) -> Callable[..., None]:
        return lambda *_: setattr(self, "_entered", name)

    def _owner(self, weight: Tensor, bias: Tensor | None) -> str | None:
        """Name the layer of `layer.forward(x)` or `linear(x, layer.weight)`, which hooks miss."""
        name = self._owners.get(id(weight))
        return name if name and self.layers[name].bias is bias else None

    def _linear(self, name: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        width = self.layers[name].in_features
        self.calls[name] += 1
        with own_errors(), torch.no_grad():
            if x.shape[-1:] != (width,):
                shape = tuple(x.shape)
                raise ValueError(f"Layer {name!r} takes {width} columns, but x brings it {shape}.")
            if self.observer and self.calls[name] == 1:
                self.observer(name, x.detach().double().reshape(-1, width))
        output = nn.functional.linear(x.double(), weight, bias)
        if name in self.tracked:
            self.outputs.setdefault(name, output.requires_grad_())
            output = output.clone()  # keeps an in-place activation off the recorded tensor
        self.listener.linear(name, x, weight, output)
        self.returned[name] = output
        return output


def weight_owners(layers: Mapping[str, nn.Linear]) -> dict[int, str]:
    """Return the first layer that owns each weight, by the weight's identity."""
    weights = {name: layer._parameters.get("weight") for name, layer in layers.items()}
    return {id(weight): name for name, weight in reversed(weights.items()) if weight is not None}


def function_name(function: Any) -> str:
    """Return one name for a module, a function, a tensor's method or property, in place or not."""
    name = getattr(function, "__name__", type(function).__name__)
    if name == "__get__":
        name = function.__self__.__name__ if hasattr(function.__self__, "__name__") else name
    name = name.strip("_").lower()
    return _ALIASES.get(name, name)


def _promoted(value: Tensor | torch.device) -> Tensor | torch.device:
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if value.is_cpu and (value.dtype == torch.float64 or not value.is_floating_point()):
        return value
    value = value.cpu()  # move before the cast: Apple's GPU has no float64
    return value.double() if value.is_floating_point() else value
