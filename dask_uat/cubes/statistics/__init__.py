"""The figures that a cube can hold besides its count, mean and variance."""

import re
from collections.abc import Iterable

from dask_uat.cubes.statistics.base import Rows, Statistic
from dask_uat.cubes.statistics.centroid import Centroid
from dask_uat.cubes.statistics.extremes import Maximum, Minimum
from dask_uat.cubes.statistics.percentile import Percentile

__all__ = [
    "ALWAYS",
    "Centroid",
    "Maximum",
    "Minimum",
    "Percentile",
    "Rows",
    "Statistic",
    "find",
    "parse_statistics",
    "register",
]

#: Every table has these, from one fused kernel.
ALWAYS = ("count", "weight", "mean", "variance")

_known: dict[str, Statistic] = {each.name: each for each in (Minimum(), Maximum(), Centroid())}


def register(statistic: Statistic) -> None:
    """Let this process ask for a statistic by its name, and load tables that hold it.

    >>> from dask_uat.cubes.statistics import Maximum, register
    >>> register(Maximum("top"))
    >>> denoise([0.1, 0.2, 1.5], [1, 3, 5], spacing=1, statistics="top")["top"]
    array([3., 5.])
    """
    name = statistic.name
    is_free = name not in ALWAYS and Percentile.named(name) is None
    if not is_free or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise ValueError(
            f"A statistic is named {name!r}. Choose a new name of small letters, digits and _."
        )
    _known[name] = statistic


def find(name: str) -> Statistic:
    statistic = _known.get(name) or Percentile.named(name)
    if statistic is None:
        raise ValueError(
            f"There is no statistic {name!r}. Choose from {', '.join(_known)}, median, and the "
            "percentiles from p0 to p100, such as p95 or p2.5."
        )
    return statistic


def parse_statistics(names: str | Iterable[str] | None) -> tuple[Statistic, ...]:
    """The statistics that must be added for a table to have these, each once."""
    if isinstance(names, str):
        names = names.split(",")
    elif names is not None and not isinstance(names, Iterable):
        raise TypeError(f"statistics is {names!r}. Give names, such as ['min', 'p95'].")
    tidy = dict.fromkeys(str(name).strip().lower() for name in (() if names is None else names))
    return tuple(find(name) for name in tidy if name not in ALWAYS)
