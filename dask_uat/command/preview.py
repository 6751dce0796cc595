"""A look at a few of the samples, to refuse at once a job that would fail at its end."""

from typing import Any

import numpy as np

from dask_uat.cubes import denoise
from dask_uat.cubes.geometry.request import parse_bounds
from dask_uat.export.crs import check_range, labelled
from dask_uat.maps.regions import is_hull, read_region
from dask_uat.maps.sheet import Sheet, has_mask
from dask_uat.models.map_axes import map_axes
from dask_uat.runtime.scheduling import in_threads
from dask_uat.samples import Samples
from dask_uat.samples.axes import is_longitude

#: The first and last pieces are looked at, and one in this many between, up to a limit.
_PIECES_PER_LOOK, _MOST_LOOKS = 50, 16
_ROWS_PER_LOOK = 10_000
#: A stray position is for the fit to report, and must not refuse the job here.
_BODY = (0.01, 0.99)


def extent_of(source: Any, bounds: Any, period: Any = None) -> np.ndarray | None:
    """d × 2 bounds: those given, a table's, or else some that the samples' own reach or pass."""
    if bounds is not None:
        return parse_bounds(bounds, source.schema)
    if not isinstance(source, Samples):
        return np.asarray(source.bounds)
    n_pieces, schema = source.n_pieces, source.schema
    n_looks = min(n_pieces, _MOST_LOOKS, 2 + n_pieces // _PIECES_PER_LOOK)
    pieces = np.linspace(0, n_pieces - 1, n_looks).astype(int).tolist()
    looks = in_threads(lambda piece: _some_positions(source, piece), pieces)
    positions = np.concatenate([np.empty((0, schema.n_inputs)), *looks])
    if not len(positions):
        return None
    extent = np.quantile(positions, _BODY, axis=0, method="nearest").T
    for axis in range(schema.n_inputs):
        if period is not None or is_longitude(schema, axis):
            # An axis that wraps is cut at its widest gap, so that gap is no part of the map.
            ordered = np.sort(positions[:, axis].clip(*extent[axis]))
            extent[axis, 1] -= np.diff(ordered).max(initial=0)
    return extent


def check_crs(source: Any, bounds: Any) -> None:
    """Refuse a coordinate system that cannot be right for the positions."""
    schema = labelled(source.schema, None)
    if schema.crs is not None and (extent := extent_of(source, bounds)) is not None:
        sides = 0 if isinstance(source, Samples) else source.grid.sides
        check_range(schema, extent, sides)


def checked_sheet(source: Any, bounds: Any, period: Any, view: dict[str, Any]) -> Sheet:
    """Refuse a ``like`` or a ``mask`` that cannot serve for these samples or this table."""
    sheet = Sheet.of(labelled(source.schema, None), view["like"])
    mask, invert_mask = view["mask"], view["invert_mask"]
    if is_hull(mask):
        map_axes(source.schema, "A mask")
        mask, invert_mask = None, False
    if not has_mask(mask, invert_mask) and sheet.template is None:
        return sheet

    def check(extent: np.ndarray | None) -> None:
        if extent is None:
            return
        sheet.checked(extent)
        extent = sheet.extent(extent)
        # That an inverted mask misses the map is a warning, for when the whole map is known.
        if not invert_mask or read_region(mask).seen_from(sheet.schema).meets(extent[sheet.axes]):
            sheet.masked(mask, invert_mask, extent, None)

    try:
        check(extent_of(source, bounds, period))
    except ValueError:
        if bounds is not None or not isinstance(source, Samples):
            raise
        # The few that were looked at may all lie away from a small mask.
        check(denoise(source, q=1, period=period).bounds)
    return sheet


def _some_positions(samples: Samples, piece: int) -> np.ndarray:
    for block in samples.part(range(piece, piece + 1)).blocks():
        rows = slice(None, None, 1 + len(block) // _ROWS_PER_LOOK)
        columns = np.column_stack([column[rows] for column in (*block.inputs, *block.outputs)])
        is_used = np.isfinite(columns).all(axis=1)
        if block.excluded is not None:
            is_used &= ~block.excluded[rows]
        return columns[is_used, : samples.schema.n_inputs].astype(np.float64)
    return np.empty((0, samples.schema.n_inputs))
