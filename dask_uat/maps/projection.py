"""Move a map's points, boxes and lattices of cells from one coordinate system to another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from dask_uat.maps.globe import in_degrees
from dask_uat.samples.crs import crs_name, horizontal, is_geographic, metres_per_unit, same_crs
from dask_uat.samples.projection import Projection, datum_caveat, transformer

#: PROJ takes longer over a point than a surface does, so on a large lattice it is asked at a few,
#: and a polynomial of this degree gives the rest.
_DEGREE, _FEW_POINTS = 7, 64 * 64
#: The polynomial is checked on a lattice with this side, and may err by this share of a cell.
_CHECKS, _MOST_ERROR = 21, 1e-6
#: A place that comes back farther than this many metres from where it started is off the Earth.
#: Nearer than that, it may have come back by another datum shift.
_MOST_DRIFT = 2000
#: Points along the side of a box.
_BOX_POINTS = 129
_TURN = 360.0

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class MapProjection(Projection):
    """X comes first in both systems. A point with no place in the target becomes NaN."""

    @classmethod
    def between(cls, source: str, target: str) -> "MapProjection | None":
        """None if positions are the same in both."""
        source, target = horizontal(source), horizontal(target)
        return None if same_crs(source, target) else cls.checked(source, target)

    def reversed(self) -> "MapProjection":
        return MapProjection(self.target, self.source, datum_caveat(self.target, self.source))

    def __call__(self, x: np.ndarray, y: np.ndarray) -> Pair:
        # A map's corner may well be off the Earth, which needs no warning.
        return self.apply(np.ascontiguousarray(x), np.ascontiguousarray(y), excluded=np.array(True))

    def polygons(self, geometry: Any, west: float) -> Any:
        """Their edges must be short. Any longitudes fill the turn that starts at ``west``."""
        import shapely

        if is_geographic(self.target):
            return in_degrees(geometry, self, west)
        return shapely.make_valid(shapely.transform(geometry, lambda p: np.transpose(self(*p.T))))

    def box(self, box: np.ndarray) -> np.ndarray:
        """2 × 2 bounds round the image of others. Longitudes may run on past 180."""
        from pyproj.exceptions import ProjError

        if is_geographic(self.source):
            box = np.array([box[0], box[1].clip(-90, 90)])
        x, y = self(*np.meshgrid(*np.linspace(box[:, 0], box[:, 1], _BOX_POINTS).T))
        try:
            # This knows of poles and of the date line, but looks only along the edges.
            edges = transformer(self.source, self.target).transform_bounds(
                box[0, 0], box[1, 0], box[0, 1], box[1, 1], _BOX_POINTS
            )
        except ProjError:
            edges = (np.nan,) * 4
        west, south, east, north = edges
        if np.isfinite(edges).all():
            east += _TURN * (east < west)
            x = np.append(nearest_turn(x, (west + east) / 2, self.target), [west, east])
            y = np.append(y, [south, north])
        return np.array([[np.fmin.reduce(v, None), np.fmax.reduce(v, None)] for v in (x, y)])

    def lattice(self, xs: np.ndarray, ys: np.ndarray) -> Pair:
        """The place of each pair of ascending ``xs`` and ``ys``."""
        if len(xs) * len(ys) <= _FEW_POINTS or min(len(xs), len(ys)) <= _DEGREE:
            return self._exact(xs, ys)
        if (places := self._interpolated(xs, ys)) is not None:
            return places
        axis = int(len(ys) > len(xs))
        if axis == 0:
            halves = [self.lattice(half, ys) for half in np.array_split(xs, 2)]
        else:
            halves = [self.lattice(xs, half) for half in np.array_split(ys, 2)]
        x, y = (np.concatenate(each, axis) for each in zip(*halves, strict=True))
        return x, y

    def _exact(self, xs: np.ndarray, ys: np.ndarray) -> Pair:
        x, y = np.meshgrid(xs, ys, indexing="ij")
        places = self(x, y)
        # Past the rim of a world map, some projections give a place that is drawn elsewhere.
        back_x, back_y = self.reversed()(*places)
        drift = np.hypot(nearest_turn(back_x, x, self.source) - x, back_y - y)
        is_real = drift <= _MOST_DRIFT / metres_per_unit(self.source)
        return np.where(is_real, places[0], np.nan), np.where(is_real, places[1], np.nan)

    def _interpolated(self, xs: np.ndarray, ys: np.ndarray) -> Pair | None:
        """None where the projection is not smooth enough, as at a pole, a seam or the rim."""

        def spread(unit: np.ndarray) -> list[np.ndarray]:
            return [each[0] + (unit + 1) / 2 * (each[-1] - each[0]) for each in (xs, ys)]

        def weights(unit: np.ndarray) -> np.ndarray:
            return chebyshev.chebvander(unit, _DEGREE) @ to_terms

        nodes, checks = chebyshev.chebpts2(_DEGREE + 1), np.linspace(-1, 1, _CHECKS)
        to_terms = np.linalg.inv(chebyshev.chebvander(nodes, _DEGREE))
        known = np.array(self._exact(*spread(nodes)))
        middle = known.mean(axis=(1, 2), keepdims=True)
        known -= middle
        exact = np.array(self(*np.meshgrid(*spread(checks), indexing="ij"))) - middle
        errors = np.abs(weights(checks) @ known @ weights(checks).T - exact).max(axis=(1, 2))
        cells = np.ptp(known, axis=(1, 2)) / max(len(xs), len(ys))
        if not (errors <= _MOST_ERROR * cells).all():
            return None
        across, up = (weights(2 * (each - each[0]) / np.ptp(each) - 1) for each in (xs, ys))
        # Not BLAS, whose own threads would compete with those of the tasks.
        x, y = (np.einsum("ik,kj->ij", across, each @ up.T) for each in known + middle)
        return x, y


def nearest_turn(x: np.ndarray, near: Any, crs: str) -> np.ndarray:
    return x - _TURN * np.rint((x - near) / _TURN) if is_geographic(crs) else x


def spelled_box(box: np.ndarray, crs: str | None) -> str:
    (west, east), (south, north) = box
    ranges = f"x {west:.8g} to {east:.8g} and y {south:.8g} to {north:.8g}"
    return ranges if crs is None else f"{ranges} in {crs_name(crs)}"
