"""How far it is from a line to the samples."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.surface.lines.plane import Plane

if TYPE_CHECKING:
    from scipy.spatial import KDTree

#: In widths of the map.
_LEAST_GAP = 1e-7


@dataclass(frozen=True, eq=False)
class Gaps:
    #: Of the distinct places, and their copies round any period; and a sample at each place.
    tree: "KDTree"
    rows: np.ndarray

    @classmethod
    def of(cls, plane: Plane, points: np.ndarray) -> "Gaps":
        from scipy.spatial import KDTree

        rows = np.unique(points @ [1, 1j], return_index=True)[1]
        copies = points[rows] + plane.shifts(plane.is_round)[:, None]
        return cls(KDTree(copies.reshape(-1, 2), balanced_tree=False), rows)

    def at(self, count: int, points: np.ndarray) -> np.ndarray:
        """The distance from each point within which so many places lie."""
        return self.tree.query(points, [min(count, len(self.rows))])[0][:, 0].clip(_LEAST_GAP)

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """The number of each point's nearest sample."""
        return self.rows[self.tree.query(points)[1] % len(self.rows)]
