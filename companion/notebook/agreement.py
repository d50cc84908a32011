"""Does a notebook's plain version of a method do just what the library does?"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from mlpinit_core import initialize
from mlpinit_core.internal import draw_seed
from mlpinit_lab import train

from ..networks import mlp, seeded, seeded_mlp

_STEPS = 20


def agrees(
    plain: Callable[[], Sequence[Any]], method: str, widths: Sequence[int], **arguments: Any
) -> bool:
    """Check that a notebook's plain rule gives the library's very weights.

    `plain` gets the library's random numbers. It returns the first layer's weights and biases,
    or a list of such pairs for as many layers as it sets.
    """
    model = mlp(widths).double()
    initialize(model, method, generator=seeded(0), **arguments)
    with _library_randomness():
        drawn = plain()
    pairs = [drawn] if isinstance(drawn[0], Tensor) else drawn
    layers = [step for step in model if isinstance(step, nn.Linear)]
    return all(
        _same(weight, layer.weight) and _same(bias, layer.bias)
        for (weight, bias), layer in zip(pairs, layers[: len(pairs)], strict=True)
    )


def trains_alike(loop: Callable[..., Sequence[float]], *, zero_grad: bool) -> bool:
    """Whether `loop(model, x, y, steps, zero_grad)` has the losses of `train`, in float64."""
    model = seeded_mlp([1, 10, 1], "paper", seed=0).double()
    x = torch.linspace(0, 1, 50, dtype=torch.float64)[:, None]
    y = torch.sin(6 * x)
    plain = loop(copy.deepcopy(model), x, y, _STEPS, zero_grad)
    (library,) = train([model], x, y, _STEPS, zero_grad=zero_grad, device="cpu")
    return _same(torch.tensor(plain), library)


def _same(plain: Tensor, library: Tensor) -> bool:
    return plain.shape == library.shape and torch.allclose(plain.double(), library, atol=1e-6)


@contextmanager
def _library_randomness() -> Iterator[None]:
    dtype = torch.get_default_dtype()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(draw_seed(seeded(0)))
        try:
            torch.set_default_dtype(torch.float64)
            yield
        finally:
            torch.set_default_dtype(dtype)
