"""One type for each column of an output, found from all its rows.

Files that are read together may type a column differently, and a file of text gives it no type.
"""

from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from dask_uat.samples.formats.text.values import MISSING
from dask_uat.samples.keeping import UNTYPED
from dask_uat.samples.selection import fold

#: A leading zero makes a code, such as 007, which a number would not give back.
NUMBER = r"^[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$"
#: So many digits are an identifier, which a float would round.
_LONG_WHOLE = r"^[-+]?\d{16,}$"
_DATES = [pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")]


def needed_schema(batch: pa.RecordBatch, trim_dates: bool) -> pa.Schema:
    """The types that hold these rows, nullable if they have nulls.

    ``trim_dates`` counts dates in seconds where it can.
    """
    fields = []
    for field, values in zip(batch.schema, batch.columns, strict=True):
        metadata = dict(field.metadata or {})
        if metadata.pop(UNTYPED, None) is not None:
            values = _parsed(values)
        if trim_dates and types.is_timestamp(values.type):
            with suppress(pa.ArrowInvalid):
                values = values.cast(pa.timestamp("s", values.type.tz))
        fields.append(pa.field(field.name, values.type, values.null_count > 0, metadata or None))
    return pa.schema(fields)


def joint_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """The types that hold the rows of every schema, under the first one's names."""
    first, *others = dict.fromkeys(schemas)
    fields = list(first)
    for other in others:
        if list(map(fold, other.names)) != list(map(fold, first.names)):
            raise ValueError(
                f"Some of the files have the columns {first.names}, and others {other.names}. "
                "Name those to keep with --keep (keep= in Python)."
            )
        fields = [
            a.with_type(_joint_type(a.type, b.type)).with_nullable(a.nullable or b.nullable)
            for a, b in zip(fields, other, strict=True)
        ]
    return pa.schema(fields)


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for field, values, kind in zip(batch.schema, batch.columns, schema.types, strict=True):
        if UNTYPED in (field.metadata or {}) and kind != field.type:
            values = _parsed(values) if types.is_temporal(kind) else _without_gaps(values)
        is_blank = values.null_count == len(values)
        columns.append(pa.nulls(len(values), kind) if is_blank else values.cast(kind))
    return pa.record_batch(columns, schema=schema)


def _joint_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    if types.is_timestamp(first) and types.is_timestamp(second) and first.tz != second.tz:
        # Dates with no zone count as UTC.
        first, second = (pa.timestamp(kind.unit, "UTC") for kind in (first, second))
    if {first, second} == {pa.int64(), pa.uint64()}:
        return pa.decimal128(20)
    try:
        pair = [pa.schema([("", first)]), pa.schema([("", second)])]
        return pa.unify_schemas(pair, promote_options="permissive").types[0]
    except pa.ArrowTypeError:
        return pa.string()


def _without_gaps(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)


def _parsed(text: pa.Array) -> pa.Array:
    """Text as numbers or ISO dates, if all of it is that."""
    known = _without_gaps(text)
    if known.null_count == len(known):
        return pa.nulls(len(known))
    kinds = _DATES
    if pc.all(pc.match_substring_regex(known, NUMBER)).as_py():
        is_long = pc.any(pc.match_substring_regex(known, _LONG_WHOLE)).as_py()
        kinds = [pa.int64(), pa.uint64() if is_long else pa.float64()]
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            # Most wrong types fail on the first value.
            known[:1].cast(kind)
            return known.cast(kind)
    return text
