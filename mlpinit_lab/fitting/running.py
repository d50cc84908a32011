"""Run a copy of the model many times, and see what enters and leaves its Linear layers."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mlpinit_core._data.inputs import Inputs
from mlpinit_core._model.tracing import Observer
from mlpinit_core._model.twin import Twin, own_errors
from mlpinit_core._model.writing import load
from mlpinit_core._random import Seeded
from mlpinit_core._torch import tensors_in
from mlpinit_core.methods.layer import Draw


class Pass(TorchFunctionMode):
    """One forward pass. It records gradients from the sums of the `tracked` layers on."""

    def __init__(
        self, names: Mapping[int, str], tracked: Collection[str], observer: Observer | None
    ) -> None:
        super().__init__()
        self._names = names  # by the identity of the layer's weight
        self._tracked = tracked
        self._observer = observer
        self.inputs: dict[str, Tensor] = {}
        self.sums: dict[str, Tensor] = {}
        self.results: list[Tensor] = []
        self.kept: Tensor | slice = slice(None)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not nn.functional.linear:
            return func(*args, **kwargs)
        given = dict(zip(("input", "weight"), args, strict=False)) | kwargs
        name = self._names.get(id(given["weight"]))
        if name is None:
            return func(*args, **kwargs)
        self.inputs[name] = _as_rows(given["input"].detach())
        if self._observer:
            with torch.no_grad():
                self._observer(name, self.inputs[name])
        self.sums[name] = sums = func(*args, **kwargs)
        # An in-place activation must not touch a tensor that gradients are taken at.
        return sums.requires_grad_().clone() if name in self._tracked else sums

    def outputs(self, rows: int) -> Tensor:
        """All that the model returned, side by side, or the columns that are kept."""
        with torch.enable_grad():
            return torch.cat([each.reshape(rows, -1) for each in self.results], 1)[:, self.kept]

    def pull_back(self, cotangent: Tensor) -> dict[str, Tensor]:
        """The gradient of Σ cotangent·outputs at each tracked layer's sums, as [rows, units]."""
        outputs = self.outputs(len(cotangent))
        sums = [self.sums[name] for name in self._tracked]
        if sums and outputs.requires_grad:
            gradients = torch.autograd.grad(
                outputs, sums, cotangent, retain_graph=True, materialize_grads=True
            )
        else:
            gradients = tuple(map(torch.zeros_like, sums))
        return dict(zip(self._tracked, map(_as_rows, gradients), strict=True))


class Runner:
    """A float64 copy of a model, in eval mode."""

    def __init__(self, model: nn.Module, x: Inputs, draws: Mapping[str, Draw]) -> None:
        self.twin = Twin(model)
        self.twin.copy.eval()
        self.layers = self.twin.layers
        self.kept: Tensor | slice = slice(None)  # of the outputs
        for name, draw in draws.items():
            load(self.layers[name], draw)
        self._names = {id(layer.weight): name for name, layer in reversed(self.layers.items())}
        self._is_plain = self._runs_plainly(x)

    def run(
        self, x: Inputs, *, tracked: Collection[str] = (), observer: Observer | None = None
    ) -> Pass:
        if observer and not self._is_plain:
            observer = own_errors()(observer)
        self.latest = Pass(self._names, tracked, observer)
        with self.latest:
            output = self._run_plainly(x) if self._is_plain else self.twin.run(x)
        self.latest.results, self.latest.kept = tensors_in(output), self.kept
        return self.latest

    def _run_plainly(self, x: Inputs) -> Any:
        with torch.enable_grad():
            return x.map(torch.clone).feed(self.twin.copy)

    def _runs_plainly(self, x: Inputs) -> bool:
        """Whether the copy does as well without the twin's guard on casts, which is slow."""
        guarded = tensors_in(self.twin.run(x))
        try:
            with Seeded(1):  # not the twin's seed, so that a model that draws stays guarded
                plain = tensors_in(self._run_plainly(x))
            return all(map(torch.equal, plain, guarded))
        except (RuntimeError, TypeError, AssertionError):
            return False


def _as_rows(values: Tensor) -> Tensor:
    return values.reshape(-1, values.shape[-1])
