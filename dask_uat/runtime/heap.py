"""When glibc hands freed memory back to the system."""

import ctypes
import os
import platform
from collections.abc import Callable
from functools import cache
from typing import Any

#: The numbers of two settings, in ``malloc.h``.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
#: glibc starts with the first, and would itself raise it as far as the second.
_FIRST_MMAP_BYTES, _MOST_MMAP_BYTES = 2**17, 2**25


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def trim_heap() -> None:
    """glibc keeps what one thread has freed for that thread alone, so stages' peaks would add."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


def reusing_memory(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a task that makes many arrays, and hand their memory back only at its end.

    dask starts its workers with a setting that hands back every array as it is freed. Each new
    one then faults its pages in, which takes as long as the arithmetic.
    """
    given, glibc = os.environ.get("MALLOC_TRIM_THRESHOLD_", ""), _glibc()
    if not (given.isdecimal() and glibc):
        return function(*arguments)
    _running.append(None)
    glibc.mallopt(_MMAP_THRESHOLD, _MOST_MMAP_BYTES)
    glibc.mallopt(_TRIM_THRESHOLD, 2 * _MOST_MMAP_BYTES)
    try:
        return function(*arguments)
    finally:
        _running.pop()
        if not _running:
            glibc.mallopt(_MMAP_THRESHOLD, _FIRST_MMAP_BYTES)
            glibc.mallopt(_TRIM_THRESHOLD, int(given))
        glibc.malloc_trim(0)


#: One item for each such task in this process.
_running: list[None] = []
