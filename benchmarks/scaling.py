"""Time and peak memory of `initialize` and `diagnose` on many rows, long sequences and depth."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from companion.networks import mlp
from mlpinit_core import diagnose, initialize

from .markdown import heading, row
from .measuring import in_new_process, seconds_and_peak_mib


def table_of(rows: int) -> tuple[nn.Module, Tensor]:
    return mlp([20, 256, 256, 256, 1], "gelu"), torch.randn(rows, 20)


def sequences_of(length: int) -> tuple[nn.Module, Tensor]:
    blocks = [nn.TransformerEncoderLayer(64, 4, 256, batch_first=True) for _ in range(4)]
    return nn.Sequential(nn.Linear(8, 64), *blocks), torch.randn(1000, length, 8)


def layers(depth: int) -> tuple[nn.Module, Tensor]:
    """Build a network that loses its signal, so that `diagnose` also searches for a cure."""
    return mlp([8, *[64] * depth, 1], "gelu"), torch.randn(10_000, 8)


CASES: list[tuple[str, Callable[[int], tuple[nn.Module, Tensor]], list[int]]] = [
    ("{:,} rows, three layers of 256", table_of, [100_000, 1_000_000]),
    ("1,000 sequences of {:,}, four transformer blocks", sequences_of, [500, 2000]),
    ("10,000 rows, {} layers of 64", layers, [125, 500]),
]


def cost(
    make: Callable[[int], tuple[nn.Module, Tensor]], size: int, call: str
) -> tuple[float, float]:
    """Return seconds, and the peak MiB of the whole process."""
    torch.manual_seed(0)
    model, x = make(size)
    if call == "diagnose":
        return seconds_and_peak_mib(lambda: diagnose(model, x))
    return seconds_and_peak_mib(lambda: initialize(model, call, x=x))


def scaling_table() -> Iterator[str]:
    calls = ["anchored", "critical", "diagnose"]
    yield heading("Seconds and peak MiB at size", "Case", *(f"`{call}`" for call in calls))
    for title, make, sizes in CASES:
        for size in sizes:
            costs = [in_new_process(cost, make, size, call) for call in calls]
            yield row(
                title.format(size), *(f"{took:.1f} s, {peak:,.0f} MiB" for took, peak in costs)
            )
