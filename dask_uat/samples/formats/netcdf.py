"""NetCDF files through xarray's back ends."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from dask_uat.samples.arrays.base import Array, Box, Read, Shape, by_whole_chunks, grown
from dask_uat.samples.arrays.cf import cf_decoded
from dask_uat.samples.arrays.rows import PIECE_ROWS
from dask_uat.samples.columns import check_dtype
from dask_uat.samples.errors import reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.variables import Variable, VariableSource
from dask_uat.samples.stamps import digest

# HDF5 and netCDF-C are not thread-safe, and xarray's own lock leaves their metadata calls out.
_LIBRARY_LOCK = threading.RLock()
#: What netCDF leaves in a cell that was never written. In a narrower type it may be a real value.
_DEFAULT_FILLS = dict.fromkeys(("f4", "f8"), 9.969209968386869e36)
_DEFAULT_FILLS |= {"i4": -(2**31) + 1, "i8": -(2**63) + 2}


@dataclass
class _Handle:
    dataset: xr.Dataset
    closing: ExitStack
    n_users: int = 0


# Readers share a handle: netCDF-C can crash when one of several handles on a file is closed.
_handles: dict[tuple[Any, str], _Handle] = {}


@contextmanager
def _open(file: File) -> Iterator[xr.Dataset]:
    """The file with nothing decoded. Read from it under the lock."""
    key = file.filesystem, file.path
    with _LIBRARY_LOCK, reading(file.label):
        if key not in _handles:
            _handles[key] = _new_handle(file)
        handle = _handles[key]
        handle.n_users += 1
    try:
        yield handle.dataset
    finally:
        with _LIBRARY_LOCK:
            handle.n_users -= 1
            if not handle.n_users:
                _handles.pop(key).closing.close()


def _new_handle(file: File) -> _Handle:
    with ExitStack() as stack:
        stream = stack.enter_context(file.open())
        signature = stream.read(4)
        stream.seek(0)
        # netCDF-C reads zeros past the end of a truncated classic file; SciPy refuses it.
        if signature in (b"CDF\x01", b"CDF\x02"):
            engine = "scipy"
        else:
            engine = "netcdf4" if file.is_local else "h5netcdf"
        dataset = xr.open_dataset(
            file.path if file.is_local else stream,
            engine=engine,
            decode_cf=False,
            create_default_indexes=False,
            cache=False,
        )
        stack.enter_context(dataset)
        if signature == b"CDF\x05" and dataset.nbytes > (file.size or 0):
            raise ValueError("it is shorter than its variables")
        return _Handle(dataset, stack.pop_all())


class NetcdfArray(Array):
    def __init__(self, file: File, name: str, shape: Shape, chunks: Shape | None) -> None:
        self._file, self._name, self.label = file, name, f"{name!r} in {file.label}"
        self.shape, self.chunks = shape, chunks
        # Tables are often written a row to a chunk, which is too little for a task.
        self.shards = grown(chunks, shape, PIECE_ROWS) if chunks else None

    @contextmanager
    def reader(self) -> Iterator[Read]:
        with _open(self._file) as dataset:

            def load(box: Box) -> np.ndarray:
                with _LIBRARY_LOCK, reading(self.label):
                    return dataset.variables[self._name][box].to_numpy()

            yield by_whole_chunks(load, self.shape, self.chunks) if self.chunks else load

    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        return [digest(self._name, self._file.stamp())] * len(regions)


@dataclass(frozen=True)
class _Stored:
    variable: Variable
    dtype: np.dtype
    chunks: Shape | None
    attributes: dict[str, Any]


class NetcdfSource(VariableSource):
    def __init__(self, file: File) -> None:
        self._file, self.label = file, file.label

    @cached_property
    def _stored(self) -> dict[str, _Stored]:
        with _open(self._file) as dataset:
            return {
                str(name): _Stored(
                    Variable(
                        str(name), each.shape, tuple(map(str, each.dims)), each.dtype.kind in "biuf"
                    ),
                    each.dtype,
                    tuple(each.encoding.get("chunksizes") or ()) or None,
                    dict(each.attrs),
                )
                for name, each in dataset.variables.items()
            }

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return {name: stored.variable for name, stored in self._stored.items()}

    def array(self, name: str) -> Array:
        stored = self._stored[name]
        array = NetcdfArray(self._file, name, stored.variable.shape, stored.chunks)
        check_dtype(stored.dtype if stored.dtype.kind != "O" else np.dtype(str), array.label)
        attributes = {"_FillValue": _DEFAULT_FILLS.get(stored.dtype.str[1:])} | stored.attributes
        return cf_decoded(array, stored.dtype, attributes)
