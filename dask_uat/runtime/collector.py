"""Spare a short run the garbage collector, which takes a quarter of its time.

Imports and compilation make many small objects that live until the process ends.
"""

import atexit
import gc
import threading
import time

import psutil

#: A little more than a process holds once it has imported and compiled everything.
_SMALL_BYTES = 400 * 2**20
_LOOK_SECONDS = 0.1


def pause_while_small(limit: int = _SMALL_BYTES) -> threading.Thread:
    """Collect nothing until the process holds ``limit`` bytes. For programs, not for libraries."""

    def watch() -> None:
        process = psutil.Process()
        while process.memory_info().rss < limit:
            time.sleep(_LOOK_SECONDS)
        # What it holds by now is mostly modules, which each full collection would search again.
        gc.freeze()
        gc.enable()

    gc.disable()
    # Or Python would search every object for cycles once more as it exits.
    atexit.register(gc.freeze)
    watcher = threading.Thread(target=watch, name="dask-uat collector", daemon=True)
    watcher.start()
    return watcher
