"""Make a public call leave no trace if it fails, wherever Ctrl-C may land.

An interrupt can land in clean-up code too, so no `with` block can be trusted to put things back.
Hence two lines of defence: the blocks, and around them `atomic`. One interrupt stops only one.
"""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from ._torch import Modes

P = ParamSpec("P")
T = TypeVar("T")
Undo = Callable[[], object]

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
