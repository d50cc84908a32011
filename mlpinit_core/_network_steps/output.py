"""Step 3: output layers start at the loss's best constant, with weights of the targets' size.

In a regression with no activation or dropout in the way, the weights also move towards a ridge fit,
as far as the trust goes. Otherwise they shrink until the first loss is near the constant's.

No bias gives a best constant if a normalisation follows the layer, if several output layers are
multiplied, if the outputs cannot reach y, or if the loss ignores a shift. The layer then keeps the
usual start. Its bias is 0, or centres the sums before a final activation. A bias that the caller
has set beyond ±1 is taken to be meant, unless it leaves that activation with no slope.
"""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from .._data.columns import standardised
from .._layers.draft import Draft
from .._layers.facts import Layer
from .._model.wiring import trace
from ..aligned import ridge_weights
from ..rules import Draw
from .constant import (
    NO_CONSTANT,
    Constant,
    Objective,
    output_layers,
    read_objective,
    solve_constant,
)

_SMALL_TARGETS = 0.03  # under this size, Adam's usual steps are large beside the weights
_MAX_SHRINKS = 15
_LARGEST_DRAWN = 1  # no usual start draws a larger bias


class OutputLayers:
    """Gives each last layer the usual start, and afterwards solves for those that y can place."""

    def __init__(self, draft: Draft, generator: Generator) -> None:
        assert draft.copy and draft.sample
        self.copy, self.calls, self.generator = draft.copy, draft.wiring.calls, generator
        self.has_y = draft.sample.y is not None
        self.objective = read_objective(draft.loss, draft.wiring, draft.sample)
        self.names = [name for name, layer in draft.layers.items() if layer.is_last]
        placed = [call.name for call in output_layers(self.calls.values())]
        self.solvable = [name for name in self.names if self.objective and name in placed]
        self.has_sines = any(draft.layers[name].sine for name in self.names)
        self.means: dict[str, Tensor] = {}  # of each one's inputs
        self.trusts: dict[str, float] = {}
        self.keeps_bias = False

    def usual(self, layer: Layer, draw: Draw, trust: float) -> Draw:
        """Return the start that it keeps if y cannot say where its outputs should lie."""
        call = layer.call
        self.means[layer.name] = layer.x.mean(0)
        # Regressed weights would magnify dropout's noise, and sines keep Sitzmann's.
        self.trusts[layer.name] = 0 if layer.dropout or layer.sine else trust
        if call.curve and not layer.is_first:  # so that no output starts dead
            draw = Draw(draw.weight, -draw.weight @ layer.x.mean(0))
        if not layer.has_bias or layer.is_first or layer.name in self.solvable:
            return draw
        # A large bias was set on purpose, as to the targets' mean, unless it stops the gradient.
        own = call.module.bias.detach().cpu().double()
        is_meant = own.isfinite() & (own.abs() > _LARGEST_DRAWN)
        if ending := call.activation:
            is_meant &= (ending.active[0] < own) & (own < ending.active[1])
        self.keeps_bias |= bool(is_meant.any())
        return Draw(draw.weight, own.where(is_meant, draw.bias))

    def at_best_constant(self, usual: dict[str, Draw]) -> tuple[dict[str, Draw], str]:
        """Return the layers that were solved for, and what was done."""
        calls = [self.calls[name] for name in self.solvable]
        if not (self.objective and calls):
            return {}, self._why_usual()
        constant = solve_constant(self.copy, calls, self.objective, self.generator)
        if not constant:
            return {}, self._why_usual()

        weights = {name: usual[name].weight for name in self.solvable}
        if constant.is_regression and any(self.trusts[name] for name in weights):
            for name, fitted in self._regressions(self.objective).items():
                weights[name] = weights[name].lerp(fitted, self.trusts[name])
        if self.has_sines:  # Sitzmann's weights suit any targets of about the size of pixels
            sizes = {n: s.where(s.log10().abs() > 1, 1) for n, s in constant.sizes.items()}
            constant = replace(constant, sizes=sizes)
        weights = {name: constant.sizes[name][:, None] * each for name, each in weights.items()}
        if not constant.is_regression:
            weights = self._shrunk(weights, constant)
        return self._centred(weights, constant), _told(self.objective, constant)

    def _centred(self, weights: dict[str, Tensor], constant: Constant) -> dict[str, Draw]:
        return {
            name: Draw(weight, constant.sums[name] - weight @ self.means[name])
            for name, weight in weights.items()
        }

    def _shrunk(self, weights: dict[str, Tensor], constant: Constant) -> dict[str, Tensor]:
        """Shrink the weights until they do little harm, for targets whose size says little."""
        for _ in range(_MAX_SHRINKS):
            for name, draw in self._centred(weights, constant).items():
                self.copy.load(name, draw)
            if not constant.clearly_beats(self.copy.run(constant.objective.x)):
                break
            weights = {name: weight / 3 for name, weight in weights.items()}
        return weights

    @torch.enable_grad()
    def _regressions(self, objective: Objective) -> dict[str, Tensor]:
        """Regress on each layer's inputs what the constant misses, which the loss's slopes show."""
        few = objective.on_few_rows(self.copy, self.generator)
        inputs: dict[str, Tensor] = {}
        found = trace(self.copy, few.x, inputs.__setitem__, record=True)
        sums = [found.outputs[name] for name in self.solvable]
        slopes = torch.autograd.grad(few(found.output), sums, materialize_grads=True)
        return {
            name: ridge_weights(inputs[name], -standardised(slope.reshape(len(inputs[name]), -1)))
            for name, slope in zip(self.solvable, slopes, strict=True)
        }

    def _why_usual(self) -> str:
        if not self.names:
            return "the model's last layer is frozen, tied, or not in layers=."
        if not self.has_y:
            cause = "there is no y"
        elif not self.objective:
            cause = "y does not pair with the outputs and there is no loss="
        else:
            cause = NO_CONSTANT
        kept = " Its large biases were taken to be meant, and stay." if self.keeps_bias else ""
        return f"{cause}, so it has the usual weights.{kept}"


def _told(objective: Objective, constant: Constant) -> str:
    text = f"it starts at the best constant for {objective.title}"
    if not constant.is_regression:
        return f"{text}."
    least, most = map(float, torch.cat([*constant.sizes.values()]).aminmax())
    factors = " to ".join(dict.fromkeys([f"{least:.2g}", f"{most:.2g}"]))
    text += f", and its weights are scaled by {factors} for the targets' size."
    if least < _SMALL_TARGETS:
        text += " Targets this small train better if you standardise them, and pass those as y."
    return text
