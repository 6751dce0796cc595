"""Which columns are inputs, outputs and the weight, and the schema that follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Generic, TypeVar

import numpy as np

from dask_uat.samples.schema import Schema

Item = TypeVar("Item")
Other = TypeVar("Other")


@dataclass(frozen=True)
class Packing:
    """How the numbers of a column follow from those in its file."""

    dtype: np.dtype
    scale: float = 1.0
    offset: float = 0.0

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        return stored.astype(np.float64) * self.scale + self.offset

    def reading_of(self, value: float) -> float:
        """What ``value`` would be read as, had it been written to this column."""
        with np.errstate(all="ignore"):
            stored = (np.float64(value) - self.offset) / self.scale
            if self.dtype.kind == "f":
                return float(self.unpack(np.asarray(stored).astype(self.dtype)))
            is_packed = (self.scale, self.offset) != (1, 0)
            return float(self.unpack(np.rint(stored))) if is_packed else value


@dataclass(frozen=True)
class Column:
    """What is known of one column before it is read."""

    name: str | None
    is_time: bool = False
    unit: str | None = None
    #: Only ``where`` may name a column of text.
    is_text: bool = False
    #: It has no values, so its type is unknown.
    is_blank: bool = False
    #: It counts along an axis, and is not stored.
    is_position: bool = False
    #: The CF calendar of its dates, if that is not the real one.
    calendar: str | None = None
    packing: Packing | None = None
    #: The zone that its dates are shown in, if the source names one.
    time_zone: str | None = None
    #: It comes from a file of text, so text in it may be numbers or dates.
    is_untyped: bool = False


@dataclass(frozen=True)
class Roles(Generic[Item]):
    """Columns, or the arrays that hold them, by the part that they play."""

    inputs: tuple[Item, ...]
    outputs: tuple[Item, ...] = ()
    #: One, or none.
    weights: tuple[Item, ...] = ()
    #: Those that ``where`` names. They keep their own type.
    tested: tuple[Item, ...] = ()
    #: The names of the tested ones that are compared with something in quotes.
    quoted: frozenset[str] = frozenset()
    #: So many of the last tested ones are only copied to an output, and may have any type.
    n_kept: int = 0

    @property
    def used(self) -> tuple[Item, ...]:
        return self.inputs + self.outputs + self.weights

    @property
    def all(self) -> tuple[Item, ...]:
        return self.used + self.tested

    def like(self, items: Sequence[Other]) -> "Roles[Other]":
        """Other items in the same roles, given in the order of ``all``."""
        ends = accumulate(map(len, ((), self.inputs, self.outputs, self.weights, self.tested)))
        inputs, outputs, weights, tested = (tuple(items[a:b]) for a, b in pairwise(ends))
        return Roles(inputs, outputs, weights, tested, self.quoted, self.n_kept)

    def for_queries(self) -> "Roles[Item]":
        return Roles(self.inputs, tested=self.tested, quoted=self.quoted, n_kept=self.n_kept)


def make_schema(columns: Roles[Column], flat_output: bool, crs: str | None = None) -> Schema:
    for column in columns.outputs + columns.weights:
        if column.is_time:
            which = repr(column.name) if column.name else "The target or weight"
            raise ValueError(
                f"{which} holds dates, which can only be an input. Convert them to numbers."
            )
    if len(columns.weights) > 1:
        raise ValueError(
            f"The weights have {len(columns.weights)} columns. Give one weight for each row."
        )
    return Schema(
        n_inputs=len(columns.inputs),
        n_outputs=len(columns.outputs),
        flat_output=flat_output and len(columns.outputs) <= 1,
        input_names=_names(columns.inputs),
        output_names=_names(columns.outputs),
        time_inputs=tuple(axis for axis, column in enumerate(columns.inputs) if column.is_time),
        crs=crs,
        input_units=_units(columns.inputs),
        output_units=_units(columns.outputs),
    )


def _names(columns: Sequence[Column]) -> tuple[str, ...] | None:
    names = tuple(column.name for column in columns if column.name is not None)
    return names if names and len(names) == len(columns) else None


def _units(columns: Sequence[Column]) -> tuple[str | None, ...]:
    units = tuple(None if column.is_time else column.unit or None for column in columns)
    return units if any(units) else ()
