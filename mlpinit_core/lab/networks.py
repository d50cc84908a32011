"""The MLPs that `train` can batch, and their form as one flat vector of parameters."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .._model.layers import steps
from ..activations import ACTIVATIONS


class LayerViews(NamedTuple):
    """One layer of every network in a batch, as views of the flat vectors."""

    weight: Tensor  # [networks, out, in]
    bias: Tensor  # [networks, out, 1]


@dataclass(frozen=True)
class Shape:
    widths: tuple[int, ...]
    activations: tuple[str | None, ...]  # what follows each layer, by its name in ACTIVATIONS

    def unpack(self, flat: Tensor) -> list[LayerViews]:
        """The layers within `flat`, ``[networks, parameters]``."""
        layers = []
        rest = flat
        for fan_in, fan_out in pairwise(self.widths):
            sizes = [fan_out * fan_in, fan_out]
            weight, bias, rest = rest.split([*sizes, rest.shape[1] - sum(sizes)], dim=1)
            weight = weight.unflatten(1, (fan_out, fan_in))
            layers.append(LayerViews(weight, bias.unflatten(1, (fan_out, 1))))
        return layers


def parameters(model: nn.Module) -> list[Tensor]:
    """In the order of the flat vector."""
    layers = [step for step in steps(model) if isinstance(step, nn.Linear)]
    return [tensor for layer in layers for tensor in (layer.weight, layer.bias)]


def to_flat(model: nn.Module) -> Tensor:
    return torch.cat([tensor.detach().flatten() for tensor in parameters(model)])


def load_flat(model: nn.Module, flat: Tensor) -> None:
    tensors = parameters(model)
    pieces = flat.split([tensor.numel() for tensor in tensors])
    for tensor, piece in zip(tensors, pieces, strict=True):
        tensor.detach().copy_(piece.view_as(tensor))


def shape_of(model: nn.Module) -> Shape:
    """The shape of a model that `train` can batch. Any other gets a ValueError that says why."""
    shape = _read_steps(model)
    if not shape.widths or 0 in shape.widths:
        raise ValueError("train needs at least one Linear layer, and a unit in each.")
    if any(_has_forward_hooks(module) for module in model.modules()):
        raise ValueError("train does not call a model's hooks. Remove them, or use a plain loop.")
    if has_repeats(parameters(model)):
        raise ValueError("train cannot batch a model whose layers share parameters.")
    return shape


def has_repeats(tensors: list[Tensor]) -> bool:
    return len({id(tensor) for tensor in tensors}) < len(tensors)


def _read_steps(model: nn.Module) -> Shape:
    widths: list[int] = []
    activations: list[str | None] = []
    for step in steps(model):
        if type(step) is nn.Linear:  # a subclass may compute something else
            _check_trainable(step)
            if not widths:
                widths.append(step.in_features)
            if widths[-1] != step.in_features:
                raise ValueError(f"{step} cannot follow a layer of {widths[-1]} units.")
            widths.append(step.out_features)
            activations.append(None)
            continue
        name = _batchable_activation(step)
        follows_linear = bool(activations) and activations[-1] is None
        if name is None or not follows_linear:
            raise ValueError(
                "train takes Sequentials of Linear layers, each with at most one Sigmoid, Tanh or "
                f"ReLU; it cannot run this {type(step).__name__}."
            )
        activations[-1] = name
    return Shape(tuple(widths), tuple(activations))


def _check_trainable(layer: nn.Linear) -> None:
    for tensor in (layer.weight, layer.bias):
        if not (isinstance(tensor, nn.Parameter) and tensor.requires_grad):
            raise ValueError(
                f"train needs a plain, trainable weight and bias in every layer, unlike {layer}."
            )


def _batchable_activation(step: nn.Module) -> str | None:
    """The name of this module's activation, if it has the in-place steps that training needs."""
    for activation in ACTIVATIONS.values():
        if type(step) is activation.module and activation.apply_ and activation.chain_:
            return activation.name
    return None


def _has_forward_hooks(module: nn.Module) -> bool:
    """PyTorch has no public list of hooks, but the handle of a new one refers to that list."""
    for register in (module.register_forward_pre_hook, module.register_forward_hook):
        with register(lambda *arguments: None) as handle:
            hooks = handle.hooks_dict_ref()
            if hooks is not None and len(hooks) > 1:
                return True
    return False
