"""Which inputs `compare` standardises, and whether a caller's own start missed that."""

from contextlib import suppress
from itertools import product

import torch
from torch import Tensor, nn

from mlpinit_core.internal import Inputs, ModelCopy, as_matrix, is_binary, varies

from .splits import Part

_PROBE_ROWS = 4
_PLAINLY = 20  # a factor by which no usual start misses the size that suits its rows


def find_quantities(model: nn.Module, x: Inputs) -> tuple[Inputs, list[Tensor]]:
    """Return x with its quantities as floats, and for each array of rows their columns.

    A quantity is a column that a Linear layer gets as it is. The model has its own use for any
    other, as an index, a mask, a logarithm or a scaling, and standardising would ruin that.
    """
    generator = torch.Generator().manual_seed(0)

    def marked(rows: Tensor) -> Tensor:
        """Return values that occur nowhere else, and still round down to the same index."""
        return rows + torch.rand(rows.shape, dtype=torch.float64, generator=generator) / 2

    # A Linear layer runs only on floats, and an Embedding only on integers.
    few = x[:_PROBE_ROWS].rows
    is_mask = [len(few) > 1 and is_binary(rows) for rows in x.rows]
    forms = [
        [rows] if mask else [marked(rows), rows] for rows, mask in zip(few, is_mask, strict=True)
    ]
    found = [torch.tensor(False)] * len(few)
    for probe in product(*forms):
        with suppress(ValueError):
            reached = _layer_inputs(ModelCopy(model), x[:_PROBE_ROWS].with_rows(list(probe)))
            values = torch.cat([rows.flatten() for rows in reached.values()])
            found = [
                torch.isin(as_matrix(rows.double()), values).all(0) & (rows is not given)
                for rows, given in zip(probe, few, strict=True)
            ]
            break
    pairs = zip(x.rows, found, strict=True)
    return x.with_rows([rows.double() if each.any() else rows for rows, each in pairs]), found


def suits_raw_rows_only(model: nn.Module, raw: Part, scaled: Part) -> bool:
    """Whether this start was plainly made for the rows in their own units."""
    copy = ModelCopy(model)
    x = scaled.x if isinstance(scaled.x, Inputs) else Inputs((scaled.x,), {})
    before, after = _layer_inputs(copy, raw.x), _layer_inputs(copy, x)
    for name in list(before)[:1]:
        layer = copy.layers[name]
        if _suited_share(layer(before[name])) > 0.8 > 0.5 > _suited_share(layer(after[name])):
            return True
        if _imbalance(layer, after[name]) > _PLAINLY * _imbalance(layer, before[name]):
            return True
    if raw.y.mean(dtype=torch.float64).abs() < _PLAINLY or scaled.y.double().mean().abs() > 1:
        return False
    return bool((copy.run(x).mean() / raw.y.mean() - 1).abs() < 0.5)  # it starts at the raw mean


def _suited_share(sums: Tensor) -> float:
    """Return the share of units whose hyperplane cuts the rows, with sums of a usual size."""
    cuts = (sums.amin(0) < 0) & (sums.amax(0) > 0)
    return float((cuts & (sums.std(0) > 1 / _PLAINLY) & (sums.std(0) < _PLAINLY)).double().mean())


def _imbalance(layer: nn.Linear, rows: Tensor) -> float:
    """Return how many times more the loudest input moves the layer than the quietest does."""
    effects = (layer.weight.norm(dim=0) * rows.std(0))[varies(rows)]
    return float(effects.max() / effects.min()) if len(effects) else 1.0


def _layer_inputs(copy: ModelCopy, x: Inputs) -> dict[str, Tensor]:
    reached: dict[str, Tensor] = {}
    copy.observe(x, lambda name, rows: reached.update({name: rows.clone()}))
    return reached
