"""Lines as plain arrays of vertices, which keep their heights under any version of GEOS."""

from dataclasses import dataclass
from typing import Any

import numpy as np

#: In widths of the map: a shorter step has no direction.
_SHORTEST = 1e-13


@dataclass(frozen=True, eq=False)
class Paths:
    #: n × 3, with NaN for no height; and the ascending number of each one's line.
    vertices: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, lines: np.ndarray) -> "Paths":
        import shapely

        return cls(*shapely.get_coordinates(lines, include_z=True, return_index=True))

    def geometries(self) -> np.ndarray:
        import shapely

        if not len(self.owners):
            return np.empty(0, object)
        numbers = np.unique(self.owners, return_inverse=True)[1]
        lines = shapely.linestrings(self.vertices, indices=numbers)
        has_height = np.bincount(numbers, np.isfinite(self.vertices[:, 2])) > 0
        return np.where(has_height, lines, shapely.force_2d(lines))

    @property
    def lengths(self) -> np.ndarray:
        """From each vertex to the next of its line; 0 at the last."""
        steps = np.hypot(*np.diff(self.vertices[:, :2], axis=0).T)
        return np.append(np.where(np.diff(self.owners), 0.0, steps), 0.0)[: len(self.owners)]

    @property
    def starts(self) -> np.ndarray:
        """The vertices at which a segment starts."""
        return np.flatnonzero(self.lengths > _SHORTEST)

    def densified(self, longest: Any) -> "Paths":
        """With no segment longer than this: one length, or one for each vertex."""
        counts = np.maximum(np.ceil(self.lengths / longest), 1).astype(np.int64)
        rows = np.arange(len(counts)).repeat(counts)
        shares = (np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]) / counts[rows]
        vertices, new = self.vertices[rows], np.flatnonzero(shares)
        vertices[new] += shares[new, None] * (self.vertices[rows[new] + 1] - vertices[new])
        return Paths(vertices, self.owners[rows])


def simple_parts(geometries: Any, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """The single points, lines or polygons in some geometries, and the position of each's own."""
    import shapely

    parts = np.ravel(geometries)
    owners = np.arange(len(parts))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, inner = shapely.get_parts(parts, return_index=True)
        owners = owners[inner]
    is_kept = (shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)
    return parts[is_kept], owners[is_kept]
