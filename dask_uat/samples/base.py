"""What every source of samples offers: pieces, read in runs, as blocks of columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from dask.delayed import Delayed

from dask_uat.runtime.counting import count_rows
from dask_uat.samples.schema import Schema

#: Each is one of JSON's types. A date is ISO text, and a whole number is always an ``int``.
Label = int | float | str


@dataclass(frozen=True, eq=False)
class Labels:
    """A label for each row of a block.

    Codes mean nothing outside their block, but a label is the same in every block and process.

    >>> labels = Labels(np.array([0, 1, -1, 0]), ["tie", 101])
    >>> labels.numbered({101: 0, 102: 1}).tolist()
    [-1, 0, -1, -1]
    >>> labels[1:3].counts()
    {101: 1}
    """

    #: For each row, the position of its label in ``names``, or −1 if it has none.
    codes: np.ndarray
    #: Each once. Some may belong to no row.
    names: list[Label]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> "Labels":
        return Labels(self.codes[rows], self.names)

    def counts(self) -> dict[Label, int]:
        """The rows of each label that has any."""
        counts = np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:].tolist()
        return {name: count for name, count in zip(self.names, counts, strict=True) if count}

    def numbered(self, numbers: Mapping[Label, int]) -> np.ndarray:
        """Each row's number, which is −1 if it has no label, or one that is not in ``numbers``."""
        return np.array([*(numbers.get(name, -1) for name in self.names), -1])[self.codes]


@dataclass(frozen=True)
class Unread:
    """Rows that a reader passed over, because a file's own index rules them all out."""

    filtered: int = 0
    outside: int = 0


@dataclass(frozen=True)
class Block:
    """Consecutive rows, one array per column.

    Each column is 1-D, in native byte order, and float32 or float64, with NaN for a missing
    value. It may be a strided or read-only view, and may be overwritten by the next block.
    """

    inputs: tuple[np.ndarray, ...]
    outputs: tuple[np.ndarray, ...] = ()
    weight: np.ndarray | None = None
    #: True for each row that ``where`` leaves out. None if it leaves out none.
    excluded: np.ndarray | None = None
    #: Further rows to count, which are not in the columns. Such a block may have no rows.
    unread: Unread | None = None
    #: The columns of ``where``, the covariates and the group, in their own types, until refined.
    tested: tuple[Any, ...] = ()
    #: An Arrow record batch of the columns that ``keeping`` asked for.
    kept: Any = None
    #: One for each of the schema's ``covariate_names``: ``Labels`` for text, and else floats.
    covariates: tuple[np.ndarray | Labels, ...] = ()
    group: Labels | None = None

    def __len__(self) -> int:
        return len((self.inputs or self.covariates or self.tested)[0])

    def slices(self, n_rows: int) -> Iterator["Block"]:
        """Views of at most ``n_rows`` rows each."""
        for start in range(0, max(len(self), self.unread is not None), n_rows):
            some = self.take(slice(start, start + n_rows))
            yield some if start or self.unread is None else replace(some, unread=self.unread)

    def take(self, rows: slice | np.ndarray) -> "Block":
        """Some of the rows, with all their columns."""
        kept = self.kept
        if kept is not None:
            kept = kept[rows] if isinstance(rows, slice) else kept.take(rows)
        return Block(
            tuple(column[rows] for column in self.inputs),
            tuple(column[rows] for column in self.outputs),
            None if self.weight is None else self.weight[rows],
            None if self.excluded is None else self.excluded[rows],
            kept=kept,
            covariates=tuple(column[rows] for column in self.covariates),
            group=None if self.group is None else self.group[rows],
        )


@dataclass(frozen=True)
class Keep:
    """What is wanted of a source besides its inputs."""

    #: None is all of them.
    columns: tuple[str, ...] | None = ()
    #: The inputs that are dates follow the columns, with their time zones and nanoseconds.
    dates: bool = False
    #: The measured values, which become each block's outputs, and the units that they must have.
    target: tuple[str, ...] = ()
    target_units: tuple[str | None, ...] = ()


class Part(Protocol):
    """What one task reads. It pickles, and holds no data unless the source is in memory."""

    def blocks(self) -> Iterator[Block]:
        """Every row once and in order, usable or not, in blocks that fit a task's memory."""
        ...


def short_blocks(part: Part, n_rows: int) -> Iterator[Block]:
    """A part's rows, at most ``n_rows`` at a time."""
    for block in part.blocks():
        for rows in block.slices(n_rows):
            yield rows
            count_rows(len(rows))


class Samples(ABC):
    """Rows of inputs and outputs, in pieces: the least that a task can read by itself.

    A *run* is a ``range`` of consecutive pieces.

    >>> wells = pd.DataFrame({"x": [0.5, 0.7, 1.5], "depth": [3, 99, 6], "dry": [0, 1, 0]})
    >>> samples = open_samples(wells, inputs="x", target="depth", where="not dry")
    >>> isinstance(samples, Samples)
    True
    >>> denoise(samples, spacing=1).mean  # they stand for both X and y
    array([3., 6.])
    """

    schema: Schema
    weighted: bool
    n_pieces: int
    #: The rows are arrays in this process, so ``part`` never returns a ``Delayed``.
    in_memory: bool = False
    #: A ``where`` was given, so tables count the rows that it left out.
    is_filtered: bool = False
    #: The rows come from a dask frame that may give them in another order when computed again.
    is_shuffled: bool = False
    #: What the files were opened with, for a checkpoint in the same storage.
    storage_options: dict[str, Any] | None = None
    #: The files or stores that ``open_samples`` found.
    sources: Sequence[Any] = ()

    @abstractmethod
    def part(self, run: range) -> Part | Delayed:
        """The reader of a run, or a ``Delayed`` that gives it."""

    @abstractmethod
    def count_rows(self, run: range) -> int | None:
        """The rows in a run, if that is known without reading it."""

    @abstractmethod
    def stamps(self, runs: Sequence[range]) -> list[str]:
        """For each run, a digest that changes with its data and is the same in any process."""

    @abstractmethod
    def queries(self, input_names: Sequence[str] | None = None) -> "Samples":
        """These rows with their inputs alone; a file's are put in the order of the names."""

    def keeping(self, keep: Keep) -> "Samples | None":
        """Samples whose ``queries`` bring further columns along; None if there are no others."""
        return None

    def for_model(self, schema: Schema) -> "Samples":
        """The same source, set to give what a model needs, as far as it can.

        That is the model's covariates, and positions in its system if it projected its own.
        ``queries`` then reads them.
        """
        return self

    def within(self, bounds: np.ndarray) -> "Samples":
        """The same pieces, for a pass that needs only a count of the rows outside d × 2 bounds.

        An axis that must not be used to pass over rows has the bounds −inf and inf.
        """
        return self

    def version(self) -> str | None:
        """A digest of the storage as it is now, found without reading rows; None if it has none."""
        return None

    @property
    def crs(self) -> str | None:
        return self.schema.crs

    @property
    def n_rows(self) -> int | None:
        return self.count_rows(range(self.n_pieces))

    def runs(self, n_runs: int) -> list[range]:
        """Split the pieces evenly into about ``n_runs`` runs."""
        n_runs = max(1, min(n_runs, self.n_pieces))
        ends = [self.n_pieces * number // n_runs for number in range(n_runs + 1)]
        return [range(ends[number], ends[number + 1]) for number in range(n_runs)]

    def __repr__(self) -> str:
        return f"<Samples: {self._summary()}>"

    def _summary(self) -> str:
        schema, n_rows = self.schema, self.n_rows
        facts = [] if n_rows is None else [f"{n_rows:,} rows"]
        roles = {"inputs": schema.input_labels, "target": schema.output_labels}
        roles["covariates"] = schema.covariate_names
        roles["group"] = (schema.group_name,) if schema.group_name else ()
        for role, labels in roles.items():
            if labels:
                more = f", ... ({len(labels):,} in all)" if len(labels) > 6 else ""
                facts.append(f"{role} {', '.join(labels[:6])}{more}")
        return "; ".join(facts + ["weighted"] * self.weighted) or "no columns chosen"
