"""Cut the inputs into few enough cells to draw, however large the grid is."""

import math
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.samples.schema import Schema
from dask_uat.samples.times import to_dates

_DAY = 86400


@dataclass(frozen=True)
class Axis:
    """One input, cut into equal cells that each hold a whole number of cubes."""

    position: int
    is_date: bool
    start: float
    step: float
    n_cells: int

    @classmethod
    def of(
        cls, schema: Schema, bounds: np.ndarray, grid: Grid | None, position: int, most_cells: int
    ) -> "Axis":
        lo, hi = bounds[position]
        q = most_cells if grid is None else grid.q[position]
        if lo == hi:
            lo, hi, q = lo - 0.5, hi + 0.5, 1
        cubes_per_cell = -(-q // most_cells)
        step, n_cells = float(hi - lo) / q * cubes_per_cell, -(-q // cubes_per_cell)
        return cls(position, position in schema.time_inputs, float(lo), step, n_cells)

    @property
    def span(self) -> float:
        return self.step * self.n_cells

    @property
    def edges(self) -> np.ndarray:
        return self.start + self.step * np.arange(self.n_cells + 1)

    @property
    def centres(self) -> np.ndarray:
        return self.centre(np.arange(self.n_cells))

    def centre(self, cells: np.ndarray) -> np.ndarray:
        return self.start + self.step * (cells + 0.5)

    def cell(self, values: np.ndarray | float) -> np.ndarray:
        cells = (np.asarray(values) - self.start) // self.step
        return np.clip(cells, 0, self.n_cells - 1).astype(np.int64)

    def shown(self, values: np.ndarray | float) -> np.ndarray:
        """Coordinates as the user knows them."""
        return to_dates(np.atleast_1d(values)) if self.is_date else np.asarray(values)

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """Round values, or whole days, within a hundredth of the axis of these."""
        unit = _DAY if self.is_date else 1
        step = unit * 10.0 ** math.floor(math.log10(self.span / unit / 50))
        return np.clip(np.round(values / step) * step, self.start, self.start + self.span)


#: The value at which each input that is not drawn is held.
Cut = dict[Axis, float]


def typical_values(values: np.ndarray, counts: np.ndarray, n: int) -> np.ndarray:
    """``n`` of the values, spread evenly through the samples."""
    return np.quantile(values, (np.arange(n) + 0.5) / n, weights=counts, method="inverted_cdf")


def sums_on(axes: list[Axis], cut: Cut, places: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """The n × k ``amounts`` at the places within a cut, added up in each cell of the axes."""
    for axis, value in cut.items():
        inside = axis.cell(places[:, axis.position]) == axis.cell(value)
        places, amounts = places[inside], amounts[inside]
    shape = tuple(axis.n_cells for axis in axes)
    cells = np.ravel_multi_index([axis.cell(places[:, axis.position]) for axis in axes], shape)
    sums = [np.bincount(cells, column, minlength=math.prod(shape)) for column in amounts.T]
    return np.stack(sums, axis=-1).reshape(*shape, -1)
