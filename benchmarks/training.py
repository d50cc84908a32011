"""Each function measures one row, in a process of its own."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from mlpinit_core.lab import train
from companion.networks import mlp

from .measuring import at_best_threads, resident, seconds, with_peak


def stock_loop(model: nn.Module, x: Tensor, y: Tensor, steps: int, kind: type = torch.optim.RMSprop) -> None:
    optimizer = kind(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()


def _vmapped(models: list[nn.Module], x: Tensor, y: Tensor, compiled: bool) -> Callable[[int], None]:
    weights, _ = torch.func.stack_module_state(models)
    optimizer = torch.optim.RMSprop(weights.values())
    losses = torch.func.vmap(lambda w: (torch.func.functional_call(models[0], w, x) - y).square().mean())
    losses = torch.compile(losses) if compiled else losses

    def run(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            losses(weights).sum().backward()
            optimizer.step()

    return run


def speed(trainer: str, widths: list[int], count: int, rows: int, steps: int, device: str) -> tuple[float, float]:
    """Model-steps a second, and peak MiB on the device, after one warm-up call."""
    torch.manual_seed(0)
    torch.set_flush_denormal(trainer != "train")  # train does so itself
    x, y = torch.rand(rows, widths[0], device=device), torch.rand(rows, widths[-1], device=device)
    models: list[nn.Module] = [mlp(widths).to(device) for _ in range(1 if trainer == "stock loop" else count)]
    if trainer == "stock loop":
        stock_loop(models[0], x, y, 10)
        took, peak = at_best_threads(lambda: stock_loop(models[0], x, y, steps)), resident()
    elif trainer == "train":
        train(models, x, y, steps=10, device=device)
        took, peak = with_peak(lambda: train(models, x, y, steps=steps, device=device))
    else:
        run, steps = _vmapped(models, x, y, compiled=trainer == "torch.compile"), steps // 10
        seconds(lambda: run(3))
        took, peak = with_peak(lambda: run(steps))
    return len(models) * steps / took, torch.cuda.max_memory_allocated() / 2**20 if device == "cuda" else peak
