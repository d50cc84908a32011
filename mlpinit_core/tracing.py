"""Follow a forward pass of a float64 CPU copy of a model, leaving the model itself alone."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakTensorKeyDictionary

from .activations import ACTIVATIONS, function_name
from .graph import Signal, Visit, linear_layers, merged

#: Called before a layer's first use with its name, the copy's layer and the rows that reach it.
Observer = Callable[[str, nn.Linear, Tensor], None]


@contextmanager
def isolated(seed: int) -> Iterator[torch.Generator]:
    """Give loaders and models a seeded CPU random state of their own, and put the caller's back afterwards."""
    with torch.random.fork_rng(devices=[]), torch.device("cpu"), torch.inference_mode(False), torch.no_grad():
        torch.default_generator.manual_seed(seed + 1)
        yield torch.Generator().manual_seed(seed)


def takes_indices(model: nn.Module) -> bool:
    return any(isinstance(module, nn.Embedding | nn.EmbeddingBag) for module in model.modules())


def model_input(model: nn.Module, x: Tensor) -> Tensor:
    """Indices for an Embedding stay as they are. Anything else becomes float rows."""
    return x if takes_indices(model) else x.double().reshape(len(x), *x.shape[1:] or [1])


class Tracer(TorchFunctionMode):
    """Runs a copy with dropout off and batch statistics as training will see them."""

    def __init__(self, model: nn.Module, *, record: bool = False) -> None:
        super().__init__()
        self.record = record
        # Supplying the tensors' copies also gets past cached results, which deepcopy refuses.
        held = _tensors([vars(module) for module in model.modules()])
        self.copy = copy.deepcopy(model, {id(t): _double_copy(t) for t in held}).eval()
        for module in self.copy.modules():
            if isinstance(module, nn.modules.batchnorm._NormBase):
                module.training = True
        self.names = linear_layers(self.copy)
        self.originals = {name: module for module, name in linear_layers(model).items()}
        self.entering: nn.Linear | None = None
        for module in self.names:
            module.register_forward_pre_hook(lambda module, _: setattr(self, "entering", module))
            module.register_forward_hook(lambda *_: setattr(self, "entering", None))

    def run(self, x: Tensor, observer: Observer | None = None) -> list[Visit]:
        """The layers in the order they run. Afterwards `output` holds the model's result and `result` its history."""
        self.observer, self.visits, self.signals = observer, dict[str, Visit](), WeakTensorKeyDictionary()
        x = x.clone()
        try:
            with self:
                self.output = self.copy(x)
        except (RuntimeError, IndexError, AssertionError) as error:
            raise ValueError(f"The model cannot run on x of shape {tuple(x.shape)}: {error}") from error
        self.result = merged([self.signals.get(tensor, Signal()) for tensor in _tensors(self.output)])
        self.result.leave()
        return list(self.visits.values())

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, call = function_name(func), (args, kwargs or {})
        tensors = _tensors(call)
        if "dropout" in name:
            return tensors[0]
        if name == "linear" and self.entering:
            return self._linear(self.entering, *tensors)
        signals = [self.signals[tensor] for tensor in tensors if tensor in self.signals] or [Signal()]
        if self.record and name in ACTIVATIONS:
            for visit in signals[0].awaiting:
                visit.preactivation = (
                    tensors[0].detach().clone() if visit.preactivation is None else visit.preactivation
                )
        # Constants that the model makes or casts on the way are promoted too.
        args, kwargs = tree_map_only(Tensor, _promoted, call)
        result = tree_map_only(Tensor, _promoted, func(*args, **kwargs))
        for output in _tensors(args[0] if name == "setitem" else result):
            self.signals[output] = merged([signal.through(name) for signal in signals])
        return result

    def _linear(self, module: nn.Linear, x: Tensor, *parameters: Tensor) -> Tensor:
        self.entering, name, signal = None, self.names[module], self.signals.get(x, Signal())
        if x.shape[-1:] != (module.in_features,):
            raise ValueError(f"Layer {name!r} takes {module.in_features} columns, but x brings it {tuple(x.shape)}.")
        x = x.double()
        if name in self.visits:
            self.visits[name].calls += 1
        else:
            self.visits[name] = Visit(name, self.originals[name], signal, direct=parameters[0] is module.weight)
            if self.observer:
                self.observer(name, module, x.reshape(-1, module.in_features))
        visit, output = self.visits[name], nn.functional.linear(x, *parameters)
        if self.record and visit.output is None:
            # The clone keeps an in-place activation off the tensor that gradients are taken at.
            visit.output = output.requires_grad_()
            output = output.clone()
        self.signals[output] = signal.into(visit)
        return output


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _promoted(tensor: Tensor) -> Tensor:
    return tensor.to("cpu", torch.float64 if tensor.is_floating_point() else tensor.dtype)


def _double_copy(tensor: Tensor) -> Tensor:
    twin = tensor.detach().to("cpu", torch.float64 if tensor.is_floating_point() else tensor.dtype, copy=True)
    return nn.Parameter(twin, requires_grad=False) if isinstance(tensor, nn.Parameter) else twin
