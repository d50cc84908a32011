"""Find a model's Linear layers in the order they run: by running its twin, or by reading it."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from .._data.inputs import Inputs
from .._random import Seeded
from .._torch import tensors_in, tree_leaves
from . import signals
from .following import Follower, is_norm
from .layers import is_sequential, linear_layers, steps
from .signals import Signal, Visit
from .twin import Twin, float64_copy, function_name, own_errors

#: Called before a layer's first use, with its name and the rows that reach it.
Observer = Callable[[str, Tensor], None]


@dataclass
class Trace:
    """What one forward pass showed."""

    visits: dict[str, Visit] = field(default_factory=dict)
    output: Any = None  # what the model returned
    results: list[Signal] = field(default_factory=list)  # the history of each tensor in it
    outputs: dict[str, Tensor] = field(default_factory=dict)  # each layer's, if recorded
    # Likewise, past any sum or normalisation that comes before the activation.
    preactivations: dict[str, Tensor] = field(default_factory=dict)
    borrowed: dict[str, str] = field(default_factory=dict)  # layers whose weight a function used
    dropout: float = 0  # the largest share that is dropped anywhere

    @property
    def tensors(self) -> list[Tensor]:
        return tensors_within(self.output)


def trace(
    twin: Twin, x: Inputs, observer: Observer | None = None, *, record: bool = False
) -> Trace:
    """Run the twin on x. With `record`, keep pre-activations, and the graph for their gradients."""
    return follow(twin, x, lambda given: Tracer(twin, given.arrays, observer, record=record)).trace


def follow(twin: Twin, x: Inputs, make: Callable[[Inputs], "Tracer"]) -> Any:
    """The tracer that `make` built, after the pass that it followed."""
    tracers: list[Tracer] = []

    def begin(given: Inputs) -> Tracer:
        tracers.append(make(given))
        return tracers[-1]

    output = twin.run(x, begin)
    tracers[-1].finish(output)
    return tracers[-1]


class Tracer(Follower):
    """Follows a whole forward pass, and notes each Linear layer on the way."""

    def __init__(
        self,
        twin: Twin,
        inputs: list[Tensor],
        observer: Observer | None = None,
        *,
        record: bool = False,
    ) -> None:
        super().__init__([(tensor, Signal()) for tensor in inputs], record=record)
        self.twin = twin
        self.observer = observer
        self.trace = Trace()
        self.originals = linear_layers(twin.model)
        self.owners = {
            id(parameter): name
            for name, layer in reversed(twin.layers.items())
            for key, parameter in layer.named_parameters(recurse=False)
            if key == "weight"
        }
        self.entered: str | None = None
        self.hooks: list[Any] = []

    def __enter__(self) -> Any:
        for name, layer in self.twin.layers.items():
            # A checkpointed block runs again without us, and must then record the same graph.
            layer.requires_grad_(self.record)
            self.hooks.append(layer.register_forward_pre_hook(self._entering(name)))
            self.hooks.append(layer.register_forward_hook(self._entering(None)))
        return super().__enter__()

    def __exit__(self, *details: Any) -> None:
        for hook in self.hooks:
            hook.remove()
        super().__exit__(*details)

    def call(self, name: str, func: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        tensors = tensors_in((args, kwargs))
        if name == "linear":
            tensors = tensors_in([args, *map(kwargs.get, ("input", "weight", "bias"))])
            if layer := self.entered or self._owner(*tensors[1:]):
                self.entered = None
                return self._linear(layer, *tensors)
        if len(tensors) > 1:
            for layer in filter(None, (self.owners.get(id(tensor)) for tensor in tensors)):
                self.trace.borrowed.setdefault(layer, name)
        return super().call(name, func, args, kwargs)

    def finish(self, output: Any) -> None:
        self.trace.output = output
        self.trace.dropout = self.dropout
        self.trace.results = [self.histories.get(t, Signal()) for t in self.trace.tensors]
        for result in self.trace.results:
            result.leave()
        for name, output in self.trace.outputs.items():
            curve = self.trace.visits[name].curve
            start = self.starts.get(curve.tape, output) if curve else output
            in_order = start.shape == output.shape
            self.trace.preactivations[name] = (start if in_order else output).detach()

    def _entering(self, name: str | None) -> Callable[..., None]:
        return lambda *_: setattr(self, "entered", name)

    def _owner(self, weight: Tensor, bias: Tensor | None = None) -> str | None:
        """Hooks miss `layer.forward(x)` and `linear(x, layer.weight, layer.bias)`."""
        name = self.owners.get(id(weight))
        return name if name and self.twin.layers[name].bias is bias else None

    def _linear(self, name: str, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        layer = self.twin.layers[name]
        with own_errors():
            if x.shape[-1:] != (layer.in_features,):
                raise ValueError(
                    f"Layer {name!r} takes {layer.in_features} columns, "
                    f"but x brings it {tuple(x.shape)}."
                )
        signal = self.histories.get(x) or self._unseen()
        x = x.double()
        if name in self.trace.visits:
            self.trace.visits[name].calls += 1
        else:
            direct = weight is layer.weight
            self.trace.visits[name] = Visit(name, self.originals[name], signal, direct=direct)
            if self.observer:
                with own_errors(), torch.no_grad():
                    self.observer(name, x.detach().reshape(-1, layer.in_features))
        output = nn.functional.linear(x, weight, bias)
        history = signal.into(self.trace.visits[name])
        if self.record:
            self.starts[history.curve.tape] = output.detach()
            self.trace.outputs.setdefault(name, output.requires_grad_())
            output = output.clone()  # keeps an in-place activation off the recorded tensor
        self.histories[output] = history
        return output

    def _unseen(self) -> Signal:
        """NumPy and compiled code cannot be followed. What they give is the latest layer's."""
        latest = list(self.trace.visits.values())[-1:]
        return Signal(met=frozenset((visit, None) for visit in latest), linear=False)


def read(model: nn.Module) -> Trace:
    """The wiring without data: a Sequential in order, any other module in declaration order."""
    names = {layer: name for name, layer in linear_layers(model).items()}
    visits: dict[str, Visit] = {}
    signal = Signal()
    width = next(iter(names)).in_features
    for step in steps(model) if is_sequential(model) else names:
        if isinstance(step, nn.Linear):
            visit = visits.setdefault(names[step], Visit(names[step], step, signal))
            signal = signal.into(visit)
            width = step.out_features
        else:
            signal = _through(step, signal, width)
    signal.leave()
    return Trace(visits, results=[signal])


def _through(step: nn.Module, signal: Signal, width: int) -> Signal:
    """Learn what one step of a Sequential does, from a few made-up rows."""
    name = function_name(step)
    if is_norm(name):
        return signal.after_norm()
    if isinstance(step, nn.Flatten | nn.Unflatten):
        return signal
    if not any(parameter.squeeze().ndim > 1 for parameter in step.parameters()):
        with suppress(Exception), Seeded(0):  # one that needs other rows is no activation
            rows = torch.rand(2, width, dtype=torch.float64)
            copy = float64_copy(step).eval()
            with Follower([(rows, signal)]) as follower:
                output = copy(rows)
            return follower.histories[output]
    return signals.mixed([signal], name, summary=False, linear=False)


def tensors_within(output: Any) -> list[Tensor]:
    """A model may also return a distribution or a dataclass."""
    found: list[Tensor] = []
    for leaf in tree_leaves(output):
        if isinstance(leaf, Tensor):
            found.append(leaf)
        elif isinstance(leaf, torch.distributions.Distribution) or dataclasses.is_dataclass(leaf):
            found += tensors_within(vars(leaf))
    return found
