"""Samples become cubes: a map-reduce to a table keyed by cube id."""

from dask_uat.cubes.denoising import denoise, denoise_any
from dask_uat.cubes.passes import Passes
from dask_uat.cubes.sharded import ShardedTable, merge_tables
from dask_uat.cubes.table import CubeTable, PointTable
from dask_uat.cubes.totals import TooManyCubes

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
