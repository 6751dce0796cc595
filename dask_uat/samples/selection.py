"""The names that a caller asks for, and how they are matched to those in a file."""

import difflib
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from dask_uat.runtime.scheduling import in_threads
from dask_uat.runtime.warning import warn
from dask_uat.samples.layout import Roles
from dask_uat.samples.stored import StoredSamples

#: The names of the columns in each role, as the caller spelt them.
Selection = Roles[str]
Result = TypeVar("Result")


class Source(ABC):
    """One file or store."""

    label: str
    #: Why the coordinate system that it declares could not be read.
    crs_problem: str | None = None

    @abstractmethod
    def columns(self) -> Sequence[str]:
        """The names that can be chosen."""

    @abstractmethod
    def select(self, selection: Selection) -> StoredSamples:
        """The samples in the chosen columns. There is at least one input."""

    @contextmanager
    def reading_crs(self) -> Iterator[None]:
        """A system that cannot be understood is no reason to refuse a file's rows."""
        try:
            yield
        except (ValueError, LookupError, TypeError, RuntimeError) as error:
            self.crs_problem = f"{str(error).rstrip('.'):.200}"

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.columns())

    def row_columns(self, selection: Selection) -> Sequence[str]:
        """The stored columns that have a value for each row of ``selection``."""
        return self.columns()

    def complete(self, selection: Selection) -> Selection:
        """``selection``, with the names that this source's layout makes plain filled in."""
        return selection

    def select_queries(
        self, selection: Selection, names: Sequence[str] | None
    ) -> StoredSamples | None:
        """A column for each of a model's ``names``, or else the chosen inputs; None if unclear."""
        inputs = tuple(names or selection.inputs)
        return self.select(replace(selection.for_queries(), inputs=inputs)) if inputs else None


def warn_of_unread_crs(sources: Sequence[Source], remedy: str) -> None:
    if source := next((each for each in sources if each.crs_problem), None):
        warn(
            f"The coordinate system of {source.label} cannot be read ({source.crs_problem}), so "
            f"it is left out. {remedy}"
        )


def side_by_side(function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """Map on threads: looking into a file is mostly waiting for its storage."""
    return in_threads(function, items, n_threads=8)


def fold(name: str) -> str:
    """What two spellings of a name share."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def match(name: str, columns: Sequence[str], where: str) -> int:
    """The position of ``name``: an exact match, or else the only one without regard to case."""
    found = [i for i, column in enumerate(columns) if column == name]
    found = found or [i for i, column in enumerate(columns) if fold(column) == fold(name)]
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(
            f"{name!r} is ambiguous in {where}, which has {listed([columns[i] for i in found])}. "
            "Give the exact name, or rename one of them."
        )
    close = difflib.get_close_matches(name, columns, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"{where} has no column {name!r}. It has {listed(columns)}.{hint}")


def matches(names: Sequence[str], columns: Sequence[str], where: str) -> list[int]:
    """``match`` for each name, in time that does not grow as names times columns."""
    counts = Counter(columns)
    exact = {column: i for i, column in enumerate(columns) if counts[column] == 1}
    return [exact[name] if name in exact else match(name, columns, where) for name in names]


def listed(names: Sequence[str], limit: int = 60) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return (", ".join(repr(name[:80]) for name in names[:limit]) or "none") + more
