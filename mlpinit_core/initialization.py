"""`initialize`, from the call to the written weights, in five steps.

1. Read. `x` and `y` become a float64 `Sample` of as many rows as the model can afford to run on.
2. Trace. A copy of the model runs on them, with its torch calls intercepted. That shows its
   `Wiring`: the Linear layers in the order they run, and after each its activation, which is known
   by the values that it gives. With no `x`, the model is read and not run.
3. Choose. Frozen, tied and unchosen layers are dropped. Each of the rest becomes a `Layer`, which
   holds the facts that a rule may ask for, such as `units`, `activation`, and its input rows `x`.
4. Draw. A `Method` has a *rule*, such as `rules.anchored`: a plain function that names such facts
   as its parameters, and returns a weight and a bias. It is called once for each layer. Three
   methods then take a *network step*, which may replace those draws.
5. Write. The draws are copied into the model, which nothing has changed until then.

One `Draft` carries all of that from step to step. The imported functions do the detail of one step
each, and raise its errors. They need not be read to follow the path.
"""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

import torch
from torch import Generator, nn

from ._isolation import atomic, draw_seed, isolated, restore_on_failure
from ._layers.calling import arguments_for, checked_draw, guarded, read_method
from ._layers.choosing import choose_layers
from ._layers.draft import Draft
from ._layers.facts import Layer
from ._layers.reading import read_rows
from ._layers.reporting import make_report, remarks
from ._losses import Score, checked_loss
from ._model.copying import ModelCopy
from ._model.modules import checked_model, linear_layers
from ._model.wiring import read_wiring, trace
from .methods import Method
from .report import Report
from .rules import Draw, Rule


@atomic  # after an error or Ctrl-C, it undoes whatever was written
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
    chosen = read_method(method, options)  # from the table in `methods.py`, or made for your rule
    with isolated(draw_seed(generator)) as seeded:  # on the CPU, and without gradients
        draft = begin_draft(
            model, chosen, x, y, seeded, loss, layers, activation, output_activation
        )
        draw_layers(draft, chosen, seeded, options)
        if chosen.network_step:  # the default's is `align_network`, in `_network_steps/aligned.py`
            chosen.network_step(draft, seeded, **options)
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
    layers: Any = None,
    activation: Any = None,
    output_activation: Any = None,
    row_weights: Any = None,  # which only `mlpinit_lab.fit` has
) -> Draft:
    """Steps 1 to 3: read the rows, trace the model, and choose its layers. Nothing is drawn yet."""
    model, loss = checked_model(model), checked_loss(loss)
    sample = read_rows(model, method, x, y, row_weights, generator)
    if sample:
        copy = ModelCopy(model)
        wiring = trace(copy, sample.x)
    else:
        copy, wiring = None, read_wiring(model)
    to_set, skipped = choose_layers(
        model, wiring, sample, method, layers, activation, output_activation
    )
    return Draft(model, sample, copy, wiring, loss, to_set, skipped)


def draw_layers(
    draft: Draft, method: Method, generator: Generator, options: Mapping[str, Any]
) -> None:
    """Step 4: fill `draft.draws` with a weight and a bias for each layer, by the method's rules.

    The copy runs once more. Each layer is drawn just before it runs, and the copy takes that draw
    at once. So a layer's `x` are the rows that reach it through the layers drawn before it.
    """

    def by_rule(layer: Layer) -> Draw:
        rule = method.rule if layer.activation else (method.output_rule or method.rule)
        arguments = arguments_for(rule, layer, generator, options)  # those that it names
        if method.is_callers:
            rule = guarded(rule, layer, generator)  # it may be careless of dtypes and seeds
        draw = checked_draw(rule(**arguments), layer, method.name)
        draft.notes += [f"Layer {layer.name}: {note}" for note in remarks(method, layer, draw)]
        return draw

    draft.draw_each(by_rule)


def write(draft: Draft, model: nn.Module) -> None:
    """Step 5: copy the draft's values into the model."""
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
        restore_on_failure(tensor)  # keeps its old value, for `atomic` to put back
        tensor.detach().copy_(value)
