"""The few things that we need from PyTorch and that have no public name."""

from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

__all__ = [
    "tensors_in",
    "tree_flatten",
    "tree_leaves",
    "tree_map_only",
    "tree_unflatten",
    "uncompiled",
]


def tensors_in(tree: Any) -> list[Tensor]:
    """The tensors in any nesting of tuples, lists and dicts."""
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def uncompiled(model: nn.Module) -> nn.Module:
    """The module that `torch.compile` wrapped. Any other is returned as it is."""
    return getattr(model, "_orig_mod", model)
