"""`train` against the other ways to train many networks."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from operator import matmul
from typing import NamedTuple

import torch
from torch import Tensor, nn

from companion.networks import mlp
from mlpinit_core.lab import train

from .markdown import heading, row
from .measuring import (
    MIB,
    in_new_process,
    resident_mib,
    seconds,
    seconds_and_peak_mib,
    seconds_at_best_threads,
)

_NETWORKS = {"cpu": 32, "cuda": 1024}
_ROWS = 1000
_WARM_UP_STEPS = 10
_REPEATS = 3  # the best counts, since other work on the host only ever adds time
_GROWTH_STEPS = 100
_SGEMM_SIDE = 2048
_SGEMM_REPEATS = 30
# For a value and its slope, in the kernel's formulas. Each takes the place of one multiply-add.
_ACTIVATION_INSTRUCTIONS = {"sigmoid": 17, "gelu": 32}
_EVERY_TRAINER = ("stock loop", "torch.func.vmap", "torch.compile", "train")


class Case(NamedTuple):
    name: str
    widths: list[int]
    steps: int
    trainers: tuple[str, ...] = _EVERY_TRAINER
    units: str = "sigmoid"


class Speed(NamedTuple):
    model_steps_per_second: float
    peak_mib: float


_CASES = [
    Case("1-100-1", [1, 100, 1], steps=4000),
    Case("3-300-3", [3, 300, 3], steps=1000),
    Case("50 layers of 32", [2, *[32] * 50, 1], steps=100, trainers=("stock loop", "train")),
    Case("3 GELU layers of 32", [2, 32, 32, 32, 1], 2000, ("stock loop", "train"), "gelu"),
]


def speed_table(device: str) -> Iterator[str]:
    networks = _NETWORKS[device]
    columns = ["Network", "Trainer", "Model-steps a second", "× stock", "Peak MiB"]
    flops = in_new_process(sgemm_flops, device)
    title = f"Training {networks} networks, where `sgemm` does {flops / 1e9:.0f} GFLOP a second"
    yield heading(title, *columns)
    for case in _CASES:
        work = (case.widths, networks, _ROWS, case.steps, device, case.units, _REPEATS)
        speeds = {name: in_new_process(measure_speed, name, *work) for name in case.trainers}
        stock_rate = speeds["stock loop"].model_steps_per_second
        for name, (rate, peak) in speeds.items():
            yield row(case.name, name, f"{rate:,.0f}", f"{rate / stock_rate:.1f}", f"{peak:,.0f}")
        limit = flops / operations(case.widths, case.units)
        yield row(case.name, "*the limit*", f"{limit:,.0f}", f"{limit / stock_rate:.1f}", "")


def operations(widths: list[int], units: str) -> int:
    """In one model-step: three products a layer, less the first's unneeded one, and activations."""
    first, *others = (outputs * (inputs + 1) for inputs, outputs in pairwise(widths))
    multiplications = 2 * first + 3 * sum(others)
    return _ROWS * 2 * (multiplications + _ACTIVATION_INSTRUCTIONS[units] * sum(widths[1:-1]))


def sgemm_flops(device: str) -> float:
    """Floating-point operations a second, in a large float32 product on every core."""
    tensor = torch.rand(_SGEMM_SIDE, _SGEMM_SIDE, device=device)
    # PyTorch and NumPy bring a BLAS each, and which is faster depends on the processor's maker.
    matrices = [tensor, tensor.numpy()] if device == "cpu" else [tensor]
    took = min(seconds(partial(matmul, each, each), _SGEMM_REPEATS) for each in matrices)
    return 2 * _SGEMM_SIDE**3 / took


def growth_table(device: str) -> Iterator[str]:
    columns = ["Networks", "Rows", "Network", "Seconds", "Peak MiB"]
    yield heading(f"Growth of `train`, {_GROWTH_STEPS} steps", *columns)
    sizes = [(100, 1000, 300), (1000, 1000, 300), (100, 10_000, 300), (100, 1000, 3000)]
    for networks, rows, units in sizes:
        work = ([3, units, 3], networks, rows, _GROWTH_STEPS, device)
        rate, peak = in_new_process(measure_speed, "train", *work)
        took = networks * _GROWTH_STEPS / rate
        yield row(f"{networks:,}", f"{rows:,}", f"3-{units}-3", f"{took:.1f}", f"{peak:,.0f}")


def measure_speed(
    trainer: str,
    widths: list[int],
    networks: int,
    rows: int,
    steps: int,
    device: str,
    units: str = "sigmoid",
    repeats: int = 1,
) -> Speed:
    """After one warm-up call. The peak is that of the device's memory."""
    torch.manual_seed(0)
    torch.set_flush_denormal(trainer != "train")  # train does so itself
    x = torch.rand(rows, widths[0], device=device)
    y = torch.rand(rows, widths[-1], device=device)
    if trainer == "stock loop":
        networks = 1  # it takes them one at a time, so one shows its speed
    models: list[nn.Module] = [mlp(widths, units).to(device) for _ in range(networks)]

    if trainer == "stock loop":
        stock_loop(models[0], x, y, _WARM_UP_STEPS)
        took = seconds_at_best_threads(lambda: stock_loop(models[0], x, y, steps), repeats)
        peak = resident_mib()
    elif trainer == "train":
        train(models, x, y, steps=_WARM_UP_STEPS, device=device)
        call = partial(train, models, x, y, steps=steps, device=device)
        took, peak = seconds_and_peak_mib(call, repeats)
    else:
        steps //= 10  # these are slow enough to time on fewer
        loop = _vmapped_loop(models, x, y, compiled=trainer == "torch.compile")
        seconds(lambda: loop(3))  # warms up, and waits for a GPU to finish
        took, peak = seconds_and_peak_mib(lambda: loop(steps), repeats)

    if device == "cuda":
        peak = torch.cuda.max_memory_allocated() / MIB
    return Speed(networks * steps / took, peak)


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


def _vmapped_loop(
    models: list[nn.Module], x: Tensor, y: Tensor, compiled: bool
) -> Callable[[int], None]:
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
