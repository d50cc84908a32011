"""Random numbers that neither depend on the caller's state nor disturb it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial

import torch

from ._undoing import LOCK, undone_by

_SEEDS = 2**62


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
