"""Samples become cubes: a map-reduce to a table keyed by cube id."""

from dask_uat.cubes.binning.totals import TooManyCubes
from dask_uat.cubes.denoising import denoise, denoise_any
from dask_uat.cubes.passes.passes import Passes
from dask_uat.cubes.tables.sharded import ShardedTable, merge_tables
from dask_uat.cubes.tables.table import CubeTable, PointTable

__all__ = [
    "CubeTable",
    "Passes",
    "PointTable",
    "ShardedTable",
    "TooManyCubes",
    "denoise",
    "denoise_any",
    "merge_tables",
]
