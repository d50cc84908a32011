"""Run the fitted weights as their owner will: in the model's own dtype, with its own dropout.

The fit itself is made on a float64 copy without dropout, and can be far closer than that.

With many inputs for the rows, some explain the rows by chance. A trial fit then holds some rows out
to measure the error, which doubles the time.
"""

import math
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from mlpinit_core.internal import (
    Draft,
    Inputs,
    exact_copy,
    on_failure,
    reseeded,
    tensors_in,
    without_compiling,
    write,
)

from .network import Network

_SAME = 1e-8  # a mean squared difference, over the targets' variance
_SPOILT = 0.01  # likewise


def rehearse(draft: Draft, network: Network, error: Tensor) -> tuple[Tensor, list[str]]:
    """Return the variance that the model adds to each output of the fit, and remarks on it.

    Raise ValueError if rounding spoils the fit.
    """
    copy = exact_copy(draft.model)
    write(draft, copy)
    rows = network.rows
    fitted = network.runner.run(rows.x).outputs(rows.total).detach()
    variance = network.y_scale.square()

    def run(*, training: bool, seed: int) -> Tensor:
        with without_compiling(on_failure), reseeded(seed):
            results = tensors_in(_output(copy.train(training), rows.x, network.dtype))
        return torch.cat([each.detach().cpu().reshape(rows.total, -1) for each in results], 1)

    def differs(*, training: bool, seed: int) -> bool:
        changes = (run(training=training, seed=seed) - outputs).square().mean(0)
        return bool((changes > _SAME * variance).any())

    outputs = run(training=False, seed=0).double()
    added = (outputs - fitted).square().mean(0).nan_to_num(math.inf)
    share = float((added / variance).max())
    if differs(training=False, seed=1):
        return added, [
            "The model draws random numbers even in eval(), as F.dropout does without "
            f"training=self.training. That adds {share:.2g} of the variance to the expected error."
        ]
    if (added > error.maximum(_SPOILT * variance)).any():
        raise ValueError(
            f"Rounding to {network.dtype} would add {share:.2g} of the targets' variance to the "
            "error. Subtract any large offset from x and y, or fit model.double()."
        )
    with suppress(RuntimeError, ValueError):  # in training it may return, or need, something else
        if not differs(training=True, seed=0):
            return added, []
    return added, ["The fit holds in eval() only: training mode computes something else."]


def _output(model: nn.Module, x: Inputs, dtype: torch.dtype) -> Any:
    """Run the model on x in float64 if it casts that itself, and otherwise in its dtype."""
    device = next(model.parameters()).device

    def fed(dtype: torch.dtype) -> Any:
        def own(rows: Tensor) -> Tensor:
            return rows.to(dtype if rows.is_floating_point() else None, copy=True).to(device)

        with torch.enable_grad():
            return x.map(own).feed(model)

    try:
        return fed(torch.float64)
    except (RuntimeError, TypeError):
        return fed(dtype)
