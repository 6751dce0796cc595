"""How far apart points are: along straight axes, round periodic ones, and on a globe."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.models.map_axes import axes_in_one_unit, lengths_in_one_unit
from dask_uat.samples import Schema
from dask_uat.samples.axes import degree_axes

#: A map is taken as flat, which is quicker, if its parallels are all within this share of a length.
_NEARLY_FLAT = 0.97


@dataclass(frozen=True, eq=False)
class Globe:
    longitude: int
    latitude: int
    #: In radians: the latitude at position 0, and one step of the longitude and of the latitude.
    south: float
    steps: tuple[float, float]

    def angles(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        east, north = points[..., self.longitude], points[..., self.latitude]
        return east * self.steps[0], self.south + north * self.steps[1]


@dataclass(frozen=True, eq=False)
class Space:
    #: For each axis: the map's widths in one step of a position. Zero leaves the axis out.
    scales: np.ndarray
    #: In positions, or infinite.
    periods: np.ndarray
    #: With one, the longitude's scale is only a usual one, and distances are along great circles.
    globe: Globe | None = None
    #: The first two axes share a unit.
    is_map: bool = False

    @classmethod
    def of(
        cls,
        bounds: np.ndarray,
        schema: Schema,
        widths: np.ndarray,
        periods: np.ndarray,
        origin: np.ndarray,
        unit: np.ndarray,
    ) -> "Space":
        """Points, ``widths`` and ``periods`` count steps of ``unit`` from ``origin``.

        An axis of no width is left out.
        """
        scales = lengths_in_one_unit(bounds, schema) / np.where(widths > 0, widths, np.inf)
        is_map = sorted(axes_in_one_unit(bounds, schema)) == np.flatnonzero(scales)[:2].tolist()
        globe = None
        if (pair := degree_axes(schema, bounds)) and scales[list(pair)].all():
            cosines = np.cos(np.radians(np.linspace(bounds[pair[1], 0], bounds[pair[1], 1], 9)))
            if cosines.min() < _NEARLY_FLAT * cosines.max():
                steps = tuple(np.radians(unit[list(pair)]))
                globe = Globe(*pair, np.radians(origin[pair[1]]), steps)
        return cls(scales, periods, globe, is_map)

    @property
    def axes(self) -> np.ndarray:
        return np.flatnonzero(self.scales)

    def offsets(self, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Flat coordinates round the centres, the shorter way round each period."""
        steps = points - centres
        for axis in np.flatnonzero(np.isfinite(self.periods)).tolist():
            steps[..., axis] -= self.periods[axis] * np.rint(steps[..., axis] / self.periods[axis])
        if globe := self.globe:
            # The azimuthal equidistant projection, in the positions that the scales then undo.
            (east, north), (own_east, own_north) = globe.angles(points), globe.angles(centres)
            cosine, turn = np.cos(north), 2 * np.square(np.sin((east - own_east) / 2))
            x, y = (
                cosine * np.sin(east - own_east),
                np.sin(north - own_north) + np.sin(own_north) * cosine * turn,
            )
            sine = np.hypot(x, y) + 1e-300
            arc = np.arctan2(sine, np.cos(north - own_north) - np.cos(own_north) * cosine * turn)
            for axis, part in ((globe.longitude, x), (globe.latitude, y)):
                steps[..., axis] = part * (arc / sine) * (self._radius / self.scales[axis])
        return steps.reshape(-1, len(self.scales)).dot(self._map).reshape(*steps.shape[:-1], -1)

    def embedded(self, points: np.ndarray, anisotropy: np.ndarray) -> np.ndarray:
        """Points in which a tree can search for neighbours. A periodic axis becomes a circle."""
        matrix, wraps = self._map @ anisotropy, np.isfinite(self.periods)
        if globe := self.globe:
            pair = [globe.longitude, globe.latitude]
            others = replace(
                self, scales=self.scales.copy(), periods=self.periods.copy(), globe=None
            )
            flat, (east, north) = points.copy(), globe.angles(points)
            flat[:, pair], others.periods[pair] = 0.0, np.inf
            radius = self._radius * np.sqrt(
                np.prod(self.lengths(anisotropy)[pair] / self.scales[pair])
            )
            units = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
            rest = [others.embedded(flat, anisotropy)] if len(self.axes) > 2 else []
            return np.column_stack([*(radius * each for each in units), *rest])
        if not wraps.any():
            return points @ matrix
        radii = np.linalg.norm(matrix[wraps], axis=1) * self.periods[wraps] / (2 * np.pi)
        angles = 2 * np.pi * points[:, wraps] / self.periods[wraps]
        straight = points[:, ~wraps] @ matrix[~wraps]
        return np.hstack([straight, radii * np.cos(angles), radii * np.sin(angles)])

    def lengths(self, anisotropy: np.ndarray) -> np.ndarray:
        """The stretched length of one step along each axis."""
        return np.linalg.norm(self._map @ anisotropy, axis=1)

    def narrowing(self, points: np.ndarray) -> np.ndarray:
        """n × d: the length of a step along each axis there, over its usual one."""
        found = np.ones_like(points)
        if globe := self.globe:
            usual = self.scales[globe.longitude] / (self._radius * globe.steps[0])
            found[:, globe.longitude] = np.abs(np.cos(globe.angles(points)[1])) / usual
        return found

    @property
    def _radius(self) -> float:
        assert self.globe is not None
        return self.scales[self.globe.latitude] / self.globe.steps[1]

    @property
    def _map(self) -> np.ndarray:
        return np.diag(self.scales)[:, self.axes]
