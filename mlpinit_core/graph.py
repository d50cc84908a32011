"""Learn how a model's Linear layers are wired, from what happens to each one's output."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torch import Tensor, nn

from .activations import ACTIVATIONS, function_name

_RESHAPES = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze", "ravel"),
    *("transpose", "permute", "contiguous", "clone", "identity", "to", "float", "double", "type", "type_as"),
}


@dataclass(eq=False)
class Visit:
    """The first call of one Linear layer."""

    name: str
    module: nn.Linear
    signal: "Signal"  # what reaches it
    activation: str | None = None  # the first function applied to its output
    hidden: bool = False  # its output reaches a later layer
    calls: int = 1
    output: Tensor | None = None
    preactivation: Tensor | None = None


@dataclass(frozen=True)
class Signal:
    """The history of one tensor."""

    source: str | None = None  # the activation, or "norm", that last shaped it
    awaiting: Visit | None = None  # the layer whose output it is, while no function has met it
    parent: Visit | None = None  # the layer that gave it, if at most one function came between
    upstream: frozenset[Visit] = field(default_factory=frozenset)

    def through(self, function: str) -> "Signal":
        """The history after one more function. The first that is not transparent is the layer's activation."""
        if function in _RESHAPES or "dropout" in function:
            return self
        if _is_norm(function):
            return replace(self, source="norm", parent=None)
        if self.awaiting and not self.awaiting.activation:
            self.awaiting.activation = function
        source = function if function in ACTIVATIONS else None
        return Signal(source, parent=self.parent if self.awaiting else None, upstream=self.upstream)

    def into(self, visit: Visit) -> "Signal":
        """The history of a Linear layer's output."""
        for earlier in self.upstream:
            earlier.hidden = True
        return Signal(None, visit, visit, frozenset([visit]))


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
    return list(visits.values())


def steps(module: nn.Module) -> Iterator[nn.Module]:
    """The steps of a Sequential, however nested. Any other module is one step."""
    if isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward:
        for child in module:
            yield from steps(child)
    else:
        yield module
