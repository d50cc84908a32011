"""The modules that a model holds, by name."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from torch import nn

from .._names import choose, listed
from .._torch import uncompiled

Choice = str | nn.Module


def named_modules(model: nn.Module) -> dict[str, nn.Module]:
    """Return the modules in declaration order. The model itself is called "model"."""
    return {
        name.replace("._orig_mod", "") or "model": module for name, module in model.named_modules()
    }


def checked_model(model: nn.Module) -> nn.Module:
    """Return the model without a compiler's wrapper. Refuse it if it has no usable Linear layer."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
    model = uncompiled(model)
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if nn.parameter.is_lazy(tensor):
            raise ValueError(
                f"{name!r} is lazy and has no shape yet. Run one batch through the model first."
            )
        if tensor.is_meta:
            raise ValueError(f"{name!r} is a meta tensor. Call model.to_empty(device=...) first.")
        if tensor.is_complex():
            raise TypeError(f"{name!r} is complex. Only real models are supported.")
    layers = linear_layers(model)
    if not layers and (others := foreign_layers(model)):
        raise ValueError(
            f"The model has no nn.Linear layer. Its weights are in {others}, which cannot be set "
            "or measured. Build it from nn.Linear layers, or use its own library's initializer."
        )
    if not layers:
        raise ValueError(
            "The model has no nn.Linear layer. Layers kept in a plain list need an nn.ModuleList."
        )
    for name, layer in layers.items():
        if not (layer.in_features and layer.out_features):
            raise ValueError(
                f"Layer {name!r} has no inputs or no outputs. Remove it, or give it a width."
            )
    return model


def linear_layers(model: nn.Module) -> dict[str, nn.Linear]:
    modules = named_modules(model).items()
    return {name: module for name, module in modules if isinstance(module, nn.Linear)}


def foreign_layers(model: nn.Module) -> str:
    """Name the modules that hold a matrix of weights, but are neither Linear nor an Embedding."""
    ours = (nn.Linear, nn.Embedding, nn.EmbeddingBag, nn.utils.parametrize.ParametrizationList)
    return listed(
        [
            f"{name} ({_class_name(module)})"
            for name, module in named_modules(model).items()
            if not isinstance(module, ours)
            and any(parameter.ndim > 1 for parameter in module.parameters(recurse=False))
        ]
    )


def _class_name(module: nn.Module) -> str:
    """Name a module's class, with its package if another library also calls it Linear."""
    kind = type(module)
    return f"{kind.__module__}.Linear" if kind.__name__ == "Linear" else kind.__name__


def chosen_layers(model: nn.Module, choices: Choice | Iterable[Choice] | None) -> set[str]:
    """Name the Linear layers in or under the modules that these choices pick."""
    layers = linear_layers(model)
    if choices is None:
        return set(layers)
    if isinstance(choices, str | nn.Module) or not isinstance(choices, Iterable):
        choices = [choices]
    chosen: set[str] = set()
    for choice in choices:
        inside = {inner for module in _picked(model, choice) for inner in module.modules()}
        names = {name for name, layer in layers.items() if layer in inside}
        if not names:
            label = repr(choice) if isinstance(choice, str) else type(choice).__name__
            raise ValueError(
                f"{label} in layers= picks no Linear layer of this model. "
                f"Its layers are {listed(layers)}."
            )
        chosen |= names
    if not chosen:
        raise ValueError("layers= is empty. Name at least one layer, or leave it out.")
    return chosen


def _picked(model: nn.Module, choice: Choice) -> list[nn.Module]:
    if isinstance(choice, nn.Module):
        return [choice]
    if not isinstance(choice, str):
        raise TypeError(f"layers= takes names, patterns or modules, not {choice!r}.")
    modules = named_modules(model)
    # The model's own name is not a name that a pattern such as "m*" is after.
    if choice in modules:
        return [modules[choice]]
    matches = [
        module
        for name, module in modules.items()
        if fnmatchcase(name, choice) and (module is not model or len(modules) == 1)
    ]
    if not matches:
        choose(choice, linear_layers(model), "layer")
    return matches


def steps(module: nn.Module) -> Iterator[nn.Module]:
    """Yield the steps of a Sequential, however nested. Any other module is one step."""
    if isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward:
        for child in module:
            yield from steps(child)
    else:
        yield module


def is_sequential(model: nn.Module) -> bool:
    """Whether the order of the model's Linear layers can be read without running it."""
    return all(isinstance(step, nn.Linear) or not linear_layers(step) for step in steps(model))
