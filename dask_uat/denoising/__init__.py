"""Denoising: a map-reduce from samples to a table keyed by cube id."""

from dask_uat.denoising.passes import Passes, denoise
from dask_uat.denoising.table import CubeTable, PointTable

__all__ = ["CubeTable", "Passes", "PointTable", "denoise"]
