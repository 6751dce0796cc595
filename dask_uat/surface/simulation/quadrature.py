"""Points and weights that integrate over a box or polygons, in windows that a task can hold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.maps.parcels import areal
from dask_uat.runtime.hashing import hash_ids

#: From a cell's centre, in its sides: Gauss's four points, which integrate a cubic exactly.
_GAUSS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) / math.sqrt(12)
#: In cells: less of an area than this is rounding.
_SLIVER = 1e-11


@dataclass(frozen=True, eq=False)
class Cells:
    """Those that lie in a region, wholly or in part. X comes first."""

    #: n × 2: the centre of each one's part, and n: its area.
    centres: np.ndarray
    areas: np.ndarray
    is_whole: np.ndarray
    #: n × 2; and n: the position of each one's window.
    sides: np.ndarray
    windows: np.ndarray

    @classmethod
    def of(cls, windows: Sequence["Window"]) -> "Cells":
        lower, sides, shapes = (
            np.array([getattr(each, name) for each in windows])
            for name in ("lower", "sides", "shape")
        )
        sizes = shapes.prod(axis=1)
        owners, starts = np.arange(len(windows)).repeat(sizes), np.cumsum(sizes) - sizes
        index = np.column_stack(
            np.divmod(np.arange(len(owners)) - starts[owners], shapes[owners, 1])
        )
        moments = _moments(windows, lower, sides, shapes, starts)
        moments[:, np.array([each.polygons is None for each in windows])[owners]] = [
            [1],
            [0.5],
            [0.5],
        ]
        rows = np.flatnonzero(moments[0] > _SLIVER)
        shares, owners = moments[0, rows], owners[rows]
        is_whole = shares > 1 - _SLIVER
        within = np.where(is_whole[:, None], 0.5, (moments[1:, rows] / shares).T.clip(0, 1))
        centres = np.ascontiguousarray(lower[owners] + (index[rows] + within) * sides[owners])
        return cls(centres, shares * sides[owners].prod(axis=1), is_whole, sides[owners], owners)

    def gauss_points(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Four in each whole cell and one in each other, with their weights and their windows."""
        counts = np.where(self.is_whole, len(_GAUSS), 1)
        rows = np.arange(len(counts)).repeat(counts)
        steps = _GAUSS[np.arange(len(rows)) % len(_GAUSS)] * self.is_whole[rows, None]
        points = self.centres[rows] + steps * self.sides[rows]
        return points, (self.areas / counts)[rows], self.windows[rows]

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

    @property
    def size(self) -> int:
        return math.prod(self.shape.tolist())

    def split(self, most_cells: int) -> Iterator["Window"]:
        """Smaller ones, with neighbours together and none that is empty."""
        if self.size <= most_cells:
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


def _moments(
    windows: Sequence[Window],
    lower: np.ndarray,
    sides: np.ndarray,
    shapes: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """3 × cells: the area of the polygons in each unit cell, and its moments along X and Y.

    By Green's theorem, a piece of outline adds the trapezium under it to its own cell, and a
    rectangle to each cell below.
    """
    n_cells = int(shapes.prod(axis=1).sum())
    if all(each.polygons is None for each in windows):
        return np.zeros((3, n_cells))
    first, last, owners = _edges(np.array([each.polygons for each in windows], object))
    first, last = (
        ((end - lower[owners]) / sides[owners]).clip(0, shapes[owners]) for end in (first, last)
    )
    for axis in range(2):
        first, last, edges = _cut_at_whole_numbers(first, last, axis)
        owners = owners[edges]
    index = np.minimum((first + last) // 2, shapes[owners] - 1).astype(np.int64)
    cells = starts[owners] + index[:, 0] * shapes[owners, 1] + index[:, 1]
    (x0, y0), (x1, y1) = (first - index).T, (last - index).T
    own = (
        (y0 + y1) / 2,
        (x0 * (2 * y0 + y1) + x1 * (y0 + 2 * y1)) / 6,
        (y0**2 + y0 * y1 + y1**2) / 6,
    )
    below = 1.0, (x0 + x1) / 2, 0.5
    # The rings are closed, so the pieces above a cell sum to minus those up to it.
    return np.array(
        [
            np.bincount(cells, (x1 - x0) * a, n_cells)
            - np.bincount(cells, (x1 - x0) * b, n_cells).cumsum()
            for a, b in zip(own, below, strict=True)
        ]
    )


def _edges(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two ends of each, clockwise round the areas, and the position of its polygons."""
    import shapely

    parts, owners = shapely.get_parts(shapely.normalize(polygons), return_index=True)
    rings, of_parts = shapely.get_rings(parts, return_index=True)
    points, of_rings = shapely.get_coordinates(rings, return_index=True)
    rows = np.flatnonzero(of_rings[1:] == of_rings[:-1])
    return points[rows], points[rows + 1], owners[of_parts[of_rings[rows]]]


def _cut_at_whole_numbers(
    first: np.ndarray, last: np.ndarray, axis: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ends of the pieces of some edges, and the edge of each."""
    start, stop = first[:, axis], last[:, axis]
    lowest = np.floor(np.minimum(start, stop))
    counts = np.maximum(np.ceil(np.maximum(start, stop)) - lowest, 1).astype(np.int64)
    edges = np.arange(len(counts)).repeat(counts)
    lines = lowest[edges] + np.arange(len(edges)) - (np.cumsum(counts) - counts)[edges]
    start, length = start[edges], (stop - start)[edges]
    with np.errstate(all="ignore"):
        shares = np.sort((np.array([lines, lines + 1]) - start) / length, axis=0).clip(0, 1)
    shares[:, length == 0] = [[0], [1]]
    ends = first[edges] * (1 - shares[..., None]) + last[edges] * shares[..., None]
    return ends[0], ends[1], edges


def _boxes(lower: np.ndarray, upper: np.ndarray) -> Any:
    import shapely

    return shapely.box(*lower.T, *upper.T)
