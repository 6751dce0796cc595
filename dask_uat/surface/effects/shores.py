"""Lines with heights and level polygons: samples along them before a fit, and pins after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dask_uat.maps.parcels import areas_of
from dask_uat.models.wrapping import wrapped_inputs
from dask_uat.samples import Block
from dask_uat.surface import tuning
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.factors import MEDIAN_SIZE
from dask_uat.surface.effects.innovations import FEWEST_ROWS
from dask_uat.surface.effects.points import Points
from dask_uat.surface.lines.fields import Lines, Pins
from dask_uat.surface.lines.gaps import Gaps
from dask_uat.surface.lines.given import Drawing
from dask_uat.surface.lines.paths import Paths, simple_parts
from dask_uat.surface.lines.plane import Plane
from dask_uat.surface.lines.segments import Segments
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.prediction import Predictor

#: Pins within the samples' spacing and across the map, unless they would be more than the third.
_PINS_PER_GAP, _PINS_ACROSS, _MOST_PINS = 8, 2**9, 2**17
#: In widths of the map: a shore's height is taken this far outside it.
_HAIR = 1e-7


@dataclass(frozen=True, eq=False)
class Shores:
    plane: Plane
    #: Level polygons that do not overlap, with their heights on the fitted scale or NaN.
    areas: np.ndarray
    levels: np.ndarray
    #: The lines with heights and the polygons' clockwise rings; and each vertex's polygon or −1.
    paths: Paths
    polygons: np.ndarray
    segments: Segments
    #: For each polygon, n × D: the values of the samples in it.
    inner: list[np.ndarray]
    #: For each vertex: the nearest sample's number, and its D values.
    beside: tuple[np.ndarray, np.ndarray]
    #: Heights along the lines, as close as the samples are, with the model's inputs.
    samples: Block

    @classmethod
    def of(
        cls,
        drawings: Sequence[Drawing],
        plane: Plane,
        gaps: Gaps,
        points: Points,
        effects: Effects,
        may_grow: bool,
    ) -> "Shores | None":
        """None if nothing has a height or is level. ``may_grow`` lets the map reach a coast."""
        import shapely

        lines = [_with_heights(each.geometries) for each in drawings if each.role == "breaklines"]
        coasts = np.concatenate([np.empty(0, object), *lines])
        areas, levels = _apart([each for each in drawings if each.role == "flatten"])
        if not len(coasts) + len(areas):
            return None
        parts, owners = simple_parts(shapely.normalize(areas), 2)
        rings, inner = shapely.get_rings(parts, return_index=True)
        paths = Paths.of(np.append(coasts, rings))
        spacing = partial(gaps.at, tuning.KNOT_SAMPLES)
        least = paths.lengths.sum() / _MOST_PINS
        paths = paths.densified(max(1 / _PINS_ACROSS, least))
        paths = paths.densified(np.maximum(spacing(paths.vertices[:, :2]) / _PINS_PER_GAP, least))
        paths.vertices[:, 2] = effects.transform.forward(paths.vertices[:, 2])
        polygons = np.append(np.full(len(coasts), -1), owners[inner])[paths.owners]
        starts, places = paths.starts, paths.vertices[:, :2]
        ends = np.hstack([places[starts], places[starts + 1]])
        shares, radii = np.tile([0.0, 1.0], (len(starts), 1)), spacing(places)
        shifts = plane.shifts(plane.is_round)
        segments = Segments(ends, starts, shares, radii[starts], len(places), shifts)
        inside = np.full(len(points), -1)
        if len(areas):
            inside = segments.enclosing(plane.points(points.inputs.T), polygons[starts])
        edges = np.cumsum(np.bincount(inside + 1, minlength=len(areas) + 1))[:-1]
        within = np.split(points.values[np.argsort(inside, kind="stable")], edges)[1:]
        box = _grown(plane, coasts) if may_grow else np.outer([-1, 1], plane.halves)
        is_new = np.diff(np.floor(np.cumsum(2 * paths.lengths / radii)), prepend=-1) > 0
        is_new |= np.diff(paths.owners, prepend=-1) > 0
        is_new &= (polygons < 0) & _holds(box, places)
        if may_grow and (is_in := (polygons < 0) & _holds(box, places)).any():
            # The outermost vertices set the map's bounds.
            rows = np.flatnonzero(is_in)
            is_new[rows[np.r_[places[rows].argmin(axis=0), places[rows].argmax(axis=0)]]] = True
        inputs = _inputs(plane, places[is_new])
        samples = Block(inputs, (paths.vertices[is_new, 2],))
        levels = effects.transform.forward(levels)
        rows = gaps.nearest(places)
        beside = rows, points.values[rows]
        shores = cls(plane, areas, levels, paths, polygons, segments, within, beside, samples)
        shores._require_levels()
        return shores

    def sampled_rings(self, most: int) -> np.ndarray:
        """Samples in a polygon may be of a roof or a lake's bed, so its shore acts as a fault."""
        import shapely

        counts = np.array(list(map(len, self.inner)), int)
        fullest = np.argsort(-counts, kind="stable")[:most]
        rings = shapely.boundary(self.areas[fullest[counts[fullest] > 0]])
        if not len(rings):
            return rings
        inner = shapely.box(*-self._short_of_rim, *self._short_of_rim)
        return simple_parts(shapely.intersection(rings, inner), 1)[0]

    def pins(self, fitted: Fitted, lines: Lines) -> Pins:
        """What makes this surface, with its layers, meet every height."""
        places, starts = self.paths.vertices[:, :2], self.paths.starts
        steps, normals = np.diff(places, axis=0)[starts], np.zeros(places.shape)
        for ends in (starts, starts + 1):
            normals[ends] += steps[:, ::-1] * [-1, 1] / np.hypot(*steps.T)[:, None]
        # A ring's first and last vertices are one.
        firsts = np.flatnonzero(np.diff(self.paths.owners, prepend=-1))
        lasts = np.append(firsts[1:], len(places)) - 1
        normals[firsts] = normals[lasts] = normals[firsts] + normals[lasts]
        hair = _HAIR * normals * (self.polygons >= 0)[:, None]
        values, std, noise = self._surface(fitted, lines, places + hair)
        levels, errors = np.zeros((2, len(self.areas), values.shape[1]))
        counts, (numbers, nearest) = self.paths.lengths, self.beside
        counts[starts] /= self.segments.radii
        for number, rows in enumerate(self._shores()):
            levels[number] = self.levels[number]
            bank = nearest[rows[np.unique(numbers[rows], return_index=True)[1]]]
            radii = self.segments.radii[np.searchsorted(starts, rows)]
            room = self.areas[number].area * tuning.KNOT_SAMPLES * np.sum(radii**-2) / np.pi
            for column in range(values.shape[1]) if np.isnan(self.levels[number]) else ():
                shore = np.array([each[rows, column] for each in (values, std, noise)])
                inner = self.inner[number][:, column]
                found = _level(shore, counts[rows], inner, bank[:, column], room / len(rows))
                levels[number, column], errors[number, column] = found
        heights, rows = self.paths.vertices[:, 2:] + 0 * values, self.polygons >= 0
        heights[rows] = levels[self.polygons[rows]]
        # At a wall, samples inside have the level and those outside do not. Nothing is pinned.
        misses, within = heights - values, heights - self._surface(fitted, lines, places - hair)[0]
        is_wall = (np.abs(misses) - np.abs(within) > tuning.FAR * np.hypot(std, noise)).any(axis=1)
        radii = self.segments.radii * ~(is_wall[starts] | is_wall[starts + 1])
        return Pins(self.segments.with_radii(radii), self.polygons, misses, levels, errors)

    def _surface(self, fitted: Fitted, lines: Lines, places: np.ndarray) -> list[np.ndarray]:
        """n × D each: its values, std and noise, with the layers."""
        inputs = _inputs(self.plane, places)
        block = Block(wrapped_inputs(inputs, fitted.schema, fitted.bounds))
        values, std, noise = np.split(Predictor(fitted, std=True, noise=True)(block), 3, axis=1)
        std = std if lines.layers is None else lines.std(std, inputs)
        return [values + lines.layered(inputs), std, noise]

    @property
    def _short_of_rim(self) -> np.ndarray:
        """The rim cuts a polygon, and is no shore."""
        return self.plane.reach - 1e-10

    def _shores(self) -> list[np.ndarray]:
        """For each polygon, the vertices that start a segment of its shore."""
        starts = self.paths.starts
        is_shore = (np.abs(self.segments.middles) < self._short_of_rim).all(axis=1)
        starts = starts[is_shore & (self.polygons[starts] >= 0)]
        edges = np.searchsorted(self.polygons[starts], np.arange(len(self.areas) + 1))
        return np.split(starts, edges)[1:-1]

    def _require_levels(self) -> None:
        for rows, level in zip(self._shores(), self.levels, strict=True):
            if not len(rows) and np.isnan(level):
                raise ValueError(
                    "A polygon of flatten covers the whole map, and has no height or shore to take "
                    "its level from. Give the lake's own outline, with the land as holes."
                )


def _level(
    shore: np.ndarray, counts: np.ndarray, inner: np.ndarray, bank: np.ndarray, room: float
) -> tuple[float, float]:
    """And its std: from the shore, and from any samples that fill the polygon and agree with it.

    ``shore`` has the surface's values, std and noise along it, and ``counts`` how many independent
    values each is worth. ``bank`` has the samples that are nearest to it, and ``room`` is how
    many the polygon would hold at their density.
    """
    values, std, noise = shore
    weights = counts / (np.square(std) + (np.median(np.square(std)) or 1.0))
    level, scatter = _densest(values, weights)
    is_filled = len(inner) >= max(room / 2, FEWEST_ROWS)
    if len(inner) >= FEWEST_ROWS and not is_filled:
        # The outline of a void takes in some of its bank, and the water lies at the foot of that.
        level = min(level, float(np.quantile(inner, 0.25)))
    if len(bank) >= tuning.CONDITIONING_ROWS:
        # A surface carries a steep bank on below the water, which no sample does.
        level = float(np.clip(level, *np.quantile(bank, [tuning.TAIL, 1 - tuning.TAIL])))
    # Neither its bias at the edge of its samples nor a misdrawn shore averages out.
    error = float(np.sqrt(scatter**2 + np.average(np.square(std), weights=weights)))
    if is_filled:
        own, scatter = _densest(inner, np.ones(len(inner)))
        if abs(own - level) <= tuning.FAR * error:
            # What they scatter beyond their noise is relief, which does not average out either.
            of_noise = np.median(noise) ** 2
            variance = max(scatter**2 - of_noise, 0.0) + max(scatter**2, of_noise) / len(inner)
            share = error**2 / (error**2 + variance or 1.0)
            return level + share * (own - level), float(error * np.sqrt(1 - share))
    return level, error


def _densest(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """A level and the scatter round it, from the shortest half. A shore strays only up its bank."""
    order = np.argsort(values)
    values, weights = values[order], weights[order] / weights.sum()
    ranks = np.cumsum(weights)
    firsts = np.flatnonzero(ranks - weights <= 0.5)
    lasts = np.searchsorted(ranks, (ranks - weights)[firsts] + 0.5).clip(0, len(values) - 1)
    best = np.argmin(values[lasts] - values[firsts])
    low, high = values[firsts[best]], values[lasts[best]]
    level, scatter = (low + high) / 2, (high - low) / 2 / MEDIAN_SIZE
    for _ in range(8):
        near = weights * (np.abs(values - level) <= 2 * scatter)
        level = np.average(values, weights=near) if near.any() else level
    return float(level), float(scatter)


def _with_heights(lines: np.ndarray) -> np.ndarray:
    """The runs of their vertices that have heights."""
    paths = Paths.of(lines)
    is_known = np.isfinite(paths.vertices[:, 2])
    runs = np.cumsum(~is_known | (np.diff(paths.owners, prepend=-1) != 0))
    is_known &= np.bincount(runs, is_known)[runs] > 1
    return Paths(paths.vertices[is_known], runs[is_known]).geometries()


def _apart(drawings: Sequence[Drawing]) -> tuple[np.ndarray, np.ndarray]:
    """The polygons and their heights. Where two overlap, the smaller has the ground."""
    import shapely

    given = np.concatenate([np.empty(0, object), *(each.geometries for each in drawings)])
    heights = np.concatenate([np.empty(0), *(each.heights for each in drawings)])
    ranks, areas = np.argsort(np.argsort(shapely.area(given), kind="stable")), given.copy()
    for own, other in shapely.STRtree(given).query(given, "intersects").T if len(given) else ():
        if ranks[other] < ranks[own]:
            areas[own] = shapely.difference(areas[own], given[other])
    is_left = shapely.area(areas) > 0
    return areas_of(areas[is_left]), heights[is_left]


def _grown(plane: Plane, coasts: np.ndarray) -> np.ndarray:
    """The lower and upper corners round the map, and round the coasts that run beside it."""
    import shapely

    inner, (east, north), (right, top) = (
        shapely.box(*-plane.halves, *plane.halves),
        plane.halves,
        plane.reach,
    )
    beside = shapely.box(-right, -north, right, north) | shapely.box(-east, -top, east, top)
    parts = simple_parts(shapely.intersection(coasts, beside - inner), 1)[0]
    parts = (
        simple_parts(shapely.line_merge(shapely.multilinestrings(parts)), 1)[0]
        if len(parts)
        else parts
    )
    stays = (np.abs(shapely.bounds(parts)) < np.tile(plane.reach, 2) - 1e-9).all(axis=1)
    return shapely.total_bounds([inner, *parts[stays]]).reshape(2, 2)


def _holds(box: np.ndarray, places: np.ndarray) -> np.ndarray:
    return ((box[0] <= places) & (places <= box[1])).all(axis=1)


def _inputs(plane: Plane, points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of a model of two inputs."""
    return tuple(np.ascontiguousarray(plane.unplaced(points).T[np.argsort(plane.axes)]))
