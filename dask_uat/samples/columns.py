"""Values of any numeric type, as the float columns that blocks hold."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from dask_uat.runtime.settings import task_memory
from dask_uat.samples.base import Block
from dask_uat.samples.layout import Roles
from dask_uat.samples.times import to_dates, to_seconds


def block_rows(n_columns: int) -> int:
    """The rows in a block whose float64 columns take an eighth of a task's memory."""
    return max(1, task_memory() // (64 * max(1, n_columns)))


def make_block(values: Sequence[Any], roles: Roles[Any]) -> Block:
    """A block from the values of each column, in the order of ``roles.all``."""
    columns = roles.like(values)
    return Block(
        tuple(map(to_floats, columns.inputs)),
        tuple(map(to_floats, columns.outputs)),
        next(map(to_floats, columns.weights), None),
        tested=columns.tested,
    )


def to_floats(values: np.ndarray) -> np.ndarray:
    """Native float32 or float64 with NaN for what is missing; no copy if it is that already."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, to_floats(np.asarray(values.data)))
    dtype = values.dtype
    if dtype.kind in "Mm":
        return to_seconds(values)
    if dtype.kind == "O":
        return to_floats(from_objects(values.ravel(), "An array")).reshape(values.shape)
    narrow = dtype.kind == "f" and dtype.itemsize <= 4
    return np.asarray(values, dtype=np.float32 if narrow else np.float64)


def text_error(label: str, example: object = None) -> ValueError:
    such_as = "" if example is None else f", such as {example!r}"
    return ValueError(
        f"{label} holds text{such_as}, but only numbers and dates can be used. "
        "Convert it, or leave it out."
    )


def check_dtype(dtype: np.dtype, label: str) -> None:
    """Refuse a type that is neither numbers nor dates."""
    if dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: {label} has type {dtype}. "
            "Pass the real and imaginary parts as two columns."
        )
    if dtype.kind in "SUT":
        raise text_error(label)
    if dtype.kind not in "biufMmO":
        raise ValueError(f"{label} has type {dtype}, but only numbers and dates can be used.")


def from_objects(values: np.ndarray, label: str) -> np.ndarray:
    """One column of Python objects as float64, or as datetime64 if they are dates."""
    import pandas as pd

    present = ~pd.isna(values)
    known = values[present]
    kinds = set(map(type, known))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        raise text_error(label, next(v for v in known if isinstance(v, str | bytes)))
    if any(issubclass(kind, complex | np.complexfloating) for kind in kinds):
        check_dtype(np.dtype(complex), label)
    dates = [issubclass(k, datetime.date | np.datetime64) or hasattr(k, "calendar") for k in kinds]
    if any(dates):
        if not all(dates):
            raise ValueError(f"{label} mixes dates and numbers. Give it one or the other.")
        return to_dates(to_seconds(values))
    if kinds and all(issubclass(kind, datetime.timedelta | np.timedelta64) for kind in kinds):
        return np.asarray(pd.to_timedelta(values))
    floats = np.full(len(values), np.nan)
    try:
        floats[present] = known.astype(np.float64)
    except TypeError as error:
        raise TypeError(f"{label} holds something that is not a number: {error}") from None
    return floats


def from_series(series: Any, label: str) -> np.ndarray:
    """A pandas column as a NumPy array of numbers or dates; a view where pandas holds one."""
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        check_dtype(dtype, label)
        return from_objects(series.to_numpy(), label) if dtype.kind == "O" else series.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        categories = from_series(dtype.categories, label)
        values = np.append(to_floats(categories), np.nan)[series.array.codes]
        return to_dates(values) if categories.dtype.kind == "M" else values
    if isinstance(dtype, pd.PeriodDtype):
        return np.asarray(series.array.to_timestamp())
    if dtype.kind == "M":
        return np.asarray(pd.DatetimeIndex(pd.to_datetime(series, utc=True)).tz_convert(None))
    if dtype.kind in "biuf":
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    if pd.api.types.is_string_dtype(dtype):
        raise text_error(label, next(iter(series.dropna()), None))
    return from_objects(series.to_numpy(dtype=object), label)


def as_stored(series: Any, label: str) -> Any:
    """As ``from_series``, but whole numbers stay exact, and text comes as an Arrow array."""
    import pandas as pd
    import pyarrow as pa

    if isinstance(series.dtype, pd.CategoricalDtype):
        names = series.dtype.categories
        names = names.astype(str) if isinstance(names, pd.IntervalIndex) else names
        categories, codes = as_stored(names, label), series.array.codes
        if not isinstance(categories, np.ndarray):
            return categories.take(pa.array(codes, mask=codes < 0))
        if categories.dtype.kind in "iu" and len(categories):
            return np.ma.masked_array(categories[codes], codes < 0)
        return from_series(series, label)
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind in ("string", "mixed-integer") or (kind == "empty" and series.dtype == object):
        # A column of objects may have 101 beside "T1".
        text = pa.array(series.astype("string[pyarrow]").array)
        return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    if kind == "integer" and (series.dtype == object or not isinstance(series.dtype, np.dtype)):
        missing = np.asarray(series.isna())
        known = np.asarray(series[~missing])
        whole = np.zeros(len(series), np.int64 if (known < 0).any() else np.uint64)
        with suppress(OverflowError):
            whole[~missing] = known
            return np.ma.masked_array(whole, missing)
    return from_series(series, label)
