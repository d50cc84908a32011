"""Run a copy of the model many times, and see what enters and leaves its Linear layers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mlpinit_core.internal import Draw, Inputs, ModelCopy, Observer, Tracer, tensors_in


@dataclass
class Pass:
    """One forward pass: what entered each layer, the tracked layers' sums, and the results."""

    inputs: dict[str, Tensor]
    sums: dict[str, Tensor]
    results: list[Tensor]
    kept: Tensor | slice

    def outputs(self, rows: int) -> Tensor:
        """Return all of the model's results side by side, or the columns that are kept."""
        with torch.enable_grad():
            return torch.cat([each.reshape(rows, -1) for each in self.results], 1)[:, self.kept]

    def pull_back(self, cotangent: Tensor) -> dict[str, Tensor]:
        """Return the gradient of Σ cotangent·outputs at each tracked layer's sums."""
        outputs = self.outputs(len(cotangent))
        sums = [*self.sums.values()]
        if sums and outputs.requires_grad:
            gradients = torch.autograd.grad(
                outputs, sums, cotangent, retain_graph=True, materialize_grads=True
            )
        else:
            gradients = tuple(map(torch.zeros_like, sums))
        return dict(zip(self.sums, map(_as_rows, gradients), strict=True))


class Runner:
    """A float64 copy of a model, in eval mode."""

    def __init__(self, model: nn.Module, x: Inputs, draws: Mapping[str, Draw]) -> None:
        self.copy = ModelCopy(model)
        self.copy.module.eval()
        self.layers = self.copy.layers
        self.kept: Tensor | slice = slice(None)  # of the outputs
        for name, draw in draws.items():
            self.copy.load(name, draw)
        self._needs_guard = not self._runs_unguarded(x)

    def run(
        self, x: Inputs, *, tracked: Collection[str] = (), observer: Observer | None = None
    ) -> Pass:
        inputs: dict[str, Tensor] = {}

        def observe(name: str, rows: Tensor) -> None:
            inputs[name] = rows
            if observer:
                observer(name, rows)

        self.tracer = Tracer(self.layers, None, observe, tracked, guard=self._needs_guard)
        results = tensors_in(self.copy.run(x, self.tracer))
        sums = {name: self.tracer.outputs[name] for name in tracked}
        return Pass(inputs, sums, results, self.kept)

    def _runs_unguarded(self, x: Inputs) -> bool:
        """Whether the copy does as well without the tracer's guard on casts, which is slow."""
        guarded = tensors_in(self.copy.run(x))
        try:
            return all(map(torch.equal, tensors_in(self.copy.run(x, Tracer(guard=False))), guarded))
        except ValueError:
            return False


def _as_rows(values: Tensor) -> Tensor:
    return values.reshape(-1, values.shape[-1])
