"""Whether places are sampled again along another input, as boreholes and stations are."""

from itertools import combinations

import numpy as np

from dask_uat.cubes.geometry.periods import wrapper
from dask_uat.models.map_axes import axes_in_one_unit
from dask_uat.models.seams import usual_bounds
from dask_uat.samples import Schema
from dask_uat.samples.axes import axis_roles
from dask_uat.surface.effects.census import Census

#: A place is one of this many cells for each sample. Few scattered samples share one, while a
#: station whose position wavers still does.
_CELLS_PER_SAMPLE = 16
#: Samples at one place are repeats if they fall in different ones of this many steps of another
#: input. Most neighbours along a track do not.
_STEPS = 64
#: Places repeat if a sample has this many repeats on average. Scattered ones have 1/16.
_LEAST_REPEATS = 0.5


def place_axes(schema: Schema) -> list[int]:
    """The inputs that are likeliest to make a place, leaving at least one other."""
    roles = axis_roles(schema)
    return sorted([roles[role] for role in "XY" if role in roles][: schema.n_inputs - 1])


def repeated_axes(census: Census, schema: Schema) -> list[int] | None:
    """The inputs that make a place, if places repeat."""
    bounds = usual_bounds(census.places, schema)
    if schema.n_inputs == 2 and (schema.crs or axes_in_one_unit(bounds, schema)):
        return None
    inputs = np.column_stack(wrapper(bounds, schema)(tuple(census.places.T)))
    ranges, usual = np.ptp(bounds, axis=1), place_axes(schema)
    shares = (inputs - bounds[:, 0]) / np.where(ranges > 0, ranges, 1.0)
    free = [axis for axis in range(schema.n_inputs) if axis not in schema.time_inputs]
    for axes in [usual, *map(list, combinations(free, len(usual)))]:
        if not (axes and ranges[axes].all()):
            continue
        cells = np.floor(shares * _STEPS)
        cells[:, axes] = np.floor(
            shares[:, axes] * (_CELLS_PER_SAMPLE * census.n_samples) ** (1 / len(axes))
        )
        # The picked rows hold the square of their share of all the pairs.
        n_pairs = _pairs(cells[:, axes]) - (n_neighbours := _pairs(cells))
        if (
            n_pairs > n_neighbours
            and n_pairs * census.n_samples / len(cells) ** 2 >= _LEAST_REPEATS
        ):
            return axes
    return None


def _pairs(cells: np.ndarray) -> int:
    """Ordered pairs of rows that are the same."""
    counts = np.unique(cells, axis=0, return_counts=True)[1]
    return int(counts @ (counts - 1))
