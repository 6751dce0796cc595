"""Samples become cubes: a map-reduce to a table keyed by cube id."""

from dask_uat.cubes.passes import Passes, denoise
from dask_uat.cubes.table import CubeTable, PointTable

__all__ = ["CubeTable", "Passes", "PointTable", "denoise"]
