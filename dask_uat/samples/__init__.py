"""Samples in: arrays, frames and files, streamed as blocks of columns."""

from dask_uat.samples.arguments import as_measured, as_queries, as_samples
from dask_uat.samples.base import Block, Labels, Part, Samples
from dask_uat.samples.opening import open_samples
from dask_uat.samples.schema import Schema

__all__ = [
    "Block",
    "Labels",
    "Part",
    "Samples",
    "Schema",
    "as_measured",
    "as_queries",
    "as_samples",
    "open_samples",
]
