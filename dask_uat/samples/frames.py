"""A pandas or dask frame as a source, whose columns are chosen by name."""

from dataclasses import replace
from typing import Any

from dask.base import is_dask_collection

from dask_uat.samples.arrays.base import Array
from dask_uat.samples.arrays.memory import Form, series_array, series_of
from dask_uat.samples.arrays.partitions import Partitioned, from_sources
from dask_uat.samples.layout import Column
from dask_uat.samples.objects import is_instance
from dask_uat.samples.selection import Selection, Source, matches
from dask_uat.samples.stored import StoredSamples
from dask_uat.samples.times import calendar_of


def is_frame(value: Any) -> bool:
    kinds = {"pandas": "DataFrame", "dask.dataframe": "DataFrame"}
    kinds |= {"pyarrow": "Table", "polars": "DataFrame"}
    return any(is_instance(value, module, name) for module, name in kinds.items())


def to_pandas(table: Any) -> Any:
    import pandas as pd
    import pyarrow as pa

    # Beside a null, long identifiers would otherwise become floats.
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    return pa.table(table).to_pandas(types_mapper=exact.get)


class FrameSource(Source):
    """The named levels of its index are columns too."""

    label = "the frame"

    def __init__(self, frame: Any) -> None:
        self._frame = frame if hasattr(frame, "iloc") else to_pandas(frame)
        self._meta = self._frame
        if is_dask_collection(frame):
            from dask.dataframe.utils import make_meta

            self._meta = make_meta(frame)
        stored = list(self._meta.columns)
        levels = [name for name in self._meta.index.names if name and name not in stored]
        self._keys = [*stored, *levels]

    def columns(self) -> list[str]:
        return list(map(str, self._keys))

    def select(self, selection: Selection) -> StoredSamples:
        keys = [self._keys[at] for at in matches(selection.all, self.columns(), self.label)]
        n_used, n_read = len(selection.used), len(keys) - selection.n_kept
        chosen: list[tuple[Any, Form]] = [
            (key, "numbers" if number < n_used else "stored" if number < n_read else "arrow")
            for number, key in enumerate(keys)
        ]
        arrays = [series_array(self._meta, key, self.label, form) for key, form in chosen]
        columns = [self._described(key, array) for key, array in zip(keys, arrays, strict=True)]
        sources: list[Array | Partitioned] = list(arrays)
        if self._meta is not self._frame:
            wanted = [key for key in dict.fromkeys(keys) if key in self._meta.columns]
            lazy = Partitioned(self._frame[wanted], self.label)
            sources = [lazy.column(key, form) for key, form in chosen]
        return from_sources(selection.like(sources), selection.like(columns), flat_output=True)

    def _described(self, key: Any, array: Array) -> Column:
        series = series_of(self._meta, key)
        zone = getattr(series.dtype, "tz", None)
        return replace(
            array.column,
            name=str(key),
            calendar=calendar_of(series),
            time_zone=_zone_name(zone),
            is_class=series.dtype.name == "category" and not array.column.is_time,
        )


def _zone_name(zone: Any) -> str | None:
    import pyarrow as pa

    return zone and pa.timestamp("s", zone).tz
