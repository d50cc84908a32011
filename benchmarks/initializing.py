"""Each function measures one row, in a process of its own."""

import copy
from functools import partial

import torch

from mlpinit_core import METHODS, initialize
from companion import rivals
from companion.networks import mlp
from mlpinit_core.lab.networks import parameters
from companion.networks import seeded_mlp
from companion.tasks import split_task

from .measuring import at_best_threads, resident, seconds, with_peak
from .training import stock_loop


def anchored(layers: int, rows: int) -> tuple[float, float]:
    """Seconds for layers of 1000 units, and for one float64 forward pass."""
    model, x = mlp([1000] * (layers + 1)), torch.rand(rows, 1000)
    twin, doubles = copy.deepcopy(model).double().requires_grad_(False), x.double()
    return seconds(lambda: initialize(model, "anchored", x=x), 2), seconds(lambda: twin(doubles), 2)


def data_free(layers: int) -> tuple[str, float, float]:
    """The slowest method that needs no data and no orthogonal matrix; its seconds, and those of `normal_`."""
    model = mlp([1000] * (layers + 1))
    weights = [weight.detach().double() for weight in parameters(model)[::2]]
    names = [name for name, method in METHODS.items() if not method.needs_x and name != "critical"]
    times = {name: seconds(partial(initialize, model, name), 2 if layers <= 10 else 1) for name in names}
    slowest = max(times, key=times.__getitem__)
    return slowest, times[slowest], seconds(lambda: [torch.nn.init.normal_(weight) for weight in weights], 2)


def long_table(rows: int) -> tuple[float, float]:
    """Seconds, and MiB beyond the rows themselves."""
    x, model = torch.rand(rows, 100), mlp([100, 100, 1])
    before = resident()
    took, peak = with_peak(lambda: initialize(model, "anchored", x=x), 5)
    return took, peak - before


def fitted_cost(task: str) -> tuple[int, float, float, float, float]:
    """Inputs; then seconds for `fitted`, 2000 stock steps of Adam, and the two control optimisers."""
    part = split_task(task, 0).train
    widths = [part.x.shape[1], 100, 1]
    return (
        widths[0],
        seconds(lambda: seeded_mlp(widths, "fitted", 0, x=part.x, y=part.y), 3),
        at_best_threads(lambda: stock_loop(mlp(widths), *part, 2000, torch.optim.Adam)),
        seconds(lambda: rivals.levenberg_marquardt(seeded_mlp(widths, "pytorch", 0), part)),
        seconds(lambda: rivals.lbfgs(seeded_mlp(widths, "pytorch", 0), part)),
    )


def fitted_size(rows: int, inputs: int, units: int, outputs: int) -> tuple[float, float, str]:
    """Seconds, peak MiB, and what the report says, on a smooth target."""
    torch.manual_seed(0)
    x, model, reports = torch.rand(rows, inputs), mlp([inputs, units, outputs]), []
    y = (x @ torch.randn(inputs, outputs) * 3 / inputs**0.5).sin() * x[:, :1]
    took, peak = with_peak(lambda: reports.append(initialize(model, "fitted", x=x, y=y)))
    return took, peak, " ".join(reports[0].notes).split("selected, ")[1].split(".")[0]
