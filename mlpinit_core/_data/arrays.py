"""One array as people hold it: checked whole, and converted only where it is sampled."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

_NUMERIC = "biuf"  # NumPy's kinds for booleans, integers and floats
_FLOAT32_ROUNDING = 4 * torch.finfo(torch.float32).eps  # what a short sum can leave behind


@dataclass(frozen=True)
class CheckedArray:
    """A tensor, array, sparse matrix or DataFrame of finite numbers. Nothing large is copied."""

    values: Any
    name: str = "x"
    labels: list[Any] = field(default_factory=list)  # of the columns

    @classmethod
    def checked(cls, values: Any, name: str) -> "CheckedArray":
        labels = column_labels(values)
        if hasattr(values, "iloc"):
            _check_frame(values.to_frame() if values.ndim == 1 else values, name)
        elif _is_scipy_sparse(values):
            values = values.tocsr()
            _check_finite(_numeric_array(values.data, name), name, sparse=True)
        elif isinstance(values, Tensor):
            values = _real_tensor(values, name)
            stored = values.values() if values.is_sparse else values
            _check_finite(stored, name, sparse=values.is_sparse)
        else:
            values = _numeric_array(values, name)
            _check_finite(values, name)
        if values.ndim == 0 or 0 in values.shape:
            shape = tuple(values.shape)
            raise ValueError(f"There are no rows or no columns in {name}: its shape is {shape}.")
        return cls(values, name, labels)

    def __len__(self) -> int:
        return self.values.shape[0]

    def take(self, rows: Tensor | None = None) -> Tensor:
        """Return these rows, or all, as a dense CPU tensor of bool, int64 or float64."""
        if not isinstance(self.values, Tensor):
            return _from_numpy(self.values, rows)
        values = self.values
        if rows is not None:
            values = values.index_select(0, rows.to(values.device))
        values = values.cpu().to_dense()  # move before the cast: Apple's GPU has no float64
        if values.dtype == torch.bool:
            return values.clone()
        dtype = torch.float64 if values.is_floating_point() else torch.int64
        return values.to(dtype, copy=True).contiguous()

    @property
    def precision(self) -> float:
        """The relative step between neighbouring values, if they are stored in 16 bits."""
        if str(getattr(self.values, "dtype", "")).endswith("bfloat16"):
            return torch.finfo(torch.bfloat16).eps
        if str(getattr(self.values, "dtype", "")).endswith("float16"):
            return torch.finfo(torch.float16).eps
        return 0.0


def check_as_held(**arrays: Any) -> None:
    """Refuse what a conversion to plain arrays would silently lose: masks, and the rows' labels.

    pandas would pair rows by their labels, and we go by position.
    """
    for name, values in arrays.items():
        _check_unmasked(values, name)
    indexes = [(name, table.index) for name, table in arrays.items() if hasattr(table, "iloc")]
    for (first, order), (name, index) in combinations(indexes, 2):
        if index.equals(order):
            continue
        shared = set(index) & set(order)
        # A frame that was built from an array counts from 0, and its labels mean nothing.
        is_numbered = any(list(each) == list(range(len(each))) for each in (index, order))
        if shared and (shared == set(index) or not is_numbered):
            raise ValueError(
                f"The indexes of {first} and {name} hold the same labels in another order. To pair "
                f"rows by label, pass {name}.loc[{first}.index]; by position, {name}.to_numpy()."
            )


def column_labels(values: Any) -> list[Any]:
    """Return a frame's labels, or none for any other array."""
    return list(getattr(values, "columns", []))


def check_columns(labels: Sequence[Any], fitted: Sequence[Any]) -> None:
    """Refuse a frame whose columns are not those of the frame that was fitted."""
    if labels and fitted and labels != fitted:
        raise ValueError(
            f"The columns are {labels}, but the fit had {fitted}. Pass x[{fitted}] in that order."
        )


def numbered(labels: Any) -> tuple[Any, list[Any]]:
    """Number a column of class names from 0, and return the names too.

    Leave anything else alone.
    """
    if labels is None or isinstance(labels, Tensor):
        return labels, []
    if hasattr(labels, "columns") and [dtype.kind for dtype in labels.dtypes] == ["O"]:
        labels = labels.iloc[:, 0]
    if hasattr(labels, "categories"):
        labels = sys.modules["pandas"].Series(labels)
    if hasattr(labels, "cat"):  # a categorical Series, whose missing values have the code −1
        return labels.cat.codes.where(labels.notna()), labels.cat.categories.tolist()
    values = np.asarray(labels, dtype=object if isinstance(labels, list) else None)
    if values.dtype.kind not in "OU" or not any(isinstance(each, str) for each in values.flat):
        return labels, []
    if values.size != len(values) or not all(isinstance(each, str) for each in values.flat):
        raise ValueError("y must be one column of labels, with none missing. Drop or fill those.")
    names, codes = np.unique(values.ravel(), return_inverse=True)
    if hasattr(labels, "iloc"):
        codes = sys.modules["pandas"].Series(codes, labels.index)
    return codes, list(map(str, names))


def without_jitter(rows: Tensor, precision: float) -> Tensor:
    """Make constant the columns that differ only by the rounding of a narrower float."""
    if not rows.is_floating_point():
        return rows
    if rows.ndim > 2:  # a column runs along a sequence too
        rows = without_jitter(rows.flatten(0, -2), precision).view_as(rows)
    # Values may have been float32 before they were converted. Whole numbers are counts, and exact.
    was_float32 = (rows == rows.float()).all(0) & (rows != rows.round()).any(0)
    rounding = (was_float32 * _FLOAT32_ROUNDING).clamp(min=precision)
    span = rows.amax(0) - rows.amin(0)
    jitters = (span > 0) & (span <= rounding * rows.abs().amax(0))
    return torch.where(jitters, rows[0], rows) if jitters.any() else rows


def _from_numpy(values: Any, rows: Tensor | None) -> Tensor:
    if rows is not None:
        values = getattr(values, "iloc", values)[rows.numpy()]
    if _is_scipy_sparse(values):
        values = values.toarray()
    dtypes = values.dtypes if hasattr(values, "columns") else [values.dtype]
    kinds = {dtype.kind for dtype in dtypes}
    dtype: type = np.float64
    if kinds == {"b"}:
        dtype = np.bool_
    elif kinds <= {"i", "u"}:
        dtype = np.int64
    return torch.from_numpy(np.array(values, dtype=dtype, order="C"))


def _is_scipy_sparse(values: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(values)


def _check_frame(frame: Any, name: str) -> None:
    for label, column in frame.items():
        if column.dtype.kind not in _NUMERIC:
            raise TypeError(
                f"Column {label!r} of {name} holds {column.dtype}, not numbers. Convert or drop it."
            )
        _check_finite(column.to_numpy(dtype=float, na_value=np.nan), f"column {label!r} of {name}")


def _real_tensor(values: Tensor, name: str) -> Tensor:
    if values.is_complex() or values.is_meta or values.is_nested:
        raise TypeError(f"{name} must be a rectangular tensor of real numbers.")
    values = values.detach()
    return values if values.layout == torch.strided else values.to_sparse_coo().coalesce()


def _check_unmasked(values: Any, name: str) -> None:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop or fill them.")


def _numeric_array(values: Any, name: str) -> np.ndarray:
    _check_unmasked(values, name)
    try:
        array = np.asarray(values)
    except ValueError as error:
        message = f"The rows of {name} differ in length. Give a rectangular array."
        raise ValueError(message) from error
    if array.dtype.kind not in _NUMERIC:
        kind = type(values).__name__
        raise TypeError(
            f"{name} must be an array of real numbers, but this {kind} has {array.dtype}."
        )
    return array


def _check_finite(values: Tensor | np.ndarray, name: str, *, sparse: bool = False) -> None:
    if values.ndim == 0 or 0 in values.shape:
        return
    if np.isfinite([float(values.min()), float(values.max())]).all():
        return
    row, *columns = np.argwhere(~np.isfinite(CheckedArray(values).take().numpy()))[0]
    place = f", at row {row}" + (f", column {columns[-1]}" if columns else "")
    raise ValueError(
        f"There is a NaN or an infinity in {name}{'' if sparse else place}. "
        "Drop or fill such values."
    )
