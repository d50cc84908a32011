"""The paper's idea, with its derivation corrected (notebooks 02 and 04)."""

import math

import torch
from torch import Generator, Tensor

from .._data.columns import Standardiser
from .geometry import gaussian, onto, scatter, through
from .layer import Draw, Layer

# A ReLU that is on for hardly any row would otherwise get a huge weight, and ruin new rows.
_MOST_BOOST = 4.0


def hyperplane(layer: Layer, generator: Generator) -> Draw:
    """On the unit cube, w = s·√6·u and b = −w·P, because D(t) = ‖w‖²/6 whatever the fan-in."""
    length = layer.deviation * math.sqrt(6)
    return onto(layer.box, scatter(generator, layer.shape, length))


def anchored(layer: Layer, generator: Generator) -> Draw:
    """Each hyperplane passes through a row, and each unit's t has root mean square s."""
    # Raw columns may be in any units, and S-shaped units are never nearly off.
    is_raw = layer.is_first and not layer.source
    is_even = is_raw or (layer.source is not None and layer.source.is_s_shaped)
    most_boost = math.inf if is_even else _MOST_BOOST
    return anchor(layer.x, layer.fan_out, layer.deviation, generator, most_boost)


def anchor(
    x: Tensor, units: int, deviation: float, generator: Generator, most_boost: float = math.inf
) -> Draw:
    """No column is scaled up more than `most_boost` times as much as the median one."""
    columns = Standardiser.of(x)
    scale = columns.scale.clamp(max=most_boost * columns.scale[columns.scale > 0].nanmedian())
    directions = gaussian(generator, units, x.shape[1]) * scale
    anchors = torch.randint(len(x), (units,), generator=generator)
    t = (x - columns.mean) @ directions.T
    t -= t[anchors, torch.arange(units)]
    lengths = deviation / t.square_().mean(0).sqrt()
    return through(lengths[:, None] * directions, x[anchors])
