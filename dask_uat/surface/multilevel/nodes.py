"""A spline through given values at *nodes*, which are as close together as the values need.

A node's weight is the volume that it stands for, and only levels that coarse are fitted to it.
"""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.splines.basis import Basis
from dask_uat.surface.splines.knots import Knots, rounded
from dask_uat.surface.splines.lattices import Box, Lattices
from dask_uat.surface.splines.spline import Level, Spline
from dask_uat.surface.table.rows import Rows


@dataclass(frozen=True, eq=False)
class Approximation:
    """Nodes have C values, and then the logarithm of the step that each may be rounded to."""

    lattices: Lattices
    width: int
    #: Whether it tends to the nodes' mean far from them, or to zero.
    is_centred: bool

    def base(self, rows: Rows) -> Spline:
        plane = np.zeros((1 + self.lattices.n_axes, self.width))
        if self.is_centred:
            plane[0] = rows.weight @ rows.values[:, : self.width] / rows.weight.sum()
        return Spline(self.lattices, self.lattices.box, plane, ())

    def start(self, rows: Rows, spline: Spline) -> "NodeDescent":
        return NodeDescent(self, rows)._less(spline.at(rows.points))


@dataclass(frozen=True, eq=False)
class NodeDescent:
    settings: Approximation
    rows: Rows

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__()

    def within(self, box: Box) -> "NodeDescent":
        is_inside = self.settings.lattices.holds(box, self.rows.points)
        return self if is_inside.all() else replace(self, rows=self.rows.take(is_inside))

    def without(self, coefficients: Knots) -> "NodeDescent":
        if not len(coefficients):
            return self
        fitted = np.zeros((len(self.rows), self.settings.width))
        coefficients.add_to(fitted, self.rows.points)
        return self._less(fitted)

    def fit(self, number: int) -> tuple[Level, "NodeDescent"]:
        lattices, width = self.settings.lattices, self.settings.width
        level, volume = Level.empty(lattices, number, width), lattices.spacing(number).prod()
        is_fine = self.rows.weight <= volume
        rows = self.rows if is_fine.all() else self.rows.take(is_fine)
        nodes = rows.pooled(rows.edges(lattices.bits(number + 1)))
        values, least = nodes.values[:, :width], nodes.values[:, width:]
        # A coefficient is at least twice what it adds to any value.
        columns = np.flatnonzero((3 * np.abs(values) > np.exp(least)).any(axis=0))
        if len(columns):
            basis, weight = (
                Basis(lattices, number, nodes.points),
                np.minimum(nodes.weight / volume, 1.0),
            )
            totals = basis.at_knots(weight) + 1e-300
            coefficients = np.zeros((len(basis.knots), width))
            ridge = np.full(len(totals), tuning.NODE_RIDGE)
            for column in columns:
                found, _ = basis.solve(values[:, column].copy(), weight, ridge)
                logs = basis.at_knots(weight * least[:, column]) / totals
                coefficients[:, column] = rounded(found, np.exp(logs), tuning.ROUNDING_POINT)
            knots = Knots.unrolled(lattices, number, basis.knots, coefficients)
            level = replace(level, coefficients=knots.without_zeros())
        return level, replace(self, rows=rows)

    def _less(self, fitted: np.ndarray) -> "NodeDescent":
        values = self.rows.values.copy()
        values[:, : self.settings.width] -= fitted
        return replace(self, rows=self.rows.with_values(values))
