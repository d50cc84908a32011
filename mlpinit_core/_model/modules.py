"""The modules and the weights that a model holds, by name."""

from collections.abc import Iterable, Iterator

from torch import Tensor, nn

from .._text import listed
from .._torch import tree_leaves, uncompiled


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


def leaves(tensors: Iterable[Tensor]) -> set[Tensor]:
    """Return the trainable tensors that these were computed from."""
    found = {each for each in tensors if each.requires_grad and each.is_leaf}
    waiting = [each.grad_fn for each in tensors if each.grad_fn]
    seen = set(waiting)
    while waiting:
        node = waiting.pop()
        found.update([node.variable] if hasattr(node, "variable") else [])
        earlier = {each for each, _ in node.next_functions if each} - seen
        seen |= earlier
        waiting += earlier
    return found


def unregistered(model: nn.Module, outputs: list[Tensor] | None) -> str | None:
    """Describe the unregistered weights that gave these outputs, or with none, all such."""
    held = dict(_held(model))
    used = set(held) if outputs is None else leaves(outputs)
    strays = {each for each in used if isinstance(each, nn.Parameter)} - set(model.parameters())
    if not strays:
        return None
    places = sorted({held.get(each, "made in forward or kept elsewhere") for each in strays})
    return (
        f"Some weights are not registered with the model ({listed(places)}), so no optimizer that "
        "is given model.parameters() will train them, and initialize cannot set them. Make them in "
        "__init__, and keep layers in an nn.ModuleList and tensors in an nn.Parameter."
    )


def _held(model: nn.Module) -> Iterator[tuple[Tensor, str]]:
    for prefix, module in model.named_modules():
        for key, value in vars(module).items():
            for item in [] if key in ("_modules", "_parameters") else tree_leaves(value):
                for tensor in item.parameters() if isinstance(item, nn.Module) else [item]:
                    if isinstance(tensor, Tensor) and tensor.requires_grad:
                        yield tensor, f"in self.{prefix}.{key}".replace("..", ".")
