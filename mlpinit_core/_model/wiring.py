"""Find a model's Linear layers in the order they run: by running its copy, or by reading it.

The copy is in float64 on the CPU, with dropout off and batch statistics as in training. A layer's
activation is whatever elementwise function stands between it and the next step that mixes units.
Dropout, normalisation, reshaping and sums on the way are passed over, and so are functions that
lead nowhere, such as logging. Without rows, a Sequential is read in order, and any other module in
the order of its declarations.
"""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from .._data.inputs import Inputs
from .._text import listed
from .._torch import tensors_in, tree_leaves
from . import signals
from .copying import ModelCopy, float64_copy
from .following import Follower, is_norm
from .modules import is_sequential, linear_layers, named_modules, steps
from .signals import LinearCall, Signal
from .tracer import Observer, Tracer, function_name, weight_owners


@dataclass
class Wiring:
    """How a model's Linear layers are connected, as one forward pass showed."""

    calls: dict[str, LinearCall] = field(default_factory=dict)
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
    copy: ModelCopy, x: Inputs, observer: Observer | None = None, *, record: bool = False
) -> Wiring:
    """Run the copy on x, and return how its Linear layers are wired.

    `observer(name, rows)` is called just before each layer's first use. With `record`, the
    pre-activations are kept, with the graph for their gradients.
    """
    wiring = _LayerFinder(copy, record=record).run(x, observer)
    if wiring.calls:
        return wiring
    uses = listed([f"{name} by {function}" for name, function in wiring.borrowed.items()])
    cause = f" Their weights are used in other ways: {uses}." if uses else ""
    raise ValueError(
        f"No Linear layer was called on x.{cause} If the layers run in another method, such as "
        "log_prob, wrap the model in a module whose forward calls that."
    )


class _LayerFinder(Follower):
    """Follows a whole forward pass, and notes how each Linear layer is wired."""

    def __init__(self, copy: ModelCopy, *, record: bool = False) -> None:
        super().__init__(record=record)
        self.copy = copy
        self.originals = linear_layers(copy.model)
        self.owners = weight_owners(copy.layers)

    def run(self, x: Inputs, observer: Observer | None = None) -> Wiring:
        for layer in self.copy.layers.values():
            # A checkpointed block runs again without us, and must then record the same graph.
            layer.requires_grad_(self.record)
        tracked = self.copy.layers if self.record else ()
        tracer = Tracer(self.copy.layers, self, observer, tracked)
        self.outputs = tracer.outputs
        output = self.copy.run(x, tracer)
        found = self.wiring
        found.output, found.outputs, found.dropout = output, tracer.outputs, tracer.dropout
        found.results = [self.histories.get(tensor, Signal()) for tensor in found.tensors]
        for result in found.results:
            result.leave()
        for name, own in found.outputs.items():
            curve = found.calls[name].curve
            start = self.starts.get(curve.tape, own) if curve else own
            found.preactivations[name] = (start if start.shape == own.shape else own).detach()
        return found

    def begin(self, x: Inputs) -> None:
        self.wiring = Wiring()
        self.histories.update({tensor: Signal() for tensor in x.arrays})
        # These, and what is computed from them alone, depend on no layer.
        own = [*self.copy.module.parameters(), *self.copy.module.buffers()]
        self.constants = WeakTensorKeyDictionary(dict.fromkeys(own))

    def call(self, name: str, func: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        tensors = tensors_in((args, kwargs))
        if len(tensors) > 1:
            for layer in filter(None, (self.owners.get(id(tensor)) for tensor in tensors)):
                self.wiring.borrowed.setdefault(layer, name)
        result = super().call(name, func, args, kwargs)
        if tensors and all(tensor in self.constants for tensor in tensors):
            self.constants.update(dict.fromkeys(tensors_in(result)))
        return result

    def linear(self, name: str, x: Tensor, weight: Tensor, output: Tensor) -> None:
        signal = self.histories.get(x) or (Signal() if x in self.constants else self._unseen())
        if name in self.wiring.calls:
            self.wiring.calls[name].count += 1
        else:
            direct = weight is self.copy.layers[name].weight
            self.wiring.calls[name] = LinearCall(name, self.originals[name], signal, direct=direct)
        self.histories[output] = history = signal.into(self.wiring.calls[name])
        if self.record:  # the tensor before the tracer's copy, which an activation may overwrite
            self.starts[history.curve.tape] = self.outputs[name].detach()

    def _unseen(self) -> Signal:
        """Return the history of a tensor that came by a way that we cannot see.

        NumPy and compiled code cannot be followed. What they give is the latest layer's.
        """
        latest = list(self.wiring.calls.values())[-1:]
        return Signal(met=frozenset((call, None) for call in latest), linear=False)


def read_wiring(model: nn.Module) -> Wiring:
    """Read the wiring without data: a Sequential in order, any other module as declared."""
    names = {layer: name for name, layer in linear_layers(model).items()}
    calls: dict[str, LinearCall] = {}
    signal = Signal()
    width = next(iter(names)).in_features
    for step in steps(model) if is_sequential(model) else names:
        if isinstance(step, nn.Linear):
            call = calls.setdefault(names[step], LinearCall(names[step], step, signal))
            signal = signal.into(call)
            width = step.out_features
        else:
            signal = _through(step, signal, width)
    signal.leave()
    return Wiring(calls, results=[signal])


def _through(step: nn.Module, signal: Signal, width: int) -> Signal:
    """Learn what one step of a Sequential does, from a few made-up rows."""
    name = function_name(step)
    if is_norm(name):
        return signal.after_norm()
    if isinstance(step, nn.Flatten | nn.Unflatten):
        return signal
    if not any(parameter.squeeze().ndim > 1 for parameter in step.parameters()):
        with suppress(Exception):  # one that needs other rows is no activation
            rows = torch.rand(2, width, dtype=torch.float64)
            copy = float64_copy(step).eval()
            follower = Follower()
            follower.histories[rows] = signal
            with Tracer(listener=follower):
                output = copy(rows)
            return follower.histories[output]
    return signals.mixed([signal], name, summary=False, linear=False)


def uncalled(model: nn.Module, wiring: Wiring) -> dict[str, str]:
    """Return the reason why each other module that holds parameters is left alone."""
    return {
        name: _reason(name, module, wiring)
        for name, module in named_modules(model).items()
        if name not in wiring.calls and list(module.parameters(recurse=False))
    }


def _reason(name: str, module: nn.Module, wiring: Wiring) -> str:
    if not isinstance(module, nn.Linear) or type(module).forward is not nn.Linear.forward:
        return f"{type(module).__name__}, not a plain Linear"
    if name in wiring.borrowed:
        return f"its weight is used by {wiring.borrowed[name]}, not by a Linear's call"
    return "never called"


def tensors_within(output: Any) -> list[Tensor]:
    """Return the tensors in a model's output, which may be a distribution or a dataclass."""
    found: list[Tensor] = []
    for leaf in tree_leaves(output):
        if isinstance(leaf, Tensor):
            found.append(leaf)
        elif isinstance(leaf, torch.distributions.Distribution) or dataclasses.is_dataclass(leaf):
            found += tensors_within(vars(leaf))
    return found
