"""Paths, the atomic writer, and stores of tables and models: versioned and checksummed."""

from dask_uat.store.header import FORMAT_VERSION, Header, peek
from dask_uat.store.parts import Part, load_parts
from dask_uat.store.reading import read
from dask_uat.store.record import Record
from dask_uat.store.writing import check_writable, write

__all__ = [
    "FORMAT_VERSION",
    "Header",
    "Part",
    "Record",
    "check_writable",
    "load_parts",
    "peek",
    "read",
    "write",
]
