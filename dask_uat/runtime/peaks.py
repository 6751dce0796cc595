"""The most memory that a job took, here and on the workers."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil

from dask_uat.runtime.scheduling import active_client


@contextmanager
def memory_peaks() -> Iterator[list[int]]:
    """A list that ends up with the peak of this process in the block, and each worker's."""
    process, done, start = psutil.Process(), threading.Event(), time.time()
    peaks = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.05):
            peaks[0] = max(peaks[0], process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
    if (client := active_client()) is not None:
        peaks += client.run(_worker_peak, start, on_error="ignore").values()


def _worker_peak(since: float, dask_worker: Any) -> int:
    history = dask_worker.monitor.quantities
    samples = zip(history["time"], history["memory"], strict=True)
    now = psutil.Process().memory_info().rss
    return max([now, *(memory for moment, memory in samples if moment >= since)])
