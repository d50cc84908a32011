"""What `initialize` costs. Each row of a table is measured in a process of its own."""

import copy
from collections.abc import Iterator
from functools import partial

import torch
from torch import nn

from companion.networks import mlp
from mlpinit_core import METHODS, initialize

from .markdown import heading, row
from .measuring import (
    in_new_process,
    resident_mib,
    seconds,
    seconds_and_peak_mib,
)

_WIDE = 1000
_TABLE_COLUMNS = 100


def wide_layers_table() -> Iterator[str]:
    columns = ["Method", "Layers", "Rows", "Seconds", "Against"]
    yield heading(f"Initializing layers of {_WIDE} units", *columns)
    for rows in (1000, 10_000):
        yield in_new_process(_anchored_row, 10, rows)
    for layers in (1, 10):
        yield in_new_process(_data_free_row, layers)


def many_rows_table() -> Iterator[str]:
    columns = ["Rows", "Seconds", "MiB beyond the rows"]
    yield heading(f"`anchored` on a long table of {_TABLE_COLUMNS} columns", *columns)
    for rows in (100_000, 1_000_000):
        yield in_new_process(_many_rows_row, rows)


def _anchored_row(layers: int, rows: int) -> str:
    model = mlp([_WIDE] * (layers + 1))
    x = torch.rand(rows, _WIDE)
    twin = copy.deepcopy(model).double().requires_grad_(False)
    doubles = x.double()
    took = seconds(lambda: initialize(model, "anchored", x=x), repeats=2)
    forward = seconds(lambda: twin(doubles), repeats=2)
    against = f"{took / forward:.1f} float64 forward passes"
    return row("anchored", layers, f"{rows:,}", f"{took:.2f}", against)


def _data_free_row(layers: int) -> str:
    """The slowest of the methods that need no data and no orthogonal matrix."""
    model = mlp([_WIDE] * (layers + 1))
    names = [name for name, method in METHODS.items() if not method.needs_x and name != "critical"]
    times = {name: seconds(partial(initialize, model, name), repeats=2) for name in names}
    slowest = max(times, key=lambda name: times[name])
    took = times[slowest]

    weights = [layer.weight.detach().double() for layer in model if isinstance(layer, nn.Linear)]
    normal = seconds(lambda: [nn.init.normal_(weight) for weight in weights], repeats=2)
    against = f"{took / normal:.1f} × float64 `normal_`"
    return row(f"slowest without data: {slowest}", layers, "", f"{took:.3f}", against)


def _many_rows_row(rows: int) -> str:
    x = torch.rand(rows, _TABLE_COLUMNS)
    model = mlp([_TABLE_COLUMNS, 100, 1])
    before = resident_mib()
    took, peak = seconds_and_peak_mib(lambda: initialize(model, "anchored", x=x), repeats=5)
    return row(f"{rows:,}", f"{took:.2f}", f"{peak - before:,.0f}")
