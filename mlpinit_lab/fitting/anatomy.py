"""Which layers give the model's outputs, and which can be refined: both told from gradients."""

from dataclasses import dataclass
from typing import NoReturn

import torch
from torch import Generator, Tensor

from mlpinit_core.internal import Draft, Inputs, looks_like_labels, tensors_in, varies

from .running import Pass, Runner


@dataclass(frozen=True)
class Anatomy:
    """A row is one of the output layer's: a sequence gives one for each of its steps."""

    rows: int
    heads: dict[str, Tensor]  # for each output layer, the output of each unit; −1 if it has none
    hidden: list[str]  # the other layers that can be refined, in the order they run
    unrefined: dict[str, str]  # the reason for each that cannot
    is_data: dict[
        str, Tensor
    ]  # for each of those layers, the columns that no refined layer affects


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
