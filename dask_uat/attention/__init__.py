"""Attention: which key a query takes its value from."""

from dask_uat.attention.keys import CubeKeys, Keys, PointKeys

__all__ = ["CubeKeys", "Keys", "PointKeys"]
