"""`initialize`: read, trace, plan, draw, finish, write."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from ._losses import Score, checked_loss
from ._model.drawing import draw_layers
from ._model.layers import checked_model, chosen_layers
from ._model.planning import Overrides, Wiring, make_plan
from ._model.reading import read_for_method
from ._model.writing import write
from ._names import choose
from ._random import draw_seed, isolated
from ._undoing import atomic
from .activations import read_activation
from .registry import METHODS
from .report import Report, make_report


@atomic
def initialize(
    model: nn.Module,
    method: str = "aligned",
    *,
    x: Any = None,
    y: Any = None,
    loss: str | Score | None = None,
    activation: Any = None,
    output_activation: Any = None,
    generator: torch.Generator | None = None,
    layers: str | nn.Module | Iterable[str | nn.Module] | None = None,
    **options: Any,
) -> Report:
    """Set the `nn.Linear` layers of `model` in place. After any error the model is as it was.

    The plain call, ``initialize(model, x=x, y=y)``, runs the method "aligned". The first layer
    faces the target, later layers pass the signal on, and the output layer starts at the constant
    with the least loss.

    Args:
        model: Any module. Without `x`, one that is not a Sequential needs `activation`.
        method: A name in `METHODS`.
        x: Training inputs: a tensor, array, DataFrame or list; a tuple or dict of those, for a
            model of several arguments; or a DataLoader of `x` or `(x, y)`.
        y: Training targets, as the loss will see them. Only some methods use them.
        loss: The training loss, as `compare` takes it. Only "aligned" uses it, and by default
            guesses it from `y`.
        activation: A name, module or function; overrides what the hidden layers are found to use.
        output_activation: Says that such a function follows the last layer.
        generator: A CPU generator. By default the weights follow `torch.manual_seed`.
        layers: The names, glob patterns or modules to set; by default all.
        options: The method's own constants, listed in `METHODS[method].options`.

    Returns:
        A `Report` of what each layer got, and of what was skipped.

    >>> import torch
    >>> from torch import nn
    >>> from mlpinit_core import initialize
    >>> model = nn.Sequential(nn.Linear(2, 32), nn.GELU(), nn.Linear(32, 1))
    >>> x = torch.rand(200, 2)
    >>> y = 1000 + x.prod(1)
    >>> report = initialize(model, x=x, y=y)
    >>> [layer.activation for layer in report.layers], round(model(x).mean().item())
    (['gelu', None], 1000)
    """
    spec = METHODS[choose(method, METHODS, "method")]
    spec.check(options)
    model = checked_model(model)
    chosen = chosen_layers(model, layers)
    with isolated(draw_seed(generator)) as own:
        overrides = Overrides(
            read_activation(activation, "activation"),
            read_activation(output_activation, "output_activation"),
            checked_loss(loss),
        )
        sample = read_for_method(model, spec, x, y, overrides, own)
        wiring = Wiring.of(model, sample)
        plan = make_plan(wiring, spec, chosen, overrides)
        start = draw_layers(plan, spec, own, options)
        start = spec.finish(plan, start, own, options)
        report = make_report(plan, spec, start)
        write(model, start)
    return report
