"""From the user's units to positions, and the first guess at how the axes compare."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.samples import Schema
from dask_uat.surface.splines.lattices import KEY_BITS, Lattices

#: Bits for the knots beyond an axis's ends.
SPARE_BITS = 2


@dataclass(frozen=True)
class Frame:
    origin: tuple[float, ...]
    #: The finest knot spacing. On an axis with no spread it is infinite.
    unit: tuple[float, ...]
    extent: tuple[float, ...]
    periodic: tuple[bool, ...]

    @classmethod
    def of(cls, grid: Grid, schema: Schema, spacing: Sequence[float] | None = None) -> "Frame":
        """Knots as fine as the grid's cubes, or as a spacing that is no finer."""
        axes = []
        for axis, (lo, hi) in enumerate(grid.bounds.tolist()):
            period, side = schema.period(axis), float(grid.sides[axis])
            unit = side if spacing is None else max(side, spacing[axis])
            if period and hi - lo >= period * (1 - 1e-9):
                extent = 2.0 ** math.ceil(math.log2(max(period / unit, 1)) - 1e-9)
                # Two knots round a period make no spline that tells the two cubes' centres apart.
                extent = 4.0 if extent == 2 else extent
                axes.append((lo, period / extent, extent, True))
            elif hi > lo:
                axes.append((lo, unit, max(grid.q[axis] * (side / unit), 1.0), False))
            else:
                axes.append((lo, math.inf, 1.0, False))
        frame = cls(*zip(*axes, strict=True))
        if not frame.can_number_knots():
            raise ValueError(
                f"A surface cannot number the knots of {grid.describe()}: the limit is about "
                f"2**{KEY_BITS}. Use a larger spacing."
            )
        return frame

    def can_number_knots(self) -> bool:
        n_knots = math.prod(math.ceil(extent) + 4 for extent in self.extent)
        return n_knots < 2**KEY_BITS and self.lattices().depths.sum() <= KEY_BITS

    def lattices(self, anisotropy: Sequence[int] | None = None) -> Lattices:
        return Lattices(self.extent, self.periodic, tuple(anisotropy or [0] * len(self.extent)))

    def positions(self, columns: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """n × d, not yet brought inside the domain."""
        points = np.empty((len(columns[0]), len(columns)))
        with np.errstate(invalid="ignore", over="ignore"):
            for axis, column in enumerate(columns):
                if self.unit[axis] == math.inf:
                    points[:, axis] = 0.0
                    continue
                np.subtract(column, self.origin[axis], out=points[:, axis], dtype=np.float64)
                points[:, axis] /= self.unit[axis]
        return points
