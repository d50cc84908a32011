"""Rows, cut into a training, a validation and a test part."""

from typing import NamedTuple

from torch import Tensor

TRAINING_SHARE = 0.6
VALIDATION_SHARE = 0.2


class Part(NamedTuple):
    x: Tensor
    y: Tensor


class Split(NamedTuple):
    train: Part
    validation: Part
    test: Part


def split_rows(x: Tensor, y: Tensor) -> Split:
    """Cut the rows in their present order. The test part is what the other two leave."""
    training_end = round(TRAINING_SHARE * len(x))
    validation_end = round((TRAINING_SHARE + VALIDATION_SHARE) * len(x))
    cuts = [training_end, validation_end]
    return Split(*map(Part, x.tensor_split(cuts), y.tensor_split(cuts)))
