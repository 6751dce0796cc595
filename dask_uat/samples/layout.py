"""Which columns are inputs, outputs and the weight, and the schema that follows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import accumulate, pairwise
from typing import Generic, TypeVar

import numpy as np

from dask_uat.samples.schema import Schema

Item = TypeVar("Item")
Other = TypeVar("Other")

#: A scale with more decimal places than this was computed, and stands for no round number.
_MOST_PLACES = 12
#: In steps of the scale: more than unpacking in float32 can stray.
_NEAR_A_STEP = 0.05


@dataclass(frozen=True)
class Packing:
    """How the numbers of a column follow from those in its file."""

    dtype: np.dtype
    scale: float = 1.0
    offset: float = 0.0

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        return stored.astype(np.float64) * self.scale + self.offset

    def as_written(self, values: np.ndarray) -> np.ndarray:
        """The decimals that packed integers stand for: 70 × 0.01 is 0.7, not 0.7000000000000001."""
        if self.dtype.kind not in "iu" or values.dtype.kind != "f" or not self.scale:
            return values
        scale, offset = (Decimal(_shortest(float(each))) for each in (self.scale, self.offset))
        places = -min(0, *(int(each.as_tuple().exponent) for each in (scale, offset)))
        if places > _MOST_PLACES:
            return values
        with np.errstate(invalid="ignore"):
            steps = (values.astype(np.float64) - self.offset) / self.scale
            whole = np.rint(steps)
            is_packed = np.abs(steps - whole) < _NEAR_A_STEP
        exact = (whole * int(scale.scaleb(places)) + int(offset.scaleb(places))) / 10**places
        return np.where(is_packed, exact, values)

    def reading_of(self, value: float) -> float:
        """What ``value`` would be read as, had it been written to this column."""
        with np.errstate(all="ignore"):
            stored = (np.float64(value) - self.offset) / self.scale
            if self.dtype.kind == "f":
                return float(self.unpack(np.asarray(stored).astype(self.dtype)))
            is_packed = (self.scale, self.offset) != (1, 0)
            return float(self.unpack(np.rint(stored))) if is_packed else value


def _shortest(number: float) -> str:
    """A float32 that was widened has digits that its writer never meant."""
    is_widened = (
        len(repr(number)) > 15 and abs(number) < 1e30 and np.float32(number).item() == number
    )
    return str(np.float32(number)) if is_widened else repr(number)


@dataclass(frozen=True)
class Column:
    """What is known of one column before it is read."""

    name: str | None
    is_time: bool = False
    unit: str | None = None
    #: Only ``where``, a covariate or the group may be text.
    is_text: bool = False
    #: It has no values, so its type is unknown.
    is_blank: bool = False
    #: It counts along an axis, and is not stored.
    is_position: bool = False
    #: The CF calendar of its dates, if that is not the real one.
    calendar: str | None = None
    packing: Packing | None = None
    #: X or Y, if it runs along that axis of a grid.
    role: str | None = None
    #: The zone that its dates are shown in, if the source names one.
    time_zone: str | None = None
    #: It comes from a file of text, so text in it may be numbers or dates.
    is_untyped: bool = False
    #: Its numbers name categories, so as a covariate they are classes.
    is_class: bool = False


@dataclass(frozen=True)
class Roles(Generic[Item]):
    """Columns, or the arrays that hold them, by the part that they play."""

    inputs: tuple[Item, ...]
    outputs: tuple[Item, ...] = ()
    #: One, or none.
    weights: tuple[Item, ...] = ()
    #: Those that ``where`` names, the covariates and the group. They keep their own type.
    tested: tuple[Item, ...] = ()
    #: The names of the tested ones that are compared with something in quotes.
    quoted: frozenset[str] = frozenset()
    #: So many of the last tested ones are only copied to an output, and may have any type.
    n_kept: int = 0
    #: The names of those that are wanted as text, from a format that declares no types.
    textual: frozenset[str] = frozenset()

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
        return Roles(inputs, outputs, weights, tested, self.quoted, self.n_kept, self.textual)

    def for_queries(self) -> "Roles[Item]":
        return replace(self, outputs=(), weights=())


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
    roles = [column.role for column in columns.inputs]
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
        map_axes=tuple(roles.index(role) for role in "XY" if {"X", "Y"} <= set(roles)),
    )


def _names(columns: Sequence[Column]) -> tuple[str, ...] | None:
    names = tuple(column.name for column in columns if column.name is not None)
    return names if names and len(names) == len(columns) else None


def _units(columns: Sequence[Column]) -> tuple[str | None, ...]:
    units = tuple(None if column.is_time else column.unit or None for column in columns)
    return units if any(units) else ()
