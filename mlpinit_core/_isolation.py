"""Keep a public call apart from its caller: its own random numbers, and no trace if it fails.

Ctrl-C can land in clean-up code too, so no `with` block can be trusted to put things back. Hence
two lines of defence: the blocks, and around them `atomic`. One interrupt stops only one.
"""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import torch

from ._torch import Modes

P = ParamSpec("P")
T = TypeVar("T")
Undo = Callable[[], object]

_SEEDS = 2**62
#: Some of PyTorch's settings are one for the whole process, so our calls take turns.
LOCK: Any = threading.RLock()
_undo_log: ContextVar[list[Undo]] = ContextVar("undo_log")


def atomic(function: Callable[P, T]) -> Callable[P, T]:
    """Make a call undo, after any error, what `on_failure` was told, and PyTorch's modes."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        log: list[Undo] = [Modes.now().restore]
        if not LOCK._is_owned():
            log.append(_release_lock)
        context = copy_context()
        context.run(_undo_log.set, log)
        try:
            return context.run(function, *args, **kwargs)
        except BaseException as error:
            _close_blocks(error)
            for undo in reversed(log):
                undo()
            raise

    return guarded


def on_failure(undo: Undo) -> None:
    """Call this before the change that `undo` takes back. Undoing twice must do no harm."""
    _undo_log.get([]).append(undo)


def restore_on_failure(tensor: torch.Tensor) -> None:
    """Give this tensor its present value back, if the public call fails."""
    on_failure(partial(tensor.data.copy_, tensor.detach().clone()))


@contextmanager
def undone_by(undo: Undo) -> Iterator[None]:
    """Undo a change when this block ends, or when the public call fails."""
    on_failure(undo)
    try:
        yield
    finally:
        undo()


def _close_blocks(error: BaseException | None) -> None:
    """Close the `with` blocks that an interrupt left open.

    The traceback keeps an interrupted block alive, and it would clean up at some later time.
    """
    while error:
        if not isinstance(error, Exception):
            traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _release_lock() -> None:
    while LOCK._is_owned():
        LOCK.release()


def draw_seed(generator: torch.Generator | None) -> int:
    """Return one number from the caller's generator, or from the global one."""
    is_usable = isinstance(generator, torch.Generator) and generator.device.type == "cpu"
    if generator is not None and not is_usable:
        raise TypeError(
            "generator must be a CPU torch.Generator, such as torch.Generator().manual_seed(0)."
        )
    with LOCK:
        return int(torch.randint(_SEEDS, (), generator=generator, device="cpu"))


def on_cpu() -> AbstractContextManager:
    """Make the CPU the default device. That slows every operation, so only if it is not already."""
    # Before PyTorch 2.8, `get_default_device` does not see `with torch.device(...)`.
    return nullcontext() if torch.empty(0).is_cpu else torch.device("cpu")


@contextmanager
def reseeded(seed: int) -> Iterator[None]:
    """Seed the global generator and that of each GPU in use, and put them back afterwards.

    This is `torch.random.fork_rng`, but it also puts them back if Ctrl-C lands in its clean-up.
    """
    with LOCK, ExitStack() as stack:
        for generator in (torch.default_generator, *torch.cuda.default_generators):
            stack.enter_context(undone_by(partial(generator.set_state, generator.get_state())))
            generator.manual_seed(seed)
        yield


@contextmanager
def isolated(seed: int) -> Iterator[torch.Generator]:
    """Work on the CPU, seeded and without gradients, whatever the caller has set.

    Yield a generator of its own. The global one takes the next seed.
    """
    with reseeded(seed + 1), on_cpu(), torch.inference_mode(False), torch.no_grad():
        yield torch.Generator().manual_seed(seed)
