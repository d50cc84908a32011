"""Learn how a model's Linear layers are wired, from what happens to each one's output."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torch import Tensor, nn

from .activations import ACTIVATIONS, function_name

_RESHAPES = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze", "ravel"),
    *("contiguous", "clone", "identity", "to", "float", "double", "type", "type_as"),
}
_REORDERS = {"transpose", "permute", "movedim", "swapaxes", "getitem", "chunk", "split", "unbind"}
_JOINS = {"add", "cat", "concat", "stack"}
#: Functions that mix their inputs, as a layer does. They are no activation.
_MIXERS = ("linear", "matmul", "bmm", "einsum", "conv", "lstm", "gru", "rnn", "multi_head", "scaled_dot", "mean", "sum")


@dataclass(eq=False)
class Visit:
    """The first call of one Linear layer."""

    name: str
    module: nn.Linear
    signal: "Signal"  # what reaches it
    functions: set[str] = field(default_factory=set)  # the first that its output meets, on each path that counts
    hidden: bool = False  # its output reaches a later layer
    calls: int = 1
    direct: bool = True  # it computes with its own weight, not with one derived from it
    output: Tensor | None = None
    preactivation: Tensor | None = None

    @property
    def activation(self) -> str | None:
        """Several functions, as in t·sigmoid(t), make an activation that no rule knows."""
        return " and ".join(sorted(self.functions - {""})) or None


@dataclass(frozen=True)
class Signal:
    """The history of one tensor, since the layers before it."""

    source: str | None = None  # the activation, or "norm", that last shaped it
    parent: Visit | None = None  # the one layer that gave it, row for row, if at most one function came between
    awaiting: frozenset[Visit] = frozenset()  # layers whose output it holds, which no function has met
    met: frozenset[tuple[Visit, str]] = frozenset()  # the others, with the function that each met first
    joined: bool = False

    def through(self, function: str) -> "Signal":
        """The history after one more function."""
        if function in _RESHAPES or "dropout" in function:
            return self
        if function.endswith("_like") or function.startswith("new_"):  # these read only the shape
            return Signal()
        if function in _REORDERS or _is_norm(function):
            return replace(self, source=self.source if function in _REORDERS else "norm", parent=None)
        if function in _JOINS:
            return Signal(awaiting=self.awaiting, met=self.met, joined=True)
        known = function in ACTIVATIONS
        # A residual sum is read by all sorts of functions; only an activation among them belongs to the layer.
        label = function if known or not (self.joined or function.startswith(_MIXERS)) else ""
        met = self.met | {(visit, label) for visit in self.awaiting}
        return Signal(function if known else None, self.parent if self.awaiting else None, met=met)

    def into(self, visit: Visit) -> "Signal":
        """The history of a Linear layer's output."""
        for earlier, function in [*self.met, *((earlier, "") for earlier in self.awaiting)]:
            earlier.hidden = True
            earlier.functions.add(function)
        return Signal(parent=visit, awaiting=frozenset([visit]))

    def leave(self) -> None:
        """The model returns this tensor."""
        for visit, function in self.met:
            if not visit.hidden:
                visit.functions.add(function)


def merged(signals: list[Signal]) -> Signal:
    if len(signals) == 1:
        return signals[0]
    awaiting, met = [signal.awaiting for signal in signals], [signal.met for signal in signals]
    return Signal(awaiting=frozenset().union(*awaiting), met=frozenset().union(*met), joined=True)


def _is_norm(function: str) -> bool:
    return any(f"{kind}norm" in function.replace("_", "") for kind in ("batch", "layer", "group", "instance", "rms"))


def linear_layers(model: nn.Module) -> dict[nn.Linear, str]:
    """Each Linear layer's name, in declaration order."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if nn.parameter.is_lazy(tensor):
            raise ValueError(f"{name!r} is lazy and has no shape yet. Run one batch through the model first.")
        if tensor.is_meta:
            raise ValueError(f"{name!r} is a meta tensor. Call model.to_empty(device=...) first.")
        if tensor.is_complex():
            raise TypeError(f"{name!r} is complex. Only real models are supported.")
    names = {module: name or "model" for name, module in model.named_modules() if isinstance(module, nn.Linear)}
    if not names:
        raise ValueError("The model has no nn.Linear layer. Layers kept in a plain list need an nn.ModuleList.")
    for module, name in names.items():
        if not (module.in_features and module.out_features):
            raise ValueError(f"Layer {name!r} has no inputs or no outputs. Remove it, or give it a width.")
    return names


def is_sequential(model: nn.Module) -> bool:
    """Whether the order of the model's Linear layers can be read without running it."""
    return all(
        isinstance(step, nn.Linear) or not any(isinstance(inner, nn.Linear) for inner in step.modules())
        for step in steps(model)
    )


def read(model: nn.Module) -> list[Visit]:
    """The wiring without data: a Sequential in order, any other module in declaration order."""
    names, visits, signal = linear_layers(model), dict[nn.Module, Visit](), Signal()
    for step in steps(model) if is_sequential(model) else names:
        if isinstance(step, nn.Linear):
            signal = signal.into(visits.setdefault(step, Visit(names[step], step, signal)))
        else:
            signal = signal.through(function_name(step))
    signal.leave()
    return list(visits.values())


def steps(module: nn.Module) -> Iterator[nn.Module]:
    """The steps of a Sequential, however nested. Any other module is one step."""
    if isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward:
        for child in module:
            yield from steps(child)
    else:
        yield module
