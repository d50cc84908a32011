"""`train`: check the networks, cut them into chunks, train the chunks side by side, and write the results back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .descent import Recipe, descend
from .networks import Shape, parameters, shape_of
from .sweeps import sweep

# A chunk's size depends on the networks and rows alone, so results do not depend on the number of workers.
_CPU_CHUNK, _CPU_BYTES, _GPU_BYTES = 8, 2**24, 2**32


@dataclass(frozen=True)
class Group:
    """Same-shaped networks that train on the same rows."""

    models: Sequence[nn.Module]
    x: Any
    y: Any
    lr: Any = 0.01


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
    """Train same-shaped Sequential MLPs in place, full batch, on mean squared error, as a stock loop would.

    Args:
        models: Linear layers with biases, each followed by at most one Sigmoid, Tanh or ReLU; float32 or float64.
        x: Inputs, ``[rows, inputs]`` or ``[rows]``, a tensor or array of the models' dtype.
        y: Targets, likewise.
        steps: How many steps to take.
        optimizer: "rmsprop" or "adam", with PyTorch's defaults.
        lr: One rate, or one for each model.
        schedule: "cosine" is a 5% warm-up with cosine decay.
        zero_grad: False lets gradients pile up, as the paper's appendix does.
        device: Where to compute; by default a GPU if there is one. The models stay where they are.

    Returns:
        The loss before each step, ``[len(models), steps]``, on the CPU. A diverged network's are not finite.
    """
    recipe = Recipe(steps, optimizer, schedule, zero_grad)
    return train_groups([Group(models, x, y, lr)], recipe, pick_device(device))[0]


def pick_device(device: str | torch.device | None) -> torch.device:
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda"):
        raise ValueError(f"Unknown device {device!r}. The choices are: cpu, cuda.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ValueError(f"The device {device!r} was asked for, but PyTorch finds no such GPU. Use 'cpu'.")
    return torch.device(device)


def train_groups(
    groups: Sequence[Group], recipe: Recipe, device: torch.device, cache: Path | None = None
) -> list[Tensor]:
    """Train several groups in one sweep. No model changes until all are done."""
    jobs = [job for group in groups for job in _chunks(group, recipe, device)]
    results = sweep(_train_chunk, jobs, cache=cache, parallel=device.type == "cpu")
    trained = (pair for flat, losses in results for pair in zip(flat, losses, strict=True))
    return [torch.stack([_store(model, *next(trained)) for model in group.models]) for group in groups]


def _chunks(group: Group, recipe: Recipe, device: torch.device) -> list[tuple]:
    shape, dtype = _common_shape(group.models)
    x, y = _rows(group.x, "x", shape.widths[0], dtype), _rows(group.y, "y", shape.widths[-1], dtype)
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} rows but y has {len(y)}.")
    count, rates = len(group.models), np.asarray(group.lr, dtype=x.dtype)
    if rates.shape not in ((), (count,)) or not (np.isfinite(rates) & (rates >= 0)).all():
        raise ValueError(f"lr must be one finite rate of 0 or more, or one for each of the {count} models.")
    rates = np.broadcast_to(rates, count)
    flat = np.stack([torch.cat([p.detach().flatten() for p in parameters(model)]).cpu() for model in group.models])
    each = (len(x) * (sum(shape.widths) + max(shape.widths)) + 6 * flat.shape[1]) * x.itemsize
    size = max(1, min(_CPU_CHUNK, _CPU_BYTES // each) if device.type == "cpu" else _GPU_BYTES // each)
    return [(shape, flat[i : i + size], x, y, rates[i : i + size], recipe, str(device)) for i in range(0, count, size)]


def _common_shape(models: Sequence[nn.Module]) -> tuple[Shape, torch.dtype]:
    if not isinstance(models, Sequence | nn.ModuleList) or not all(isinstance(model, nn.Module) for model in models):
        raise TypeError("models must be a list of modules. For one network, pass [model].")
    shapes = [shape_of(model) for model in models]
    if not shapes:
        raise ValueError("models is empty.")
    for index, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(f"The models must have one shape, but model {index} has {shape} and model 0 {shapes[0]}.")
    tensors = [tensor for model in models for tensor in parameters(model)]
    if len(set(map(id, tensors))) < len(tensors):
        raise ValueError("A model, or one of its layers, is in the list twice. Pass copies.")
    dtypes = {tensor.dtype for tensor in tensors}
    if dtypes not in ({torch.float32}, {torch.float64}):
        raise TypeError(f"The models' dtype must be all float32 or all float64, not {sorted(map(str, dtypes))}.")
    return shapes[0], dtypes.pop()


def _rows(values: Any, name: str, columns: int, dtype: torch.dtype) -> np.ndarray:
    rows = values.detach().cpu() if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))
    if rows.dtype != dtype:
        raise TypeError(f"{name} has dtype {rows.dtype} but the models have {dtype}. Convert one of them.")
    rows = rows[:, None] if rows.ndim == 1 else rows
    if rows.shape[1:] != (columns,) or not len(rows):
        raise ValueError(f"{name} must have shape (rows, {columns}) with at least one row, not {tuple(rows.shape)}.")
    if not rows.isfinite().all():
        raise ValueError(f"There is a NaN or an infinity in {name}.")
    return rows.contiguous().numpy()


def _train_chunk(
    shape: Shape, flat: np.ndarray, x: np.ndarray, y: np.ndarray, rates: np.ndarray, recipe: Recipe, device: str
) -> tuple[np.ndarray, np.ndarray]:
    weights, inputs, targets, sizes = (torch.tensor(array, device=device) for array in (flat, x, y, rates))
    losses = descend(shape, weights, inputs, targets, sizes, recipe)
    return weights.cpu().numpy(), losses.cpu().numpy()


def _store(model: nn.Module, flat: np.ndarray, losses: np.ndarray) -> Tensor:
    tensors = parameters(model)
    for tensor, values in zip(tensors, torch.tensor(flat).split([t.numel() for t in tensors]), strict=True):
        tensor.detach().copy_(values.view_as(tensor))
    return torch.tensor(losses)
