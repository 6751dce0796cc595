"""Columns whose values are names, not quantities: a row's group, or a class given as text."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from dask_uat.runtime.warning import warn
from dask_uat.samples.base import Label, Labels
from dask_uat.samples.columns import to_floats
from dask_uat.samples.layout import Column
from dask_uat.samples.selection import fold
from dask_uat.samples.times import to_dates
from dask_uat.samples.where.values import as_text

#: With a zero to spare, as in 007 or 10.10, digits are a code and not a number.
_NUMBER = re.compile(r"(?P<whole>0|-?[1-9]\d{0,39})(\.0+)?|-?(0|[1-9]\d{0,7})\.\d{0,6}[1-9]")
#: A blank, and what a spreadsheet writes for a formula that failed.
_NO_LABEL = {"", "#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!"}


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
    # Two spellings may be one label.
    distinct = dict.fromkeys(name for name in names if name not in _NO_LABEL)
    positions = {name: at for at, name in enumerate(distinct)}
    if len(positions) < len(names):
        codes = Labels(codes, names).numbered(positions)
    return Labels(codes, list(positions))


def warn_of_spellings(column: str, labels: Iterable[Label]) -> None:
    """``Granite`` beside ``granite`` is a slip, but the map units ``Tb`` and ``TB`` are two."""
    spellings = defaultdict(list)
    for label in labels:
        spellings[fold(str(label))].append(repr(label))
    if alike := [" and ".join(each) for each in spellings.values() if len(each) > 1]:
        warn(
            f"In {column!r}, {'; '.join(alike[:5])} differ only in case or blanks, but are kept "
            "apart. If they are the same, spell them alike."
        )


def _names(distinct: Any, column: Column, may_be_numbers: bool) -> list[Label]:
    if column.is_time:
        return np.datetime_as_string(to_dates(distinct.to_pylist()), "auto").tolist()
    if distinct.type in ("float", "double"):
        # By way of text, a float32's 10.1 is the 10.1 that it is everywhere else.
        floats = map(float, distinct.cast("string").to_pylist())
        return [int(each) if each.is_integer() else each for each in floats]
    names = distinct.to_pylist()
    return list(map(as_number, names)) if may_be_numbers and column.is_text else names


def as_number(text: str) -> Label:
    found = _NUMBER.fullmatch(text)
    return text if found is None else int(found["whole"]) if found["whole"] else float(text)
