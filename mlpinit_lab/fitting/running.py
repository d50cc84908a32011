"""Run a copy of the model many times, and see what enters and leaves its Linear layers.

Batch normalisation mixes rows, so it is held at fixed statistics, and set right afterwards.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mlpinit_core.internal import Draft, Draw, Inputs, ModelCopy, Observer, Tracer, tensors_in

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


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
        self._needs_guard = self.copy.needs_guard(x)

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


def _as_rows(values: Tensor) -> Tensor:
    return values.reshape(-1, values.shape[-1])


class Norms:
    """The batch norms that are ours to set: all, but for those in a body that is left as it is."""

    def __init__(self, draft: Draft, runner: Runner) -> None:
        self._draft = draft
        self._runner = runner
        self._all = {
            name: module
            for name, module in runner.copy.module.named_modules()
            if isinstance(module, _BATCH_NORMS) and module.track_running_stats
        }
        self.names: list[str] = []
        self._lent_biases: dict[str, nn.Linear] = {}

    def hold(self, x: Inputs) -> None:
        """Fix each norm: as the identity just after a layer, or else at the rows' moments."""

        def hold(name: str, norm: Any, x: Tensor) -> None:
            tracer = self._runner.tracer
            ran = [layer for layer in self._draft.layers if layer in tracer.calls]
            if self._draft.skipped and not ran:
                return
            self.names.append(name)
            source = next((layer for layer in ran if tracer.returned.get(layer) is x), None)
            if source is None or not self._is_adjustable(name):
                _set_moments(norm, x)
                return
            norm.reset_running_stats()
            layer = self._runner.layers[source]
            if layer.bias is None and x.ndim == 2:  # the norm's mean will take this bias over
                layer.bias = nn.Parameter(x.new_zeros(x.shape[1]), requires_grad=False)
                self._lent_biases[name] = layer

        self._visit(x, list(self._all), hold)

    def settle(self, x: Inputs) -> dict[str, Tensor]:
        """Give each norm the rows' moments, and a scale and shift that keep its output."""
        values: dict[str, Tensor] = {}

        def settle(name: str, norm: Any, x: Tensor) -> None:
            fields = ["running_mean", "running_var"]
            if self._is_adjustable(name):
                fields += ["weight", "bias"]
                slope = norm.weight / (norm.running_var + norm.eps).sqrt()
                intercept = norm.bias - slope * norm.running_mean
                _set_moments(norm, x)
                norm.weight.copy_(slope * (norm.running_var + norm.eps).sqrt())
                norm.bias.copy_(intercept + slope * norm.running_mean)
            values.update({f"{name}.{field}": getattr(norm, field).clone() for field in fields})
            if name in self._lent_biases:
                values[f"{name}.running_mean"] -= self._lent_biases[name].bias

        self._visit(x, self.names, settle)
        return values

    def _is_adjustable(self, name: str) -> bool:
        parameters = list(self._draft.model.get_submodule(name).parameters())
        return len(parameters) == 2 and all(each.requires_grad for each in parameters)

    def _visit(
        self, x: Inputs, names: list[str], action: Callable[[str, Any, Tensor], None]
    ) -> None:
        """Run the model, and act on each of these norms just before its first call."""
        waiting = set(names)

        def before(name: str, norm: nn.Module, args: tuple) -> None:
            if name in waiting:
                waiting.remove(name)
                action(name, norm, args[0])

        with ExitStack() as hooks:
            for name in names:
                hook = partial(before, name)
                hooks.enter_context(self._all[name].register_forward_pre_hook(hook))
            if names:
                self._runner.run(x)


def _set_moments(norm: Any, x: Tensor) -> None:
    """Give a norm the rows' mean and the variance of training mode, so that both modes agree."""
    channels = x.transpose(0, 1).flatten(1)
    norm.running_mean.copy_(channels.mean(1))
    norm.running_var.copy_(channels.var(1, correction=0))
