"""Columns that travel beside the queries, to be written out with their predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Any

import numpy as np

from dask_uat.samples.base import Block, Keep
from dask_uat.samples.columns import text_error, to_floats
from dask_uat.samples.layout import Column
from dask_uat.samples.projection import PROJECTED_NAMES
from dask_uat.samples.refining import Refinement, without_markers
from dask_uat.samples.times import to_dates
from dask_uat.samples.units import same_unit

#: In a kept field's metadata: the axis of the input that it is, and that its text has no type yet.
INPUT, UNTYPED = b"dask_uat.input", b"dask_uat.untyped"


@dataclass(frozen=True, kw_only=True)
class Keeping(Refinement):
    """The source reads these columns after those that ``where`` tests: the target, and the kept."""

    keep: Keep
    #: So many of the last kept columns are copies of the inputs, wanted only if they are dates.
    n_copies: int

    def __post_init__(self) -> None:
        _, target, _ = self._split(self.columns.tested)
        for column, unit in zip(target, self.keep.target_units, strict=True):
            if column.is_text:
                raise text_error(f"The target {column.name!r}")
            if column.is_time:
                raise ValueError(f"The target {column.name!r} holds dates, so it has no residual.")
            if unit and column.unit and not same_unit(unit, column.unit):
                raise ValueError(
                    f"{column.name!r} has the units {column.unit!r}, but the model's are {unit!r}. "
                    "Convert one of them, or correct its units."
                )

    def apply(self, block: Block) -> Block:
        import pyarrow as pa

        tested, target, kept = self._split(block.tested)
        _, target_columns, kept_columns = self._split(self.columns.tested)
        measured = tuple(
            to_floats(without_markers(values, column, self.nodata))
            for values, column in zip(target, target_columns, strict=True)
        )
        wanted = [
            (_to_arrow(values, column), column)
            for number, (values, column) in enumerate(zip(kept, kept_columns, strict=True))
            if number < len(kept) - self.n_copies or column.name in self._dates
        ]
        arrays, schema = [array for array, _ in wanted], pa.schema(starmap(self._field, wanted))
        return replace(
            super().apply(replace(block, tested=tuple(tested))),
            outputs=measured,
            kept=pa.record_batch(arrays, schema=schema) if arrays else None,
        )

    @property
    def _dates(self) -> set[str | None]:
        columns = (pick.column(self.columns.inputs) for pick in self.inputs)
        return {column.name for column in columns if column.is_time}

    def _split(self, items: Sequence[Any]) -> tuple[Sequence[Any], ...]:
        kept = len(items) - self.columns.n_kept
        target = kept - len(self.keep.target)
        return items[:target], items[target:kept], items[kept:]

    def _field(self, values: Any, column: Column) -> Any:
        import pyarrow as pa

        metadata = {b"units": column.unit} if column.unit and not column.is_time else {}
        names = [pick.column(self.columns.inputs).name for pick in self.inputs]
        if column.name in names[len(PROJECTED_NAMES) if self.projection else 0 :]:
            metadata[INPUT] = str(names.index(column.name))
        if column.is_untyped and column.is_text:
            metadata[UNTYPED] = ""
        return pa.field(column.name, values.type, metadata=metadata or None)


def _to_arrow(values: Any, column: Column) -> Any:
    import pyarrow as pa

    if not isinstance(values, np.ndarray):
        return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    missing, values = np.ma.getmaskarray(values), np.ma.getdata(values)
    if column.is_time and values.dtype.kind != "M":
        values = to_dates(to_floats(values))
    # A reader may use its buffer again for the next block.
    values = values.astype(values.dtype.newbyteorder("="))
    kind = pa.string() if column.is_text else None
    array = pa.array(values, kind, mask=missing if missing.any() else None, from_pandas=True)
    if column.time_zone and pa.types.is_timestamp(array.type):
        return array.cast(pa.timestamp(array.type.unit, column.time_zone))
    return array
