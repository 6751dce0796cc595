"""Kriging over one tile: nodes that hold what it adds to the levels' value and log variance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.surface.kriging.patches import REACH_RANK, Kriging
from dask_uat.surface.levels.variance import ErrorModel
from dask_uat.surface.rows.rows import Rows
from dask_uat.surface.splines.lattices import Box, Lattices
from dask_uat.surface.splines.spline import Spline
from dask_uat.surface.trials.mixing import Gaps, Mix
from dask_uat.surface.trials.variograms import coarse_to_fine

#: A patch is the widest cell whose side is at most this many times its reach.
_PATCH_WIDTH = 1.5
#: Coefficients are dropped that are under this share of the std, or this step in log variance.
_LEAST_SHARE, LEAST_LOG_STEP = 0.1, 0.2
#: In its own cube's sides: a thinned row this far from a tile is hidden behind nearer ones.
_THINNED_REACH = 8


@dataclass(frozen=True, eq=False)
class GapFiller:
    lattices: Lattices
    mixes: Sequence[Mix | None]
    errors: ErrorModel
    #: The finest level that has nodes, and how many to aim for with each row.
    deepest: int
    nodes_per_row: float
    n_threads: int

    def nodes(self, spline: Spline, halo: Box, thinned: Rows, *pieces: Rows) -> Rows:
        """Their values are D steps in value and D in log variance, as ``Approximation`` takes them.

        ``pieces`` are the rows in the halo of the spline's box, ``with_spreads``.
        """
        lattices, width = self.lattices, len(self.mixes)
        rows = Rows.joined([self._beyond(halo, thinned), *pieces])
        n_own = lattices.holds(spline.box, rows.points).sum()
        rows, first = coarse_to_fine(rows), next(mix for mix in self.mixes if mix)
        kriging = first.fitted.kriging(rows)
        centres, levels, reaches = self._patches(kriging, first.fitted.lengths, spline.box)
        points, volumes = self._leaves(centres, levels, reaches, self.nodes_per_row * n_own)
        is_own = lattices.holds(spline.box, points)
        nodes = Rows.ordered(lattices, points[is_own], volumes[is_own], np.empty((is_own.sum(), 0)))
        gaps = Gaps.of(first.fitted, kriging, rows, nodes.points)
        # A cell that cannot be halved again has its node at its row, so that the surface meets it.
        is_met = (lattices.keys(rows.points).take(gaps.nearest) == nodes.keys) & (
            self.deepest == lattices.finest
        )
        is_met &= nodes.weight <= lattices.spacing(lattices.finest).prod()
        nodes.points[is_met], gaps.distance[is_met] = rows.points[gaps.nearest[is_met]], 0.0

        values = np.zeros((len(nodes), 4 * width))
        fitted, variance = (
            spline.at(nodes.points),
            self.errors.variance(spline, nodes.points) + 1e-300,
        )
        mixed = variance.copy()
        for output, mix in enumerate(self.mixes):
            if mix is None:
                continue
            if mix is not first:
                kriging = mix.fitted.kriging(rows)
                gaps = Gaps.of(mix.fitted, kriging, rows, nodes.points)
            used = np.flatnonzero(gaps.openness)
            kriged, some = (
                kriging.between(nodes.points[used], centres, self.n_threads),
                gaps.take(used),
            )
            found, kriged_variance = mix.apply(some, kriged, fitted[used, output])
            values[used, output] = found - fitted[used, output]
            kriged_variance += self.errors.floor[output]
            mixed[used, output] = (1 - some.openness) * variance[
                used, output
            ] + some.openness * kriged_variance
        values[:, width : 2 * width] = np.log(mixed / variance)
        values[:, 2 * width : 3 * width] = np.log(_LEAST_SHARE * np.sqrt(mixed))
        values[:, 3 * width :] = math.log(LEAST_LOG_STEP)
        return nodes.with_values(values)

    def _beyond(self, halo: Box, thinned: Rows) -> Rows:
        """The thinned rows outside a halo, ever sparser with their distance."""
        lattices = self.lattices
        bits = [lattices.bits(level) for level in range(lattices.finest + 1)]
        levels = np.searchsorted(bits, np.append(-1, thinned.shared_bits()), side="right")
        is_near = np.zeros(len(thinned), bool)
        for level in np.unique(levels).tolist():
            box = halo.grown(_THINNED_REACH * lattices.spacing(level))
            is_near |= (levels == level) & lattices.holds(box, thinned.points)
        return thinned.take(is_near & ~lattices.holds(halo, thinned.points))

    def _patches(self, kriging: Kriging, lengths: np.ndarray, box: Box) -> tuple[np.ndarray, ...]:
        """The cells in and round a box: their centres, levels, and reaches over their sides."""
        lattices, found = self.lattices, []
        centres = lattices.spacing(0)[None] / 2
        centres = (
            centres
            if lattices.intervals(0).max() == 1
            else _centres(
                np.zeros((1, lattices.n_axes)), lattices.intervals(0), lattices.spacing(0)
            )
        )
        for level in range(self.deepest + 1):
            spacing = lattices.spacing(level)
            cells = Box(centres - spacing / 2, centres + spacing / 2)
            is_used = lattices.overlaps(box.grown(2 * spacing), cells) & (
                cells.lower < lattices.extent
            ).all(axis=1)
            cells, centres = cells[is_used], centres[is_used]
            ends = np.minimum(cells.upper, lattices.extent)
            reach = kriging.neighbours.nearest(
                kriging.embedded((cells.lower + ends) / 2), [REACH_RANK]
            )[0][:, 0]
            sides = np.minimum(spacing, lattices.extent) * lengths
            reach = reach / np.sqrt(np.mean(np.square(sides[sides > 0])))
            is_patch = (_PATCH_WIDTH * reach >= 1) | (level == self.deepest)
            found.append((centres[is_patch], np.full(is_patch.sum(), level), reach[is_patch]))
            finer = lattices.spacing(level + 1)
            centres = _centres(cells.lower[~is_patch], spacing / finer, finer)
        return tuple(map(np.concatenate, zip(*found, strict=True)))

    def _leaves(
        self, centres: np.ndarray, levels: np.ndarray, reaches: np.ndarray, n_wanted: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each patch in cells whose side is the same share of its reach: their centres and volumes."""
        lattices = self.lattices
        n_axes = max(1, int((lattices.depths > 0).sum()))
        fineness = (
            max(n_wanted, 1) / np.sum(np.maximum(reaches, 1 / _PATCH_WIDTH) ** -n_axes)
        ) ** (1 / n_axes)
        halvings = np.maximum(np.rint(np.log2(fineness / (reaches + 1e-300))), 1)
        finest = np.minimum(levels + halvings, self.deepest).astype(int)
        points, volumes = [], []
        for level, leaf in np.unique(np.column_stack([levels, finest]), axis=0).tolist():
            spacing, finer = lattices.spacing(level), lattices.spacing(leaf)
            corners = centres[(levels == level) & (finest == leaf)] - spacing / 2
            counts = np.minimum(spacing / finer, lattices.intervals(leaf))
            lower = _centres(corners, counts, finer) - finer / 2
            lower = lower[(lower < lattices.extent).all(axis=1)]
            points.append((lower + np.minimum(lower + finer, lattices.extent)) / 2)
            volumes.append(np.full(len(lower), finer.prod()))
        return np.vstack(points), np.concatenate(volumes)


def _centres(corners: np.ndarray, counts: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Those of a block of cells from each corner."""
    steps = (np.indices(counts.astype(int).tolist()).reshape(len(counts), -1).T + 0.5) * spacing
    return (corners[:, None] + steps).reshape(-1, len(counts))
