"""Rows, cut into a training, a validation and a test part."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

TRAINING_SHARE = 0.6
VALIDATION_SHARE = 0.2
#: The test rows over the training rows, by which an interval over splits is widened.
SPLIT_OVERLAP = (1 - TRAINING_SHARE - VALIDATION_SHARE) / TRAINING_SHARE


class Part(NamedTuple):
    x: Any  # a tensor; or `Inputs`, for a model of several
    y: Tensor


class Split(NamedTuple):
    train: Part
    validation: Part
    test: Part


def split_rows(x: Tensor, y: Tensor) -> Split:
    """Cut the rows in their present order."""
    cuts = _cuts(len(x))
    return Split(*map(Part, x.tensor_split(cuts), y.tensor_split(cuts)))


def split_at_random(rows: Part, groups: Tensor, generator: torch.Generator) -> Split:
    """Split the rows, with those that share a number in `groups` on one side."""
    count = int(groups.max()) + 1
    group_places = torch.randperm(count, generator=generator).argsort()
    places, order = group_places[groups].sort(stable=True)
    cuts = torch.searchsorted(places, torch.tensor(_cuts(count)))
    return Split(*(Part(rows.x[part], rows.y[part]) for part in order.tensor_split(cuts)))


def _cuts(count: int) -> list[int]:
    """Return where the training and the validation part end. The test part is the rest."""
    return [round(TRAINING_SHARE * count), round((TRAINING_SHARE + VALIDATION_SHARE) * count)]
