"""What `aligned` costs, and how it does on a sine network."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import torch
from matplotlib.cbook import get_sample_data
from PIL import Image
from sklearn.datasets import load_sample_image
from torch import Tensor, nn

from companion.networks import ORDINARY, mlp, seeded
from mlpinit_core import initialize
from mlpinit_lab.comparison.stats import mean
from mlpinit_lab.sweeps import sweep

from .markdown import heading, row
from .measuring import in_new_process, seconds, seconds_and_peak_mib
from .trainers import stock_loop

SEEDS = range(3)
#: Rows, inputs, outputs, and the network by its units.
SIZES = [
    *[(600, 8, 1, units) for units in ORDINARY],
    (1_000_000, 8, 1, "gelu"),
    (600, 5000, 1, "gelu"),
    (600, 8, 200, "gelu"),
]
TIMED_STEPS = 300
IMAGES = ("grace_hopper.jpg", "china.jpg", "flower.jpg")
IMAGE_SIDE = 48
IMAGE_STEPS = 400
IMAGE_RATES = (1e-4, 1e-3)  # the first is Sitzmann's


def cost_table() -> Iterator[str]:
    columns = ["Rows", "Inputs", "Outputs", "Network", "Seconds", "Peak MiB", "In steps of Adam"]
    yield heading("`aligned` on one thread", *columns)
    for rows, inputs, outputs, units in SIZES:
        took, peak, step = in_new_process(_cost, rows, inputs, outputs, units)
        steps = f"{took / step:,.0f}" if rows == 600 else ""
        yield row(f"{rows:,}", f"{inputs:,}", outputs, units, f"{took:.1f}", f"{peak:,.0f}", steps)


def _cost(rows: int, inputs: int, outputs: int, units: str) -> tuple[float, float, float]:
    """Measure one call, on inputs that mix four causes, so that every stage has work to do."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    causes = torch.rand(rows, 4)
    x = causes @ torch.randn(4, inputs)
    y = (2 * causes @ torch.randn(4, outputs)).sin()
    model = mlp([inputs, *ORDINARY[units], outputs], units)
    took, peak = seconds_and_peak_mib(partial(initialize, model, "aligned", x=x, y=y))
    train = partial(stock_loop, model, x[:600], y[:600], TIMED_STEPS, torch.optim.Adam)
    train()  # the first optimizer imports much
    return took, peak, seconds(train) / TIMED_STEPS


def image_table() -> Iterator[str]:
    columns = ["Image", "`siren`", "`aligned`", "The gain"]
    yield heading("A sine network on held-out pixels, in dB", *columns)
    for image in IMAGES:
        jobs = list(product([image], ["siren", "aligned"], SEEDS))
        theirs, ours = np.reshape(sweep(_decibels, jobs), (2, -1))
        yield row(image, f"{theirs.mean():.1f}", f"{ours.mean():.1f}", mean(ours - theirs))


class Sine(nn.Module):
    def forward(self, t: Tensor) -> Tensor:
        return torch.sin(30 * t)


def _decibels(image: str, method: str, seed: int) -> float:
    """Return the peak signal-to-noise ratio on the test pixels, at the validation pixels' rate."""
    x = torch.cartesian_prod(*[torch.linspace(-1, 1, IMAGE_SIDE)] * 2)
    y = _grey(image)
    order = torch.randperm(len(x), generator=seeded(seed))
    train, *held_out = order.tensor_split([6 * len(x) // 10, 7 * len(x) // 10])
    errors = []
    for rate in IMAGE_RATES:
        steps = mlp([2, 64, 64, 64, 1])
        model = nn.Sequential(*(each if isinstance(each, nn.Linear) else Sine() for each in steps))
        initialize(model, method, x=x[train], y=y[train], generator=seeded(seed))
        stock_loop(model, x[train], y[train], IMAGE_STEPS, partial(torch.optim.Adam, lr=rate))
        errors.append([(model(x[part]) - y[part]).square().mean().item() for part in held_out])
    return 10 * np.log10(2**2 / min(errors)[1])


def _grey(name: str) -> Tensor:
    """Return a column of pixels from −1 to 1."""
    is_matplotlibs = name == IMAGES[0]
    image = (
        Image.open(str(get_sample_data(name, asfileobj=False)))
        if is_matplotlibs
        else Image.fromarray(load_sample_image(name))
    )
    pixels = np.array(image.convert("L").resize((IMAGE_SIDE, IMAGE_SIDE)))
    return torch.tensor(pixels).reshape(-1, 1) / 127.5 - 1
