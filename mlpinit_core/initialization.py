"""`initialize`: give each layer to its rule, then write the results to the model at once."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from . import graph, planning
from .activations import activation_name
from .data import read_sample, unit_warning
from .methods import METHODS
from .methods.layer import Draw
from .names import choose
from .tables import Tabular
from .tracing import Tracer, isolated, model_input


@dataclass(frozen=True)
class LayerReport:
    """What one layer got. `norm` is the root mean square length of its units' weight vectors."""

    name: str
    fan_in: int
    fan_out: int
    activation: str | None
    rule: str
    norm: float


@dataclass(frozen=True, repr=False)
class Report(Tabular):
    """The layers that were set, in order; the reason for each module that was skipped; and remarks."""

    method: str
    layers: tuple[LayerReport, ...]
    skipped: dict[str, str]
    notes: tuple[str, ...]

    def _table(self) -> tuple[list[dict[str, object]], list[str]]:
        skipped = [f"Skipped {name}: {reason}." for name, reason in self.skipped.items()]
        return [asdict(layer) for layer in self.layers], [*skipped, *self.notes]


def initialize(
    model: nn.Module,
    method: str = "anchored",
    *,
    x: Any = None,
    y: Any = None,
    activation: Any = None,
    output_activation: Any = None,
    generator: torch.Generator | None = None,
    **options: Any,
) -> Report:
    """Set the `nn.Linear` layers of `model` in place. After any error the model is as it was.

    Args:
        model: Any module. Without `x`, one that is not a Sequential needs `activation`.
        method: A name in `METHODS`.
        x: Training inputs: a tensor, array, DataFrame, list, or DataLoader of `x` or `(x, y)`.
        y: Training targets, for the methods that need them.
        activation: "sigmoid", "tanh" or "relu"; overrides what the hidden layers are found to use.
        output_activation: Says that one of those follows the last layer.
        generator: A CPU generator. By default the weights follow `torch.manual_seed`.
        options: The method's own constants, listed in `METHODS[method].options`.
    """
    recipe = METHODS[choose(method, METHODS, "method")]
    recipe.check(options)
    overrides = activation_name(activation, "activation"), activation_name(output_activation, "output_activation")
    graph.linear_layers(model)
    if x is None and (recipe.needs_x or y is not None):
        raise ValueError(f"{method!r} needs the training inputs here. Pass x=.")
    if x is None and recipe.activations and not activation and not graph.is_sequential(model):
        raise ValueError("Without x, only a Sequential's activations can be told. Pass x= or activation=.")

    with isolated(_seed(generator)) as own:
        sample = None if x is None else read_sample(x, y, own, wants_y=recipe.needs_y)
        targets = sample.y if sample else None
        if recipe.needs_y and targets is None:
            raise ValueError(f"{method!r} needs the training targets. Pass y=.")
        if sample:
            tracer, inputs = Tracer(model), model_input(model, sample.x)
        visits = tracer.run(inputs) if sample else graph.read(model)
        skipped, chosen = planning.untouchable(model, visits), planning.activations(visits, *overrides)
        if len(skipped) == len(visits):
            raise ValueError("No Linear layer can be set: each is frozen, tied or never called. Unfreeze one.")
        if method == "fitted" and targets is not None:
            planning.check_regression(tracer, chosen, skipped, targets)
        layers, draws = planning.plan(recipe, visits, chosen, skipped, targets), dict[str, Draw]()
        modules = {visit.name: visit.module for visit in visits}

        def set_copy(name: str, twin: nn.Linear, rows: Tensor) -> None:
            if name in layers:
                previous = next(reversed(draws.values()), None)
                layer = replace(layers[name], rows=rows, previous=previous)
                draws[name] = recipe.draw(layer, own, options, has_bias=twin.bias is not None)
                for parameter, value in _pairs(twin, draws[name]):
                    parameter.copy_(value)

        if sample:
            tracer.run(inputs, set_copy)
        else:
            for name, layer in layers.items():
                draws[name] = recipe.draw(layer, own, options, has_bias=modules[name].bias is not None)

        notes = [sample.note, unit_warning(inputs)] if sample else []
        notes += [f"Layer {name}: {draw.note}" for name, draw in draws.items() if draw.note]
        rows = [
            LayerReport(
                name,
                layer.fan_in,
                layer.fan_out,
                layer.activation,
                recipe.rule_name(layer),
                float(draws[name].weight.norm()) / layer.fan_out**0.5,
            )
            for name, layer in layers.items()
            if name in draws
        ]
        skipped |= planning.unvisited(model, {*draws, *skipped})
        _write({name: _pairs(modules[name], draw) for name, draw in draws.items()})
    return Report(method, tuple(rows), skipped, tuple(filter(None, notes)))


def _seed(generator: torch.Generator | None) -> int:
    if generator is not None and not (isinstance(generator, torch.Generator) and generator.device.type == "cpu"):
        raise TypeError("generator must be a CPU torch.Generator, such as torch.Generator().manual_seed(0).")
    return int(torch.randint(2**62, (), generator=generator, device="cpu"))


def _pairs(module: nn.Linear, draw: Draw) -> list[tuple[Tensor, Tensor]]:
    return [(module.weight, draw.weight), *([] if module.bias is None else [(module.bias, draw.bias)])]


def _write(layers: dict[str, list[tuple[Tensor, Tensor]]]) -> None:
    """All or nothing, even under Ctrl-C."""
    staged = []
    for name, pairs in layers.items():
        for parameter, value in pairs:
            value = value.to(parameter.dtype)
            if not (value.amax().isfinite() and value.amin().isfinite()):
                raise ValueError(f"Layer {name!r} overflows {parameter.dtype}. Normalise x, or use a wider dtype.")
            staged.append((parameter, value, parameter.clone()))
    try:
        for parameter, value, _ in staged:
            parameter.copy_(value)
    except BaseException:
        for parameter, _, old in staged:
            parameter.copy_(old)
        raise
