"""Read rows as people hold them, into checked CPU tensors of bounded length."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

MAX_ROWS = 10_000


@dataclass(frozen=True)
class Sample:
    """Rows in their own shape: int64 where they were integers, float64 otherwise."""

    x: Tensor
    y: Tensor | None
    note: str | None = None


def read_sample(x: Any, y: Any, generator: torch.Generator, *, wants_y: bool = False, limit: int = MAX_ROWS) -> Sample:
    """At most `limit` rows: a random sample of an array, or a loader's first."""
    note = None
    if isinstance(x, DataLoader):
        if y is not None:
            raise ValueError("x is a DataLoader, so its batches must carry y: yield (x, y) pairs and leave y= out.")
        x, y = _first_rows(x, wants_y, limit)
        note = f"Read the loader's first {limit:,} rows." if len(x) == limit else None
    elif isinstance(x, Dataset):
        raise TypeError("x is a Dataset. Wrap it in a DataLoader with a batch_size.")
    x, y = _checked(x, "x"), None if y is None else _checked(y, "y")
    if y is not None and len(x) != len(y):
        raise ValueError(f"x has {len(x)} rows but y has {len(y)}. Give one target for each row.")
    keep = None
    if len(x) > limit:
        keep = torch.randperm(len(x), generator=generator)[:limit].sort().values
        note = f"Sampled {limit:,} of the {len(x):,} rows."
    sample = Sample(_take(x, keep), None if y is None else _take(y, keep), note)
    one_sequence = len(sample.x) == 1 and sample.x.ndim > 2  # its steps are the rows
    if (sample.x == sample.x[0]).all() and not one_sequence:
        raise ValueError("All rows of x are equal. Give at least two different rows.")
    return sample


def varies(rows: Tensor) -> Tensor:
    """Which columns vary by more than rounding error."""
    low, high = rows.amin(0), rows.amax(0)
    return high - low > 1e-13 * torch.maximum(low.abs(), high.abs())


def standard_scale(rows: Tensor) -> Tensor:
    """What each column is multiplied by to get deviation 1; 0 for a constant column."""
    return torch.where(varies(rows), (rows - rows.mean(0)).square().mean(0).rsqrt(), 0)


def unit_warning(x: Tensor) -> str | None:
    """Say so if a gradient method would find these inputs badly scaled."""
    if not x.is_floating_point():
        return None
    rows = x.reshape(-1, x.shape[-1])
    rows = rows[:, varies(rows)]
    span = rows.amax(0) - rows.amin(0)
    if ((rows.square().mean(0) > 5**2) | (span < 0.02)).any():
        return "The inputs are in raw units. Training will still want them normalised."
    return None


def _first_rows(loader: DataLoader, wants_y: bool, limit: int) -> tuple[Tensor, Tensor | None]:
    xs, ys, count = [], [], 0
    for batch in loader:
        x, *rest = batch if isinstance(batch, tuple | list) else [batch]
        xs.append(_take(_checked(x, "a batch of x"), None))
        if len(rest) > 1 and xs[-1].ndim == 1:
            raise ValueError("The DataLoader yields columns, as it does for rows that are lists. Give it tensors.")
        if xs[-1].shape[1:] != xs[0].shape[1:]:
            raise ValueError(f"Batches of x differ in shape: {tuple(xs[0].shape)} and {tuple(xs[-1].shape)}.")
        if wants_y and rest:
            ys.append(_take(_checked(rest[0], "a batch of y"), None))
        count += len(xs[-1])
        if count >= limit:
            break
    if not xs:
        raise ValueError("The DataLoader gave no rows.")
    return torch.cat(xs)[:limit], torch.cat(ys)[:limit] if ys else None


def _checked(values: Any, name: str) -> Any:
    """A tensor, array or DataFrame of finite numbers. Nothing large is copied."""
    if hasattr(values, "iloc"):
        values = values.to_frame() if values.ndim == 1 else values
        for label, column in values.items():
            if column.dtype.kind not in "biuf":
                raise TypeError(f"Column {label!r} of {name} holds {column.dtype}, not numbers. Convert or drop it.")
            _checked(column.to_numpy(dtype=float, na_value=np.nan), f"column {label!r} of {name}")
    else:
        values = values.detach() if isinstance(values, Tensor) else _numeric_array(values, name)
        if isinstance(values, Tensor) and (values.is_complex() or values.is_meta or values.layout != torch.strided):
            raise TypeError(f"{name} must be a dense tensor of real numbers.")
    if values.ndim == 0 or 0 in values.shape:
        raise ValueError(f"There are no rows or no columns in {name}: its shape is {tuple(values.shape)}.")
    if not hasattr(values, "iloc") and not np.isfinite([float(values.min()), float(values.max())]).all():
        place = np.argwhere(~np.isfinite(_take(values, None).numpy()))[0]
        where = f"row {place[0]}" + (f", column {place[-1]}" if len(place) > 1 else "")
        raise ValueError(f"There is a NaN or an infinity in {name}, at {where}. Drop or fill such values.")
    return values


def _numeric_array(values: Any, name: str) -> np.ndarray:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop or fill them.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length. Give a rectangular array.") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of real numbers, but this {type(values).__name__} has {array.dtype}.")
    return array


def _take(values: Any, keep: Tensor | None) -> Tensor:
    if isinstance(values, Tensor):
        whole = not values.is_floating_point() and values.dtype != torch.bool
        values = values if keep is None else values[keep]
        return values.to("cpu", torch.int64 if whole else torch.float64, copy=True).contiguous()
    frame = hasattr(values, "iloc")
    whole = all(dtype.kind in "iu" for dtype in (values.dtypes if frame else [values.dtype]))
    values = values if keep is None else (values.iloc if frame else values)[keep.numpy()]
    return torch.from_numpy(np.array(values, dtype=np.int64 if whole else np.float64, order="C"))
