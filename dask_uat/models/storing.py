"""An estimator's arguments and facts in JSON's types, and one record within another."""

import datetime
import os
from dataclasses import replace
from typing import Any

import numpy as np

from dask_uat.store import Record


def storable(value: Any) -> Any:
    """A value as JSON, with the same meaning."""
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, datetime.date | np.datetime64):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {name: storable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item) for item in value]
    array = np.asarray(value)
    return [storable(item) for item in array] if array.ndim else storable(array[()])


def nested(record: Record, name: str, inner: Record) -> Record:
    """With the fields and the parts of another record, which has no arrays of its own."""
    parts = {f"{name}/{key}": part for key, part in inner.parts.items()}
    return replace(
        record, fields=record.fields | {name: inner.fields}, parts={**record.parts, **parts}
    )


def unnested(record: Record, name: str) -> Record:
    prefix = f"{name}/"
    parts = {k.removeprefix(prefix): v for k, v in record.parts.items() if k.startswith(prefix)}
    return Record(record.fields[name], {}, parts=parts)
