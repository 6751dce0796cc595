"""Limits and budgets, kept in dask's configuration under ``uat.``."""

import dask.config
from dask.utils import parse_bytes, parse_timedelta

dask.config.update_defaults(
    {"uat": {"task-memory": "256MiB", "max-cubes": 50_000_000, "progress-interval": "20s"}}
)


def task_memory() -> int:
    """The working memory of one task, in bytes."""
    value = dask.config.get("uat.task-memory")
    try:
        size = parse_bytes(value)
    except (ValueError, TypeError, AttributeError, OverflowError):
        size = 0
    if size <= 0:
        raise ValueError(f"uat.task-memory is {value!r}. Set it to a size such as '256MiB'.")
    return size


def max_cubes() -> int:
    """The most occupied cubes that a table may hold."""
    value = dask.config.get("uat.max-cubes")
    try:
        limit = int(float(value))
    except (ValueError, TypeError, OverflowError):
        limit = 0
    if limit <= 0:
        raise ValueError(f"uat.max-cubes is {value!r}. Set it to a count such as 50000000.")
    return limit


def progress_interval() -> float:
    """The seconds between lines of progress in a log."""
    value = dask.config.get("uat.progress-interval")
    try:
        seconds = float(parse_timedelta(value))
    except (ValueError, TypeError, KeyError, IndexError):
        seconds = 0
    if not seconds > 0:
        raise ValueError(f"uat.progress-interval is {value!r}. Set it to a time such as '20s'.")
    return seconds
