"""Put many runs into batches: small ones for the CPU's cores, and as few as fit for a GPU."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..sweeps import sweep
from .descent import SLOTS, PaddedRows, Recipe, Table, descend
from .networks import Shape, load_flat, to_flat

# A CPU batch shares the cost of a step's Python, but stays small so that every core gets some.
_CPU_NETWORKS = 8
_CPU_PRODUCTS = 2**24  # rows × weights, over the batch
_GPU_SHARE = 0.8  # of the free memory; the rest is for cuBLAS and for fragments
_COPIES_OF_WEIGHTS = SLOTS + 3  # two gradients, and the optimizer's scratch
_COPIES_OF_SIGNALS = 4  # sums, outputs and deltas; and the rows and misses at either end


@dataclass(eq=False, repr=False)  # a cache writes down its arguments' repr, which would be slow
class TrainingRun:
    """One network at one rate, part of the way through its training."""

    shape: Shape
    table: Table
    rate: float
    state: np.ndarray  # the weights; then the other `SLOTS`, while training has begun and not ended

    @classmethod
    def of(cls, model: nn.Module, shape: Shape, table: Table, rate: float) -> "TrainingRun":
        return cls(shape, table, rate, to_flat(model).cpu().numpy()[None])

    def write_to(self, model: nn.Module) -> None:
        load_flat(model, self.shape, torch.tensor(self.state[0]))


#: A run's new state, and its losses.
_Result = tuple[np.ndarray, np.ndarray]


def advance(
    runs: Sequence[TrainingRun],
    recipe: Recipe,
    steps: range,
    device: torch.device,
    cache: Path | None,
) -> dict[TrainingRun, np.ndarray]:
    """Take these of the recipe's steps, and return each run's losses."""
    on_cpu = device.type == "cpu"
    batches = cpu_batches(runs) if on_cpu else gpu_batches(runs)
    jobs = [(batch, recipe, steps, str(device)) for batch in batches]
    results = sweep(_descend if on_cpu else _descend_in_parts, jobs, cache=cache, parallel=on_cpu)
    losses = {}
    for batch, batch_results in zip(batches, results, strict=True):
        for run, result in zip(batch, batch_results, strict=True):
            run.state, losses[run] = result
    return losses


def cpu_batches(runs: Sequence[TrainingRun]) -> list[list[TrainingRun]]:
    """Batch the runs, in a way that does not depend on the number of workers."""
    batches = []
    for alike in _grouped(runs, lambda run: (run.shape, id(run.table))):
        products = len(alike[0].table[0]) * alike[0].shape.size
        size = 2 ** round(math.log2(_CPU_PRODUCTS / products))  # so that cores get equal shares
        size = max(1, min(_CPU_NETWORKS, int(size)))
        batches += [alike[first : first + size] for first in range(0, len(alike), size)]
    return batches


def gpu_batches(runs: Sequence[TrainingRun]) -> list[list[TrainingRun]]:
    """Batch the runs with the same hidden layers, whatever their rows, inputs and outputs."""
    return _grouped(
        runs, lambda run: (run.shape.widths[1:-1], run.shape.nonlinearities, run.state.dtype)
    )


def _descend_in_parts(
    runs: list[TrainingRun], recipe: Recipe, steps: range, device: str
) -> list[_Result]:
    """Train as many at once as the free memory should hold, and half as many if it does not."""
    size = max(1, min(len(runs), int(_GPU_SHARE * _free_bytes(device)) // _bytes_each(runs)))
    results: list[_Result] = []
    while part := runs[len(results) :][:size]:
        try:
            results += _descend(part, recipe, steps, device)
        except torch.cuda.OutOfMemoryError:
            if len(part) == 1:
                raise
            size = len(part) // 2
    return results


def _free_bytes(device: str) -> int:
    torch.cuda.empty_cache()  # what PyTorch holds in reserve would count as taken
    return torch.cuda.mem_get_info(torch.device(device).index)[0]


def _bytes_each(runs: list[TrainingRun]) -> int:
    shape = common_shape(runs)
    rows = max(len(run.table[0]) for run in runs)
    signals = rows * (sum(shape.widths) + len(shape.widths))
    values = _COPIES_OF_WEIGHTS * shape.size + _COPIES_OF_SIGNALS * signals
    return values * runs[0].state.itemsize


def _descend(runs: list[TrainingRun], recipe: Recipe, steps: range, device: str) -> list[_Result]:
    shape = common_shape(runs)
    places = {each: _places(each, within=shape) for each in {run.shape for run in runs}}
    padded = np.zeros((SLOTS, len(runs), shape.size), runs[0].state.dtype)
    for index, run in enumerate(runs):
        padded[: len(run.state), index, places[run.shape]] = run.state

    state = torch.from_numpy(padded).to(device)
    rates = state.new_tensor([float(run.rate) for run in runs])
    rows = PaddedRows.of([run.table for run in runs], state.device)
    losses = descend(shape, state, rows, rates, recipe, steps).cpu().numpy()

    kept = state[: 1 if steps.stop == recipe.steps else SLOTS].cpu().numpy()
    return [(kept[:, index, places[run.shape]], losses[index]) for index, run in enumerate(runs)]


def common_shape(runs: Sequence[TrainingRun]) -> Shape:
    """Return the shape that holds every run's network.

    Extra inputs are 0 and extra outputs have no share in the loss, so their weights stay 0.
    """
    widths = np.max([run.shape.widths for run in runs], axis=0)
    return replace(runs[0].shape, widths=tuple(widths.tolist()))


def _places(shape: Shape, within: Shape) -> np.ndarray:
    """Return where each parameter stands in the flat vector of a wider network."""
    matrices = within.unpack(torch.arange(within.size, device="cpu"))
    places: list[Tensor] = []
    for matrix, (units, columns) in zip(matrices, shape.matrices, strict=True):
        places.append(torch.column_stack([matrix[:units, : columns - 1], matrix[:units, -1]]))
    return np.concatenate(places, axis=None)


def _grouped(
    runs: Sequence[TrainingRun], key: Callable[[TrainingRun], Hashable]
) -> list[list[TrainingRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())
