"""What a fit's starts share: the model's anatomy, and the rows and their scale.

The anatomy says which layers give the outputs, and which can be refined. Gradients tell both.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import NoReturn

import torch
from torch import Generator, Tensor

from mlpinit_core.internal import GATE, Draft, Inputs, Layer, looks_like_labels, tensors_in, varies

from .failures import find_markers
from .network import Block, Network
from .rows import data_inputs, shuffled_rows
from .running import Pass, Runner

WINSORISED_SHARE = 0.03  # of the targets at either end, which must not set their scale
_NEWTON_TRIALS = 40  # enough halvings to tame an exp after the last layer


@dataclass(frozen=True)
class Anatomy:
    """A row is one of the output layer's: a sequence gives one for each of its steps."""

    rows: int
    heads: dict[str, Tensor]  # for each output layer, the output of each unit; −1 if it has none
    hidden: list[str]  # the other layers that can be refined, in the order they run
    unrefined: dict[str, str]  # the reason for each that cannot
    is_data: dict[str, Tensor]  # for those layers, the columns that no refined layer affects


@dataclass(frozen=True)
class Problem:
    anatomy: Anatomy
    layers: dict[str, Layer]
    base: Network  # no hidden layer is free, and at weights of 0 it gives about the mean target
    targets: Tensor  # its residuals there, with the suspects' extremes clipped
    places: Tensor  # of each row that was given, among those that are fitted; −1 for a marker's
    inputs: Tensor  # of the rows that are fitted: the columns of data that reach any layer

    @classmethod
    def of(cls, draft: Draft, runner: Runner, generator: Generator) -> "Problem":
        sample = draft.sample
        assert sample and sample.y is not None
        anatomy = examine(draft, runner, sample.x, sample.y)
        y = sample.y.double().reshape(anatomy.rows, -1)
        weights = (~find_markers(y).any(1)).double()
        if weights.sum() < 2:
            raise ValueError("Fewer than two rows of y are free of codes such as -9999.")
        if sample.weights is not None:
            weights *= sample.weights[torch.arange(len(y)) * len(sample.x) // len(y)]
        rows, places = shuffled_rows(runner, sample.x, y, weights, generator)
        types = [draft.wiring.calls[name].module.weight.dtype for name in draft.layers]
        dtype = max(types, key=lambda kind: torch.finfo(kind).eps)
        heads = [_head(runner, name, outputs) for name, outputs in anatomy.heads.items()]
        base = Network(runner, rows, [], heads, torch.ones_like(y[0]), dtype)
        inputs = data_inputs(runner, rows, anatomy.is_data)
        suspects = torch.ones_like(rows.y.T, dtype=torch.bool)
        return cls(anatomy, draft.layers, base, rows.y.T, places, inputs).suspecting(suspects)

    def suspecting(self, suspects: Tensor) -> "Problem":
        """Return the problem in which only these targets may be failed runs."""
        base, rows = self.base, self.base.rows
        tame = replace(rows, y=_winsorised(rows.y).where(suspects.T, rows.y))
        heads = [_head(base.runner, *head) for head in self.anatomy.heads.items()]
        base = replace(base, rows=tame, heads=heads, y_scale=torch.ones_like(base.y_scale))
        base, targets = _standardised(base)
        return replace(self, base=replace(base, rows=rows, suspects=suspects), targets=targets)

    def only(self, is_kept: Tensor) -> "Problem":
        """Return the problem of a model that has just these outputs."""
        base, runner = self.base, copy(self.base.runner)
        runner.kept = is_kept
        places = is_kept.cumsum(0) - 1
        heads = [
            replace(head, gain=head.gain * is_kept[head.outputs], outputs=places[head.outputs])
            for head in base.heads
        ]
        rows = replace(base.rows, y=base.rows.y[:, is_kept])
        base = replace(base, runner=runner, rows=rows, heads=heads, y_scale=base.y_scale[is_kept])
        assert base.suspects is not None
        base = replace(base, suspects=base.suspects[is_kept])
        return replace(self, base=base, targets=self.targets[is_kept])

    @property
    def selectable(self) -> list[str]:
        """The hidden layers whose units can be judged one by one."""
        hidden = self.anatomy.hidden
        return [name for name in hidden if self.layers[name].activation not in (None, GATE)]

    def block(self, name: str, x: Tensor) -> Block:
        """Return a layer's block for the rows that reach it. Columns of data get deviation 1.

        Hidden units are scaled only by their activation's range, so a sigmoid fits as a tanh does.
        """
        layer = self.base.runner.layers[name]
        has_bias = layer.bias is not None
        shift = x.mean(0) * has_bias
        size = (x - shift).square_().mean(0).sqrt()
        source = self.layers[name].source
        half_range = (source.high - source.low) / 2 if source and source.bounded else 1.0
        scale = 1 / torch.where(self.anatomy.is_data[name], size, half_range)
        scale = torch.where(varies(x) if has_bias else size > 0, scale, 0)
        ones = x.new_ones(layer.out_features)
        return Block(name, shift, scale, has_bias, gain=ones, offset=0 * ones)


def _winsorised(y: Tensor) -> Tensor:
    """Clip each column's extremes, unless nothing else in it varies."""
    clipped = y.clamp(y.quantile(WINSORISED_SHARE, 0), y.quantile(1 - WINSORISED_SHARE, 0))
    return torch.where(varies(clipped), clipped, y)


def _head(runner: Runner, name: str, outputs: Tensor) -> Block:
    """Return an output layer with only a bias, at which a ReLU and a sigmoid have a slope."""
    layer = runner.layers[name]
    zeros = torch.zeros(layer.in_features, dtype=torch.float64)
    gain = (outputs >= 0).double()
    return Block(name, zeros, zeros, layer.bias is not None, gain, gain / 2, outputs)


def _standardised(network: Network) -> tuple[Network, Tensor]:
    """Centre and scale the output layers, whatever function the model applies after them."""
    zeros = torch.zeros(sum(rows * units for rows, units in network.shapes), dtype=torch.float64)
    jacobian, residuals = network.heads_linearised(zeros)
    length = 1.0
    for _ in range(_NEWTON_TRIALS):
        heads = []
        for head, (_, slopes) in zip(network.heads, jacobian.layers, strict=True):
            move = (slopes * residuals[head.outputs].T).sum(0) / slopes.square().sum(0)
            heads.append(replace(head, offset=head.offset + length * move.nan_to_num()))
        trial = replace(network, heads=heads)
        linearised = trial.heads_linearised(zeros)
        if torch.allclose(linearised[1], residuals, rtol=1e-3, atol=0):
            break
        length /= 2
        if (linearised[1].norm(dim=1) <= residuals.norm(dim=1)).all():
            network, (jacobian, residuals), length = trial, linearised, 1.0

    spread = residuals.square().mean(1).sqrt()
    y_scale = spread.where(varies(network.rows.y) & (spread > 0), 1)
    heads = []
    for head, (_, slopes) in zip(network.heads, jacobian.layers, strict=True):
        gain = y_scale[head.outputs] / slopes.square().mean(0).sqrt()
        heads.append(replace(head, gain=gain.nan_to_num(posinf=0)))
    return replace(network, heads=heads, y_scale=y_scale), residuals / y_scale[:, None]


def check_regression(draft: Draft) -> None:
    """Refuse targets that least squares would fit wrongly."""
    assert draft.sample and draft.sample.y is not None
    y = draft.sample.y
    if draft.loss not in (None, "mse") and looks_like_labels(y):
        _refuse("the loss and y are a classification's")
    results = tensors_in(draft.wiring.output)
    if not _has_shape_of(results, y):
        shapes = " and ".join(str(tuple(result.shape)) for result in results) or "is no tensor"
        kind = "holds class labels of" if looks_like_labels(y) else "has"
        _refuse(f"y {kind} shape {tuple(y.shape)} and the model's output {shapes}")


def _has_shape_of(results: list[Tensor], y: Tensor) -> bool:
    """Whether the results, side by side, are the columns of y."""
    if len(results) == 1:
        return results[0].squeeze().shape == y.squeeze().shape
    has_rows = all(y.shape[:-1] in (result.shape, result.shape[:-1]) for result in results)
    return has_rows and sum(result.numel() for result in results) == y.numel()


def examine(draft: Draft, runner: Runner, x: Inputs, y: Tensor) -> Anatomy:
    """Find the output layers, and those that can be refined. The copy must hold a random start."""
    generator = Generator().manual_seed(0)
    calls = draft.wiring.calls
    once = [name for name in draft.layers if calls[name].count == 1]
    probe = runner.run(x, tracked=once)
    finest = y.numel() if len(probe.results) == 1 else y[..., 0].numel()
    noise = torch.randn(y.numel(), dtype=torch.float64, generator=generator)
    gradients = probe.pull_back(noise.view(finest, -1))
    used = [name for name in once if gradients[name].any()]

    # Of two layers that are summed, the one that reads the inputs themselves is only a shortcut.
    last = [name for name in used[::-1] if draft.layers[name].is_last]
    last.sort(key=lambda name: draft.layers[name].is_first)
    if not last or y.numel() % (rows := len(gradients[last[0]])):
        _refuse_last_layer(draft)
    mixed = _mixed(probe, noise.view(rows, -1), generator)
    heads = _heads(draft, runner.run(x, tracked=[n for n in last if n not in mixed]), rows)
    hidden = [name for name in used if name not in mixed and name not in heads]

    unrefined = dict.fromkeys(draft.layers, "it is called more than once")
    unrefined |= dict.fromkeys(once, "the output does not depend on it")
    unrefined |= dict.fromkeys(used, "its rows are mixed or pooled before the output")
    for name in [*hidden, *heads]:
        del unrefined[name]
    is_data = _data_columns(runner, x, hidden, generator)
    is_data = {name: is_data[name] for name in [*hidden, *heads]}
    return Anatomy(rows, heads, hidden, unrefined, is_data)


def _heads(draft: Draft, probe: Pass, rows: int) -> dict[str, Tensor]:
    """Find the last layers that give each output a unit of its own, whatever follows them."""
    identity = torch.eye(probe.outputs(rows).shape[1], dtype=torch.float64)
    pulls = [probe.pull_back(one.expand(rows, -1)) for one in identity]
    heads = {}
    units_of_output = torch.zeros(len(identity))
    for name in pulls[0]:
        reaches = torch.stack([pull[name].any(0) for pull in pulls])  # [outputs, units]
        if reaches.sum(0).max() == 1 and (units_of_output + reaches.sum(1)).max() == 1:
            heads[name] = torch.where(reaches.any(0), reaches.long().argmax(0), -1)
            units_of_output += reaches.sum(1)
    if not units_of_output.all():
        _refuse_last_layer(draft)
    return heads


def _mixed(probe: Pass, noise: Tensor, generator: Generator) -> set[str]:
    """Return the layers that have a row which reaches another row's output."""
    is_silent = torch.randperm(len(noise), generator=generator) % 2 == 0
    gradients = probe.pull_back(noise * ~is_silent[:, None])
    return {
        name
        for name, gradient in gradients.items()
        if len(gradient) != len(noise) or gradient[is_silent].any()
    }


def _data_columns(
    runner: Runner, x: Inputs, hidden: list[str], generator: Generator
) -> dict[str, Tensor]:
    """Flag each layer's input columns that stay the same when every hidden weight changes."""
    before = runner.run(x).inputs
    weights = [runner.layers[name].weight for name in hidden]
    originals = [weight.clone() for weight in weights]
    for weight in weights:
        weight.mul_(torch.rand(weight.shape, dtype=weight.dtype, generator=generator))
    after = runner.run(x).inputs
    for weight, original in zip(weights, originals, strict=True):
        weight.copy_(original)
    return {name: (rows == after[name]).all(0) & varies(rows) for name, rows in before.items()}


def _refuse_last_layer(draft: Draft) -> NoReturn:
    last = [*draft.wiring.calls][-1]
    if last in draft.skipped:
        _refuse(f"the last layer, {last!r}, is {draft.skipped[last]}")
    _refuse(f"the steps after the last layer, {last!r}, mix its rows or its units")


def _refuse(fault: str) -> NoReturn:
    raise ValueError(f"'fitted' solves a regression, but {fault}. Use 'aligned'.")
