"""`train` and the other ways to train many networks, each ready to be timed."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from companion.networks import mlp
from mlpinit_lab.training import Group, train, train_groups
from mlpinit_lab.training.descent import Recipe

from .measuring import seconds, seconds_at_best_threads

STOCK = "stock loop"
ENGINE = "train, without its kernel"
OURS = (STOCK, "train", ENGINE)
EVERY_TRAINER = (*OURS, "torch.func.vmap", "torch.compile")
_WARM_UP_STEPS = 10
# These are slow enough to time on fewer steps.
_ENGINE_SHORTENING = 2
_VMAP_SHORTENING = 10

#: Takes that many steps.
_Loop = Callable[[int], object]


class Work(NamedTuple):
    widths: list[int]
    networks: int
    rows: int
    steps: int
    device: str
    units: str = "sigmoid"


def speedometer(trainer: str, work: Work) -> Callable[[], float]:
    """Warm the trainer up. Return a function that trains, and gives model-steps a second."""
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # as train does for itself
    x = torch.rand(work.rows, work.widths[0], device=work.device)
    y = torch.rand(work.rows, work.widths[-1], device=work.device)
    networks = 1 if trainer == STOCK else work.networks  # it takes them one at a time
    models: list[nn.Module] = [
        mlp(work.widths, work.units).to(work.device) for _ in range(networks)
    ]

    steps = work.steps
    loop: _Loop
    if trainer == STOCK:
        loop = partial(stock_loop, models[0], x, y)
    elif trainer == "train":
        loop = partial(_train, models, x, y)
    elif trainer == ENGINE:
        loop = partial(_train_uncompiled, models, x, y)
        steps //= _ENGINE_SHORTENING
    else:
        loop = _vmapped_loop(models, x, y, compiled=trainer == "torch.compile")
        steps //= _VMAP_SHORTENING

    seconds(partial(loop, _WARM_UP_STEPS))  # which also waits for a GPU to finish
    clock = seconds_at_best_threads if trainer == STOCK else seconds
    return lambda: networks * steps / clock(partial(loop, steps))


def _train(models: list[nn.Module], x: Tensor, y: Tensor, steps: int) -> None:
    train(models, x, y, steps=steps, device=x.device.type)


def _train_uncompiled(models: list[nn.Module], x: Tensor, y: Tensor, steps: int) -> None:
    train_groups([Group(models, x, y)], Recipe(steps, compiled=False), x.device)


def stock_loop(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    steps: int,
    make_optimizer: Callable = torch.optim.RMSprop,
) -> None:
    optimizer = make_optimizer(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()


def _vmapped_loop(models: list[nn.Module], x: Tensor, y: Tensor, compiled: bool) -> _Loop:
    stacked, _ = torch.func.stack_module_state(models)
    optimizer = torch.optim.RMSprop(stacked.values())

    def loss(weights: dict[str, Tensor]) -> Tensor:
        return (torch.func.functional_call(models[0], weights, x) - y).square().mean()

    losses = torch.func.vmap(loss)
    if compiled:
        losses = torch.compile(losses)

    def loop(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            losses(stacked).sum().backward()
            optimizer.step()

    return loop
