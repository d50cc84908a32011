"""Where `fitted` starts from. Its selection and refinement are in `fitting`."""

from torch import Generator

from .corrected import anchored
from .layer import Draw, Layer
from .standard import lecun


def fitted(layer: Layer, generator: Generator) -> Draw:
    """Hidden layers are drawn `anchored`. Refinement then draws starts of its own."""
    return anchored(layer, generator)


def fitted_output(layer: Layer, generator: Generator) -> Draw:
    """A layer without an activation starts by keeping its inputs' variance."""
    return lecun(layer, generator)
