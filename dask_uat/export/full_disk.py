"""Tell a full disk from the other failures of a C library."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PROBE_BYTES = 2**22


@contextmanager
def disk_errors_revealed(path: Path) -> Iterator[None]:
    """HDF5 and GDAL say little of why a write failed. One more write makes the system say."""
    try:
        yield
    except Exception:
        with path.open("ab") as file:
            file.write(bytes(_PROBE_BYTES))
        raise
