"""Plain MLPs, and their form as one flat vector of parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ..graph import steps
from ..initialization import initialize

_MODULES = {"sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "relu": nn.ReLU}
_NAMES: dict[type, str] = {kind: name for name, kind in _MODULES.items()}


@dataclass(frozen=True)
class Shape:
    widths: tuple[int, ...]
    activations: tuple[str | None, ...]  # what follows each layer

    def unpack(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Views of each layer's weights ``[networks, out, in]`` and biases ``[networks, out, 1]``."""
        shapes = [shape for n, m in pairwise(self.widths) for shape in ((m, n), (m, 1))]
        parts = flat.split([m * n for m, n in shapes], dim=1)
        views = [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))


def seeded(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def mlp(widths: Sequence[int], activation: str = "sigmoid") -> nn.Sequential:
    """Linear layers of these widths, with the activation between them."""
    layers = [step for n, m in pairwise(widths) for step in (nn.Linear(n, m), _MODULES[activation]())]
    return nn.Sequential(*layers[:-1])


def start(widths: Sequence[int], method: str, seed: int, **arguments: Any) -> nn.Sequential:
    """A sigmoid MLP, initialized by `method` from this seed."""
    model = mlp(widths)
    initialize(model, method, generator=seeded(seed), **arguments)
    return model


def parameters(model: nn.Module) -> list[Tensor]:
    """In the order of the flat vector."""
    return [tensor for step in steps(model) if isinstance(step, nn.Linear) for tensor in (step.weight, step.bias)]


def shape_of(model: nn.Module) -> Shape:
    """The shape of a model that `train` can batch. Any other gets a ValueError that says why not."""
    widths: list[int] = []
    activations: list[str | None] = []
    for step in steps(model):
        if type(step) is nn.Linear:
            if step.bias is None or not all(isinstance(p, nn.Parameter) and p.requires_grad for p in parameters(step)):
                raise ValueError(f"train needs a plain, trainable weight and bias in every layer, unlike {step}.")
            if widths and widths[-1] != step.in_features:
                raise ValueError(f"{step} cannot follow a layer of {widths[-1]} units.")
            widths = [*(widths or [step.in_features]), step.out_features]
            activations.append(None)
        elif type(step) in _NAMES and activations and activations[-1] is None:
            activations[-1] = _NAMES[type(step)]
        else:
            raise ValueError(
                "train takes Sequentials of Linear layers, each with at most one Sigmoid, Tanh or ReLU; "
                f"it cannot run this {type(step).__name__}."
            )
    if not widths or 0 in widths:
        raise ValueError("train needs at least one Linear layer, and a unit in each.")
    if any(module._forward_hooks or module._forward_pre_hooks for module in model.modules()):
        raise ValueError("train does not call a model's hooks. Remove them, or use a plain loop.")
    if len({id(tensor) for tensor in parameters(model)}) < 2 * len(activations):
        raise ValueError("train cannot batch a model whose layers share parameters.")
    return Shape(tuple(widths), tuple(activations))
