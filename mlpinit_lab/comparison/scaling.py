"""Which inputs `compare` standardises, and whether a caller's own start missed that."""

from contextlib import suppress
from itertools import product

import torch
from torch import Tensor, nn

from mlpinit_core._data.columns import as_matrix, standardised, varies
from mlpinit_core._data.inputs import Inputs, Signature
from mlpinit_core._model.tracing import trace
from mlpinit_core._model.twin import Twin

from .splits import Part

_PROBE_ROWS = 32
_PLAINLY = 20  # a factor by which no usual start misses the size that suits its rows


def find_quantities(model: nn.Module, x: Inputs) -> tuple[Inputs, list[Tensor]]:
    """Return x with its quantities as floats, and for each array of rows their columns.

    Beside other inputs, whole numbers may be indices, lengths or masks, which scaling would ruin.
    Whatever their dtype, they are quantities only if a Linear layer takes them as they are.
    """
    if x.is_one_array and not Signature(model).takes_indices:
        return x, [torch.tensor(True)]
    columns = [as_matrix(rows.double()) for rows in x.rows]
    is_fraction = [(each != each.round()).any(0) for each in columns]
    # A Linear layer runs only on floats, and an Embedding only on integers.
    forms = [[rows] if rows.is_floating_point() else [rows.double(), rows] for rows in x.rows]
    for arrays in product(*forms):
        probe = x.with_rows(list(arrays))[:_PROBE_ROWS]
        with suppress(ValueError):
            reached = _layer_inputs(Twin(model), probe)
            found = [
                fraction | _is_among(as_matrix(rows.double()), list(reached.values()))
                for fraction, rows in zip(is_fraction, probe.rows, strict=True)
            ]
            pairs = zip(arrays, x.rows, found, strict=True)
            return x.with_rows([new if each.any() else old for new, old, each in pairs]), found
    return x, is_fraction


def _is_among(columns: Tensor, reached: list[Tensor]) -> Tensor:
    """Flag the columns that some layer gets, at most scaled and shifted."""
    # Any function of two values is such, an Embedding's too.
    is_graded = torch.tensor([len(column.unique()) > 2 for column in columns.T])
    alike = [standardised(rows) for rows in reached if len(rows) == len(columns)]
    correlations = standardised(columns).T @ torch.cat([0 * columns, *alike], 1) / len(columns)
    return is_graded & (correlations.abs() > 1 - 1e-9).any(1)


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
