"""Each output's variogram, and its kriging of any of the table's pooled rows."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.kriging.estimation import estimate_variogram
from dask_uat.surface.kriging.patches import Kriging, Sites
from dask_uat.surface.kriging.space import Space
from dask_uat.surface.kriging.variogram import Variogram
from dask_uat.surface.table.inspection import Inspection
from dask_uat.surface.table.rows import Rows, pool

#: One row is held out, and two more must say how rows differ.
_FEWEST_ROWS = 3


@dataclass(frozen=True, eq=False)
class Units:
    """One output's rows as kriging takes them."""

    space: Space
    output: int
    centre: float
    spread: float
    weight: float

    def sites(self, rows: Rows) -> Sites:
        values = (rows.values[:, self.output] - self.centre) / self.spread
        return Sites(self.space, rows.points, rows.weight / self.weight, values)


@dataclass(frozen=True, eq=False)
class FittedVariogram:
    units: Units
    variogram: Variogram
    is_noisy: bool

    @property
    def lengths(self) -> np.ndarray:
        return self.units.space.lengths(self.variogram.anisotropy)

    def smoothed(self, smoothing: float) -> "FittedVariogram":
        nugget = self.variogram.nugget * smoothing
        return replace(self, variogram=replace(self.variogram, nugget=nugget))

    def kriging(self, rows: Rows) -> Kriging:
        """Of rows that run from coarse to fine."""
        return Kriging(self.units.sites(rows), self.variogram)


def coarse_to_fine(rows: Rows) -> Rows:
    """So that every start is spread evenly: by the widest cube that each row is first in."""
    return rows.take(np.lexsort((hash_ids(rows.keys, 0), np.append(-1, rows.shared_bits()))))


def space_of(inspection: Inspection) -> Space:
    table, frame = inspection.table, inspection.frame
    widths = np.where(frame.lattices().depths > 0, frame.extent, 0.0)
    periods = np.where(frame.periodic, frame.extent, np.inf)
    origin, unit = np.array([frame.origin, frame.unit])
    return Space.of(table.bounds, table.schema, widths, periods, origin, unit)


def fit_variograms(inspection: Inspection, rows: Rows, seed: int) -> list[FittedVariogram | None]:
    """None for an output that has too few rows, or is constant."""
    sums, space = inspection.sums, space_of(inspection)
    most_noise, rows = inspection.scales.noise_range(sums)[1], coarse_to_fine(rows)
    is_noisy = inspection.scales.are_noisy(sums).tolist()
    centres = pool(np.array([0, len(rows)]), rows.weight, rows.values)[1][0]

    def fit(output: int) -> FittedVariogram | None:
        spread = float(np.std(rows.values[:, output] - centres[output]))
        if len(rows) < _FEWEST_ROWS or not len(space.axes) or spread <= sums.negligible[output]:
            return None
        units = Units(space, output, centres[output], spread, rows.weight.mean())
        limit = most_noise[output] / spread / spread / units.weight
        found = estimate_variogram(units.sites(rows), limit, seed, is_noisy[output])
        return FittedVariogram(units, found, is_noisy[output])

    return in_threads(fit, range(len(is_noisy)))
