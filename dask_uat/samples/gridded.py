"""One band or variable on its grid, for looking up places rather than listing rows."""

from dataclasses import dataclass

import numpy as np

from dask_uat.samples.arrays.base import Array, Box, whole
from dask_uat.samples.columns import to_floats
from dask_uat.samples.errors import reading
from dask_uat.samples.schema import Schema


@dataclass(frozen=True, eq=False)
class Gridded:
    """It is decoded as the same file's samples are. It pickles, and opens nothing until read."""

    label: str
    values: Array
    #: Its inputs are the axes that have coordinates, the last axis first.
    schema: Schema
    #: For each of those: which axis of the values it is, and its cells' centres.
    axes: tuple[int, ...]
    coordinates: tuple[Array, ...]
    #: GDAL's six numbers, if they are stored. They may be from before a crop.
    transform: tuple[float, ...] | None = None

    def centers(self, axis: int) -> np.ndarray:
        """In the stored order, for one of the schema's inputs."""
        coordinate = self.coordinates[axis]
        with coordinate.reader() as read:
            return np.array(to_floats(read(whole(coordinate.shape))), np.float64)

    def read(self, box: Box) -> np.ndarray:
        """Floats with NaN for missing cells, or else text with None."""
        with reading(self.label), self.values.reader() as read:
            cells = read(box)
            return np.array(cells if self.values.column.is_text else to_floats(cells))
