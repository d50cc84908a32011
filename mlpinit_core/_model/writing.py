"""Write new values into a model: all of them or none, even under Ctrl-C."""

from functools import partial
from operator import attrgetter

from torch import Tensor, nn

from .._undoing import on_failure
from ..rules import Draw
from .layers import linear_layers


def assignments(layer: nn.Linear, draw: Draw) -> list[tuple[Tensor, Tensor]]:
    """Pair each of the layer's parameters with its new value."""
    pairs = [(layer.weight, draw.weight), (layer.bias, draw.bias)]
    return [(parameter, value) for parameter, value in pairs if parameter is not None]


def load(layer: nn.Linear, draw: Draw) -> None:
    """Set a layer of a copy, which needs no undoing."""
    for parameter, value in assignments(layer, draw):
        parameter.detach().copy_(value)


def write(model: nn.Module, draws: dict[str, Draw], buffers: dict[str, Tensor]) -> None:
    """Set these layers, and these other tensors, by their names."""
    layers = linear_layers(model)
    changes = [
        (tensor, _cast(value, tensor, name))
        for name, draw in draws.items()
        for tensor, value in assignments(layers[name], draw)
    ]
    for name, value in buffers.items():
        buffer = attrgetter(name)(model)  # a norm's scale and shift go with its statistics
        changes.append((buffer, _cast(value, buffer, name)))
    restore_on_failure([tensor for tensor, _ in changes])
    for tensor, value in changes:
        tensor.copy_(value)


def restore_on_failure(tensors: list[Tensor]) -> None:
    """Give these tensors their present values back, if the public call fails."""
    for tensor in tensors:
        on_failure(partial(tensor.data.copy_, tensor.detach().clone()))


def _cast(value: Tensor, tensor: Tensor, name: str) -> Tensor:
    value = value.to(tensor.dtype)
    if not (value.amax().isfinite() and value.amin().isfinite()):
        raise ValueError(
            f"Layer {name!r} overflows {tensor.dtype}. Normalise x and y, or use a wider dtype."
        )
    return value
