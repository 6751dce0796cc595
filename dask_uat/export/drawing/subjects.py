"""A model or a table, as values on the cells of a picture. The workers do the looking up."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import dask
import numpy as np

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.cubes.passes.graphs import each
from dask_uat.export.drawing.views import Axis, Cut, sums_on
from dask_uat.export.meanings import choose_variable
from dask_uat.maps.periods import Period, periods_of
from dask_uat.maps.sheet import Sheet
from dask_uat.maps.variables import Painter, PeriodPainter, Question, painter_of
from dask_uat.models.carrying import carried
from dask_uat.models.map_axes import ground_unit
from dask_uat.models.protocol import Coverage, Model, Surface
from dask_uat.runtime.reduction import tree_reduce
from dask_uat.runtime.scheduling import compute
from dask_uat.samples import Schema
from dask_uat.samples.axes import axis_roles

#: A task draws a square of this side, so that it needs only a small part of a large model.
_PATCH_CELLS = 256
#: A large table's samples are counted in about this many boxes.
_COVERAGE_BOXES = 2**22
#: More dots would hide the map.
_MOST_STATIONS = 1000


class Subject(ABC):
    """What is drawn, for the chosen outputs."""

    schema: Schema
    bounds: np.ndarray
    coverage: Coverage
    variable: str
    #: The positions of the outputs that are drawn.
    outputs: Sequence[int]
    sheet: Sheet
    #: What a slope is per.
    ground_unit: str | None = None
    question: Question = Question()
    #: Those of ``mean_over``.
    periods: Sequence[Period] | None = None
    is_shaded: bool = False
    is_difference: bool = False
    #: X and Y of the samples' places on the sheet, if they are few.
    stations: np.ndarray | None = None

    def axis(self, position: int, most_cells: int) -> Axis:
        return Axis.of(self.schema, self.bounds, self.coverage.grid, position, most_cells)

    def masked(self, layers: np.ndarray, y: Axis, x: Axis) -> np.ndarray:
        """Arrays whose first axes are y and x, with NaN where the mask hides them."""
        if self.sheet.region is None:
            return layers
        along = {y.position: y.centres, x.position: x.centres}
        shown = self.sheet.shown([along.get(n, np.zeros(1)) for n in range(self.schema.n_inputs)])
        shown = np.moveaxis(shown, list(along), [0, 1]).reshape(y.n_cells, x.n_cells, 1)
        return np.where(shown, layers, np.nan)

    @abstractmethod
    def sample(self, axes: list[Axis], cut: Cut) -> tuple[np.ndarray, np.ndarray | None]:
        """Values in each cell of the axes and for each output, and their ``std`` if it is drawn."""


class ModelSubject(Subject):
    def __init__(
        self,
        model: Model,
        sheet: Sheet,
        outputs: Sequence[int],
        variable: str,
        max_distance: Any,
        question: Question,
        is_shaded: bool,
    ) -> None:
        self.sheet, self.schema, self.bounds = sheet, sheet.schema, sheet.extent(model.bounds_)
        self.variable, self.outputs, self.coverage = variable, outputs, model.coverage()
        self._has_std = self.coverage.is_smooth or self.schema.n_inputs == 1
        self.question, self.is_shaded = question, is_shaded
        if self.coverage.is_smooth:
            self.stations = _stations(cast(Surface, model), sheet)
        if question.mean_over is not None:
            self.periods = periods_of(cast(Surface, model), question.mean_over)
        names = [variable] + ["std"] * self._has_std
        self._paint = painter_of(model, sheet, names, max_distance, question, self.periods)
        if variable == "slope":
            self.ground_unit = ground_unit(sheet.source, model.bounds_)

    def sample(self, axes: list[Axis], cut: Cut) -> tuple[np.ndarray, np.ndarray | None]:
        columns = list(self.outputs)
        columns += [self.schema.n_outputs + output for output in self.outputs] * self._has_std
        held = {axis.position: np.array([value]) for axis, value in cut.items()}
        starts = itertools.product(*(range(0, axis.n_cells, _PATCH_CELLS) for axis in axes))
        windows = [tuple(slice(at, at + _PATCH_CELLS) for at in start) for start in starts]
        paint, tasks = carried(self._paint), []
        for window in windows:
            along = {a.position: a.centres[cells] for a, cells in zip(axes, window, strict=True)}
            tasks.append(dask.delayed(_patch)(paint, along | held, columns))
        results = np.empty((*(axis.n_cells for axis in axes), len(columns)))
        for window, patch in zip(windows, compute(*tasks, label="draw"), strict=True):
            results[window] = patch.reshape(results[window].shape)
        values, errors = np.split(results, [len(self.outputs)], axis=-1)
        return values, errors if self._has_std else None


def _stations(model: Surface, sheet: Sheet) -> np.ndarray | None:
    facts, roles = model.summary(), axis_roles(model.schema_)
    if (places := model.stations()) is None:
        # The cubes of a given spacing are too coarse to show where their samples were.
        is_few = facts["n_samples"] <= _MOST_STATIONS or model.schema_.n_inputs > 2
        if not (is_few and "Y" in roles and "spacing" in facts["automatic"]):
            return None
        first, *others = model.occupied()
        places = np.unique(first().centers()[:, [roles["X"], roles["Y"]]], axis=0)
        if others:
            return None
    if len(places) > _MOST_STATIONS:
        return None
    return np.transpose(sheet.projection.reversed()(*places.T)) if sheet.projection else places


def _patch(
    paint: Painter | PeriodPainter, along: dict[int, np.ndarray], columns: list[int]
) -> np.ndarray:
    """With its axes in the order of ``along``."""
    return paint([along[n] for n in sorted(along)]).transpose(*along, -1)[..., columns]


class TableSubject(Subject):
    """A cell that covers several cubes shows the weighted mean of their figures."""

    def __init__(
        self,
        table: CubeTable | ShardedTable,
        sheet: Sheet,
        outputs: Sequence[int],
        variable: str | None,
    ) -> None:
        self.sheet, self.schema = sheet, sheet.schema
        self.bounds, self.outputs = table.bounds, outputs
        offered = ["mean", "variance", *(name for name in table.statistics if name != "centroid")]
        self.variable = choose_variable(variable, offered)
        if isinstance(table, CubeTable):
            self._parts = [dask.delayed(table, traverse=False)]
            self.coverage = Coverage(table.centers, table.count, table.grid, is_smooth=False)
        else:
            self._parts = [shard.table for shard in table.shards]
            self.coverage = self._pooled_coverage(table)

    def sample(self, axes: list[Axis], cut: Cut) -> tuple[np.ndarray, np.ndarray | None]:
        sums = partial(
            _weighted_sums, axes=axes, cut=cut, variable=self.variable, outputs=self.outputs
        )
        totals, weights = np.split(self._total(sums), 2, axis=-1)
        means = totals / np.where(weights > 0, weights, np.nan)
        return means if len(axes) == 1 else self.masked(means, *axes), None

    def _total(self, function: Any) -> np.ndarray:
        tasks = each(function, "sum", self._parts)
        return compute(tree_reduce(tasks, sum), label="draw", optimize_graph=False)[0]

    def _pooled_coverage(self, table: ShardedTable) -> Coverage:
        n_axes = table.grid.n_axes
        side = max(1, int(_COVERAGE_BOXES ** (1 / n_axes)))
        axes = [Axis.of(self.schema, self.bounds, table.grid, at, side) for at in range(n_axes)]
        counts = self._total(lambda part: sums_on(axes, {}, part.centers, part.count[:, None]))
        boxes = np.nonzero(counts[..., 0])
        places = np.column_stack([axis.centre(at) for axis, at in zip(axes, boxes, strict=True)])
        return Coverage(places, counts[boxes][:, 0], table.grid, is_smooth=False)


def _weighted_sums(
    table: CubeTable, axes: list[Axis], cut: Cut, variable: str, outputs: Sequence[int]
) -> np.ndarray:
    """For each cell, the weighted figures of its cubes added up, and then their weights."""
    values = table[variable].reshape(len(table), -1)[:, list(outputs)]
    weights = np.where(np.isnan(values), 0, table.weight[:, None])
    return sums_on(axes, cut, table.centers, np.hstack([np.nan_to_num(values) * weights, weights]))
