"""Passes over the samples as dask bags: their runs, reduction and checkpoints."""
