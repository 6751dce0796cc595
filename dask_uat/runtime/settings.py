"""Limits and budgets, kept in dask's configuration under ``uat.``."""

import dask.config
from dask.utils import parse_bytes

dask.config.update_defaults({"uat": {"task-memory": "256MiB", "max-cubes": 50_000_000}})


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
