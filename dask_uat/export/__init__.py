"""Results out: predictions row for row, labelled grids and pictures."""

from dask_uat.export.grids import write_grid
from dask_uat.export.plots import plot_model
from dask_uat.export.predictions import write_predictions

__all__ = ["plot_model", "write_grid", "write_predictions"]
