"""`train`: check the networks and their rows, train them side by side, and write back."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlpinit_core.internal import CheckedArray, atomic, check_as_held, restore_on_failure

from ..devices import pick_device
from .batches import TrainingRun, advance
from .descent import Recipe
from .networks import Shape, has_repeats, parameters, shape_of


@dataclass(frozen=True)
class Group:
    """Same-shaped networks that train on the same rows."""

    models: Sequence[nn.Module]
    x: Any
    y: Any
    lr: Any = 0.01


@atomic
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
            Tanh, ReLU, LeakyReLU, GELU or SiLU; float32 or float64.
        x: Inputs, ``[rows, inputs]`` or ``[rows]``: a tensor, array, DataFrame or list.
        y: Targets, ``[rows, outputs]`` or ``[rows]``. Both are cast to the models' dtype.
        steps: How many steps to take; at most 500 million, counted over all the models.
        optimizer: "rmsprop" or "adam", with PyTorch's defaults.
        lr: One rate, or one for each model.
        schedule: "cosine" is a 5% warm-up with cosine decay.
        zero_grad: False lets gradients pile up, as the paper's appendix does.
        device: Where to compute; by default a GPU if one works. The models stay where they are.

    Returns:
        A CPU tensor of the loss before each step, of shape ``[len(models), steps]``. A diverged
        network's losses are not finite.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_lab import train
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
    by_group = [runs_of(group) for group in groups]
    recipe.check_size(sum(map(len, by_group)))
    losses = advance(list(chain(*by_group)), recipe, range(recipe.steps), device, cache)
    for group, runs in zip(groups, by_group, strict=True):
        for model, run in zip(group.models, runs, strict=True):
            for tensor in parameters(model):
                restore_on_failure(tensor)
            run.write_to(model)
    return [torch.from_numpy(np.stack([losses[run] for run in runs])) for runs in by_group]


def runs_of(group: Group) -> list[TrainingRun]:
    """Check the group, and return a run for each model at its start."""
    shape = _common_shape(group.models)
    dtype = _common_dtype(group.models)
    x = _read_rows(group.x, "x", shape.widths[0], dtype)
    y = _read_rows(group.y, "y", shape.widths[-1], dtype)
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} rows but y has {len(y)}.")
    check_as_held(x=group.x, y=group.y)
    rates = _read_rates(group.lr, len(group.models), x.dtype)
    table = (x, y)
    return [
        TrainingRun.of(model, shape, table, rate)
        for model, rate in zip(group.models, rates, strict=True)
    ]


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
    rows = CheckedArray.checked(values, name).take().to(dtype)
    if rows.ndim == 1:
        rows = rows[:, None]
    if rows.shape[1:] != (columns,):
        raise ValueError(f"{name} must have shape (rows, {columns}), not {tuple(rows.shape)}.")
    if not rows.isfinite().all():
        raise ValueError(f"{name} overflows the models' {dtype}. Scale it, or use float64.")
    return rows.contiguous().numpy()


def _read_rates(lr: Any, count: int, dtype: np.dtype) -> np.ndarray:
    rates = np.asarray(lr, dtype=dtype)
    usable = np.isfinite(rates) & (rates >= 0)
    if rates.shape not in ((), (count,)) or not usable.all():
        raise ValueError(
            f"lr must be one finite rate of 0 or more, or one for each of the {count} models."
        )
    return np.broadcast_to(rates, count)
