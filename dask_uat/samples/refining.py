"""What is done alike to the rows of every format: ``nodata``, parts of dates, and ``where``."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed

from dask_uat.samples.base import Block, Part, Samples, Unread
from dask_uat.samples.columns import to_floats
from dask_uat.samples.date_parts import DatePart
from dask_uat.samples.layout import Column, Roles, make_schema
from dask_uat.samples.stamps import digest
from dask_uat.samples.stored import Range, StoredSamples
from dask_uat.samples.where import Kind, Where


@dataclass(frozen=True)
class Pick:
    """One of the stored columns in a role, or a part of its dates."""

    position: int
    part: str | None = None

    def values(self, stored: Sequence[Any], columns: Sequence[Column]) -> Any:
        part = self.date_part(columns)
        return part.of(to_floats(stored[self.position])) if part else stored[self.position]

    def range(self, stored: Sequence[Range], columns: Sequence[Column]) -> Range:
        # Of the parts, only the year never falls as time goes on.
        if stored[self.position] is None or self.part not in (None, "year"):
            return None
        return self.values(stored, columns)

    def date_part(self, columns: Sequence[Column]) -> DatePart | None:
        return DatePart(self.part, columns[self.position].calendar) if self.part else None

    def column(self, columns: Sequence[Column]) -> Column:
        column = columns[self.position]
        if self.part is None:
            return column
        name = column.name and f"{column.name}.{self.part}"
        if not (column.is_time or column.is_blank):
            raise ValueError(
                f"{name!r} asks for a part of a date, but {column.name!r} does not hold dates. "
                "Store it as dates, or give it CF units such as 'days since 2000-01-01'."
            )
        return Column(name)


@dataclass(frozen=True)
class Refinement:
    """How the stored rows of one source become samples."""

    columns: Roles[Column]
    inputs: tuple[Pick, ...]
    nodata: tuple[float, ...]
    where: Where | None
    #: For each name in ``where``.
    tested: Mapping[str, Pick]
    #: Rows outside these need only be counted.
    bounds: np.ndarray | None = None

    def apply(self, block: Block) -> Block:
        if self.nodata:
            block = self._without_markers(block)
        inputs = tuple(pick.values(block.inputs, self.columns.inputs) for pick in self.inputs)
        excluded = None
        if self.where and len(block):
            tested = {
                n: p.values(block.tested, self.columns.tested) for n, p in self.tested.items()
            }
            excluded = ~self.where.holds(tested)
            excluded = excluded if excluded.any() else None
        return Block(inputs, block.outputs, block.weight, excluded, block.unread)

    def _without_markers(self, block: Block) -> Block:
        weights = () if block.weight is None else (block.weight,)
        stored = (*block.inputs, *block.outputs, *weights, *block.tested)
        # Elsewhere the same number may be a real value: a flag of 0, say.
        used = {column.name for column in self.columns.used}
        cleared = self.columns.like(
            [
                without_markers(values, column, self.nodata) if column.name in used else values
                for values, column in zip(stored, self.columns.all, strict=False)
            ]
        )
        weight = next(iter(cleared.weights), None)
        return Block(cleared.inputs, cleared.outputs, weight, None, block.unread, cleared.tested)

    def unread(self, ranges: Sequence[Range], n_rows: int) -> Unread | None:
        by_role = self.columns.like(ranges)
        if self.where:
            tested = {
                n: p.range(by_role.tested, self.columns.tested) for n, p in self.tested.items()
            }
            if not self.where.may_hold({n: ends for n, ends in tested.items() if ends is not None}):
                return Unread(filtered=n_rows)
        for pick, (lower, upper) in zip(self.inputs, _rows(self.bounds), strict=False):
            ends = pick.range(by_role.inputs, self.columns.inputs)
            if ends is not None:
                least, greatest = to_floats(ends).tolist()
                if greatest < lower or least > upper:
                    return Unread(outside=n_rows)
        return None


def _rows(bounds: np.ndarray | None) -> list[list[float]]:
    return [] if bounds is None else bounds.tolist()


def without_markers(values: Any, column: Column, nodata: Sequence[float]) -> Any:
    if column.is_time or column.is_position or column.is_text:
        return values
    floats = to_floats(values)
    markers = [column.packing.reading_of(each) for each in nodata] if column.packing else nodata
    with np.errstate(over="ignore"):
        is_marker = np.isin(floats, np.array(markers, floats.dtype))
    return np.where(is_marker, np.nan, floats) if is_marker.any() else values


@dataclass(frozen=True)
class RefinedPart:
    part: Part
    refinement: Refinement

    def blocks(self) -> Iterator[Block]:
        return map(self.refinement.apply, self.part.blocks())


class RefinedSamples(Samples):
    def __init__(self, stored: StoredSamples, refinement: Refinement) -> None:
        columns = stored.columns
        if refinement.where:
            kinds = {n: _kind(p.column(columns.tested)) for n, p in refinement.tested.items()}
            refinement = replace(refinement, where=refinement.where.typed(kinds))
        self._stored, self._refinement = stored, refinement
        inputs = tuple(pick.column(columns.inputs) for pick in refinement.inputs)
        parts = [pick.date_part(columns.inputs) for pick in refinement.inputs]
        periods = tuple(part.period if part else None for part in parts)
        self.schema = replace(
            make_schema(replace(columns, inputs=inputs), stored.schema.flat_output, stored.crs),
            periods=periods if any(periods) else (),
            date_parts=tuple(axis for axis, part in enumerate(parts) if part),
        )
        self.weighted, self.n_pieces = stored.weighted, stored.n_pieces
        self.in_memory, self.is_filtered = stored.in_memory, refinement.where is not None

    def part(self, run: range) -> Part | Delayed:
        stored, refinement = self._stored, self._refinement
        # Queries have no outputs, and each of their rows keeps its place in the answer.
        if self.schema.n_outputs and (refinement.where or refinement.bounds is not None):
            stored = stored.screened(refinement)
        part = stored.part(run)
        if isinstance(part, Delayed):
            return delayed(RefinedPart)(part, delayed(refinement, traverse=False))
        return RefinedPart(part, refinement)

    def runs(self, n_runs: int) -> list[range]:
        return self._stored.runs(n_runs)

    def count_rows(self, run: range) -> int | None:
        return self._stored.count_rows(run)

    def within(self, bounds: np.ndarray) -> Samples:
        narrowed = copy(self)
        narrowed._refinement = replace(self._refinement, bounds=np.asarray(bounds, np.float64))
        return narrowed

    def version(self) -> str | None:
        return self._stored.version()

    def stamps(self, runs: Sequence[range]) -> list[str]:
        return self._with_options(self._stored.stamps(runs))

    def former_stamps(self, runs: Sequence[range]) -> list[str]:
        return self._with_options(self._stored.former_stamps(runs))

    def _with_options(self, stamps: list[str]) -> list[str]:
        nodata, where = self._refinement.nodata, self._refinement.where
        if not (nodata or where or self.schema.date_parts):
            return stamps
        options = self.schema.input_names, nodata, where and where.text
        return [digest(stamp, *options) for stamp in stamps]

    def queries(self, input_names: Sequence[str] | None = None) -> Samples:
        stored = self._stored.queries()
        queries = copy(self)
        queries._stored, queries.weighted = stored, False
        queries._refinement = replace(self._refinement, columns=stored.columns, bounds=None)
        queries.schema = replace(
            self.schema, n_outputs=0, flat_output=True, output_names=None, output_units=()
        )
        return queries


def _kind(column: Column) -> Kind | None:
    if column.is_blank:
        return None
    return "text" if column.is_text else "date" if column.is_time else "number"
