"""Read the caller's rows for a model: as its `forward` takes them, and as many as it can bear."""

from dataclasses import replace
from functools import partial
from typing import Any

from torch import Generator, nn
from torch.utils.data import DataLoader

from .._data.arrays import numbered
from .._data.sample import Limit, Sample, read_sample
from ..methods.method import Method
from .budget import affordable_rows
from .layers import is_sequential
from .planning import Overrides


def read_for_method(
    model: nn.Module,
    method: Method,
    x: Any,
    y: Any,
    overrides: Overrides,
    generator: Generator,
    weights: Any = None,
) -> Sample | None:
    """The sample, or None if there is no `x` and the method can do without."""
    if x is None:
        if method.needs_x or y is not None:
            raise ValueError(f"{method.name!r} needs the training inputs here. Pass x=.")
        if method.activations and not overrides.hidden and not is_sequential(model):
            raise ValueError(
                "Without x, only a Sequential's activations can be told. Pass x= or activation=."
            )
        return None
    limit = partial(affordable_rows, model)
    if method.reads_y:
        return read_with_any_targets(model, x, y, generator, limit)
    sample = read_sample(
        model, x, y, generator, wants_y=method.needs_y, limit=limit, weights=weights
    )
    if method.needs_y and sample.y is None:
        raise ValueError(f"{method.name!r} needs the training targets. Pass y=.")
    return sample


def read_with_any_targets(
    model: nn.Module, x: Any, y: Any, generator: Generator, limit: Limit
) -> Sample:
    """Read numbers or class labels as y. A loader may hold anything else beside x, or nothing."""
    try:
        return read_sample(model, x, numbered(y)[0], generator, wants_y=True, limit=limit)
    except (ValueError, TypeError, RuntimeError) as error:
        if y is not None or not isinstance(x, DataLoader):
            raise
        note = f"The loader's targets could not be read, and were left out. {error}"
    sample = read_sample(model, x, None, generator, limit=limit)
    return replace(sample, notes=(*sample.notes, note))
