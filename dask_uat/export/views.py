"""Sample a model on few enough cells to draw, however large its grid is."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.samples.times import to_dates

if TYPE_CHECKING:
    from dask_uat.uniform.regressor import UniformRegressor

#: Slices of a model without a grid are this thin.
_CELLS_WITHOUT_GRID = 16


@dataclass(frozen=True)
class Axis:
    """One input, cut into equal cells that each hold a whole number of cubes."""

    position: int
    label: str
    is_date: bool
    start: float
    step: float
    n_cells: int

    @property
    def edges(self) -> np.ndarray:
        return self.start + self.step * np.arange(self.n_cells + 1)

    def centre(self, cells: np.ndarray | int) -> np.ndarray:
        return self.start + self.step * (np.asarray(cells) + 0.5)

    def cell(self, values: np.ndarray) -> np.ndarray:
        return np.clip((values - self.start) // self.step, 0, self.n_cells - 1).astype(np.int64)

    def shown(self, values: np.ndarray) -> np.ndarray:
        """Coordinates as the user knows them."""
        return to_dates(np.atleast_1d(values)) if self.is_date else values


def axis_of(model: "UniformRegressor", position: int, most_cells: int | None = None) -> Axis:
    lo, hi = model.table_.bounds[position]
    q = (most_cells or _CELLS_WITHOUT_GRID) if model.q_ is None else int(model.q_[position])
    if lo == hi:
        lo, hi, q = lo - 0.5, hi + 0.5, 1
    cubes_per_cell = -(-q // (most_cells or q))
    return Axis(
        position=position,
        label=model.schema_.input_labels[position],
        is_date=position in model.schema_.time_inputs,
        start=float(lo),
        step=float(hi - lo) / q * cubes_per_cell,
        n_cells=-(-q // cubes_per_cell),
    )


def typical_cells(axis: Axis, places: np.ndarray, counts: np.ndarray, n: int) -> np.ndarray:
    """Up to ``n`` cells that hold samples, spread evenly through the samples."""
    cells = axis.cell(places[:, axis.position])
    shares = (np.arange(n) + 0.5) / n
    return np.unique(np.quantile(cells, shares, weights=counts, method="inverted_cdf"))


def counts_on(x: Axis, y: Axis, places: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Samples per cell, as (y, x), with NaN for none."""
    cells = y.cell(places[:, y.position]) * x.n_cells + x.cell(places[:, x.position])
    totals = np.bincount(cells, counts, minlength=x.n_cells * y.n_cells)
    return np.where(totals > 0, totals, np.nan).reshape(y.n_cells, x.n_cells)
