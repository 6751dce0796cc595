"""Samples become cubes: a map-reduce to a table keyed by cube id."""

from dask_uat.cubes.passes import Passes, denoise
from dask_uat.cubes.table import CubeTable, PointTable
from dask_uat.cubes.totals import TooManyCubes

__all__ = ["CubeTable", "Passes", "PointTable", "TooManyCubes", "denoise"]
