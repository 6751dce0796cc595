"""Results out: predictions row for row, labelled grids and pictures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dask_uat.export.contours import write_contours
    from dask_uat.export.grids import write_grid
    from dask_uat.export.plots import plot_effects, plot_model, plot_variogram
    from dask_uat.export.predictions import write_predictions

__all__ = [
    "plot_effects",
    "plot_model",
    "plot_variogram",
    "write_contours",
    "write_grid",
    "write_predictions",
]

# Each is imported on first use, so that a grid does not wait for matplotlib.
_HOMES = dict.fromkeys(__all__, "plots") | {
    "write_contours": "contours",
    "write_grid": "grids",
    "write_predictions": "predictions",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
