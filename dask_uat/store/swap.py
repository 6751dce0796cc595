"""Put a finished file or folder in the place of an earlier one, in one step."""

import ctypes
import errno
import os
import shutil
import sys
from pathlib import Path

_AT_FDCWD = -100
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


def move_into_place(new: Path, target: Path) -> None:
    """Rename ``new`` to ``target``. An earlier folder is left at ``new``, to be deleted."""
    if target.exists():
        shutil.copymode(target, new)
    if new.is_file():
        # Some file systems report a full disk only when the data leaves the cache.
        with new.open("rb+") as file:
            os.fsync(file.fileno())
    if not target.is_dir():
        os.replace(new, target)
    elif not _exchange(new, target):
        _exchange_by_renames(new, target)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths atomically, or return False where that is not offered (NFS, Windows)."""
    if sys.platform == "win32":
        return False
    libc = ctypes.CDLL(None, use_errno=True)
    one, other = os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        failed = libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _EXCHANGE)
    elif hasattr(libc, "renamex_np"):
        failed = libc.renamex_np(one, other, _EXCHANGE)
    else:
        return False
    code = ctypes.get_errno()
    if failed and code not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code), str(second))
    return not failed


def _exchange_by_renames(new: Path, target: Path) -> None:
    # A kill between the first two renames leaves the earlier folder whole and in plain sight.
    aside = target.with_name(f"{target.name}.earlier-{os.getpid()}")
    os.rename(target, aside)
    try:
        os.rename(new, target)
    except BaseException:
        os.rename(aside, target)
        raise
    os.rename(aside, new)
