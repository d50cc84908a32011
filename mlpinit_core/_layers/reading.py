"""Read the rows that a method needs, and refuse a call that lacks them."""

from functools import partial
from typing import Any

from torch import Generator, nn

from .._data.arrays import numbered
from .._data.sample import Sample, read_sample, read_with_any_targets
from .._model.budget import affordable_rows
from ..methods import Method


def read_rows(
    model: nn.Module, method: Method, x: Any, y: Any, weights: Any, generator: Generator
) -> Sample | None:
    """Return a sample of the rows, or None if there is no `x` and the method can do without."""
    if x is None:
        if method.needs_x:
            raise ValueError(f"{method.name!r} needs the training inputs here. Pass x=.")
        if y is not None:
            raise ValueError("y was given without its inputs. Pass x= too, or leave y out.")
        return None
    limit = partial(affordable_rows, model)
    if method.reads_y:
        return read_with_any_targets(model, x, y, generator, limit)
    if not method.needs_y:  # y is only checked, and so may hold the names of classes
        return read_sample(model, x, numbered(y)[0], generator, limit=limit)
    sample = read_sample(model, x, y, generator, wants_y=True, limit=limit, weights=weights)
    if sample.y is None:
        raise ValueError(f"{method.name!r} needs the training targets. Pass y=.")
    return sample
