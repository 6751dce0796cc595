"""The names that a caller asks for, and how they are matched to those in a file."""

import difflib
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence

from dask_uat.samples.base import Samples
from dask_uat.samples.layout import Roles

#: The names of the inputs, the outputs and the weight, as the caller spelt them.
Selection = Roles[str]


class Source(ABC):
    """One file or store."""

    label: str

    @abstractmethod
    def columns(self) -> Sequence[str]:
        """The names that can be chosen."""

    @abstractmethod
    def select(self, selection: Selection) -> Samples:
        """The samples in the chosen columns. There is at least one input."""

    def complete(self, selection: Selection) -> Selection:
        """``selection``, with the names that this source's layout makes plain filled in."""
        return selection

    def select_queries(self, selection: Selection, names: Sequence[str] | None) -> Samples | None:
        """The inputs called ``names``, in a source opened with no inputs named; None if unclear."""
        return self.select(Roles(tuple(names))) if names else None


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


def listed(names: Sequence[str], limit: int = 60) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return (", ".join(repr(name[:80]) for name in names[:limit]) or "none") + more
