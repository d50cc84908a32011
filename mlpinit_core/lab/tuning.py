"""Train each start at every learning rate, choose on the validation rows, and score on the test rows."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from ..tracing import isolated
from .descent import Recipe
from .networks import shape_of
from .splits import Part, Split
from .stats import diverged_last
from .sweeps import sweep
from .training import Group, train_groups

#: Rate 0 stands for no training.
RATES = (0.0, 1e-3, 1e-2, 1e-1, 3e-1)


@dataclass(frozen=True)
class Outcome:
    rate: float
    test: float
    diverged: int  # how many of the rates diverged


def error(model: nn.Module, part: Part) -> float:
    """Mean squared error in eval mode; infinite for a diverged network."""
    with torch.no_grad():
        return float(diverged_last(_loss(model.eval(), part).item()))


def tune(
    trials: Sequence[tuple[nn.Module, Split]],
    rates: Sequence[float],
    steps: int,
    device: torch.device,
    cache: Path | None = None,
) -> list[Outcome]:
    """Full-batch Adam with warm-up and cosine decay. The starts themselves are not changed."""
    recipe, moving = Recipe(steps, "adam", "cosine"), [rate for rate in rates if rate]
    if all(_batchable(model, split.train) for model, split in trials):
        trained = [[copy.deepcopy(model) for _ in moving] for model, _ in trials]
        # Starts that share their rows and shape train as one group.
        groups: dict[tuple, tuple[list[nn.Module], Part]] = {}
        for models, (model, split) in zip(trained, trials, strict=True):
            groups.setdefault((id(split), shape_of(model)), ([], split.train))[0].extend(models)
        batches = [Group(models, *part, moving * (len(models) // len(moving))) for models, part in groups.values()]
        train_groups(batches, recipe, device, cache)
    else:
        jobs = [(model, split.train, rate, recipe, device) for model, split in trials for rate in moving]
        results = iter(sweep(stock_loop, jobs, parallel=device.type == "cpu"))
        trained = [[next(results) for _ in moving] for _ in trials]
    return [
        _choose(dict(zip(moving, models, strict=True)) | ({0.0: model} if 0 in rates else {}), split)
        for models, (model, split) in zip(trained, trials, strict=True)
    ]


def stock_loop(model: nn.Module, part: Part, rate: float, recipe: Recipe, device: torch.device) -> nn.Module:
    """A trained copy of any module."""
    with isolated(0), torch.enable_grad():
        model, part = copy.deepcopy(model).to(device).train(), Part(part.x.to(device), part.y.to(device))
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(recipe.steps):
            optimizer.param_groups[0]["lr"] = rate * recipe.factor(step)
            optimizer.zero_grad()
            _loss(model, part).backward()
            optimizer.step()
    return model.cpu()


def _loss(model: nn.Module, part: Part) -> torch.Tensor:
    output = model(part.x)
    if not isinstance(output, torch.Tensor):
        raise TypeError(f"The model must return one tensor, not a {type(output).__name__}.")
    if output.squeeze().shape != part.y.squeeze().shape:
        raise ValueError(
            f"The model's output has shape {tuple(output.shape)} but y has {tuple(part.y.shape)}. "
            "Only regression is supported: give one target for each output."
        )
    return nn.functional.mse_loss(output, part.y.view_as(output))


def _batchable(model: nn.Module, part: Part) -> bool:
    try:
        shape_of(model)
    except ValueError:
        return False
    return part.x.ndim == 2 and part.x.dtype in (torch.float32, torch.float64)


def _choose(models: dict[float, nn.Module], split: Split) -> Outcome:
    validation = {rate: error(model, split.validation) for rate, model in models.items()}
    best = min(validation, key=lambda rate: validation[rate])
    return Outcome(best, error(models[best], split.test), list(validation.values()).count(float("inf")))
