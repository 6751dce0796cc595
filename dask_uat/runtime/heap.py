"""Hand freed memory back to the system."""

import ctypes
import platform


def trim_heap() -> None:
    """glibc keeps what one thread has freed for that thread alone, so stages' peaks would add."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
