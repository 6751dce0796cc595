"""NetCDF files through xarray's back ends."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from dask_uat.samples.arrays.base import Array, Box, Read, Shape, by_whole_chunks, grown
from dask_uat.samples.arrays.cf import cf_decoded
from dask_uat.samples.arrays.rows import PIECE_ROWS
from dask_uat.samples.arrays.text import TextArray
from dask_uat.samples.columns import check_dtype
from dask_uat.samples.errors import reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.variable_names import Variable, stored_variable
from dask_uat.samples.formats.variables import VariableSource
from dask_uat.samples.stamps import digest

# HDF5 and netCDF-C are not thread-safe, and xarray's own lock leaves their metadata calls out.
_LIBRARY_LOCK = threading.RLock()
# Each decoder is named, because ``open_groups`` takes no notice of ``decode_cf=False``.
_AS_STORED: dict[str, Any] = dict.fromkeys(
    [
        "mask_and_scale",
        "decode_times",
        "decode_timedelta",
        "decode_coords",
        "concat_characters",
        "create_default_indexes",
        "cache",
    ],
    False,
)


@dataclass
class _Handle:
    #: By their paths.
    variables: dict[str, xr.Variable]
    closing: ExitStack
    n_users: int = 0


# Readers share a handle: netCDF-C can crash when one of several handles on a file is closed.
_handles: dict[tuple[Any, str], _Handle] = {}


@contextmanager
def _open(file: File) -> Iterator[dict[str, xr.Variable]]:
    """The file's variables with nothing decoded. Read them under the lock."""
    key = file.filesystem, file.path
    with _LIBRARY_LOCK, reading(file.label):
        if key not in _handles:
            _handles[key] = _new_handle(file)
        handle = _handles[key]
        handle.n_users += 1
    try:
        yield handle.variables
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
        source = Path(file.path) if file.is_local else stream
        if signature == b"\x89HDF":
            # Plain HDF5 names no axes. This numbers them as netCDF-C does.
            naming: dict[str, Any] = {"phony_dims": "sort"} if engine == "h5netcdf" else {}
            groups = xr.open_groups(source, engine=engine, **_AS_STORED | naming)
        else:
            groups = {"/": xr.open_dataset(source, engine=engine, **_AS_STORED)}
        variables = {
            f"{path}/{name}".lstrip("/"): variable
            for path, dataset in groups.items()
            for name, variable in stack.enter_context(dataset).variables.items()
        }
        if signature == b"CDF\x05" and groups["/"].nbytes > (file.size or 0):
            raise ValueError("it is shorter than its variables")
        return _Handle(variables, stack.pop_all())


class NetcdfArray(Array):
    def __init__(self, file: File, name: str, shape: Shape, chunks: Shape | None) -> None:
        self._file, self._name, self.label = file, name, f"{name!r} in {file.label}"
        self.shape, self.chunks = shape, chunks
        # Tables are often written a row to a chunk, which is too little for a task.
        self.shards = grown(chunks, shape, PIECE_ROWS) if chunks else None

    @contextmanager
    def reader(self) -> Iterator[Read]:
        with self._file.unchanged(), _open(self._file) as variables:

            def load(box: Box) -> np.ndarray:
                with _LIBRARY_LOCK, reading(self.label):
                    return variables[self._name][box].to_numpy()

            yield by_whole_chunks(load, self.shape, self.chunks) if self.chunks else load

    def version(self) -> str:
        return self._file.version_now()

    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        return [digest(self._name, self._file.stamp())] * len(regions)


@dataclass(frozen=True)
class _Stored:
    variable: Variable
    dtype: np.dtype
    shape: Shape
    chunks: Shape | None


class NetcdfSource(VariableSource):
    def __init__(self, file: File) -> None:
        self._file, self.label = file, file.label

    @cached_property
    def _stored(self) -> dict[str, _Stored]:
        with _open(self._file) as variables:
            return {
                name: _Stored(
                    stored_variable(name, v.shape, tuple(map(str, v.dims)), v.dtype, v.attrs),
                    v.dtype,
                    v.shape,
                    tuple(v.encoding.get("chunksizes") or ()) or None,
                )
                for name, v in variables.items()
            }

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return {name: stored.variable for name, stored in self._stored.items()}

    def array(self, name: str) -> Array:
        stored = self._stored[name]
        array = NetcdfArray(self._file, name, stored.shape, stored.chunks)
        if stored.dtype.kind in "OSUT":
            return TextArray(array, stored.dtype)
        check_dtype(stored.dtype, array.label)
        return cf_decoded(array, stored.dtype, stored.variable.attributes, is_filled=True)
