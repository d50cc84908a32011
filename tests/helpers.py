import copy
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from torch import nn

from companion.networks import seeded
from mlpinit_core import METHODS, initialize
from mlpinit_lab.devices import pick_device

ROOT = Path(__file__).parents[1]
OURS = ["hyperplane", "anchored", "aligned", "critical", "fitted"]
SCALED = [name for name, method in METHODS.items() if method.activations]
every_method = pytest.mark.parametrize("method", METHODS)
large_in_memory = pytest.mark.xdist_group("large")  # so that no two of them run at once
needs_gpu = pytest.mark.skipif(pick_device(None).type != "cuda", reason="needs a GPU that works")


def search_path(*folders):
    """Put these before any packages that come by PYTHONPATH."""
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get("PYTHONPATH")]))


def python(*arguments, **variables):
    """Run a new interpreter that can import the project, with these environment variables."""
    environment = os.environ | {"PYTHONPATH": search_path(ROOT)} | variables
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=300
    )


def cut_short(folder, share):
    """Keep only this share of each file, as a full disk or a killed process might."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    for path in files:
        os.truncate(path, int(share * path.stat().st_size))


def rows(count=60, columns=3, seed=0, dtype=torch.float64):
    x = torch.rand(count, columns, generator=seeded(seed), dtype=torch.float64)
    return x.to(dtype), (3 * x.sum(1, keepdim=True)).sin().to(dtype)


def init(model, method, x=None, y=None, seed=0, **options):
    initialize(model, method, x=x, y=y, generator=seeded(seed), **options)
    return model


def flat(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def refused(model, method, match, **arguments):
    """The call is refused, and the model is bit for bit as it was."""
    before = copy.deepcopy(model.state_dict())
    with pytest.raises((ValueError, TypeError), match=match):
        initialize(model, method, **arguments)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def stock_loop(model, x, y, steps, optimizer="rmsprop", lr=0.01, zero_grad=True, cosine=False):
    optimizer = {"rmsprop": torch.optim.RMSprop, "adam": torch.optim.Adam}[optimizer](
        model.parameters(), lr=lr
    )
    if cosine:
        schedulers = torch.optim.lr_scheduler
        warm = steps // 20
        phases = [
            schedulers.LinearLR(optimizer, 1 / warm, total_iters=warm - 1),
            schedulers.CosineAnnealingLR(optimizer, steps - warm),
        ]
        schedule = schedulers.SequentialLR(optimizer, phases, [warm])
    losses = []
    for _ in range(steps):
        if zero_grad:
            optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        if cosine:
            schedule.step()
        losses.append(loss.detach())
    return torch.stack(losses)


class HeadFirst(nn.Module):
    """Declares its layers in the opposite order to the one they run in."""

    def __init__(self, activation=torch.sigmoid):
        super().__init__()
        self.head = nn.Linear(8, 1)
        self.body = nn.Linear(3, 8)
        self.activation = activation

    def forward(self, x):
        return self.head(self.activation(self.body(x)))


class Apply(nn.Module):
    """A function as a step of a Sequential."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, t):
        return self.function(t)


class Residual(nn.Sequential):
    def forward(self, h):
        return h + super().forward(h)


class Gated(nn.Module):
    def __init__(self, fan_in, fan_out):
        super().__init__()
        self.a = nn.Linear(fan_in, fan_out)
        self.b = nn.Linear(fan_in, fan_out)

    def forward(self, x):
        return nn.functional.silu(self.a(x)) * self.b(x)


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = stack(4, 16, 1, nn.Tanh)

    def forward(self, state, action):
        return self.net(torch.cat([state, action], 1))


def stack(*widths_then_activation):
    """Linear layers of these widths, as PyTorch builds them, with the activation between them."""
    *widths, activation = widths_then_activation
    steps = [step for n, m in pairwise(widths) for step in (nn.Linear(n, m), activation())]
    return nn.Sequential(*steps[:-1])


def normal_rows(count=400):
    x = torch.randn(count, 4, generator=seeded(0))
    return x, x[:, 0].sin() * x[:, 1] + x[:, 2].tanh()


def rms(t):
    return float(t.detach().square().mean().sqrt())
