"""The columns of whatever a caller passes as X, y or the weights."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.base import is_dask_collection

from dask_uat.samples.arrays.base import Array
from dask_uat.samples.arrays.memory import MemoryArray
from dask_uat.samples.arrays.partitions import Partitioned
from dask_uat.samples.arrays.rows import PIECE_ROWS
from dask_uat.samples.arrays.xarray_variable import described, further_masking, is_loaded
from dask_uat.samples.columns import check_dtype, from_objects, from_series, text_error
from dask_uat.samples.layout import Column
from dask_uat.samples.times import calendar_of, to_dates, to_seconds


@dataclass(frozen=True)
class Argument:
    """One argument: where its values are, and what its columns are, from left to right."""

    sources: tuple[Array | Partitioned, ...]
    columns: tuple[Column, ...]
    #: It has one axis.
    flat: bool = False


def is_instance(value: object, module: str, *names: str) -> bool:
    """``isinstance``, without importing a module that the caller has not."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in names))


def to_argument(value: Any, label: str, time_columns: Sequence[int] = ()) -> Argument:
    """Take ``value`` apart without reading it. Text in ``time_columns`` is read as ISO dates."""
    if isinstance(value, np.ndarray):
        return _from_numpy(value, label, time_columns)
    if is_instance(value, "scipy.sparse", "sparray", "spmatrix"):
        raise TypeError(f"{label} is sparse, but dense data is required. Use {label}.toarray().")
    if isinstance(value, str | bytes) or hasattr(value, "__fspath__"):
        raise TypeError(
            f"{label} is the text {value!r}, not an array. To read a file, pass "
            "open_samples(path, inputs=..., target=...) as X."
        )
    if is_instance(value, "xarray", "DataArray", "Dataset"):
        return _from_xarray(value, label)
    if is_instance(value, "zarr", "Array"):
        from dask_uat.samples.arrays.zarr_array import from_zarr, reopened

        _check_shape(value.shape, label)
        array = from_zarr(reopened(value))
        if array.column.is_text:
            raise text_error(f"The array {array.label}")
        return Argument((array,), (array.column,) * array.width, value.ndim == 1)
    if is_instance(value, "zarr", "Group"):
        raise TypeError(f"{label} is a Zarr group. Pass its arrays, or open_samples(group).")
    if is_instance(value, "h5py", "Dataset"):
        import dask.array as da

        value = da.from_array(value, chunks=(PIECE_ROWS, *value.shape[1:]))
    if is_dask_collection(value) and hasattr(value, "ndim"):
        return _from_dask(value, label)
    if is_instance(value, "pyarrow", "Table") or is_instance(value, "polars", "DataFrame"):
        value = value.to_pandas()
    if is_instance(value, "pandas", "DataFrame", "Series", "Index"):
        return _from_pandas(value, label, time_columns)
    if is_instance(value, "pandas.api.extensions", "ExtensionArray"):
        return _from_numpy(from_series(sys.modules["pandas"].Series(value), label), label, ())
    try:
        values = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{label} is not a table with rows of one length: {error}") from None
    if values.dtype.kind in "SUMm" and isinstance(value, list | tuple):
        # NumPy has given the numbers beside text or dates the type of those.
        values = np.array(value, dtype=object) if values.ndim > 1 else values
    return _from_numpy(values, label, time_columns)


def column_names(value: Any) -> set[object]:
    """Of a frame, a series or a record array of any library."""
    listings = (getattr(value, key, None) for key in ("column_names", "columns", "data_vars"))
    names = next((each for each in listings if each is not None), None)
    if names is None:
        names = getattr(getattr(value, "dtype", None), "names", None)
    return {getattr(value, "name", None)} if names is None else set(names)


def _check_shape(shape: tuple[Any, ...], label: str) -> None:
    if len(shape) == 0:
        raise ValueError(
            f"{label} is a single value, not an array. Reshape your data to one row per sample."
        )
    if len(shape) > 2:
        raise ValueError(
            f"Found array with dim {len(shape)}: {label} has shape {shape}, but at most two axes "
            "are allowed. Reshape it to one row per sample, or read a grid with open_samples."
        )
    if len(shape) == 2 and np.isnan(shape[1]):
        raise ValueError(f"{label} has an unknown number of columns. Call compute_chunk_sizes().")
    if len(shape) == 2 and shape[1] == 0:
        raise ValueError(
            f"{label} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def _name(name: object) -> str | None:
    return str(name) if isinstance(name, str) else None


def _of_columns(
    columns: Sequence[np.ndarray], names: Sequence[object], label: str, flat: bool
) -> Argument:
    return Argument(
        tuple(MemoryArray(values, label) for values in columns),
        tuple(Column(_name(n), v.dtype.kind == "M") for n, v in zip(names, columns, strict=True)),
        flat,
    )


def _parse_dates(values: Any) -> np.ndarray:
    values = np.asarray(values, dtype=object)
    if any(isinstance(value, str) for value in values):
        return to_dates(to_seconds(values))
    return from_objects(values, "A column of dates")


def _from_numpy(values: np.ndarray, label: str, time_columns: Sequence[int]) -> Argument:
    _check_shape(values.shape, label)
    masked = isinstance(values, np.ma.MaskedArray)
    if values.dtype.names and values.ndim == 1:
        fields = [to_argument(values[name], label) for name in values.dtype.names]
        return _joined(fields, values.dtype.names)
    if values.dtype.kind == "O" or (values.dtype.kind == "U" and time_columns):
        objects = np.where(np.ma.getmaskarray(values), np.array(None), values) if masked else values
        columns = [
            _parse_dates(column) if i in time_columns else from_objects(column, label)
            for i, column in enumerate(np.atleast_2d(np.asarray(objects, dtype=object).T))
        ]
        return _of_columns(columns, [None] * len(columns), label, values.ndim == 1)
    check_dtype(values.dtype, label)
    array = MemoryArray(values if masked else np.asarray(values), label)
    return Argument((array,), (array.column,) * array.width, values.ndim == 1)


def _from_pandas(value: Any, label: str, time_columns: Sequence[int]) -> Argument:
    _check_shape(value.shape, label)
    items = [(value.name, value)] if value.ndim == 1 else list(value.items())
    columns = [
        _parse_dates(series)
        if i in time_columns and series.dtype.kind in "OU"
        else from_series(series, label if name is None else f"Column {name!r} of {label}")
        for i, (name, series) in enumerate(items)
    ]
    argument = _of_columns(columns, [name for name, _ in items], label, value.ndim == 1)
    calendars = [calendar_of(series) for _, series in items]
    pairs = zip(argument.columns, calendars, strict=True)
    return replace(argument, columns=tuple(replace(c, calendar=name) for c, name in pairs))


def _from_dask(value: Any, label: str) -> Argument:
    if hasattr(value, "chunks"):
        _check_shape(value.shape, label)
        check_dtype(value.dtype, label)
        columns = (Column(None, value.dtype.kind == "M"),) * int(np.prod(value.shape[1:]))
    else:
        from dask.dataframe.utils import make_meta

        columns = _from_pandas(make_meta(value), label, ()).columns
    return Argument((Partitioned(value, label),), columns, value.ndim == 1)


def _from_xarray(value: Any, label: str) -> Argument:
    if hasattr(value, "data_vars"):
        variables = dict(value.data_vars)
        _check_shape((0, len(variables)), label)
        if (
            any(each.ndim != 1 for each in variables.values())
            or len({each.dims for each in variables.values()}) > 1
        ):
            raise ValueError(
                f"The variables of {label} must all lie along one dimension, but it has "
                f"{dict(value.sizes)}. Stack them, or read the grid with open_samples."
            )
        return _joined([_from_xarray(each, label) for each in variables.values()], list(variables))
    _check_shape(value.shape, label)
    if value.chunks is None and not is_loaded(value.variable):
        # It is still in its file, and asking for its values would load all of them.
        height = value.encoding.get("preferred_chunks", {}).get(value.dims[0], 1)
        value = value.chunk({value.dims[0]: height * max(1, PIECE_ROWS // height)})
    data = value.data
    if coding := further_masking(value.variable, label):
        is_lazy = is_dask_collection(data)
        data = data.map_blocks(coding.decode, dtype=float) if is_lazy else coding.decode(data)
    argument = to_argument(data, label)
    column = replace(described(argument.columns[0], value.variable), calendar=calendar_of(data))
    argument = replace(argument, columns=(column,) * len(argument.columns))
    if value.ndim == 2 and value.dims[1] not in value.coords:
        return argument
    names = [value.name] if value.ndim == 1 else value[value.dims[1]].to_numpy().tolist()
    return replace(_joined([argument], names), flat=argument.flat)


def _joined(arguments: Sequence[Argument], names: Sequence[object]) -> Argument:
    columns = [column for argument in arguments for column in argument.columns]
    return Argument(
        tuple(source for argument in arguments for source in argument.sources),
        tuple(replace(each, name=_name(n)) for each, n in zip(columns, names, strict=True)),
    )
