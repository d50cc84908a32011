"""The paper's two rules, as its appendix computes them. Their faults are kept on purpose."""

import warnings

from torch import Generator

from .geometry import scatter
from .layer import Draw, Layer

_NEAR_POLE = 0.1  # of the pole's own size


def paper(layer: Layer, generator: Generator) -> Draw:
    """w = −(8.41/I)·u and b = −w·P."""
    return scatter(generator, layer.shape, -8.41 / layer.fan_in)


def paper_data(layer: Layer, generator: Generator) -> Draw:
    """w = 2.1025/(ΣE x² − I/12)·u and b = −w·P."""
    pole = layer.fan_in / 12
    denominator = layer.x.square().mean(0).sum() - pole
    length = float(2.1025 / denominator)
    draw = scatter(generator, layer.shape, length)
    if abs(denominator) > _NEAR_POLE * pole:
        return draw
    note = (
        f"the inputs are near the pole of 'paper_data', so the weights have norm {abs(length):.3g}."
        " Try 'anchored'."
    )
    warnings.warn(f"Layer {layer.name}: {note}", RuntimeWarning, stacklevel=1)
    return draw._replace(note=note)
