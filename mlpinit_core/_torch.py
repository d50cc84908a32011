"""The few things that we need from PyTorch and that have no public name."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn, overrides
from torch.utils import _python_dispatch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten


class ThroughPython(_python_dispatch.TorchDispatchMode):
    """Makes each operation a Python call, so that a function mode sees TorchScript's too."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True imports dynamo, which takes seconds


@dataclass(frozen=True)
class Modes:
    """What PyTorch's `with` blocks change."""

    stacks: dict[Any, list[Any]]  # of function modes and of dispatch modes, by their module
    flags: dict[str, bool]  # that tell the compiler of the latter
    has_gradients: bool

    @classmethod
    def now(cls) -> "Modes":
        stacks = {
            overrides: overrides._get_current_function_mode_stack(),
            _python_dispatch: _python_dispatch._get_current_dispatch_mode_stack(),
        }
        flags = {name: on for name, on in vars(_python_dispatch).items() if name[:7] == "_is_in_"}
        return cls(stacks, flags, torch.is_grad_enabled())

    def restore(self) -> None:
        for module, stack in Modes.now().stacks.items():
            if stack != self.stacks[module]:
                for _ in stack:
                    module._pop_mode()
                for mode in self.stacks[module]:
                    module._push_mode(mode)
        vars(_python_dispatch).update(self.flags)
        with ThroughPython():  # its end copies the flags into C++
            pass
        torch.set_grad_enabled(self.has_gradients)


def has_hooks(owner: nn.Module | Tensor) -> bool:
    """Whether training would call any hook, those that are set for all modules included."""
    if isinstance(owner, Tensor):
        return bool(owner._backward_hooks or owner._post_accumulate_grad_hooks)
    kinds = ["_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"]
    return any(getattr(owner, k) or getattr(nn.modules.module, f"_global{k}") for k in kinds)


def tensors_in(tree: Any) -> list[Tensor]:
    """Return the tensors in any nesting of tuples, lists and dicts."""
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def uncompiled(model: nn.Module) -> nn.Module:
    """Return the module that `torch.compile` wrapped. Any other is returned as it is."""
    return getattr(model, "_orig_mod", model)


def without_compiling(on_failure: Callable[[Callable], None]) -> AbstractContextManager:
    """Run the compiled parts of a model as plain Python, within this block."""
    # Check sys.modules, to avoid importing dynamo.
    frames = sys.modules.get("torch._dynamo.eval_frame")
    if not (frames and hasattr(frames, "_stance")):
        return nullcontext()
    stance = frames._stance
    on_failure(lambda: frames._set_stance(stance))
    return torch.compiler.set_stance("force_eager")
