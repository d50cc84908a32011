import copy
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from companion.networks import seeded
from mlpinit_core import METHODS, initialize

ROOT = Path(__file__).parents[1]
OURS = ["hyperplane", "anchored", "critical", "fitted"]
SCALED = [name for name, method in METHODS.items() if method.activations]
every_method = pytest.mark.parametrize("method", METHODS)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def python(*arguments, **variables):
    """Run a new interpreter that can import the project, with these environment variables."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=300
    )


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
