"""Distances between single samples, before there is a table."""

from dataclasses import dataclass

import numpy as np

from dask_uat.models.seams import usual_bounds
from dask_uat.runtime.hashing import hash_ids
from dask_uat.samples import Schema
from dask_uat.surface.kriging.space import Space

#: In widths of the map: samples at one place are moved this far apart, so that they can be split.
JITTER = 1e-11


@dataclass(frozen=True, eq=False)
class Layout:
    """How far apart samples are, in widths of the map."""

    space: Space
    origin: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray, schema: Schema) -> "Layout":
        bounds = usual_bounds(inputs, schema)
        turns = np.array([schema.period(axis) or np.inf for axis in range(schema.n_inputs)])
        periods = np.where(np.ptp(inputs, axis=0) > turns / 2, turns, np.inf)
        ones = np.ones(schema.n_inputs)
        space = Space.of(bounds, schema, np.ptp(bounds, axis=1), periods, 0 * ones, ones)
        # Samples at one place still need an axis to be searched along.
        space.scales[0] += not space.scales.any()
        return cls(space, bounds[:, 0])

    def places(
        self, inputs: np.ndarray, keys: np.ndarray, anisotropy: np.ndarray | None = None
    ) -> np.ndarray:
        """For a tree to search. No two are the same, even for copies of a row."""
        anisotropy = np.eye(len(self.space.axes)) if anisotropy is None else anisotropy
        places = self.space.embedded(inputs, anisotropy)
        keys = keys + np.arange(len(keys), dtype=np.uint64)
        steps = [hash_ids(keys, axis) / 2.0**64 for axis in range(places.shape[1])]
        return places + JITTER * np.transpose(steps)

    def cubes(self, inputs: np.ndarray, side: float) -> np.ndarray:
        """A hash of each row's cube."""
        keys = np.zeros(len(inputs), np.uint64)
        for axis in self.space.axes:
            numbers = np.floor(
                (inputs[:, axis] - self.origin[axis]) * (self.space.scales[axis] / side)
            )
            keys = hash_ids(keys ^ (numbers + 0.0).view(np.uint64))
        return keys
