"""Run many jobs through joblib, one thread each, with a progress bar and an optional cache."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

import joblib
import torch
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

T = TypeVar("T")
_one_of_many = ContextVar("one_of_many", default=False)


def progress(items: Iterable[T], total: int, unit: str) -> Iterable[T]:
    """A bar that appears after two seconds, in a terminal or in Jupyter, unless TQDM_DISABLE is set."""
    if _one_of_many.get() or os.environ.get("TQDM_DISABLE") or total < 2:
        return items
    return tqdm(items, total=total, unit=f" {unit}", delay=2, leave=False, disable=None)


def sweep(
    function: Callable[..., T], jobs: Sequence[tuple], *, cache: Path | None = None, parallel: bool = True
) -> list[T]:
    """`function(*job)` for each job, on every core or as `joblib.parallel_config` says.

    The cache is keyed on the arguments, so pass arrays: a tensor's hash differs from run to run.
    """
    many = len(jobs) > 1
    _, configured = joblib.parallel.get_active_backend()
    workers = (configured or -1) if parallel and many and not _one_of_many.get() else 1
    call = joblib.Memory(cache, verbose=0).cache(function)
    pool = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
    return list(progress(pool(joblib.delayed(_run)(call, job, many) for job in jobs), len(jobs), "jobs"))


def _run(function: Callable[..., T], job: tuple, many: bool) -> T:
    token = _one_of_many.set(many or _one_of_many.get())
    try:
        with _one_thread():
            return function(*job)
    finally:
        _one_of_many.reset(token)


@contextmanager
def _one_thread() -> Iterator[None]:
    """One thread fixes the order of every sum. Flushing keeps vanished gradients, which are denormal, from crawling."""
    threads, flushing = torch.get_num_threads(), bool(torch.tensor(1e-30, dtype=torch.float32) * 1e-10 == 0)
    try:
        with threadpool_limits(1, "blas"):
            torch.set_num_threads(1)
            torch.set_flush_denormal(True)
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(flushing)
