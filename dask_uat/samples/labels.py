"""Columns whose values are names, not quantities: a row's group, or a class given as text."""

import re
from typing import Any

import numpy as np

from dask_uat.samples.base import Label, Labels
from dask_uat.samples.columns import to_floats
from dask_uat.samples.layout import Column
from dask_uat.samples.times import to_dates
from dask_uat.samples.where.values import as_text

#: With a zero to spare, as in 007 or 10.10, digits are a code and not a number.
_NUMBER = re.compile(r"(?P<whole>0|-?[1-9]\d{0,39})(\.0+)?|-?(0|[1-9]\d{0,7})\.\d{0,6}[1-9]")


def to_labels(values: Any, column: Column, *, may_be_numbers: bool = False) -> Labels:
    """``may_be_numbers``: it is text only because its file has no types."""
    import pyarrow as pa

    if isinstance(values, np.ndarray) and values.dtype.kind not in "OSUT":
        values = values if values.dtype.kind in "iu" else to_floats(values)
        data, missing = np.ma.getdata(values), np.ma.getmaskarray(values)
        data = data.astype(data.dtype.newbyteorder("="), copy=False)
        values = pa.array(data, mask=missing | ~np.isfinite(data))
    else:
        values = as_text(values)
    encoded = values.dictionary_encode()
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    names = _names(encoded.dictionary, column, may_be_numbers)
    codes = np.from_dlpack(encoded.indices.fill_null(-1))
    # A blank is no label, and two spellings may be one.
    positions = {name: at for at, name in enumerate(dict.fromkeys(n for n in names if n != ""))}
    if len(positions) < len(names):
        codes = Labels(codes, names).numbered(positions)
    return Labels(codes, list(positions))


def _names(distinct: Any, column: Column, may_be_numbers: bool) -> list[Label]:
    if column.is_time:
        return np.datetime_as_string(to_dates(distinct.to_pylist()), "auto").tolist()
    if distinct.type in ("float", "double"):
        # By way of text, a float32's 10.1 is the 10.1 that it is everywhere else.
        floats = map(float, distinct.cast("string").to_pylist())
        return [int(each) if each.is_integer() else each for each in floats]
    names = distinct.to_pylist()
    return list(map(_as_number, names)) if may_be_numbers and column.is_text else names


def _as_number(text: str) -> Label:
    found = _NUMBER.fullmatch(text)
    return text if found is None else int(found["whole"]) if found["whole"] else float(text)
