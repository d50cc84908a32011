"""Step 3: output layers start at the loss's best constant, with weights of the targets' size."""

import torch
from torch import Generator, Tensor

from ..._data.columns import standardised
from ..._model.outputs import Constant, Objective, output_layers, read_objective, solve_constant
from ..._model.planning import Plan
from ..._model.tracing import trace
from ...best_constant import ridge_weights
from ..layer import Draw, Layer

_SMALL_TARGETS = 0.03  # under this size, Adam's usual steps are large beside the weights
_LARGEST_DRAWN = 1  # no usual start draws a larger bias


class OutputLayers:
    """Gives each last layer the usual start, and afterwards solves for those that y can place."""

    def __init__(self, plan: Plan, generator: Generator) -> None:
        wiring = plan.wiring
        assert wiring.twin and wiring.sample
        self.twin, self.visits, self.generator = wiring.twin, wiring.trace.visits, generator
        self.has_y = wiring.sample.y is not None
        self.objective = read_objective(plan.overrides.loss, wiring.trace, wiring.sample)
        self.names = [name for name, layer in plan.layers.items() if layer.is_last]
        placed = [visit.name for visit in output_layers(self.visits.values())]
        self.solved = [name for name in self.names if self.objective and name in placed]
        self.means: dict[str, Tensor] = {}  # of each one's inputs
        self.trusts: dict[str, float] = {}
        self.keeps_bias = False

    def usual(self, layer: Layer, draw: Draw, trust: float) -> Draw:
        """Return the start that it keeps if y cannot say where its outputs should lie."""
        visit = self.visits[layer.name]
        self.means[layer.name] = layer.x.mean(0)
        # Regressed weights would magnify dropout's noise, and sines keep Sitzmann's.
        self.trusts[layer.name] = 0 if layer.has_dropout or layer.has_sines else trust
        if visit.curve and not layer.is_first:  # so that no output starts dead
            draw = Draw(draw.weight, -draw.weight @ layer.x.mean(0))
        if not layer.has_bias or layer.is_first or layer.name in self.solved:
            return draw
        # A large bias was set on purpose, as to the targets' mean, unless it stops the gradient.
        own = visit.module.bias.detach().cpu().double()
        is_meant = own.isfinite() & (own.abs() > _LARGEST_DRAWN)
        if ending := visit.activation:
            is_meant &= (ending.active[0] < own) & (own < ending.active[1])
        self.keeps_bias |= bool(is_meant.any())
        return Draw(draw.weight, own.where(is_meant, draw.bias))

    def at_best_constant(self, usual: dict[str, Draw]) -> tuple[dict[str, Draw], str]:
        """Return the layers that were solved for, and what was done."""
        visits = [self.visits[name] for name in self.solved]
        if not (self.objective and visits):
            return {}, self._why_usual()
        constant = solve_constant(self.twin, visits, self.objective, self.generator)
        if not constant:
            return {}, self._why_usual()

        weights = {name: usual[name].weight for name in self.solved}
        if constant.is_regression and any(self.trusts[name] for name in weights):
            for name, fitted in self._regressions(self.objective).items():
                weights[name] = weights[name].lerp(fitted, self.trusts[name])
        draws = {}
        for name, weight in weights.items():
            weight = constant.sizes[name][:, None] * weight
            draws[name] = Draw(weight, constant.sums[name] - weight @ self.means[name])
        return draws, _told(self.objective, constant)

    @torch.enable_grad()
    def _regressions(self, objective: Objective) -> dict[str, Tensor]:
        """Regress on each layer's inputs what the constant misses, which the loss's slopes show."""
        few = objective.on_few_rows(self.twin, self.generator)
        inputs: dict[str, Tensor] = {}
        found = trace(self.twin, few.x, inputs.__setitem__, record=True)
        sums = [found.outputs[name] for name in self.solved]
        slopes = torch.autograd.grad(few(found.output), sums, materialize_grads=True)
        return {
            name: ridge_weights(inputs[name], -standardised(slope.reshape(len(inputs[name]), -1)))
            for name, slope in zip(self.solved, slopes, strict=True)
        }

    def _why_usual(self) -> str:
        if not self.names:
            return "the model's last layer is frozen, tied, or not in layers=."
        if not self.has_y:
            cause = "there is no y"
        elif not self.objective:
            cause = "y does not pair with the outputs and there is no loss="
        else:
            cause = "no bias of its own sets where the outputs lie"
        kept = " Its large biases were taken to be meant, and stay." if self.keeps_bias else ""
        return f"{cause}, so it has the usual weights.{kept}"


def _told(objective: Objective, constant: Constant) -> str:
    sizes = torch.cat([*constant.sizes.values()])
    size = float(sizes.median())
    text = f"it starts at the best constant for {objective.title}"
    if (sizes == 1).all():
        return f"{text}."
    text += f", with weights for targets of size {size:.2g}."
    if size < _SMALL_TARGETS:
        text += " Targets this small train better if you standardise them, and pass those as y."
    return text
