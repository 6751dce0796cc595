"""Kriging over one tile: nodes that hold what it adds to the levels' value and log variance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.kriging.patches import Kriging
from dask_uat.surface.multilevel.variance import ErrorModel
from dask_uat.surface.splines.lattices import KEY_BITS, Box, Lattices
from dask_uat.surface.splines.spline import Spline
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.tiles.placing import Patches
from dask_uat.surface.tiles.tension import Film
from dask_uat.surface.validation.mixing import Gaps, Mix
from dask_uat.surface.validation.sample import with_spreads
from dask_uat.surface.validation.variograms import coarse_to_fine


@dataclass(frozen=True, eq=False)
class GapFiller:
    lattices: Lattices
    mixes: Sequence[Mix | None]
    errors: ErrorModel
    #: The cubes that rows are pooled in.
    bits: int
    #: The finest level that has kriged nodes, and how many to aim for with each row.
    deepest: int
    nodes_per_row: float
    #: The step of the rounding, in stds or in a log variance.
    rounding: float
    #: For each output, if one was given.
    tolerance: np.ndarray | None
    tension: float
    n_threads: int

    def nodes(
        self, spline: Spline, halo: Box, thinned: Rows, pieces: list[Rows]
    ) -> tuple[Rows, Rows]:
        """What kriging adds to the values and to the log variances, for ``Approximation``.

        ``pieces`` are the rows in the halo of the spline's box.
        """
        lattices, fine = self.lattices, Rows.joined(pieces or [thinned.take(slice(0))])
        fine = fine.pooled(fine.edges(min(self.bits + lattices.n_axes, KEY_BITS)))
        pooled = with_spreads(fine.with_values(fine.values[:, : len(self.mixes)]), self.bits)
        rows = coarse_to_fine(Rows.joined([self._beyond(halo, thinned), pooled]))
        n_own = lattices.holds(spline.box, pooled.points).sum()
        first = next(mix for mix in self.mixes if mix)
        kriging = first.fitted.kriging(rows)
        patches = Patches.over(spline.box, lattices, self.deepest, kriging)
        around = patches.nodes(self.nodes_per_row * n_own)
        inside = np.flatnonzero(lattices.holds(spline.box, around.points))
        nodes = self._meeting(around.take(inside), rows)
        levels = spline.once_at(nodes.points)
        own = self.errors.inside(self.errors.spectrum.variance(spline, nodes.points)) + 1e-300
        values, variance = levels.copy(), own.copy()
        for output, mix in enumerate(self.mixes):
            if mix is None:
                continue
            if mix is not first:
                kriging = mix.fitted.kriging(rows)
            gaps = Gaps.of(kriging, rows, nodes.points)
            is_wide = (gaps.distance >= mix.least_gap) | (gaps.polar > 0) | (self.tension > 0)
            used, film = np.flatnonzero(is_wide & (gaps.openness > 0)), None
            kriged = kriging.between(nodes.points[used], patches.centres, self.n_threads)
            if self.tension:
                whole = Film.over(around, lattices, kriging, patches.centres, self.n_threads)
                film = self.tension, whole.values[inside[used]], whole.weight[inside[used]]
            at = used, output
            values[at], variance[at] = mix.apply(gaps.take(used), kriged, levels[at], own[at], film)
        variance += 1e-300
        found = nodes.with_values(np.hstack([values - levels, np.log(variance / own), variance]))
        if len(pooled) < len(fine) and len(moved := nodes.take((values != levels).any(axis=1))):
            found = Rows.joined([found, self._pins(spline, fine, moved, kriging)])
        steps, ratios, variance = np.hsplit(found.values, 3)
        return (
            found.with_values(np.hstack([steps, np.log(self._rounding(variance))])),
            found.with_values(np.hstack([ratios, np.full_like(ratios, math.log(self.rounding))])),
        )

    def _rounding(self, variance: np.ndarray) -> np.ndarray:
        if self.tension and len(variance):
            # A film is wanted for its shape, however unsure its height.
            variance = np.minimum(variance, np.median(variance, axis=0))
        steps = self.rounding * np.sqrt(variance)
        if self.tolerance is None:
            return steps
        return np.clip(
            tuning.STEP_PER_TOLERANCE * self.tolerance, np.finfo(float).eps * steps, steps
        )

    def _pins(self, spline: Spline, rows: Rows, kriged: Rows, kriging: Kriging) -> Rows:
        """Finer nodes at the rows near kriged nodes, where the levels know more and must stand."""
        from scipy.spatial import KDTree

        lattices, counts = self.lattices, np.diff(rows.edges(self.bits))
        rows = rows.take(np.repeat(counts > 1, counts) & lattices.holds(spline.box, rows.points))
        side = np.linalg.norm(
            lattices.spacing(self.deepest)
            * kriging.sites.space.lengths(kriging.variogram.anisotropy)
        )
        tree = KDTree(kriging.embedded(kriged.points), balanced_tree=False)
        rows = rows.take(
            np.isfinite(
                tree.query(
                    kriging.embedded(rows.points), distance_upper_bound=tuning.PIN_REACH * side
                )[0]
            )
        )
        own = self.errors.inside(self.errors.spectrum.variance(spline, rows.points)) + 1e-300
        weight = np.full(len(rows), lattices.spacing(self.deepest + 1).prod())
        return Rows(rows.keys, rows.points, weight, np.hstack([0 * own, 0 * own, own]))

    def _meeting(self, nodes: Rows, rows: Rows) -> Rows:
        """A finest cell has its node at its row, so that the surface meets that row."""
        lattices = self.lattices
        if self.deepest == lattices.finest:
            _, moved, found = np.intersect1d(nodes.keys, rows.keys, return_indices=True)
            is_finest = nodes.weight[moved] <= lattices.spacing(lattices.finest).prod()
            nodes.points[moved[is_finest]] = rows.points[found[is_finest]]
        return nodes

    def _beyond(self, halo: Box, thinned: Rows) -> Rows:
        """The thinned rows outside a halo, ever sparser with their distance."""
        lattices = self.lattices
        bits = [lattices.bits(level) for level in range(lattices.finest + 1)]
        levels = np.searchsorted(bits, np.append(-1, thinned.shared_bits()), side="right")
        is_near = np.zeros(len(thinned), bool)
        for level in np.unique(levels).tolist():
            box = halo.grown(tuning.MARGIN * lattices.spacing(level))
            is_near |= (levels == level) & lattices.holds(box, thinned.points)
        return thinned.take(is_near & ~lattices.holds(halo, thinned.points))
