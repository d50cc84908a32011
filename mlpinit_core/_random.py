"""Random numbers that neither depend on the caller's state nor disturb it."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

_SEEDS = 2**62
# Models and loaders draw from PyTorch's one global generator, so threads must take turns with it.
_GLOBAL_STATE = threading.RLock()


def draw_seed(generator: torch.Generator | None) -> int:
    """One number from the caller's generator, or from the global one."""
    is_usable = isinstance(generator, torch.Generator) and generator.device.type == "cpu"
    if generator is not None and not is_usable:
        raise TypeError(
            "generator must be a CPU torch.Generator, such as torch.Generator().manual_seed(0)."
        )
    with _GLOBAL_STATE:
        return int(torch.randint(_SEEDS, (), generator=generator, device="cpu"))


def on_cpu() -> AbstractContextManager:
    """Make the CPU the default device. That slows every operation, so only if it is not already."""
    return nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")


@contextmanager
def isolated(seed: int, device: torch.device | None = None) -> Iterator[torch.Generator]:
    """Work on the CPU, without gradients, under a seeded global state that is put back afterwards.

    A CUDA `device` has its state seeded and put back too. The generator is for our own draws.
    """
    gpus = [device] if device is not None and device.type == "cuda" else []
    forked = torch.random.fork_rng(devices=gpus)
    with _GLOBAL_STATE, forked, on_cpu(), torch.inference_mode(False), torch.no_grad():
        torch.default_generator.manual_seed(seed + 1)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed + 1)
        yield torch.Generator().manual_seed(seed)
