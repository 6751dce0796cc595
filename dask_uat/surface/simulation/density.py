"""How thickly the samples lie round any point, at every scale, from what a model keeps of them."""

from dataclasses import dataclass

import numpy as np

from dask_uat.store import Record
from dask_uat.surface import tuning
from dask_uat.surface.model.evidence import EvidenceCodec, coarser
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.parts import RegionalParts
from dask_uat.surface.splines.knots import REACH, Knots
from dask_uat.surface.splines.lattices import Box, Lattices
from dask_uat.surface.table.frame import Frame

#: In cells: the width of the even window that has the weight of a cell's spline at its middle.
_WINDOW = 1.6
#: Of a cell: keeps the samples in each covered one continuous where both fall to zero.
_FRINGE = 0.01


@dataclass(frozen=True, eq=False)
class _Counter:
    """Reads a region's evidence as a spline for each level: of its cells' samples, and of ones."""

    codec: EvidenceCodec
    frame: Frame
    lattices: Lattices
    finest: int

    def __call__(self, record: Record, box: Box) -> list[Knots]:
        lattices, means, levels = self.lattices, self.codec(record, box).finest, []
        points, counts = lattices.inside(self.frame.positions(means.keys.centers().T)), means.worth
        for level in range(self.finest, -1, -1):
            cells = (points / lattices.spacing(level)).astype(np.int64) + 2
            cells = np.where(lattices.periodic, cells % lattices.intervals(level), cells)
            ids = np.ravel_multi_index(tuple(cells.T), lattices.shape(level))
            ids, firsts, owners = np.unique(ids, return_index=True, return_inverse=True)
            points, counts = points[firsts], np.bincount(owners, counts)
            values = np.column_stack([counts, np.ones(len(ids))])
            levels.append(Knots.unrolled(lattices, level, ids, values))
        return levels[::-1]


@dataclass(frozen=True, eq=False)
class Density:
    """Areas are in positions, and have as many dimensions as the inputs."""

    lattices: Lattices
    regions: RegionalParts[list[Knots]]
    #: The finest level whose cells are no narrower than the cubes that were kept.
    finest: int

    @classmethod
    def of(cls, fitted: Fitted) -> "Density":
        codec, lattices, evidence = fitted.codec, fitted.lattices, fitted.evidence
        cubes = coarser(coarser(codec.grid, codec.occupied_shifts), codec.mean_shifts)
        sides = np.minimum(cubes.sides / fitted.frame.unit, lattices.extent) * (1 - 1e-6)
        levels = range(lattices.finest + 1)
        finest = max((n for n in levels if np.all(lattices.spacing(n) >= sides)), default=0)
        counter = _Counter(codec, fitted.frame, lattices, finest)
        return cls(lattices, RegionalParts(evidence.boxes, evidence.holders, counter), finest)

    def areas(self, points: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Round each point: n × D areas that hold ``counts`` samples, and n × 1 that hold none."""
        holding, empty = np.zeros(counts.shape), np.zeros((len(points), 1))
        rows, (before, gap), smaller = np.arange(len(points)), np.zeros((2, len(points), 1)), 0.0
        for level in range(self.finest, -1, -1):
            area = np.minimum(self.lattices.spacing(level), self.lattices.extent).prod()
            own, covered = self._around(points.take(rows, axis=0), level)
            found, wanted = np.maximum(own, before), counts.take(rows, axis=0)
            with np.errstate(all="ignore"):
                share = np.where(wanted > before, (wanted - before) / (found - before), 0.0)
            holding[rows] += (area - smaller) * (np.minimum(share, 1.0) if level else share)
            crowding = np.clip(own / (covered + _FRINGE) / tuning.CHANCE_CROWD - 1, 0.0, 1.0)
            empty[rows] += gap * (tuning.WALLED_AREAS * crowding)
            gap = area * np.maximum(1 - covered / tuning.COVERED_SHARE, 0.0)
            empty[rows] += gap
            goes_on = ((found < wanted) | (covered < tuning.COVERED_SHARE)).any(axis=1)
            rows, before, gap, smaller = rows[goes_on], found[goes_on], gap[goes_on], area
        return holding, empty

    def _around(self, points: np.ndarray, level: int) -> tuple[np.ndarray, np.ndarray]:
        """The samples in a cell and the share of cells with any, as if the domain had no edge."""
        lattices, sums = self.lattices, np.zeros((len(points), 2))
        spacing = lattices.spacing(level)
        for levels, rows in self.regions.under(lattices, points, REACH * spacing):
            own = np.zeros((len(rows), 2))
            levels[level].add_to(own, points.take(rows, axis=0), offset=0.5)
            sums[rows] += own
        for axis in np.flatnonzero(np.logical_not(lattices.periodic)):
            half, extent = _WINDOW * spacing[axis] / 2, lattices.extent[axis]
            inside = np.minimum(points[:, axis], half) + np.minimum(extent - points[:, axis], half)
            sums *= (_WINDOW * min(spacing[axis], extent) / inside)[:, None]
        return sums[:, :1], sums[:, 1:]
