"""The ``where`` language: which rows to keep. It knows nothing of files."""

from dask_uat.samples.where.conditions import Kind, Where
from dask_uat.samples.where.parsing import parse_where

__all__ = ["Kind", "Where", "parse_where"]
