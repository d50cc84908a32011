"""Run many jobs through joblib, one thread each, with a progress bar and an optional cache."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TypeVar

import joblib
import torch
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from mlpinit_core.internal import undone_by

T = TypeVar("T")

_EVERY_CORE = -1
_SECONDS_BEFORE_BAR = 2
# Inside one of a sweep's many jobs, nothing starts more workers or shows a second bar.
_one_of_many = ContextVar("one_of_many", default=False)


def progress(items: Iterable[T], total: int, unit: str) -> Iterable[T]:
    """Show a bar for a slow loop, in a terminal or in Jupyter, unless TQDM_DISABLE is set.

    It is plain text, since a widget leaves an error behind in a saved notebook.
    """
    in_jupyter = "ipykernel" in sys.modules
    is_watched = in_jupyter or sys.stderr.isatty()
    if _one_of_many.get() or os.environ.get("TQDM_DISABLE") or total < 2 or not is_watched:
        return items
    file = sys.stdout if in_jupyter else sys.stderr  # Jupyter keeps a pink strip for the latter
    return tqdm(
        items, total=total, unit=f" {unit}", delay=_SECONDS_BEFORE_BAR, leave=False, file=file
    )


def sweep(
    function: Callable[..., T],
    jobs: Sequence[tuple],
    *,
    cache: Path | None = None,
    parallel: bool = True,
) -> list[T]:
    """Call `function(*job)` for each job, on every core or as `joblib.parallel_config` says.

    The cache is keyed on the arguments, so pass arrays: a tensor's hash differs from run to run.
    """
    many = len(jobs) > 1
    workers = _worker_count() if parallel and many else 1
    cached = joblib.Memory(cache, verbose=0).cache(function)
    cached.warn = lambda _: None  # joblib redoes a damaged entry, but would log a traceback
    # Backends such as "multiprocessing" can neither send a closure nor hand back results early.
    backend = None if joblib.parallel.get_active_backend()[0].supports_return_generator else "loky"
    # Dask takes no notice of the number of workers, but it cannot run more jobs than it is given.
    at_once = workers if workers > 0 else "2 * n_jobs"
    pool = joblib.Parallel(
        workers,
        backend,
        "generator",
        batch_size=1,
        pre_dispatch=at_once,
        max_nbytes=None,
        initializer=_hide_gpus,
    )
    results = pool(joblib.delayed(_run_job)(cached, job, many) for job in jobs)
    return list(progress(results, len(jobs), "jobs"))


def _worker_count() -> int:
    if _one_of_many.get():
        return 1
    _, configured = joblib.parallel.get_active_backend()
    return configured or _EVERY_CORE


def _hide_gpus() -> None:
    """Keep a worker off the GPU, where even an optimizer's step on the CPU would open a context."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def _run_job(function: Callable[..., T], job: tuple, many: bool) -> T:
    token = _one_of_many.set(many or _one_of_many.get())
    try:
        with _one_thread(), _denormals_flushed():
            return function(*job)
    finally:
        _one_of_many.reset(token)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Work on one thread, which fixes the order of every sum."""
    blas = ThreadpoolController().select(user_api="blas")
    threads = partial(torch.set_num_threads, torch.get_num_threads())
    with undone_by(threads), undone_by(blas.limit().restore_original_limits):
        blas.limit(limits=1)
        torch.set_num_threads(1)
        yield


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Flush denormals to 0. Vanished gradients are such, and are several times slower."""
    # PyTorch cannot be asked for this setting, so see what becomes of a denormal.
    denormal = torch.tensor(1e-30, dtype=torch.float32) * 1e-10
    with undone_by(partial(torch.set_flush_denormal, bool(denormal == 0))):
        torch.set_flush_denormal(True)
        yield
