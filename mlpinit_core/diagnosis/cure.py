"""Find what mends the faults, by trying it on a copy.

A method cures if it clears every fault on each of two draws. The plain call is tried first. None is
tried for a fault of the wiring or the data, whose text gives the remedy.
"""

from dataclasses import replace

from torch import Generator, Tensor, nn

from .._data.columns import in_raw_units, standardised
from .._data.inputs import Inputs
from .._data.sample import Sample
from .._losses import Score
from .._model.copying import float64_copy
from .._network_steps.constant import Constant
from ..initialization import initialize
from .faults import STRUCTURAL, Fault, find_faults
from .measurements import Measurements, measure

#: The plain call, and then methods for the models that it refuses or does not cure.
_CANDIDATES = ("aligned", "siren", "critical", "anchored", "xavier", "he", "pytorch")
_DRAWS = 2  # so that a cure is not one lucky draw


def faults_of(
    model: nn.Module, x: Inputs, found: Measurements, generator: Generator
) -> tuple[Fault, ...]:
    """Find the faults, with parameters that start at zero by design as after one step."""
    if found.zero_initialized:
        found = measure(model, x, found.wanted, generator, perturb=found.zero_initialized)
    return find_faults(found)


def _faults(
    model: nn.Module, x: Inputs, wanted: Constant | None, generator: Generator
) -> tuple[Fault, ...]:
    return faults_of(model, x, measure(model, x, wanted, generator), generator)


def blame_inputs(
    model: nn.Module,
    x: Inputs,
    wanted: Constant | None,
    faults: tuple[Fault, ...],
    generator: Generator,
) -> tuple[Fault, ...]:
    """Say so of each fault that goes when the inputs are standardised."""
    if not (faults and any(map(in_raw_units, x.rows))):
        return faults

    def scaled(rows: Tensor) -> Tensor:
        return standardised(rows) if in_raw_units(rows) else rows

    try:
        remaining = {fault.kind for fault in _faults(model, x.map_rows(scaled), wanted, generator)}
    except ValueError:  # some of the numbers were indices
        return faults
    remedy = " The cause is unscaled inputs: standardise them, and it goes."
    return tuple(
        fault if fault.kind in remaining else replace(fault, text=fault.text + remedy)
        for fault in faults
    )


def find_cure(
    model: nn.Module,
    sample: Sample,
    loss: str | Score | None,
    faults: tuple[Fault, ...],
    found: Measurements,
    generator: Generator,
) -> str | None:
    """Return the first method that clears every fault, on each of a few draws."""
    if not faults or any(fault.kind in STRUCTURAL for fault in faults):
        return None
    copy = float64_copy(model)

    def clears(method: str) -> bool:
        try:
            initialize(copy, method, x=sample.x, y=sample.y, loss=loss, generator=generator)
        except ValueError:
            return False
        return not _faults(copy, sample.x, found.wanted, generator)

    has_sines = next(iter(found.layers.values())).is_periodic
    names = (name for name in _CANDIDATES if has_sines or name != "siren")
    return next((name for name in names if all(clears(name) for _ in range(_DRAWS))), None)
