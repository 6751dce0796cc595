"""A surface's contours: traced tile by tile on a grid, moved onto the surface itself, and joined.

Places are in *cells*, with the centre of the first at 0, until the lines are whole.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from dask.delayed import delayed

from dask_uat.cubes.geometry.raster import Raster
from dask_uat.maps.covariates import with_covariates
from dask_uat.maps.sheet import Sheet
from dask_uat.models.protocol import RowFunction
from dask_uat.runtime.scheduling import compute
from dask_uat.samples import Block

MOST_LEVELS, MOST_VERTICES = 10_000, 2**25
_TILE_CELLS = 256
#: In intervals: a vertex is moved until it is this near its level, and a segment is cut in two
#: while its middle is farther than that. What stays farther than the third is at a jump.
_VERTEX_ERROR, _MIDDLE_ERROR, _MOST_ERROR = 1e-3, 0.02, 0.05
_MOST_MOVES, _MOST_CUTS = 24, 5
#: In its own length: a segment whose ends are both this near a fault runs along the jump.
_ALONG = 0.1
#: Tiles agree on a place to within this share of a cell, which is a power of two.
_ROUNDING = 2.0**-24
#: Along each side: the cells at which the values' range is judged.
_PROBES = 96


@dataclass(frozen=True, eq=False)
class Contours:
    lines: np.ndarray
    levels: np.ndarray
    outputs: np.ndarray


@dataclass(frozen=True, eq=False)
class Tracer:
    predict: RowFunction
    #: Which of its columns are traced: one for each output.
    columns: range
    sheet: Sheet
    #: X and Y of the first cell's centre, the cells' sides, and their numbers.
    origin: np.ndarray
    sides: np.ndarray
    shape: np.ndarray
    interval: float
    base: float
    #: In the model's system.
    faults: np.ndarray

    @classmethod
    def on(cls, blank: Raster, sheet: Sheet, **others: Any) -> "Tracer":
        origin = np.array([blank.axis_centers(axis, range(1))[0] for axis in sheet.axes])
        sides, shape = blank.grid.sides[sheet.axes], np.array(blank.grid.q)[sheet.axes]
        return cls(sheet=sheet, origin=origin, sides=sides, shape=shape, **others)

    def contours(self) -> Contours:
        import shapely

        self._check_size()
        shared = delayed(self, traverse=False)
        corners = product(*(range(0, n - 1, _TILE_CELLS) for n in self.shape.tolist()))
        tasks = [delayed(Tracer._of_tile)(shared, corner) for corner in corners]
        pieces: dict[tuple[int, int], list[Any]] = {}
        for tile in compute(*tasks, label="Tracing") if tasks else ():
            for key, lines in tile.items():
                pieces.setdefault(key, []).extend(shapely.get_parts(shapely.from_wkb(lines)))
        keys = np.array(sorted(pieces), np.int64).reshape(-1, 2)
        whole = [_merged(pieces[output, step]) for output, step in keys.tolist()]
        lines, owners = shapely.get_parts(np.array(whole, object), return_index=True)
        lines = shapely.transform(lines, lambda places: self.origin + places * self.sides)
        # Three steps of 0.1 are 0.3, as a label should show.
        levels = np.array([float(f"{each:.14g}") for each in self._level(keys[:, 1])])
        return Contours(lines, levels[owners], keys[owners, 0])

    def _check_size(self) -> None:
        axes = [np.linspace(0, n - 1, min(n, _PROBES)) for n in self.shape.tolist()]
        values = self._on_lattice(*axes) / self.interval
        n_levels = np.fmax.reduce(values, None) - np.fmin.reduce(values, None)
        # A line has a vertex wherever it passes from one cell to the next.
        n_vertices = sum(
            np.nansum(np.abs(np.diff(values, axis=axis)))
            * self.shape[1 - axis]
            / len(axes[1 - axis])
            for axis in range(2)
        )
        if (excess := max(n_levels / MOST_LEVELS, n_vertices / MOST_VERTICES)) > 1:
            raise ValueError(
                f"interval={self.interval:g} gives about {n_levels:,.0f} levels and "
                f"{n_vertices:,.0f} vertices, but the limits are {MOST_LEVELS:,} and "
                f"{MOST_VERTICES:,}. Give at least {1.1 * excess * self.interval:.2g}, or smaller "
                "bounds."
            )

    def _of_tile(self, corner: tuple[int, int]) -> dict[tuple[int, int], bytes]:
        """For each output and number of a level, its lines."""
        import shapely

        ends = np.minimum(np.add(corner, _TILE_CELLS + 1), self.shape)
        xs, ys = (np.arange(*each, dtype=float) for each in zip(corner, ends, strict=True))
        values, found = self._on_lattice(xs, ys), {}
        for output in range(len(self.columns)):
            if not (traced := list(self._traced(xs, ys, values[..., output]))):
                continue
            places, steps, owners = _stacked(traced)
            places, is_on = self._on_edges(places, steps, output)
            rows = np.flatnonzero((np.diff(owners) == 0) & is_on[1:] & is_on[:-1])
            segments = np.stack([places[rows], places[rows + 1]], axis=1)
            segments, steps = self._followed(segments, steps[rows], output)
            lines = shapely.linestrings(segments)
            for step in np.unique(steps).tolist():
                found[output, step] = _merged(lines[steps == step]).wkb
        return found

    def _traced(
        self, xs: np.ndarray, ys: np.ndarray, values: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray]]:
        import contourpy

        if not np.isfinite(values).any():
            return
        low, high = (np.array([np.nanmin(values), np.nanmax(values)]) - self.base) / self.interval
        if high - low > 4 * MOST_LEVELS:
            raise ValueError(
                f"interval={self.interval:g} gives over {high - low:,.0f} levels, but the limit is "
                f"{MOST_LEVELS:,}. Give a larger one."
            )
        grid = np.ma.masked_invalid(values.T)
        tracer = contourpy.contour_generator(xs, ys, grid, corner_mask=False, line_type="Separate")
        for step in range(math.floor(low), math.ceil(high) + 1):
            yield from ((step, np.asarray(line)) for line in tracer.lines(self._level(step)))

    def _on_edges(
        self, places: np.ndarray, steps: np.ndarray, output: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each vertex where the surface has its level, between the same two centres; and if so."""
        whole = np.rint(places)
        is_whole = np.abs(places - whole) < _ROUNDING
        first, last = (np.where(is_whole, whole, end(places)) for end in (np.floor, np.ceil))
        places, misses = self._between(first, last, steps, output)
        return places, np.abs(misses) <= _MOST_ERROR

    def _followed(
        self, segments: np.ndarray, steps: np.ndarray, output: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """n × 2 × 2, cut until they keep to their levels, without those that cannot."""
        kept, shares = [], np.array([0.5, 0.25, 0.75])[:, None, None]
        for number in range(_MOST_CUTS + 1):
            rows = np.flatnonzero(np.ptp(segments, axis=1).any(axis=1))
            segments, steps = segments[rows], steps[rows]
            ways = segments[:, 1] - segments[:, 0]
            probes = segments[:, 0] + shares * ways
            misses = self._misses(probes.reshape(-1, 2), np.tile(steps, 3), output).reshape(3, -1)
            worst = np.abs(misses).max(axis=0)
            is_done = worst <= (_MIDDLE_ERROR if number < _MOST_CUTS else _MOST_ERROR)
            kept.append((segments[is_done], steps[is_done]))
            rows = np.flatnonzero(~is_done & np.isfinite(worst))
            if number == _MOST_CUTS or not len(rows):
                break
            # Higher ground is on a line's left, so the level lies to one side of the middle.
            across = ways[rows, ::-1] * [1, -1] * np.sign(misses[0, rows, None])
            middles = self._toward(probes[0, rows], across, steps[rows], output)
            halves = [segments[rows, 0], middles, middles, segments[rows, 1]]
            segments, steps = np.stack(halves, axis=1).reshape(-1, 2, 2), steps[rows].repeat(2)
        segments, steps = map(np.concatenate, zip(*kept, strict=True))
        is_kept = ~self._meet_faults(segments)
        return segments[is_kept], steps[is_kept]

    def _toward(
        self, starts: np.ndarray, ways: np.ndarray, steps: np.ndarray, output: int
    ) -> np.ndarray:
        """The nearest place on each level along a way, or else the start."""
        found, rows = starts.copy(), np.arange(len(starts))
        signs = np.sign(self._misses(starts, steps, output))
        for share in (0.125, 0.25, 0.5, 1.0, 2.0):
            ends = (starts[rows] + share * ways[rows]).clip(0, self.shape - 1)
            is_past = self._misses(ends, steps[rows], output) * signs[rows] <= 0
            own, rows = rows[is_past], rows[~is_past]
            found[own] = self._between(starts[own], ends[is_past], steps[own], output)[0]
        return found

    def _between(
        self, first: np.ndarray, last: np.ndarray, steps: np.ndarray, output: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The Illinois method: a place on each level between two on either side, and its miss."""
        old, new = first.copy(), last.copy()
        before, misses = (self._misses(each, steps, output) for each in (old, new))
        rows = np.flatnonzero(misses != before)
        for _ in range(_MOST_MOVES):
            if not len(rows):
                break
            shares = (misses[rows] / (misses[rows] - before[rows])).clip(0, 1)
            places = new[rows] + shares[:, None] * (old[rows] - new[rows])
            found = self._misses(places, steps[rows], output)
            is_past = found * misses[rows] < 0
            old[rows] = np.where(is_past[:, None], new[rows], old[rows])
            before[rows] = np.where(is_past, misses[rows], before[rows] / 2)
            new[rows], misses[rows] = places, found
            rows = rows[(np.abs(found) > _VERTEX_ERROR) & (found != before[rows])]
        return np.rint(new / _ROUNDING) * _ROUNDING, misses

    def _meet_faults(self, segments: np.ndarray) -> np.ndarray:
        import shapely

        found = np.zeros(len(segments), bool)
        if len(self.faults) and len(segments):
            ends = np.column_stack(self._in_model(segments.reshape(-1, 2))).reshape(-1, 2, 2)
            # A query prepares its geometries, so each task has its own.
            faults = shapely.from_wkb(shapely.to_wkb(self.faults))
            lines = shapely.linestrings(ends)
            slack = _ALONG * shapely.length(lines)
            theirs, rows = shapely.STRtree(lines).query(faults, "dwithin", slack.max())
            apart = shapely.distance(faults[theirs, None], shapely.points(ends[rows])).max(axis=1)
            is_along = apart < slack[rows]
            found[rows[is_along | shapely.intersects(faults[theirs], lines[rows])]] = True
        return found

    def _level(self, steps: Any) -> Any:
        return self.base + steps * self.interval

    def _misses(self, places: np.ndarray, steps: np.ndarray, output: int) -> np.ndarray:
        """In intervals."""
        return (self._at(places)[:, output] - self._level(steps)) / self.interval

    def _on_lattice(self, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        places = np.stack(np.meshgrid(xs, ys, indexing="ij"), axis=-1)
        return self._at(places.reshape(-1, 2)).reshape(len(xs), len(ys), -1)

    def _at(self, places: np.ndarray) -> np.ndarray:
        if not len(places):
            return np.empty((0, len(self.columns)))
        x, y = self._in_model(places)
        if (region := self.sheet.region) is not None:
            is_inside = region.contains(*(self.origin + places * self.sides).T)
            x = np.where(is_inside != self.sheet.is_inverted, x, np.nan)
        block = Block((x, y) if self.sheet.axes == [0, 1] else (y, x))
        return self.predict(with_covariates(block, self.sheet.covariates))[:, self.columns]

    def _in_model(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = np.ascontiguousarray((self.origin + places * self.sides).T)
        return self.sheet.projection(x, y) if self.sheet.projection else (x, y)


def _stacked(traced: list[tuple[int, np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the vertices, with the number of each one's level and of its line."""
    steps, lines = zip(*traced, strict=True)
    owners = np.arange(len(lines)).repeat(list(map(len, lines)))
    return np.vstack(lines), np.array(steps)[owners], owners


def _merged(lines: Any) -> Any:
    import shapely

    return shapely.line_merge(shapely.multilinestrings(lines), directed=True)
