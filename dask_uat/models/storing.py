"""An estimator's arguments and facts in JSON's types."""

import datetime
import os
from typing import Any

import numpy as np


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
