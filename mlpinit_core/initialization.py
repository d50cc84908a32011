"""`initialize`, from the call to the written weights.

    1. read    a sample of the rows
    2. trace   a copy of the model, to find its Linear layers and their activations
    3. choose  the layers to set
    4. draw    each layer by the method's rule; three methods then take a step over the network
    5. write   the draws into the model, which nothing has changed until then

This file holds that whole path. What it imports does one step each, with that step's refusals.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch import Generator, nn

from ._data.sample import Sample, read_sample, read_with_any_targets
from ._drawing.calling import call_rule, read_method
from ._drawing.choosing import choose_layers
from ._drawing.draft import Draft
from ._drawing.facts import Layer
from ._drawing.reporting import make_report, remarks
from ._isolation import atomic, draw_seed, isolated, restore_on_failure
from ._losses import Score, checked_loss
from ._model.budget import affordable_rows
from ._model.copying import ModelCopy
from ._model.modules import checked_model, linear_layers
from ._model.wiring import read_wiring, trace
from .methods import Method
from .report import Report
from .rules import Draw, Rule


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
    chosen = read_method(method, options)
    choices = {"layers": layers, "activation": activation, "output_activation": output_activation}
    with isolated(draw_seed(generator)) as generator:  # on the CPU, seeded, without gradients
        draft = begin_draft(model, chosen, x, y, generator, loss, **choices)
        draw_layers(draft, chosen, generator, options)
        if chosen.network_step:  # as "aligned" has, in `_steps/aligned.py`
            chosen.network_step(draft, generator, **options)
        report = make_report(draft, chosen)
        write(draft, draft.model)
    return report


def begin_draft(
    model: nn.Module,
    method: Method,
    x: Any,
    y: Any,
    generator: Generator,
    loss: str | Score | None = None,
    weights: Any = None,
    **choices: Any,
) -> Draft:
    """Steps 1 to 3: read the rows, trace the model, and choose its layers. Nothing is drawn yet.

    `weights` are those of the rows, which only `mlpinit_lab.fit` has.
    """
    model, loss = checked_model(model), checked_loss(loss)
    sample = _read_rows(model, method, x, y, weights, generator)
    if sample:
        copy = ModelCopy(model)
        wiring = trace(copy, sample.x)
    else:
        copy, wiring = None, read_wiring(model)
    layers, skipped = choose_layers(model, wiring, sample, method, **choices)
    return Draft(model, sample, copy, wiring, loss, layers, skipped)


def draw_layers(
    draft: Draft, method: Method, generator: Generator, options: Mapping[str, Any]
) -> None:
    """Step 4: fill `draft.draws` with a weight and a bias for each layer, by the method's rules."""

    def by_rule(layer: Layer) -> Draw:
        draw = call_rule(method, layer, generator, options)
        draft.notes += [f"Layer {layer.name}: {note}" for note in remarks(method, layer, draw)]
        return draw

    draft.draw_each(by_rule)


def write(draft: Draft, model: nn.Module) -> None:
    """Step 5: copy the draft's values into the model. After an error or Ctrl-C, none stays."""
    layers = linear_layers(model)
    changes = [(name, attrgetter(name)(model), value) for name, value in draft.buffers.items()]
    for name, draw in draft.draws.items():
        changes.append((name, layers[name].weight, draw.weight))
        if layers[name].bias is not None:
            changes.append((name, layers[name].bias, draw.bias))

    for name, tensor, value in changes:
        value = value.to(tensor.dtype)
        if not (value.amax().isfinite() and value.amin().isfinite()):
            raise ValueError(
                f"Layer {name!r} overflows {tensor.dtype}. Normalise x and y, or use a wider dtype."
            )
        restore_on_failure(tensor)
        tensor.detach().copy_(value)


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
