"""The facts of a table in JSON's types, for ``info`` and a store's metadata."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.samples import Schema
from dask_uat.samples.times import to_dates


def summary_of(
    schema: Schema,
    bounds: np.ndarray,
    grid: Grid | None,
    tally: Tally,
    n_cubes: int,
    statistics: Sequence[str],
) -> dict[str, Any]:
    ends = [
        np.datetime_as_string(to_dates(pair), unit="auto") if axis in schema.time_inputs else pair
        for axis, pair in enumerate(bounds)
    ]
    return {
        "kind": "table",
        "inputs": list(schema.input_labels),
        "outputs": list(schema.output_labels),
        "bounds": [pair.tolist() for pair in ends],
        "n_samples": tally.usable,
        "dropped": tally.dropped,
        "n_cubes": n_cubes,
        "q": None if grid is None else list(grid.q),
        "spacing": None if grid is None else grid.sides.tolist(),
        "statistics": list(statistics),
        "crs": schema.crs,
        "input_units": list(schema.input_units),
        "output_units": list(schema.output_units),
        "periods": list(schema.periods),
    }
