"""Leave customary markers, such as −9999 among values near 10, out of a fit."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dask_uat.cubes import CubeTable, Passes, PointTable, ShardedTable
from dask_uat.cubes.binning.extent import Extent
from dask_uat.cubes.binning.markers import Markers, nodata_advice
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.binning.row_status import mark_missing
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.passes.passes import Names
from dask_uat.runtime.warning import warn
from dask_uat.samples import Block, Samples
from dask_uat.samples.mapping import MappedSamples

Result = TypeVar("Result")
#: A column, numbered as in ``Markers``, and the least and greatest of the values to leave out.
Span = tuple[int, float, float]


def find_markers(values: np.ndarray) -> list[float]:
    """The customary markers that lie plainly apart from the rest of one column.

    >>> find_markers(np.r_[np.linspace(8, 12, 50), -9999, np.nan])
    [-9999.0]
    >>> find_markers(np.arange(-9999.0, -9000))
    []
    """
    markers, status = Markers.blank(1), np.zeros(len(values), np.uint8)
    markers.watch(0, values, mark_missing(values, status), status)
    return [value for _, value in markers.apart(int(np.sum(status == 0)), plainly=True)]


def announced(markers: Markers | None, samples: Samples, n_rows: int) -> list[Span]:
    """What a pass found to leave out, with a warning for each. A huge weight may be meant."""
    schema, spans = samples.schema, []
    for column, value in markers.apart(n_rows, plainly=True) if markers else ():
        if markers and column != schema.n_inputs + schema.n_outputs:
            spans.append((column, value, value))
            warn(
                f"{markers.described((column, value), schema, n_rows)} Such wild values are "
                "customary markers, so those rows are left out and counted as missing. To save a "
                f"pass over the samples, {nodata_advice(value)}"
            )
    return spans


def blanked(samples: Samples, spans: Sequence[Span]) -> Samples:
    """The samples with NaN in place of some values."""
    return MappedSamples(samples, partial(_blanked, spans), list(map(list, spans)))


def _blanked(spans: Sequence[Span], block: Block) -> Block:
    columns: list[Any] = [*block.inputs, *block.outputs, block.weight, *block.covariates]
    for at, lo, hi in spans:
        # Against float32, NumPy would round the ends.
        values = columns[at].astype(np.float64, copy=False)
        columns[at] = np.where((lo <= values) & (values <= hi), np.nan, columns[at])
    first, stop = len(block.inputs), len(block.inputs) + len(block.outputs)
    inputs, outputs, covariates = map(
        tuple, (columns[:first], columns[first:stop], columns[stop + 1 :])
    )
    return replace(block, inputs=inputs, outputs=outputs, covariates=covariates)


class _MarkersFoundError(Exception):
    """Ends a pass whose result holds markers."""


class UnmarkedPasses(Passes):
    """Passes that start again without the markers, if they meet any."""

    def table(self, grid: Grid, statistics: Names = ()) -> CubeTable:
        return _until_unmarked(partial(super().table, grid, statistics))

    def sharded(self, grid: Grid, statistics: Names = ()) -> ShardedTable:
        return _until_unmarked(partial(super().sharded, grid, statistics))

    def points(self) -> PointTable:
        return _until_unmarked(super().points)

    def _find_extent(self) -> Extent:
        return _until_unmarked(super()._find_extent)

    def _review(self, tally: Tally, markers: Markers | None) -> Tally:
        if spans := announced(markers, self.samples, tally.usable):
            self._leave_out(spans)
            raise _MarkersFoundError
        return super()._review(tally, markers)

    def _leave_out(self, spans: Sequence[Span]) -> None:
        self.samples = blanked(self.samples, spans)
        self._runs.switch_to(self.samples, list(map(list, spans)))


def _until_unmarked(make: Callable[[], Result]) -> Result:
    while True:
        with suppress(_MarkersFoundError):
            return make()
