"""When glibc hands freed memory back to the system."""

import ctypes
import math
import os
import platform
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import psutil

from dask_uat.runtime.settings import task_memory

#: The numbers of two settings, in ``malloc.h``.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
#: glibc starts with the first, and would itself raise it as far as the second.
_FIRST_MMAP_BYTES, _MOST_MMAP_BYTES = 2**17, 2**25
#: Longer than a worker usually waits for its next task.
_PAUSE_SECONDS = 2.0


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def trim_heap() -> None:
    """glibc keeps what one thread has freed for that thread alone, so stages' peaks would add."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


class GrowingHeap:
    """Trims it now, and whenever the process has since grown by a quarter of a task's memory."""

    def __init__(self) -> None:
        self._process, self._step = psutil.Process(), task_memory() // 4
        self._most = 0
        self.trim_if_grown()

    def trim_if_grown(self) -> None:
        if self._process.memory_info().rss > self._most:
            trim_heap()
            self._most = self._process.memory_info().rss + self._step


def reusing_memory(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a task that makes many arrays, and leave their memory for the next such task.

    dask starts its workers with a setting that hands back every array as it is freed. Each new
    one then faults its pages in, which takes as long as the arithmetic. That setting returns when
    these tasks pause, and after each one on a worker that is short of memory.
    """
    given, glibc = os.environ.get("MALLOC_TRIM_THRESHOLD_", ""), _glibc()
    if not (given.isdecimal() and glibc):
        return function(*arguments)
    with _reuse.held(glibc, int(given)):
        return function(*arguments)


class _Reuse:
    """The setting is the whole process's, so the first task in changes it."""

    def __init__(self) -> None:
        self._lock, self._n_running = threading.Lock(), 0
        self._pause: threading.Timer | None = None

    @contextmanager
    def held(self, glibc: ctypes.CDLL, trim_bytes: int) -> Iterator[None]:
        with self._lock:
            self._n_running += 1
            if self._pause is not None:
                self._pause.cancel()
            glibc.mallopt(_MMAP_THRESHOLD, _MOST_MMAP_BYTES)
            glibc.mallopt(_TRIM_THRESHOLD, 2 * _MOST_MMAP_BYTES)
        try:
            yield
        finally:
            with self._lock:
                self._n_running -= 1
                if has_room := _has_room():
                    self._pause = threading.Timer(_PAUSE_SECONDS, self._end, (glibc, trim_bytes))
                    self._pause.daemon = True
                    self._pause.start()
            if not has_room:
                self._end(glibc, trim_bytes)

    def _end(self, glibc: ctypes.CDLL, trim_bytes: int) -> None:
        with self._lock:
            if not self._n_running:
                glibc.mallopt(_MMAP_THRESHOLD, _FIRST_MMAP_BYTES)
                glibc.mallopt(_TRIM_THRESHOLD, trim_bytes)
        glibc.malloc_trim(0)


_reuse = _Reuse()


def _has_room() -> bool:
    """Whether this is a worker that holds under half of its limit. It spills from 0.6."""
    if "distributed" not in sys.modules:
        return False
    from distributed import get_worker

    try:
        limit = get_worker().memory_manager.memory_limit
    except ValueError:
        return False
    return 2 * psutil.Process().memory_info().rss < (limit or math.inf)
