"""Zarr stores of tables and models: versioned, checksummed and replaced atomically."""

from dask_uat.store.layout import FORMAT_VERSION, Record
from dask_uat.store.reading import read
from dask_uat.store.writing import check_writable, write

__all__ = ["FORMAT_VERSION", "Record", "check_writable", "read", "write"]
