"""Clocks and memory gauges."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import TypeVar

import psutil
import torch
from joblib.externals.loky import get_reusable_executor

T = TypeVar("T")

MIB = 2**20
_SECONDS_BETWEEN_LOOKS = 0.05


def seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def seconds_at_best_threads(call: Callable[[], object]) -> float:
    """Time it at its best thread count. The caller's own is tried last, and so stays."""
    most = torch.get_num_threads()
    times = []
    for threads in sorted({1, min(2, most), min(4, most), most}):
        torch.set_num_threads(threads)
        times.append(seconds(call))
    return min(times)


def resident_mib() -> float:
    """Return the memory held by this process and its workers."""
    me = psutil.Process()
    family = [me, *me.children(recursive=True)]
    return sum(process.memory_info().rss for process in family) / MIB


def seconds_and_peak_mib(call: Callable[[], object]) -> tuple[float, float]:
    """Measure time and memory. Watching the memory takes part of a core."""
    looks = [resident_mib()]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_SECONDS_BETWEEN_LOOKS):
            looks.append(resident_mib())

    threading.Thread(target=watch, daemon=True).start()
    try:
        return seconds(call), max(*looks, resident_mib())
    finally:
        done.set()


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    """Call a function in a new process, so that peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call_then_stop_workers, function, *arguments).result()


def _call_then_stop_workers(function: Callable[..., T], *arguments: object) -> T:
    try:
        return function(*arguments)
    finally:
        get_reusable_executor().shutdown()
