"""Points and weights that integrate over a box or polygons, in windows that a task can hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.runtime.hashing import hash_ids

#: From a cell's centre, in its sides: Gauss's four points, which integrate a cubic exactly.
_GAUSS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) / math.sqrt(12)
#: An outline is followed in this many steps a cell, so it cuts no more than a sliver unseen.
_STEPS_PER_CELL = 16
#: Cutting a cell costs as much as the polygons are long, so longer ones than this are halved first.
_PLAIN_BYTES, _FEW_CELLS = 2**11, 16


@dataclass(frozen=True, eq=False)
class Cells:
    """Those that lie in a region, wholly or in part. X comes first."""

    #: n × 2: the centre of each one's part, and n: its area.
    centres: np.ndarray
    areas: np.ndarray
    is_whole: np.ndarray
    sides: np.ndarray

    def gauss_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Four in each whole cell and one in each other, and their weights."""
        whole, cut = self.is_whole, ~self.is_whole
        points = (self.centres[whole, None] + _GAUSS * self.sides).reshape(-1, 2)
        weights = np.repeat(self.areas[whole] / len(_GAUSS), len(_GAUSS))
        return np.vstack([points, self.centres[cut]]), np.append(weights, self.areas[cut])

    def scattered(self) -> np.ndarray:
        """A point anywhere in each cell, so that they keep no step with a lattice of samples."""
        bits = self.centres.view(np.int64)
        hashes = hash_ids(hash_ids(bits[:, 0].copy()).view(np.int64) ^ bits[:, 1])
        steps = hashes.view(np.uint32).reshape(-1, 2) / 2.0**32 - 0.5
        return self.centres + steps * self.sides * self.is_whole[:, None]


@dataclass(frozen=True, eq=False)
class Window:
    #: The corner, the cells' sides, and how many there are along each axis.
    lower: np.ndarray
    sides: np.ndarray
    shape: np.ndarray
    #: The polygons in it, or None if it is full.
    polygons: Any

    @classmethod
    def over(cls, box: np.ndarray, polygons: Any, sides: np.ndarray) -> "Window":
        """Cells of at most these sides that fill 2 × 2 bounds."""
        shape = np.maximum(np.ceil(np.ptp(box, axis=1) / sides - 1e-9), 1).astype(np.int64)
        return cls(box[:, 0], np.ptp(box, axis=1) / shape, shape, polygons)

    def split(self, most_cells: int) -> Iterator["Window"]:
        """Smaller ones, with neighbours together and none that is empty."""
        if math.prod(self.shape.tolist()) <= most_cells:
            yield self
            return
        step = (np.arange(2) == np.argmax(self.shape)) * (self.shape // 2)
        first = np.where(step, step, self.shape)
        for lower, shape in (
            (self.lower, first),
            (self.lower + step * self.sides, self.shape - step),
        ):
            polygons = self.polygons
            if polygons is not None:
                box = _boxes(lower, lower + shape * self.sides)
                polygons = None if polygons.covers(box) else areal(polygons.intersection(box))
            if polygons is None or polygons.area > 0:
                yield from Window(lower, self.sides, shape, polygons).split(most_cells)

    def cells(self) -> Cells:
        n_cells = math.prod(self.shape.tolist())
        is_intricate = self.polygons is not None and len(self.polygons.wkb) > _PLAIN_BYTES
        if is_intricate and n_cells > _FEW_CELLS and (halves := list(self.split(n_cells - 1))):
            parts = [
                (each.centres, each.areas, each.is_whole) for each in map(Window.cells, halves)
            ]
            centres, areas, is_whole = map(np.concatenate, zip(*parts, strict=True))
            return Cells(centres, areas, is_whole, self.sides)
        centres = self.lower + (np.indices(self.shape.tolist()).reshape(2, -1).T + 0.5) * self.sides
        areas, is_whole = np.full(len(centres), self.sides.prod()), np.ones(len(centres), bool)
        if self.polygons is not None:
            import shapely

            areas *= shapely.contains_xy(shapely.from_wkb(self.polygons.wkb), *centres.T)
            cut = self._on_outline()
            boxes = _boxes(centres[cut] - self.sides / 2, centres[cut] + self.sides / 2)
            parts = shapely.intersection(boxes, self.polygons)
            areas[cut] = shapely.area(parts)
            is_whole[cut] = areas[cut] > self.sides.prod() * (1 - 1e-9)
            centres[cut[areas[cut] > 0]] = shapely.get_coordinates(
                shapely.centroid(parts[areas[cut] > 0])
            )
        rows = np.flatnonzero(areas)
        return Cells(np.ascontiguousarray(centres[rows]), areas[rows], is_whole[rows], self.sides)

    def _on_outline(self) -> np.ndarray:
        import shapely

        outline = shapely.transform(self.polygons.boundary, lambda p: (p - self.lower) / self.sides)
        points = shapely.get_coordinates(shapely.segmentize(outline, 1 / _STEPS_PER_CELL))
        cells = points.astype(np.int64).clip(0, self.shape - 1)
        return np.unique(cells[:, 0] * self.shape[1] + cells[:, 1])


def areal(geometry: Any) -> Any:
    """The polygons of an intersection, which may have lines and points too."""
    import shapely

    parts = shapely.get_parts(shapely.get_parts(geometry))
    return shapely.MultiPolygon([each for each in parts if each.area > 0])


def _boxes(lower: np.ndarray, upper: np.ndarray) -> Any:
    import shapely

    return shapely.box(*lower.T, *upper.T)
