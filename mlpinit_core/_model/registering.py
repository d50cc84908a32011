"""Weights that a model uses but does not own, so that no optimizer is given them."""

from collections.abc import Iterable, Iterator

from torch import Tensor, nn

from .._names import listed
from .._torch import tree_leaves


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
