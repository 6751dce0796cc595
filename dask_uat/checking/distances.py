"""How far some held-out samples were from the nearest that their surface was fitted to."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dask_uat.checking.census import over_parts, usable_blocks
from dask_uat.checking.folds import Folds
from dask_uat.models.map_axes import axes_in_one_unit, ground_unit, is_in_degrees
from dask_uat.runtime.reduction import tree_reduce
from dask_uat.runtime.scheduling import compute
from dask_uat.samples import Part, Samples, Schema
from dask_uat.samples.axes import axis_roles

_EARTH_METRES = 6_371_000.0


@dataclass(frozen=True, eq=False)
class Ruler:
    """Measures on the map if there is one, and else in shares of each input's range."""

    axes: list[int]
    scales: np.ndarray
    is_spherical: bool
    unit: str | None

    @classmethod
    def of(cls, schema: Schema, places: np.ndarray) -> "Ruler":
        bounds = np.column_stack([places.min(axis=0), places.max(axis=0)])
        roles = axis_roles(schema)
        pair = [roles[role] for role in "XY" if role in roles]
        if len(pair) == 2 and (schema.crs or axes_in_one_unit(bounds, schema)):
            return cls(pair, np.ones(2), is_in_degrees(schema, bounds), ground_unit(schema, bounds))
        if schema.n_inputs == 1:
            return cls([0], np.ones(1), False, "s" if schema.time_inputs else schema.input_unit(0))
        axes = np.flatnonzero(np.ptp(bounds, axis=1)).tolist() or [0]
        ranges = np.ptp(bounds[axes], axis=1)
        return cls(axes, 1 / np.where(ranges > 0, ranges, 1.0), False, "ranges of the inputs")

    def embedded(self, places: np.ndarray) -> np.ndarray:
        if not self.is_spherical:
            return places[:, self.axes] * self.scales
        lon, lat = np.radians(places[:, self.axes].T, dtype=np.float64)
        around = np.cos(lat) * [np.cos(lon), np.sin(lon)]
        return _EARTH_METRES * np.column_stack([*around, np.sin(lat)])


@dataclass(frozen=True, eq=False)
class Search:
    ruler: Ruler
    folds: Folds
    #: n × d, and the fold of each.
    places: np.ndarray
    numbers: np.ndarray

    def over(self, samples: Samples) -> np.ndarray:
        least = tree_reduce(over_parts(samples, Search._of_part, self), partial(np.min, axis=0))
        return np.asarray(compute(least, label="Measuring gaps", total=samples.n_rows)[0])

    def _of_part(self, part: Part) -> np.ndarray:
        from scipy.spatial import KDTree

        targets, least = self.ruler.embedded(self.places), np.full(len(self.places), np.inf)
        for block in usable_blocks(part):
            points, folds = self.ruler.embedded(np.column_stack(block.inputs)), self.folds(block)
            for number in np.unique(folds):
                own = points[folds == number]
                apart = np.linalg.norm(targets - targets.clip(own.min(0), own.max(0)), axis=1)
                rows = np.flatnonzero((self.numbers != number) & (apart < least))
                if len(rows):
                    found = KDTree(own, balanced_tree=False).query(targets[rows])[0]
                    least[rows] = np.minimum(least[rows], found)
        return least
