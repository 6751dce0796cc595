"""Values on every cell of a grid: what tables and models hand to the writers of maps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil
from dask.utils import format_bytes

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.samples import Schema
from dask_uat.samples.times import to_dates

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True, eq=False)
class Raster:
    grid: Grid
    schema: Schema
    #: NumPy arrays, or dask arrays for a large grid. Each has the shape ``grid.q``, and then an
    #: axis of outputs unless it is one figure for them all. The first is the main one.
    variables: Mapping[str, Any]
    #: For each output, how far storing may move a value; None if values must be stored exactly.
    tolerance: np.ndarray | None = None
    #: By axis, the cells' side and centres where they are known better than the grid gives them.
    sides: Mapping[int, float] = field(default_factory=dict)
    centers: Mapping[int, np.ndarray] = field(default_factory=dict)
    #: What a slope is per.
    ground_unit: str | None = None

    def side(self, axis: int) -> float:
        grid = self.grid
        return self.sides.get(axis) or exact_side(grid.lower[axis], grid.upper[axis], grid.q[axis])

    def axis_centers(self, axis: int, cells: range | None = None) -> np.ndarray:
        cells = range(self.grid.q[axis]) if cells is None else cells
        if axis in self.centers:
            return self.centers[axis][cells.start : cells.stop]
        return self.grid.axis_centers(np.arange(cells.start, cells.stop), axis)

    def to_xarray(self) -> "xarray.Dataset":
        import xarray

        grid, schema = self.grid, self.schema
        taken, coords = {*self.variables, "output"}, {}
        for axis, label in enumerate(schema.input_labels):
            while label in taken:
                label += "_"
            taken.add(label)
            centers = self.axis_centers(axis)
            coords[label] = to_dates(centers) if axis in schema.time_inputs else centers
        axes = list(coords)
        if not schema.flat_output:
            coords["output"] = np.array(schema.output_labels)
        arrays = {}
        for name, values in self.variables.items():
            if values.ndim == grid.n_axes:
                arrays[name] = (axes, values)
            elif schema.flat_output:
                arrays[name] = (axes, values[..., 0])
            else:
                arrays[name] = ([*axes, "output"], values)
        return xarray.Dataset(arrays, coords)


def exact_side(lo: float, hi: float, n_cells: int) -> float:
    """The simplest fraction that the ends' rounding allows, such as 7/10 or 1/3600."""
    side, rounding = (hi - lo) / n_cells, 4 * math.ulp(max(abs(lo), abs(hi))) / n_cells
    simple = (float(Fraction(side).limit_denominator(10**digits)) for digits in range(8))
    return next((each for each in simple if each and abs(each - side) <= rounding), side)


def check_grid_fits(grid: Grid, values_per_cube: int) -> None:
    needed, limit = 8 * values_per_cube * grid.n_cells, psutil.virtual_memory().total // 2
    if needed > limit:
        raise ValueError(
            f"The whole grid of {grid.describe()} needs {format_bytes(needed)}, but the limit is "
            f"half of this machine's memory, {format_bytes(limit)}. Use a smaller q, or work with "
            "the occupied cubes alone."
        )
