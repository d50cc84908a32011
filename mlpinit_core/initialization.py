"""`initialize`: read the rows, trace the model, choose its layers, draw them, and write them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Generator, Tensor, nn

from ._data.sample import Sample, read_sample, read_with_any_targets
from ._model.budget import affordable_rows
from ._model.calling import Method
from ._model.copying import ModelCopy
from ._model.layers import checked_model, chosen_layers, is_sequential
from ._model.losses import Score, checked_loss
from ._model.planning import Plan, layers_to_set
from ._model.wiring import read_wiring, trace
from ._model.writing import load, write
from ._names import choose
from ._random import draw_seed, isolated
from ._undoing import atomic
from .activations import read_activation
from .methods import METHODS
from .report import Report, make_report
from .rules import Rule


@atomic
def initialize(
    model: nn.Module,
    method: str | Rule = "aligned",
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
        method: A name in `METHODS`, or a rule of your own: a function that names what it needs
            among `inputs`, `units`, `x`, `y`, `generator` and more, and returns a weight and a
            bias. It sets each layer that has an activation, and the others get PyTorch's default.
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
    report, _ = apply_method(
        model,
        Method.of(method) if callable(method) else METHODS[choose(method, METHODS, "method")],
        x,
        y,
        generator,
        options,
        loss=loss,
        activation=activation,
        output_activation=output_activation,
        layers=layers,
    )
    return report


def apply_method(
    model: nn.Module,
    method: Method,
    x: Any,
    y: Any,
    generator: Generator | None,
    options: Mapping[str, Any],
    *,
    loss: str | Score | None = None,
    activation: Any = None,
    output_activation: Any = None,
    layers: Any = None,
    weights: Any = None,
) -> tuple[Report, Any]:
    """Do the work of `initialize`. Return its report, and whatever the method's step returns.

    `weights` are those of the rows, as `fit` takes them.
    """
    method.check(options)
    checked_loss(loss)
    model = checked_model(model)
    chosen = chosen_layers(model, layers)
    with isolated(draw_seed(generator)) as own:
        hidden = read_activation(activation, "activation")
        last = read_activation(output_activation, "output_activation")
        if (
            x is None
            and method.activations
            and not (method.needs_x or hidden or is_sequential(model))
        ):
            raise ValueError(
                "Without x, only a Sequential's activations can be told. Pass x= or activation=."
            )
        sample = _read_rows(model, method, x, y, weights, own)
        copy = ModelCopy(model) if sample else None
        wiring = trace(copy, sample.x) if copy and sample else read_wiring(model)
        to_set, skipped = layers_to_set(model, wiring, sample, method, chosen, hidden, last)
        plan = Plan(model, sample, copy, wiring, loss, to_set, skipped)

        _draw_layers(plan, method, own, options)
        result = method.finish(plan, own, options)
        report = make_report(plan, method)
        write(model, plan.draws, plan.buffers)
    return report, result


def _read_rows(
    model: nn.Module, method: Method, x: Any, y: Any, weights: Any, generator: Generator
) -> Sample | None:
    """Return a sample of the rows, or None if there is no `x` and the method can do without."""
    if x is None:
        if method.needs_x or y is not None:
            raise ValueError(f"{method.name!r} needs the training inputs here. Pass x=.")
        return None
    limit = partial(affordable_rows, model)
    if method.reads_y:
        return read_with_any_targets(model, x, y, generator, limit)
    wants_y = method.needs_y
    sample = read_sample(model, x, y, generator, wants_y=wants_y, limit=limit, weights=weights)
    if wants_y and sample.y is None:
        raise ValueError(f"{method.name!r} needs the training targets. Pass y=.")
    return sample


def _draw_layers(
    plan: Plan, method: Method, generator: Generator, options: Mapping[str, Any]
) -> None:
    """Draw each layer in turn, for the rows that reach it through the layers drawn before."""

    def draw(name: str, rows: Tensor | None = None) -> None:
        if name not in plan.layers:
            return
        layer = replace(plan.layers[name], rows=rows)
        plan.draws[name] = method.draw(layer, generator, options)
        plan.notes += [f"Layer {name}: {note}" for note in method.remarks(layer, plan.draws[name])]
        if plan.copy:
            load(plan.copy.layers[name], plan.draws[name])

    if plan.copy and plan.sample:
        trace(plan.copy, plan.sample.x, observer=draw)  # which it calls just before each layer runs
    else:
        for name in plan.layers:
            draw(name)
