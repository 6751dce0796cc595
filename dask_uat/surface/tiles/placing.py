"""Where a tile is kriged: patches as wide as their rows are apart, and the nodes in them."""

from dataclasses import dataclass

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.kriging.patches import Kriging, reach_rank
from dask_uat.surface.splines.lattices import KEY_BITS, Box, Lattices
from dask_uat.surface.table.rows import Rows


@dataclass(frozen=True, eq=False)
class Patches:
    """Cells of several levels that cover a box, and its surroundings."""

    lattices: Lattices
    deepest: int
    corners: np.ndarray
    levels: np.ndarray
    #: Each one's reach, over its side.
    reaches: np.ndarray

    @classmethod
    def over(cls, box: Box, lattices: Lattices, deepest: int, kriging: Kriging) -> "Patches":
        lengths, found = kriging.sites.space.lengths(kriging.variogram.anisotropy), []
        corners = np.zeros((1, lattices.n_axes))
        # Under an extreme anisotropy no cell would do, so the patches are limited by the rows.
        room = max(2 * len(kriging.sites.values), tuning.FEW_CELLS)
        keys = np.sort(lattices.keys(kriging.sites.points))
        for level in range(deepest + 1):
            spacing = lattices.spacing(level)
            if level:
                corners = _split(lattices, corners, level - 1, level)
            corners = corners[
                lattices.overlaps(box.grown(2 * spacing), Box(corners, corners + spacing))
            ]
            centres = kriging.embedded(_centres(lattices, corners, spacing))
            sides = (np.minimum(spacing, lattices.extent) * lengths)[lengths > 0]
            reach = kriging.neighbours.nearest(centres, [reach_rank()])[0][:, 0] / np.sqrt(
                np.mean(sides**2)
            )
            firsts, span = lattices.keys(corners), 1 << (KEY_BITS - lattices.bits(level))
            counts = np.searchsorted(keys, firsts + span) - np.searchsorted(keys, firsts)
            # A whole cluster of rows can lie in a corner, out of the centre's reach.
            is_sparse = counts <= tuning.PATCH_WIDTH * tuning.NEIGHBOURS
            is_patch = (tuning.PATCH_WIDTH * reach >= 1) & is_sparse | (level == deepest)
            room -= is_patch.sum()
            is_patch |= np.sum(~is_patch) * 2**lattices.n_axes > room
            found.append((corners[is_patch], np.full(is_patch.sum(), level), reach[is_patch]))
            corners = corners[~is_patch]
        return cls(lattices, deepest, *map(np.concatenate, zip(*found, strict=True)))

    @property
    def centres(self) -> np.ndarray:
        spacings = np.array([self.lattices.spacing(level) for level in range(self.deepest + 1)])
        return _centres(self.lattices, self.corners, spacings[self.levels])

    def nodes(self, n_wanted: float) -> Rows:
        """Finer cells, whose side is the same share of each patch's reach. They have no values."""
        lattices = self.lattices
        n_axes = max(1, int((lattices.depths > 0).sum()))
        reaches = np.maximum(self.reaches, 1 / tuning.PATCH_WIDTH)
        fineness = (max(n_wanted, 1) / np.sum(reaches**-n_axes)) ** (1 / n_axes)
        halvings = np.maximum(np.rint(np.log2(fineness / reaches)), 1).astype(int)
        leaves = np.minimum(self.levels + halvings, self.deepest)
        points, volumes = [], []
        for level, leaf in np.unique(np.column_stack([self.levels, leaves]), axis=0).tolist():
            corners = _split(
                lattices, self.corners[(self.levels == level) & (leaves == leaf)], level, leaf
            )
            centres = _centres(lattices, corners, lattices.spacing(leaf))
            points.append(centres)
            volumes.append(np.full(len(points[-1]), lattices.spacing(leaf).prod()))
        weight = np.concatenate(volumes)
        return Rows.ordered(lattices, np.vstack(points), weight, np.empty((len(weight), 0)))


def _split(lattices: Lattices, corners: np.ndarray, level: int, finer: int) -> np.ndarray:
    """The corners of a finer level's cells in these, inside the domain."""
    spacing = lattices.spacing(finer)
    counts = np.minimum(lattices.spacing(level) / spacing, lattices.intervals(finer)).astype(int)
    steps = np.indices(counts.tolist()).reshape(len(counts), -1).T * spacing
    found = (corners[:, None] + steps).reshape(-1, len(counts))
    return found[(found < lattices.extent).all(axis=1)]


def _centres(lattices: Lattices, corners: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    return (corners + np.minimum(corners + spacing, lattices.extent)) / 2
