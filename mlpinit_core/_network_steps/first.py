"""Step 1: the first layer faces the target, as far as the probe is trusted.

It is the first layer that has an activation and is being set, so embeddings or frozen layers may
come before it, and each branch of a model has its own. With dropout anywhere, unbounded units get a
steepness of at most 1, since dropout's noise grows with them.
"""

import math

import torch
from torch import Generator, Tensor
from torch.nn.functional import normalize, one_hot

from .. import aligned, rules
from .._data.columns import Standardiser, distinct_rows, standardised
from .._layers.facts import Layer
from .._text import listed
from ..rules import Draw

_ROWS = 600
_MAX_OUTPUTS = 10  # principal components of the targets
_MAX_UNITS = 256  # selection finds no more in so few rows
_NEAR_COPY = 1e-5  # selection's penalty, for features of length 1
_NAMED_SHARE = 0.95  # of the squared gradient
_KEPT = "so it kept the usual start."


def standardiser(layer: Layer) -> Standardiser:
    """Return one for the layer's rows, with the limit that `anchored` puts on a column's scale."""
    own = Standardiser.of(layer.x)
    limit = layer.max_boost * own.scale[own.scale > 0].nanmedian()
    return Standardiser(own.mean, own.scale.fmin(limit))


def face_target(
    layer: Layer, usual: Draw, steepness: float | None, generator: Generator
) -> tuple[Draw, float, str]:
    """Return the layer's values, the trust that later layers inherit, and what was done."""
    columns = standardiser(layer)
    activation = layer.activation
    assert activation
    # A rectifier bends once however steep it is, so it gets half.
    deviation = activation.deviation if activation.bounded else activation.deviation / 2
    if layer.targets is None:
        if not steepness:
            return usual, 0, f"there is no y and no steepness=, {_KEPT}"
        drawn = rules.anchored(columns(layer.x), layer.units, generator, deviation, max_boost=1)
        note = f"with no y, its units face at random, with a steepness of {steepness:g}."
        return Draw(*columns.absorbed(*drawn)).times(steepness), 0, note

    if not (rows := _paired_rows(layer, generator)):
        return usual, 0, f"too few of its rows pair with targets that vary, {_KEPT}"
    x, y = columns(rows[0]), rows[1]
    y = y @ torch.linalg.svd(y, full_matrices=False).Vh[:_MAX_OUTPUTS].T
    # Gradients lie in the rows' span, so wide rows need no matrix of inputs by inputs.
    axes = torch.linalg.qr(x.T).Q if layer.inputs > len(x) else torch.eye(layer.inputs).to(x)
    x = x @ axes
    found = aligned.probe(x, y)
    count = min(round(found.trust * layer.units), _MAX_UNITS)
    if not count:
        return usual, 0, f"it found little or nothing in the target beyond a straight line, {_KEPT}"

    # Steep rectifiers give large outputs, and dropout's noise grows with them.
    limit = 1 if layer.dropout and not activation.bounded else math.inf
    steepness = steepness or min(found.steepness, limit)
    weight, bias = aligned.candidates(x, found, axes, generator).times(steepness * deviation)
    features = activation.function(x @ weight.T + bias).nan_to_num(0, 0, 0)
    features = normalize(features - features.mean(0), dim=0)
    chosen = aligned.forward_selection(features, y, count, _NEAR_COPY)
    usual.weight[:count], usual.bias[:count] = columns.absorbed(
        weight[chosen] @ axes.T, bias[chosen]
    )
    note = (
        f"{count} of its {layer.units} units were aligned with the target, at a steepness of "
        f"{steepness:.2g}, where 1 is usual. {_inputs_that_matter(found, axes)}"
    )
    return usual, found.trust, note


def _paired_rows(layer: Layer, generator: Generator) -> tuple[Tensor, Tensor] | None:
    """Return distinct rows in random order, and their standardised targets, or None if few."""
    if not layer.has_y:
        return None
    picked = torch.randperm(len(layer.x), generator=generator)[:_ROWS]
    x, y = layer.x[picked], layer.y[picked]
    distinct = distinct_rows([x, y])[0].sort().values  # a held-out copy would be no test
    x, y = x[distinct], standardised(_as_numbers(y[distinct], layer.outputs))
    return (x, y) if len(x) >= aligned.MIN_ROWS and y.any() and (x != x[0]).any() else None


def _as_numbers(y: Tensor, outputs: int) -> Tensor:
    """Turn a column of class labels into one-hot rows, if the model has an output for each."""
    classes, labels = y.unique(return_inverse=True)
    if y.shape[1] > 1 or len(classes) > outputs or (classes != classes.round()).any():
        return y
    are_positions = classes[0] >= 0 and classes[-1] < outputs
    return one_hot((y.long() if are_positions else labels)[:, 0], outputs).double()


def _inputs_that_matter(found: aligned.Probe, axes: Tensor) -> str:
    shares, order = aligned.relevance(found, axes).sort(descending=True)
    count = 1 + int((shares.cumsum(0) < _NAMED_SHARE).sum())
    named = [f"{order[place]} ({shares[place]:.0%})" for place in range(count)]
    return f"The layer's inputs that matter most, counting from 0, are {listed(named)}."
