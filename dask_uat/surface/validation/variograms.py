"""Each output's variogram, and its kriging of any of the table's pooled rows."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.models.map_axes import axes_in_one_unit
from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.kriging.estimation import estimate_variogram
from dask_uat.surface.kriging.patches import Kriging, Sites
from dask_uat.surface.kriging.space import Globe, Space
from dask_uat.surface.kriging.variogram import Variogram
from dask_uat.surface.table.frame import lengths_in_one_unit
from dask_uat.surface.table.inspection import Inspection
from dask_uat.surface.table.rows import Rows, pool

#: A trial hides one row, and needs two to say how they differ.
_FEWEST_ROWS = 3
#: A map is taken as flat, which is quicker, if its parallels are all within this share of a length.
_NEARLY_FLAT = 0.97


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

    @property
    def lengths(self) -> np.ndarray:
        return self.units.space.lengths(self.variogram.stretch)

    def kriging(self, rows: Rows) -> Kriging:
        """Of rows that run from coarse to fine."""
        return Kriging(self.units.sites(rows), self.variogram)


def coarse_to_fine(rows: Rows) -> Rows:
    """So that every start is spread evenly: by the widest cube that each row is first in."""
    return rows.take(np.lexsort((hash_ids(rows.keys, 0), np.append(-1, rows.shared_bits()))))


def space_of(inspection: Inspection) -> Space:
    table, frame = inspection.table, inspection.frame
    lengths = lengths_in_one_unit(table.bounds, table.schema) * (frame.lattices().depths > 0)
    space = Space(lengths / frame.extent, np.where(frame.periodic, frame.extent, np.inf))
    if (pair := inspection.degree_axes) and lengths[list(pair)].all():
        cosines = np.cos(
            np.radians(np.linspace(table.bounds[pair[1], 0], table.bounds[pair[1], 1], 9))
        )
        if cosines.min() < _NEARLY_FLAT * cosines.max():
            steps = tuple(np.radians(np.take(frame.unit, pair)))
            return replace(space, globe=Globe(*pair, np.radians(frame.origin[pair[1]]), steps))
    return space


def fit_variograms(
    inspection: Inspection, rows: Rows, smoothing: np.ndarray, seed: int
) -> list[FittedVariogram | None]:
    """None for an output that has too few rows, or is constant."""
    table, sums, space = inspection.table, inspection.sums, space_of(inspection)
    is_map = sorted(axes_in_one_unit(table.bounds, table.schema)) == space.axes[:2].tolist()
    most_noise, rows = inspection.scales.noise_range(sums)[1], coarse_to_fine(rows)
    centres = pool(np.array([0, len(rows)]), rows.weight, rows.values)[1][0]

    def fit(output: int) -> FittedVariogram | None:
        spread = float(np.std(rows.values[:, output] - centres[output]))
        if len(rows) < _FEWEST_ROWS or not len(space.axes) or spread <= sums.negligible[output]:
            return None
        units = Units(space, output, centres[output], spread, rows.weight.mean())
        limit = most_noise[output] / spread / spread / units.weight
        found = estimate_variogram(units.sites(rows), is_map, limit, seed)
        return FittedVariogram(units, replace(found, nugget=found.nugget * smoothing[output]))

    return in_threads(fit, range(len(smoothing)))
