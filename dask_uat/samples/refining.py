"""What is done alike to every format's rows: ``nodata``, ``where``, labels and projection."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed

from dask_uat.samples.axes import axis_roles
from dask_uat.samples.base import Block, Labels, Part, Samples, Unread
from dask_uat.samples.columns import to_floats
from dask_uat.samples.crs import with_heights_of
from dask_uat.samples.date_parts import DatePart
from dask_uat.samples.labels import to_labels
from dask_uat.samples.layout import Column, Roles, make_schema
from dask_uat.samples.projection import PROJECTED_NAMES, Projection
from dask_uat.samples.schema import Schema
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
    #: Both are among the tested columns.
    covariates: tuple[Pick, ...] = ()
    group: Pick | None = None
    #: Of the first two inputs.
    projection: Projection | None = None

    def projected(self, projection: Projection) -> "Refinement":
        """With the inputs that run east and north first, and in another system."""
        schema = self.schema(flat_output=True, crs=None)
        roles = axis_roles(replace(schema, time_inputs=schema.time_inputs + schema.date_parts))
        if "X" not in roles or "Y" not in roles:
            raise ValueError(
                "to_crs needs two inputs that are positions, but the inputs are "
                f"{list(schema.input_labels)}. Name both, or leave it out."
            )
        order = [roles["X"], roles["Y"]]
        order += [axis for axis in range(schema.n_inputs) if axis not in order]
        for name in {schema.input_labels[axis].casefold() for axis in order[2:]} & {"x", "y"}:
            raise ValueError(
                f"to_crs calls the projected positions x and y, but another input is {name!r} "
                "too. Give only one pair of positions as inputs."
            )
        inputs = tuple(self.inputs[axis] for axis in order)
        return replace(self, inputs=inputs, projection=projection)

    def schema(self, flat_output: bool, crs: str | None) -> Schema:
        inputs = [pick.column(self.columns.inputs) for pick in self.inputs]
        parts = [pick.date_part(self.columns.inputs) for pick in self.inputs]
        periods = tuple(part.period if part else None for part in parts)
        source_names: tuple[str, ...] = ()
        if self.projection:
            inputs = [replace(c, name=c.name or f"x{axis}") for axis, c in enumerate(inputs)]
            source_names = tuple(str(c.name) for c in inputs[:2])
            crs = with_heights_of(self.projection.target, self.projection.source)
            inputs[:2] = self.projection.columns(*inputs[:2])
        covariates = [pick.column(self.columns.tested) for pick in self.covariates]
        return replace(
            make_schema(replace(self.columns, inputs=tuple(inputs)), flat_output, crs),
            periods=periods if any(periods) else (),
            date_parts=tuple(axis for axis, part in enumerate(parts) if part),
            covariate_names=tuple(str(column.name) for column in covariates),
            covariate_kinds=tuple(
                "text" if c.is_class else _kind(c) or "number" for c in covariates
            ),
            covariate_units=tuple(None if c.is_time else c.unit or None for c in covariates),
            group_name=self.group.column(self.columns.tested).name if self.group else None,
            source_names=source_names,
            source_crs=self.projection.source if self.projection else None,
        )

    def apply(self, block: Block) -> Block:
        if self.nodata:
            block = self._without_markers(block)
        inputs = tuple(pick.values(block.inputs, self.columns.inputs) for pick in self.inputs)
        excluded = None
        if self.where and len(block):
            tested = {name: self._tested(pick, block.tested) for name, pick in self.tested.items()}
            excluded = ~self.where.holds(tested)
            excluded = excluded if excluded.any() else None
        if self.projection and len(block):
            inputs = (*self.projection.apply(inputs[0], inputs[1], excluded), *inputs[2:])
        return Block(
            inputs,
            block.outputs,
            block.weight,
            excluded,
            block.unread,
            covariates=tuple(self._covariate(pick, block) for pick in self.covariates),
            group=self._labels(self.group, block, may_be_numbers=True) if self.group else None,
        )

    def _covariate(self, pick: Pick, block: Block) -> np.ndarray | Labels:
        column = pick.column(self.columns.tested)
        if column.is_text or column.is_class:
            labels = self._labels(pick, block, may_be_numbers=False)
            return Labels(labels.codes, list(map(str, labels.names)))
        values = pick.values(block.tested, self.columns.tested) if len(block) else np.empty(0)
        has_markers = self.nodata and not pick.part
        return to_floats(without_markers(values, column, self.nodata) if has_markers else values)

    def _labels(self, pick: Pick, block: Block, may_be_numbers: bool) -> Labels:
        if not len(block):
            return Labels(np.empty(0, np.int32), [])
        column, values = pick.column(self.columns.tested), self._tested(pick, block.tested)
        return to_labels(values, column, may_be_numbers=may_be_numbers and column.is_untyped)

    def _tested(self, pick: Pick, stored: Sequence[Any]) -> Any:
        values = pick.values(stored, self.columns.tested)
        packing = pick.column(self.columns.tested).packing
        return packing.as_written(values) if packing else values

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
        bounded = list(zip(self.inputs, _rows(self.bounds), strict=False))
        # A file's index is in its own system.
        for pick, (lower, upper) in bounded[len(PROJECTED_NAMES) if self.projection else 0 :]:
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
        if column.packing and floats.dtype == np.float32:
            # xarray may have unpacked them, with float32's rounding.
            is_marker |= np.isin(column.packing.as_written(floats), nodata)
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
        self.schema = refinement.schema(stored.schema.flat_output, stored.crs)
        self.weighted, self.n_pieces = stored.weighted, stored.n_pieces
        self.in_memory, self.is_filtered = stored.in_memory, refinement.where is not None
        self.is_shuffled = stored.is_shuffled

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

    def _with_options(self, stamps: list[str]) -> list[str]:
        nodata, where = self._refinement.nodata, self._refinement.where
        schema = self.schema
        effects = schema.covariate_names, schema.group_name
        way = self._refinement.projection
        projection = (schema.source_names, way.source, way.target) if way else ()
        newer = (*effects, *projection) if any(effects) or projection else ()
        if not (nodata or where or schema.date_parts or newer):
            return stamps
        options = schema.input_names, nodata, where and where.text, *newer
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
