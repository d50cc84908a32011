"""`train`: check the networks, cut them into chunks, train those side by side, and write back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .descent import Recipe, descend
from .devices import pick_device
from .networks import Shape, has_repeats, load_flat, parameters, shape_of, to_flat
from .sweeps import sweep

# A CPU chunk is small, so that it stays in cache and every core gets some. A GPU's is large.
_CPU_CHUNK_NETWORKS = 8
_CPU_CHUNK_BYTES = 2**24
_GPU_CHUNK_BYTES = 2**32
# The weights, two gradients, and the optimizer's three buffers.
_COPIES_OF_PARAMETERS = 6


@dataclass(frozen=True)
class Group:
    """Same-shaped networks that train on the same rows."""

    models: Sequence[nn.Module]
    x: Any
    y: Any
    lr: Any = 0.01


class _Chunk(NamedTuple):
    """One worker's networks. They are arrays, which the cache can hash."""

    shape: Shape
    flat: np.ndarray  # [networks, parameters]
    x: np.ndarray
    y: np.ndarray
    rates: np.ndarray  # [networks]


def train(
    models: Sequence[nn.Module],
    x: Any,
    y: Any,
    steps: int = 1000,
    optimizer: str = "rmsprop",
    lr: float | Sequence[float] = 0.01,
    schedule: str | None = None,
    zero_grad: bool = True,
    device: str | torch.device | None = None,
) -> Tensor:
    """Train same-shaped MLPs in place, full batch, on mean squared error, as a stock loop would.

    Args:
        models: Sequentials of Linear layers with biases, each followed by at most one Sigmoid,
            Tanh or ReLU; float32 or float64.
        x: Inputs, ``[rows, inputs]`` or ``[rows]``, a tensor or array of the models' dtype.
        y: Targets, likewise.
        steps: How many steps to take.
        optimizer: "rmsprop" or "adam", with PyTorch's defaults.
        lr: One rate, or one for each model.
        schedule: "cosine" is a 5% warm-up with cosine decay.
        zero_grad: False lets gradients pile up, as the paper's appendix does.
        device: Where to compute; by default a GPU if there is one. The models stay where they are.

    Returns:
        The loss before each step, ``[len(models), steps]``, on the CPU. A diverged network's are
        not finite.

    Example:
        >>> import torch
        >>> from torch import nn
        >>> from mlpinit_core.lab import train
        >>> x = torch.linspace(-1, 1, 100)
        >>> models = [nn.Sequential(nn.Linear(1, 20), nn.Tanh(), nn.Linear(20, 1)) for _ in "ab"]
        >>> losses = train(models, x, x**2, steps=200, optimizer="adam", lr=[0.01, 0.03])
        >>> losses.shape
        torch.Size([2, 200])
        >>> losses[:, -1] < losses[:, 0]
        tensor([True, True])
    """
    recipe = Recipe(steps, optimizer, schedule, zero_grad)
    (losses,) = train_groups([Group(models, x, y, lr)], recipe, pick_device(device))
    return losses


def train_groups(
    groups: Sequence[Group], recipe: Recipe, device: torch.device, cache: Path | None = None
) -> list[Tensor]:
    """Train several groups in one sweep, and return each one's losses.

    No model changes until all are done.
    """
    jobs = [(chunk, recipe, str(device)) for group in groups for chunk in _chunks(group, device)]
    results = sweep(_train_chunk, jobs, cache=cache, parallel=device.type == "cpu")
    weights = (flat for chunk_weights, _ in results for flat in chunk_weights)
    losses = (curve for _, chunk_losses in results for curve in chunk_losses)

    by_group = []
    for group in groups:
        for model in group.models:
            load_flat(model, torch.tensor(next(weights)))
        by_group.append(torch.stack([torch.tensor(next(losses)) for _ in group.models]))
    return by_group


def _chunks(group: Group, device: torch.device) -> list[_Chunk]:
    shape = _common_shape(group.models)
    dtype = _common_dtype(group.models)
    x = _read_rows(group.x, "x", shape.widths[0], dtype)
    y = _read_rows(group.y, "y", shape.widths[-1], dtype)
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} rows but y has {len(y)}.")
    rates = _read_rates(group.lr, len(group.models), x.dtype)
    flat = np.stack([to_flat(model).cpu() for model in group.models])

    size = _chunk_size(shape, flat, len(x), device)
    parts = [slice(first, first + size) for first in range(0, len(flat), size)]
    return [_Chunk(shape, flat[part], x, y, rates[part]) for part in parts]


def _chunk_size(shape: Shape, flat: np.ndarray, rows: int, device: torch.device) -> int:
    """It does not depend on the number of workers, and so neither do the results."""
    signals = rows * (sum(shape.widths) + max(shape.widths))
    bytes_each = (signals + _COPIES_OF_PARAMETERS * flat.shape[1]) * flat.itemsize
    if device.type == "cpu":
        fitting = min(_CPU_CHUNK_NETWORKS, _CPU_CHUNK_BYTES // bytes_each)
    else:
        fitting = _GPU_CHUNK_BYTES // bytes_each
    return max(1, fitting)


def _train_chunk(chunk: _Chunk, recipe: Recipe, device: str) -> tuple[np.ndarray, np.ndarray]:
    """The trained weights, and the losses."""
    flat = torch.tensor(chunk.flat, device=device)
    x = torch.tensor(chunk.x, device=device)
    y = torch.tensor(chunk.y, device=device)
    rates = torch.tensor(chunk.rates, device=device)
    losses = descend(chunk.shape, flat, x, y, rates, recipe)
    return flat.cpu().numpy(), losses.cpu().numpy()


def _common_shape(models: Sequence[nn.Module]) -> Shape:
    is_list = isinstance(models, Sequence | nn.ModuleList)
    if not (is_list and all(isinstance(model, nn.Module) for model in models)):
        raise TypeError("models must be a list of modules. For one network, pass [model].")
    shapes = [shape_of(model) for model in models]
    if not shapes:
        raise ValueError("models is empty.")
    for index, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(
                f"The models must have one shape, but model {index} has {shape} "
                f"and model 0 {shapes[0]}."
            )
    if has_repeats([tensor for model in models for tensor in parameters(model)]):
        raise ValueError("A model, or one of its layers, is in the list twice. Pass copies.")
    return shapes[0]


def _common_dtype(models: Sequence[nn.Module]) -> torch.dtype:
    dtypes = {tensor.dtype for model in models for tensor in parameters(model)}
    if dtypes not in ({torch.float32}, {torch.float64}):
        found = sorted(map(str, dtypes))
        raise TypeError(f"The models' dtype must be all float32 or all float64, not {found}.")
    return dtypes.pop()


def _read_rows(values: Any, name: str, columns: int, dtype: torch.dtype) -> np.ndarray:
    if isinstance(values, Tensor):
        rows = values.detach().cpu()
    else:
        rows = torch.from_numpy(np.array(values, order="C"))
    if rows.dtype != dtype:
        raise TypeError(
            f"{name} has dtype {rows.dtype} but the models have {dtype}. Convert one of them."
        )
    if rows.ndim == 1:
        rows = rows[:, None]
    if rows.shape[1:] != (columns,) or not len(rows):
        raise ValueError(
            f"{name} must have shape (rows, {columns}) with at least one row, "
            f"not {tuple(rows.shape)}."
        )
    if not rows.isfinite().all():
        raise ValueError(f"There is a NaN or an infinity in {name}.")
    return rows.contiguous().numpy()


def _read_rates(lr: Any, count: int, dtype: np.dtype) -> np.ndarray:
    rates = np.asarray(lr, dtype=dtype)
    usable = np.isfinite(rates) & (rates >= 0)
    if rates.shape not in ((), (count,)) or not usable.all():
        raise ValueError(
            f"lr must be one finite rate of 0 or more, or one for each of the {count} models."
        )
    return np.broadcast_to(rates, count)
