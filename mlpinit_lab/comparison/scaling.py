"""Which inputs `compare` standardises, and whether a caller's own start missed that."""

from contextlib import suppress
from itertools import product

import torch
from torch import Tensor, nn

from mlpinit_core._data.columns import as_matrix, varies
from mlpinit_core._data.inputs import Inputs
from mlpinit_core._losses import is_binary
from mlpinit_core._model.tracing import trace
from mlpinit_core._model.twin import Twin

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
        """With values that occur nowhere else, and that still round down to the same index."""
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
            reached = _layer_inputs(Twin(model), x[:_PROBE_ROWS].with_rows(list(probe)))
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
    twin = Twin(model)
    x = scaled.x if isinstance(scaled.x, Inputs) else Inputs((scaled.x,), {})
    before, after = _layer_inputs(twin, raw.x), _layer_inputs(twin, x)
    for name in list(before)[:1]:
        layer = twin.layers[name]
        if _suited_share(layer(before[name])) > 0.8 > 0.5 > _suited_share(layer(after[name])):
            return True
        if _imbalance(layer, after[name]) > _PLAINLY * _imbalance(layer, before[name]):
            return True
    if raw.y.mean(dtype=torch.float64).abs() < _PLAINLY or scaled.y.double().mean().abs() > 1:
        return False
    return bool((twin.run(x).mean() / raw.y.mean() - 1).abs() < 0.5)  # it starts at the raw mean


def _suited_share(sums: Tensor) -> float:
    """Of the units, those whose hyperplane cuts the rows, and whose sums have a usual size."""
    cuts = (sums.amin(0) < 0) & (sums.amax(0) > 0)
    return float((cuts & (sums.std(0) > 1 / _PLAINLY) & (sums.std(0) < _PLAINLY)).double().mean())


def _imbalance(layer: nn.Linear, rows: Tensor) -> float:
    """How many times more the loudest input moves the layer than the quietest does."""
    effects = (layer.weight.norm(dim=0) * rows.std(0))[varies(rows)]
    return float(effects.max() / effects.min()) if len(effects) else 1.0


def _layer_inputs(twin: Twin, x: Inputs) -> dict[str, Tensor]:
    reached: dict[str, Tensor] = {}
    trace(twin, x, lambda name, rows: reached.update({name: rows.clone()}))
    return reached
