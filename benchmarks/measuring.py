import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import psutil
import torch
from joblib.externals.loky import get_reusable_executor


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The best of several runs."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return min(times)


def resident() -> float:
    """MiB held by this process and its workers."""
    me = psutil.Process()
    return sum(process.memory_info().rss for process in [me, *me.children(recursive=True)]) / 2**20


def with_peak(call: Callable[[], object], repeats: int = 1) -> tuple[float, float]:
    """Seconds, and the most memory seen in a look every 50 ms."""
    peaks, done = [resident()], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            peaks.append(resident())

    threading.Thread(target=watch, daemon=True).start()
    try:
        return seconds(call, repeats), max(*peaks, resident())
    finally:
        done.set()


def at_best_threads(call: Callable[[], object], repeats: int = 2) -> float:
    """Seconds at whichever thread count is fastest."""
    most, times = torch.get_num_threads(), []
    for threads in sorted({1, min(2, most), min(4, most), most}):
        torch.set_num_threads(threads)
        times.append(seconds(call, repeats))
    return min(times)


def _then_stop_workers(function: Callable, *arguments: object) -> Any:
    try:
        return function(*arguments)
    finally:
        get_reusable_executor().shutdown()


def alone(function: Callable, *arguments: object) -> Any:
    """In a new process, so that peak memory is this measurement's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_then_stop_workers, function, *arguments).result()
