"""A sample of bounded size from arrays or from a loader, as checked CPU tensors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset

from .._text import listed
from .arrays import CheckedArray, check_as_held, numbered, without_jitter
from .columns import filled, find_markers, in_raw_units
from .inputs import Inputs, Signature

MAX_ROWS = 10_000
_MAX_INDICES = 5_000_000  # a sampler may be endless
_STREAM_SAMPLES = 30  # a stream too, so it is read only until it has given so many samples
_MAX_BATCHES = 50_000  # or so many batches, since small ones are slow
_PILOT_ROWS = 2  # the fewest that batch normalisation runs on

#: From the first few rows, how many rows can be afforded.
Limit = Callable[[Inputs], int]


@dataclass(frozen=True)
class Sample:
    """Rows in their own shape: float64, but for indices and masks."""

    x: Inputs
    y: Tensor | None = None
    notes: tuple[str, ...] = ()
    positions: Tensor | None = None  # of the rows, in the caller's arrays or dataset
    weights: Tensor | None = None  # of the rows, which are all above 0
    names: tuple[tuple[str, list[Any]], ...] = ()  # of each array of rows, and of its columns

    def column_name(self, place: int, column: int) -> str:
        name, labels = self.names[place]
        return f"column {labels[column] if labels else column!r} of {name}"

    @property
    def on_markers(self) -> tuple[str, ...]:
        found = [
            f"{marker.value:g} in {self.column_name(place, marker.column)} "
            f"({100 * marker.share:.2g}% of the rows)"
            for place, rows in enumerate(self.x.rows)
            for marker in find_markers(rows)
        ]
        text = (
            f"One far value holds most of a column's spread: {listed(found)}. If it stands for "
            '"missing", fill it in, with the median say, before any scaling. Standardising alone '
            "would squeeze the other values to a point."
        )
        return (text,) if found else ()

    @property
    def filled(self) -> "Sample":
        return replace(self, x=self.x.map_rows(filled))

    @property
    def remarks(self) -> tuple[str, ...]:
        """The notes, and a word on inputs that training will find hard."""
        markers = self.on_markers
        is_raw = any(map(in_raw_units, (self.filled if markers else self).x.rows))
        raw = ["The inputs are in raw units. Training will still want them normalised."]
        return (*self.notes, *markers, *(raw if is_raw else []))


def read_sample(
    model: nn.Module,
    x: Any,
    y: Any,
    generator: torch.Generator,
    *,
    wants_y: bool = False,
    limit: Limit = lambda _: MAX_ROWS,
    weights: Any = None,
) -> Sample:
    """Return a random sample of the rows whose weight is not 0."""
    signature = Signature(model)
    if isinstance(x, Dataset):
        raise TypeError("x is a Dataset. Wrap it in a DataLoader with a batch_size.")
    if not isinstance(x, DataLoader):
        sample = _from_arrays(signature, x, y, weights, generator, limit)
    elif weights is not None:
        raise ValueError("weights need x and y as arrays, since a DataLoader may shuffle its rows.")
    elif y is None:
        sample = _from_loader(signature, x, wants_y, limit, generator)
    else:
        raise ValueError(
            "x is a DataLoader, so its batches must carry y: yield (x, y) pairs and leave y= out."
        )
    _check_rows_differ(sample.x)
    return sample


def read_with_any_targets(
    model: nn.Module, x: Any, y: Any, generator: torch.Generator, limit: Limit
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


def _from_arrays(
    signature: Signature, x: Any, y: Any, weights: Any, generator: torch.Generator, limit: Limit
) -> Sample:
    inputs = signature.read(x)
    targets = None if y is None else _targets(y, len(inputs), "y")
    check_as_held(**{array.name: array.values for array in inputs.rows}, y=y, weights=weights)
    weights = torch.ones(len(inputs)) if weights is None else _weights(weights, len(inputs))
    kept = weights.nonzero()[:, 0]
    most = limit(_pilot(signature, inputs))
    notes = []
    if len(kept) > most:
        notes.append(f"Sampled {most:,} of the {len(kept):,} rows.")
    kept = kept[_random_places(len(kept), most, generator)]
    taken = None if targets is None else _numbers(targets.take(kept))
    sample = _sample(signature, inputs, _take(inputs, kept), taken, notes)
    return replace(sample, positions=kept, weights=weights[kept].double())


def _weights(weights: Any, rows: int) -> Tensor:
    values = CheckedArray.checked(weights, "weights").take()
    if values.shape != (rows,):
        shape = tuple(values.shape)
        raise ValueError(f"weights has shape {shape}. Give one number for each of {rows} rows.")
    if values.min() < 0:
        raise ValueError(f"The weight of row {int(values.argmin())} is negative. Give 0 or more.")
    if values.count_nonzero() < min(2, rows):
        raise ValueError("Fewer than two rows have a weight that is not zero. Give at least two.")
    return values


def _from_loader(
    signature: Signature,
    loader: DataLoader,
    wants_y: bool,
    limit: Limit,
    generator: torch.Generator,
) -> Sample:
    stream = iter(loader)
    if (first := next(stream, None)) is None:
        raise ValueError("The DataLoader gave no rows.")
    x, rest = signature.split(first)
    inputs = signature.read(x, "a batch of x")
    _check_first_batch(inputs, rest, wants_y)
    most = limit(_pilot(signature, inputs))
    items = [] if _is_stream(loader) else list(islice(loader.sampler, _MAX_INDICES))
    chosen = [items[i] for i in _random_places(len(items), most, generator).tolist()]
    batches: Iterable = chain([first], stream)
    if chosen:
        size, collate = loader.batch_size, loader.collate_fn
        batches = DataLoader(loader.dataset, size, sampler=chosen, collate_fn=collate)

    rows, y, count = _reservoir(signature, batches, wants_y, most)
    total = max(count, len(items))
    notes = [f"Sampled {most:,} of {total:,} rows from the loader."] if total > most else []
    sample = _sample(signature, inputs, rows, y, notes)
    has_positions = len(chosen) == count and all(isinstance(each, int) for each in chosen)
    return replace(sample, positions=torch.tensor(chosen)) if has_positions else sample


def _is_stream(loader: DataLoader) -> bool:
    """Whether it cannot be asked for the rows that we choose."""
    return isinstance(loader.dataset, IterableDataset) or not loader.batch_size


def _random_places(count: int, most: int, generator: torch.Generator) -> Tensor:
    if count <= most:
        return torch.arange(count)
    return torch.randperm(count, generator=generator)[:most].sort().values


def _reservoir(
    signature: Signature, batches: Iterable, wants_y: bool, most: int
) -> tuple[Inputs, Tensor | None, int]:
    """Return at most so many random rows of the batches, their targets, and how many were read.

    The first rows may be sorted. So each row draws a key, and those with the least keys are kept.
    """
    generator = torch.Generator().manual_seed(0)
    keys, parts, targets, count = [], [], [], 0
    for batch in islice(batches, _MAX_BATCHES):
        x, rest = signature.split(batch)
        inputs = signature.read(x, "a batch of x")
        count += len(inputs)
        drawn = torch.rand(len(inputs), generator=generator)
        kept = (drawn < 2 * most / count).nonzero()[:, 0]  # a larger key can hardly win
        if len(kept):
            keys.append(drawn[kept])
            parts.append(_take(inputs, kept))
        if wants_y and rest:
            targets.append(_targets(rest[0], len(inputs), "a batch of y").take(kept))
        if count >= _STREAM_SAMPLES * most:
            break
    kept = torch.cat(keys).argsort()[:most].sort().values
    y = _numbers(torch.cat(targets)[kept]) if targets else None
    return _joined(parts)[kept], y, count


def _sample(
    signature: Signature, source: Inputs, rows: Inputs, y: Tensor | None, notes: list[str]
) -> Sample:
    precisions = iter(array.precision for array in source.arrays)
    rows = rows.map(lambda values: without_jitter(values, next(precisions)))
    names = [(array.name.removeprefix("a batch of "), array.labels) for array in source.rows]
    return Sample(signature.as_taken(rows), y, tuple(notes), names=tuple(names))


def _take(inputs: Inputs, kept: Tensor) -> Inputs:
    count = len(inputs)
    return inputs.map(lambda array: array.take(kept if len(array) == count else None))


def _pilot(signature: Signature, inputs: Inputs) -> Inputs:
    return signature.as_taken(_take(inputs, torch.arange(min(len(inputs), _PILOT_ROWS))))


def _targets(y: Any, rows: int, name: str) -> CheckedArray:
    targets = CheckedArray.checked(y, name)
    if len(targets) != rows:
        raise ValueError(
            f"x has {rows} rows but y has {len(targets)}. Give one target for each row."
        )
    return targets


def _numbers(y: Tensor) -> Tensor:
    return y.double() if y.dtype == torch.bool else y


def _joined(batches: list[Inputs]) -> Inputs:
    first = batches[0]
    shapes = [tensor.shape[1:] for tensor in first.rows]
    for batch in batches:
        if [tensor.shape[1:] for tensor in batch.rows] != shapes:
            raise ValueError(f"Batches of x differ in shape: {first.shapes} and {batch.shapes}.")
    pieces = zip(*(batch.rows for batch in batches), strict=True)
    return first.with_rows([torch.cat(piece) for piece in pieces])


def _check_first_batch(inputs: Inputs, rest: list[Any], wants_y: bool) -> None:
    if len(rest) > 1 and inputs.is_one_array and inputs.args[0].values.ndim == 1:
        raise ValueError(
            "The DataLoader yields columns, as it does for rows that are lists. Give it tensors."
        )
    if len(rest) > 1 and wants_y:
        raise ValueError(
            f"Each batch holds {len(rest)} items beyond the model's inputs, and any of them may "
            "be the target. Yield (x, y) pairs."
        )


def _check_rows_differ(inputs: Inputs) -> None:
    one_sequence = len(inputs) == 1 and inputs.rows[0].ndim > 2  # its steps are the rows
    if not one_sequence and all((rows == rows[0]).all() for rows in inputs.rows):
        raise ValueError("All rows of x are equal. Give at least two different rows.")
